// The dialog that lists the reviews of a selection.
const REVIEW_PAGE_SIZE = 40;
const reviewList = getElement("review-list");
const searchInput = getElement("search");
let listing; // The open selection, its embedded texts, and its total number of reviews.

function describeSelection({ topic, polarity, ranges = [], inverted, ratingValue, opinion }) {
  const rangeNames = ranges.map(([breakdownIndex, firstCode, lastCode], index) => {
    const { labels } = breakdowns[breakdownIndex];
    if (inverted && index === 0) return `not ${labels[firstCode]}`;
    return firstCode === lastCode ? labels[firstCode] : `${labels[firstCode]} to ${labels[lastCode]}`;
  });
  const polarityName = polarity ? `: ${polarity}` : "";
  const parts = [
    topic === undefined ? "Reviews" : topics[topic] + polarityName,
    opinion && `“${opinion}”`,
    ...rangeNames,
    ratingValue !== undefined && `rated ${formatRating(ratingValue)}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function filterMentions(mentions, topic = OVERALL_INDEX) {
  return mentions.filter((mention) => topic === OVERALL_INDEX || mention.topic === topic);
}

// Spans count code points, as Python does, so texts are sliced as arrays.
function hasOpinion({ text, mentions }, { topic, polarity, opinion }) {
  const characters = [...text];
  const getNormalizedText = (span) =>
    characters.slice(...span).join("").normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");
  return filterMentions(mentions, topic)
    .filter((mention) => polarityNames[mention.polarity] === polarity)
    .some(({ opinionSpans }) => opinionSpans.map(getNormalizedText).includes(opinion));
}

function highlightMentions(text, mentions) {
  const characters = [...text];
  const highlights = mentions
    .flatMap(({ polarity, termSpan, opinionSpans }) => [
      { tag: "mark", span: termSpan, polarity },
      ...opinionSpans.map((span) => ({ tag: "u", span, polarity })),
    ])
    .filter(({ span }) => span)
    .sort((a, b) => a.span[0] - b.span[0]);
  const nodes = [];
  let offset = 0;
  for (const { tag, span: [start, end], polarity } of highlights) {
    if (start < offset) continue;
    const attributes = { style: `--color: ${colors[polarity]}`, title: polarityNames[polarity] };
    nodes.push(characters.slice(offset, start).join(""));
    nodes.push(createElement(tag, attributes, characters.slice(start, end).join("")));
    offset = end;
  }
  return [...nodes, characters.slice(offset).join("")];
}

// Returns the review's group or its own date, for each breakdown.
function getBreakdownValues({ review, dates }) {
  return breakdowns.map((breakdown) =>
    breakdown.period ? dates[dateBreakdowns.indexOf(breakdown)] : breakdown.labels[breakdown.codes[review]],
  );
}

function renderReview(entry) {
  const { review, text, mentions } = entry;
  const metadata = [...getBreakdownValues(entry), hasRating(review) && `rated ${formatRating(rating.values[review])}`];
  return createElement("div", { class: "review" },
    createElement("div", { class: "muted small" }, metadata.filter(Boolean).join(" · ")),
    createElement("p", { dir: "auto" }, highlightMentions(text, filterMentions(mentions, listing.selection.topic))),
  );
}

function searchReviews() {
  const query = searchInput.value.trim().toLowerCase();
  return listing.entries.filter(({ text }) => text.toLowerCase().includes(query));
}

function renderReviewList(limit = REVIEW_PAGE_SIZE) {
  const { entries, total } = listing;
  const matches = searchReviews();
  const notes = [`${formatReviewCount(total)}.`];
  if (entries.length < total) notes.push(`This file holds the text of ${formatNumber(entries.length)} of them.`);
  if (searchInput.value.trim()) notes.push(`${formatNumber(matches.length)} found.`);
  getElement("review-list-count").textContent = notes.join(" ");
  getElement("download").textContent = `Download ${formatNumber(matches.length)} as CSV`;
  const moreButton = createElement("button", { class: "link" }, "Show more");
  moreButton.onclick = () => renderReviewList(limit + 2 * REVIEW_PAGE_SIZE);
  const reviews = matches.slice(0, limit).map(renderReview);
  getElement("reviews").replaceChildren(...reviews, matches.length > limit ? moreButton : "");
}

function openReviewList(selection) {
  const entries = reviewTexts.filter(
    (entry) => isSelected(selection, entry.review) && (!selection.opinion || hasOpinion(entry, selection)),
  );
  listing = { selection, entries, total: selection.total ?? selectReviews(selection).length };
  getElement("review-list-title").textContent = describeSelection(selection);
  searchInput.value = "";
  renderReviewList();
  reviewList.showModal();
  reviewList.scrollTop = 0;
}

searchInput.addEventListener("input", () => renderReviewList());
getElement("close").addEventListener("click", () => reviewList.close());
document.addEventListener("click", ({ target }) => {
  const source = target.closest("[data-selection]");
  if (source) openReviewList(JSON.parse(source.dataset.selection));
});
reviewList.addEventListener("click", ({ target, clientX, clientY }) => {
  const { left, right, top, bottom } = reviewList.getBoundingClientRect();
  const isOnBackdrop = clientX < left || clientX > right || clientY < top || clientY > bottom;
  if (target === reviewList && isOnBackdrop) reviewList.close();
});
