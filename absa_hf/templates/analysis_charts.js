// The trend charts and the rating chart of a view.
const PLOT = { left: 36, right: 234, top: 8, bottom: 96, labelY: 111, viewBox: "0 0 240 114" };

function renderTrendChart(view, { breakdownIndex, firstCode, lastCode, maxRate }, topic, points) {
  const { labels } = breakdowns[breakdownIndex];
  const getFraction = (code) => (lastCode > firstCode ? (code - firstCode) / (lastCode - firstCode) : 0.5);
  const getX = (code) => PLOT.left + (PLOT.right - PLOT.left) * getFraction(code);
  const getY = (rate) => PLOT.bottom - (PLOT.bottom - PLOT.top) * Math.min(1, rate / maxRate);
  const getVertices = (key) => points.map((point) => `${getX(point.code)},${getY(point[key])}`);

  const gridLines = [0, maxRate / 2, maxRate].flatMap((rate) => [
    createElement("line", { x1: PLOT.left - 4, x2: PLOT.right + 4, y1: getY(rate), y2: getY(rate) }),
    createElement("text", { x: PLOT.left - 8, y: getY(rate) + 3, "text-anchor": "end" }, formatPercent(rate)),
  ]);
  const periodLabels = [
    createElement("text", { x: PLOT.left - 4, y: PLOT.labelY }, labels[firstCode]),
    lastCode > firstCode && createElement("text", { x: PLOT.right + 4, y: PLOT.labelY, "text-anchor": "end" }, labels[lastCode]),
  ];
  const bandVertices = [...getVertices("high"), ...getVertices("low").reverse()];
  const paths = points.length > 0 && [
    createElement("path", { d: `M${bandVertices.join("L")}Z`, fill: view.color, opacity: 0.13 }),
    createElement("path", { d: `M${getVertices("rate").join("L")}`, fill: "none", stroke: view.color, "stroke-width": 1.5 }),
  ];
  const getSelection = ({ code, count }) => ({ topic, polarity: count ? view.polarity : null, ranges: [[breakdownIndex, code, code]] });
  const formatPoint = ({ code, rate, title }) => `${labels[code]}: ${formatPercent(rate)}, ${title}`;
  const markers = points.map((point) => {
    const { code, rate, total } = point;
    const center = { cx: getX(code), cy: getY(rate) };
    const fill = total < MIN_REVIEWS ? "var(--surface)" : view.color;
    return createElement("g", { class: "point", ...createSelectionAttribute(view, getSelection(point)) },
      createElement("title", {}, formatPoint(point)),
      createElement("circle", { ...center, r: 9, fill: "transparent" }),
      createElement("circle", { ...center, r: 2.6, stroke: view.color, fill }),
    );
  });
  const attributes = { viewBox: PLOT.viewBox, role: "img", "aria-label": `${topics[topic]} over time` };
  return createElement("div", {},
    createElement("b", {}, topics[topic]),
    createElement("svg", attributes, gridLines, periodLabels, paths, markers),
    createElement("details", { class: "small" },
      createElement("summary", { class: "muted" }, "Values"),
      points.map((point) => createSelectionButton(view, getSelection(point), { class: "link" }, formatPoint(point))),
    ),
  );
}

function renderTrendCharts(view, breakdown, breakdownIndex) {
  const periodSizes = countByCode(view.reviews, breakdown);
  const firstCode = periodSizes.findIndex(Boolean);
  const unit = breakdown.period === "version" ? "version" : "date";
  if (firstCode < 0) return [createNote(`None of these reviews has a ${unit}.`)];
  const frequentTopics = view.namedTopics.filter((topic) => sum(view.counts[topic]) >= MIN_REVIEWS);
  if (!frequentTopics.length) return [createNote(`No topic is mentioned in ${MIN_REVIEWS} of these reviews.`)];

  const [visibleTopics, moreButton] = collapseList(`trends ${breakdownIndex}`, frequentTopics, "topics");
  const series = visibleTopics.map((topic) =>
    countPolarities(view.reviews, topic, breakdown)
      .map((counts, code) => ({ code, ...estimateRate(view, counts, periodSizes[code]) }))
      .filter(({ total }) => total),
  );
  const upperBounds = series.flat().filter(({ total }) => total >= MIN_REVIEWS).map(({ high }) => high);
  const maxRate = view.ofAllReviews ? Math.ceil(Math.max(0.1, ...upperBounds) * 10) / 10 : 1;
  const axes = { breakdownIndex, firstCode, lastCode: periodSizes.findLastIndex(Boolean), maxRate };
  const charts = visibleTopics.map((topic, index) => renderTrendChart(view, axes, topic, series[index]));
  const undatedCount = view.reviews.length - sum(periodSizes);
  const note = createNote(
    `${view.caption}, by ${breakdown.period}, with its 95% interval. `,
    `A hollow point rests on fewer than ${MIN_REVIEWS} reviews, and a topic with fewer in all has no chart.`,
    undatedCount > 0 && ` ${formatReviewCount(undatedCount)} without a ${unit} left out.`,
  );
  return [note, createElement("div", { class: "trend-charts" }, charts), moreButton];
}

// Returns the mean rating of the `reviews` with `polarity` on `topic`, or null if they are too few.
function estimateMeanRating(reviews, topic, polarity) {
  const code = polarityNames.indexOf(polarity);
  const values = reviews.filter((review) => polarities[topic][review] === code).map((review) => rating.values[review]);
  const count = values.length;
  if (count < MIN_REVIEWS) return null;
  const mean = sum(values) / count;
  const standardError = Math.sqrt(sum(values.map((value) => (value - mean) ** 2)) / (count - 1) / count);
  const criticalValue = Z_95 + 2.5 / (count - 1); // Within 2% of Student's t from 10 reviews on.
  return { polarity, count, mean, margin: criticalValue * standardError };
}

function renderRatingRow(view, { topic, negative, positive }) {
  const range = ratingLevels.at(-1) - ratingLevels[0] || 1;
  const getPosition = (value) => 100 * Math.min(1, Math.max(0, (value - ratingLevels[0]) / range));

  function createButton({ polarity, count, mean, margin }, attributes, label) {
    const title = `${mean.toFixed(1)} ± ${margin.toFixed(1)} in ${formatReviewCount(count)}`;
    return createSelectionButton(view, { topic, polarity, hasRating: true }, { ...attributes, title }, label);
  }

  const renderMean = (estimate) =>
    estimate ? createButton(estimate, { class: "numeric link" }, estimate.mean.toFixed(1)) : createElement("span");
  const markers = [negative, positive].filter(Boolean).flatMap((estimate) => {
    const { polarity, mean, margin } = estimate;
    const color = `--color: ${getColor(polarity)}`;
    return [
      createElement("i", { style: `${color}; left: ${getPosition(mean - margin)}%; right: ${100 - getPosition(mean + margin)}%` }),
      createButton(estimate, { style: `${color}; left: ${getPosition(mean)}%` }),
    ];
  });
  return createElement("div", { class: "row rating-row" },
    createElement("b", {}, topics[topic]),
    renderMean(negative),
    createElement("span", { class: "axis" }, markers),
    renderMean(positive),
  );
}

function renderRatingChart(view) {
  const reviews = view.reviews.filter(hasRating);
  const rows = view.namedTopics
    .map((topic) => ({
      topic,
      negative: estimateMeanRating(reviews, topic, "negative"),
      positive: estimateMeanRating(reviews, topic, "positive"),
    }))
    .filter(({ negative }) => negative)
    .sort((a, b) => a.negative.mean - b.negative.mean);
  if (!rows.length) return [createNote(`No topic is criticised in ${MIN_REVIEWS} reviews with a rating.`)];

  const overallMean = sum(reviews.map((review) => rating.values[review])) / reviews.length;
  const note = createNote(
    `The mean rating of reviews that criticise a topic and of those that praise it, where there are at least ${MIN_REVIEWS}. `,
    `All of these reviews average ${overallMean.toFixed(1)}. Complaints come together, so this does not show a cause.`,
  );
  const header = createElement("div", { class: "row rating-row muted small" },
    createElement("span"),
    createElement("span", { class: "numeric" }, "Criticise"),
    createElement("span", { class: "axis-labels" },
      createElement("span", {}, formatRating(ratingLevels[0])),
      createElement("span", {}, createLegend(["negative", "positive"])),
      createElement("span", {}, formatRating(ratingLevels.at(-1))),
    ),
    createElement("span", { class: "numeric" }, "Praise"),
  );
  return [note, header, ...rows.map((row) => renderRatingRow(view, row))];
}
