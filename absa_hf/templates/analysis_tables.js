// The topic table and the group grids. A view holds the filter, its reviews and the selected metric.
const MIN_REVIEWS = 10;
const COLLAPSED_ITEM_COUNT = 12;
const expandedLists = new Set();

// Returns the attribute that makes an element open `selection` within the view's filter.
function createSelectionAttribute(view, selection) {
  const ranges = [...view.filter.ranges, ...(selection.ranges ?? [])];
  return { "data-selection": JSON.stringify({ ...view.filter, ...selection, ranges }) };
}

function createSelectionButton(view, selection, attributes, ...children) {
  return createElement("button", { ...attributes, ...createSelectionAttribute(view, selection) }, ...children);
}

// Returns the view's metric for `polarityCounts` among `reviewCount` reviews.
function estimateRate(view, polarityCounts, reviewCount) {
  const count = view.polarity ? polarityCounts[polarityNames.indexOf(view.polarity)] : sum(polarityCounts);
  const total = view.ofAllReviews ? reviewCount : sum(polarityCounts);
  const [low, high] = computeWilsonInterval(count, total);
  const interval = `95% interval ${formatPercent(low)} to ${formatPercent(high)}`;
  const title = `${formatNumber(count)} of ${formatReviewCount(total)}; ${interval}`;
  return { count, total, rate: count / total, low, high, title };
}

// Returns the visible items, and a button that shows the others.
function collapseList(key, items, noun) {
  if (expandedLists.has(key) || items.length <= COLLAPSED_ITEM_COUNT + 1) return [items, null];
  const label = `Show ${items.length - COLLAPSED_ITEM_COUNT} more ${noun}`;
  const button = createElement("button", { class: "link small expand" }, label);
  button.onclick = () => {
    expandedLists.add(key);
    renderView();
  };
  return [items.slice(0, COLLAPSED_ITEM_COUNT), button];
}

function renderTopicRow(view, topic) {
  const counts = view.counts[topic];
  const total = sum(counts);
  const { rate, low, high, title } = estimateRate(view, counts, view.reviews.length);
  const terms = data.terms[topic]?.join(", ") ?? "each review by the balance of its mentions";
  const segments = polarityNames.map((polarity, code) => {
    const count = counts[code];
    const attributes = { style: `flex: ${count}; background: ${colors[code]}`, title: `${formatNumber(count)} ${polarity}` };
    const label = count >= total / 10 && formatNumber(count);
    return count > 0 && createSelectionButton(view, { topic, polarity }, attributes, label);
  });
  return createElement("div", { class: "row" },
    createElement("span", { dir: "auto" },
      createElement("b", {}, topics[topic]),
      createElement("span", { class: "terms muted small" }, terms),
    ),
    createSelectionButton(view, { topic }, { class: "numeric link" }, formatNumber(total)),
    createElement("span", { class: "stacked-bar" }, segments),
    createSelectionButton(view, { topic, polarity: view.polarity }, { class: "numeric", title },
      createElement("b", {}, formatPercent(rate)),
      createElement("span", { class: "muted small" }, ` ${Math.round(100 * low)}–${formatPercent(high)}`),
    ),
  );
}

function renderTopicTable(view) {
  if (!view.mentionedTopics.length) return [createNote("No review that passes these filters mentions a topic.")];
  const header = createElement("div", { class: "row muted small" },
    createElement("span", {}, "Topic and its frequent terms"),
    createElement("span", { class: "numeric" }, "Reviews"),
    createElement("span", {}, createLegend(polarityNames)),
    createElement("span", { class: "numeric" }, view.name),
  );
  return [header, ...view.mentionedTopics.map((topic) => renderTopicRow(view, topic))];
}

function renderGridCell(view, selection, { count, total, rate, title }, maxRate) {
  if (!total) return createElement("td");
  const isSparse = total < MIN_REVIEWS;
  const opacity = formatPercent(0.03 + 0.72 * Math.min(1, rate / maxRate) ** 1.5);
  const style = `background: color-mix(in srgb, ${view.color} ${opacity}, transparent)`;
  const attributes = isSparse ? { class: "muted", title } : { style, title };
  return createElement("td", {},
    createSelectionButton(view, { ...selection, polarity: count ? view.polarity : null }, attributes,
      !isSparse && formatPercent(rate),
      createElement("small", {}, `${formatNumber(count)}/${formatNumber(total)}`),
    ),
  );
}

function renderGroupGrid(view, breakdown, breakdownIndex) {
  const groupSizes = countByCode(view.reviews, breakdown);
  const nonEmptyCodes = [...groupSizes.keys()].filter((code) => groupSizes[code]);
  const [codes, moreGroupsButton] = collapseList(`groups ${breakdownIndex}`, nonEmptyCodes, "groups");
  const [columns, moreTopicsButton] = collapseList(`columns ${breakdownIndex}`, view.namedTopics, "topics");
  const groupCounts = columns.map((topic) => countPolarities(view.reviews, topic, breakdown));
  const overallEstimates = columns.map((topic) => estimateRate(view, view.counts[topic], view.reviews.length));
  const maxRate = view.ofAllReviews ? Math.max(0.1, ...overallEstimates.map(({ rate }) => 1.5 * rate)) : 1;

  function renderRow(name, size, ranges, estimates) {
    const sizeLabel = createElement("span", { class: "count" }, formatReviewCount(size));
    return createElement("tr", {},
      createElement("th", {}, createSelectionButton(view, { ranges }, {}, name, sizeLabel)),
      columns.map((topic, index) => renderGridCell(view, { topic, ranges }, estimates[index], maxRate)),
    );
  }

  const header = createElement("tr", {}, createElement("th"), columns.map((topic) => createElement("th", {}, topics[topic])));
  const overallRow = renderRow(createElement("b", {}, "All"), view.reviews.length, [], overallEstimates);
  const groupRows = codes.map((code) => {
    const estimates = groupCounts.map((counts) => estimateRate(view, counts[code], groupSizes[code]));
    return renderRow(breakdown.labels[code], groupSizes[code], [[breakdownIndex, code, code]], estimates);
  });
  return [
    createNote(`${view.caption}. With fewer than ${MIN_REVIEWS} reviews, only the counts are shown.`),
    createElement("div", { class: "grid" }, createElement("table", {}, header, overallRow, groupRows)),
    createElement("p", {}, moreGroupsButton, " ", moreTopicsButton),
  ];
}
