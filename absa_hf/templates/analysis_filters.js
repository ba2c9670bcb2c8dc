// The filter controls, and the rendering of everything that depends on them.
const MAX_RATING_LEVELS = 21;
const hasPolarities = polarityNames.includes("negative");
const ratingLevels = [...new Set(rating?.values)].filter((value) => !isNaN(value)).sort((a, b) => a - b);
const filterForm = getElement("filters");

function addSelect(name, options) {
  const select = createElement("select", { name }, options.map(([value, text]) => createElement("option", { value }, text)));
  filterForm.append(createElement("label", {}, name, select));
  return select;
}

// Adds the controls of a breakdown. Returns a function that returns their range, or "" if it is unset.
function addRangeFilter({ column, labels, period }, breakdownIndex) {
  const options = [...labels.entries()];
  if (period) {
    const first = addSelect(`${column} from`, [["", "First"], ...options]);
    const last = addSelect(`${column} to`, [["", "Last"], ...options]);
    return () => (first.value || last.value) && [breakdownIndex, +first.value, +(last.value || labels.length - 1)];
  }
  options.sort((a, b) => a[1].localeCompare(b[1], "en", { numeric: true }));
  const select = addSelect(column, [["", "All"], ...options]);
  return () => select.value && [breakdownIndex, +select.value, +select.value];
}

function addRatingFilter() {
  const isBreakdown = breakdowns.some(({ column }) => column === rating?.column);
  if (!rating || isBreakdown || ratingLevels.length > MAX_RATING_LEVELS) return null;
  return addSelect(rating.column, [["", "All"], ...ratingLevels.map((level) => [level, formatRating(level)])]);
}

function createPolarityMetrics(polarity) {
  const verb = { negative: "criticise it", positive: "praise it" }[polarity] ?? `call it ${polarity}`;
  const name = { negative: "Criticised", positive: "Praised" }[polarity] ?? polarity;
  const metric = { polarity, name, color: getColor(polarity) };
  return [
    { ...metric, ofAllReviews: false, caption: `Of the reviews that mention a topic, the share that ${verb}` },
    { ...metric, ofAllReviews: true, caption: `For each topic, the share of all reviews that ${verb}` },
  ];
}

const metrics = [
  ...(hasPolarities ? ["negative", "positive"] : polarityNames).flatMap(createPolarityMetrics),
  {
    polarity: null,
    name: "Mentioned",
    color: "#3f6fb5",
    ofAllReviews: true,
    caption: "For each topic, the share of all reviews that mention it",
  },
];
const formatMetric = ({ name, ofAllReviews }) => `${name}, ${ofAllReviews ? "of all reviews" : "where mentioned"}`;

const rangeGetters = breakdowns.map(addRangeFilter);
const ratingSelect = addRatingFilter();
const metricSelect = addSelect("Show", [...metrics.map(formatMetric).entries()]);
const readButton = createElement("button", { type: "button", class: "link", id: "read" });
const clearButton = createElement("button", { type: "button", class: "link", id: "clear" }, "Clear filters");
filterForm.append(readButton, clearButton);

function createView() {
  const filter = {
    ranges: rangeGetters.map((getRange) => getRange()).filter(Boolean),
    ratingValue: ratingSelect?.value ? +ratingSelect.value : undefined,
  };
  const isFiltered = filter.ranges.length > 0 || filter.ratingValue !== undefined;
  const reviews = selectReviews(filter);
  const counts = topics.map((_, topic) => countPolarities(reviews, topic)[0]);
  const isMentioned = (topic) => sum(counts[topic]) > 0;
  const mentionedTopics = [OVERALL_INDEX, ...data.terms.keys()].filter(isMentioned);
  const namedTopics = [OVERALL_INDEX, ...data.namedTopics].filter(isMentioned);
  return { ...metrics[metricSelect.value], filter, isFiltered, reviews, counts, mentionedTopics, namedTopics };
}

// Returns the title and the content of each section below the topic table.
function renderSections(view) {
  if (!view.namedTopics.length) return [];
  const sections = breakdowns.map((breakdown, index) => {
    const renderBreakdown = breakdown.period ? renderTrendCharts : renderGroupGrid;
    return [`By ${breakdown.column}`, renderBreakdown(view, breakdown, index)];
  });
  if (rating && hasPolarities) sections.push([`Topics and ${rating.column}`, renderRatingChart(view)]);
  return sections;
}

// Buttons are used because a link to a fragment would replace the URL's filters.
function renderNavigation() {
  const createJumpLink = (title, scroll) => {
    const button = createElement("button", { class: "link" }, title);
    button.onclick = scroll;
    return button;
  };
  const headings = document.querySelectorAll("body > h2, #findings h2, #charts h2");
  getElement("navigation").replaceChildren(
    createJumpLink("Filters", () => scrollTo(0, 0)),
    ...[...headings].map((heading) => createJumpLink(heading.firstChild.data.trim(), () => heading.scrollIntoView())),
  );
}

function renderView() {
  const view = createView();
  readButton.textContent = `Read or download ${formatReviewCount(view.reviews.length)}`;
  readButton.dataset.selection = JSON.stringify(view.filter);
  clearButton.hidden = !view.isFiltered;
  getElement("topics").replaceChildren(...renderTopicTable(view));
  const sections = renderSections(view).flatMap(([title, content]) => [
    createElement("h2", {}, title),
    createElement("section", {}, content),
  ]);
  getElement("charts").replaceChildren(...sections);
  renderFilteredSummary(view);
  renderNavigation();
}

clearButton.addEventListener("click", () => {
  for (const select of filterForm.querySelectorAll("select")) {
    if (select !== metricSelect) select.value = "";
  }
  filterForm.dispatchEvent(new Event("change"));
});
filterForm.addEventListener("change", renderView);
filterForm.hidden = false;
