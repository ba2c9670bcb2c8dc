// The header and the finding cards under a filter. Python renders them for all reviews.
const MAX_TOP_TOPICS = 3;

function renderTopTopicCard(view, topic, polarity, verb) {
  const metric = { polarity, ofAllReviews: false };
  const { count, total, rate, title } = estimateRate(metric, view.counts[topic], view.reviews.length);
  return createElement("article", { style: `--color: ${getColor(polarity)}` },
    createElement("h3", { dir: "auto" }, topics[topic]),
    createSelectionButton(view, { topic, polarity }, { class: "estimate", title },
      createElement("span", { class: "value" }, createElement("b", {}, formatPercent(rate)), ` ${verb} it`),
      createElement("span", { class: "count" }, createElement("b", {}, formatNumber(count)), ` of ${formatReviewCount(total)}`),
      createElement("span", { class: "bar" }, createElement("i", { style: `width: ${100 * rate}%` })),
    ),
  );
}

function renderTopTopics(view, polarity, verb) {
  const getCount = (topic) => view.counts[topic][polarityNames.indexOf(polarity)];
  const isRanked = (topic) => {
    const { count, rate } = estimateRate({ polarity, ofAllReviews: false }, view.counts[topic], view.reviews.length);
    return count >= data.minRankedReviews && rate >= data.minRankedFraction;
  };
  const ranking = data.specificTopics.filter(isRanked).sort((a, b) => getCount(b) - getCount(a));
  if (!ranking.length) return [createNote(`Too few of these reviews ${verb} a specific topic.`)];
  return ranking.slice(0, MAX_TOP_TOPICS).map((topic) => renderTopTopicCard(view, topic, polarity, verb));
}

function renderFilteredSummary(view) {
  document.body.classList.toggle("is-filtered", view.isFiltered);
  if (!view.isFiltered) return;
  const counts = `${formatNumber(view.reviews.length)} of ${formatReviewCount(data.reviewCount)}`;
  getElement("filter-summary").textContent = `${describeSelection(view.filter)}: ${counts}.`;
  getElement("filtered-criticised")?.replaceChildren(...renderTopTopics(view, "negative", "criticise"));
  getElement("filtered-praised")?.replaceChildren(...renderTopTopics(view, "positive", "praise"));
}
