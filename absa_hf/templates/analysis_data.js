// The embedded data, and counts over it. A selection has the fields of Selection in findings.py.
const data = JSON.parse(document.getElementById("data").textContent);
const { topics, polarityNames, breakdowns, rating } = data;

async function decodeArray(base64, TypedArray) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new TypedArray(await new Response(stream).arrayBuffer());
}

const flatPolarities = await decodeArray(data.polarities, Int8Array);
const polarities = topics.map((_, topic) =>
  flatPolarities.subarray(topic * data.reviewCount, (topic + 1) * data.reviewCount),
);
const isDuplicate = await decodeArray(data.isDuplicate, Int8Array);
for (const breakdown of breakdowns) {
  breakdown.codes = await decodeArray(breakdown.codes, Int16Array);
}
if (rating) rating.values = await decodeArray(rating.values, Float32Array);

const OVERALL_INDEX = topics.length - 1; // The column for all of a review's mentions together.
const Z_95 = 1.959964;
const allReviews = Array.from({ length: data.reviewCount }, (_, review) => review);
const dateBreakdowns = breakdowns.filter(({ period }) => period);
const reviewTexts = data.texts.map(([review, text, mentions, dates]) => ({
  review,
  text,
  dates,
  mentions: mentions.map(([topic, polarity, termSpan, ...opinionSpans]) => ({ topic, polarity, termSpan, opinionSpans })),
}));

const sum = (values) => values.reduce((total, value) => total + value, 0);
const hasRating = (review) => Boolean(rating) && !isNaN(rating.values[review]);

function isInRange([breakdownIndex, firstCode, lastCode], review, inverted) {
  const { codes, labels } = breakdowns[breakdownIndex];
  const code = codes[review];
  const isInside = code >= firstCode && code <= lastCode;
  return inverted ? !isInside && code >= 0 && labels[code] !== "(blank)" : isInside;
}

function isSelected(selection, review) {
  const { topic, polarity, ranges = [], inverted, deduplicated, ratingValue } = selection;
  if (deduplicated && isDuplicate[review]) return false;
  if (!ranges.every((range, index) => isInRange(range, review, inverted && index === 0))) return false;
  if (selection.hasRating && !hasRating(review)) return false;
  if (ratingValue !== undefined && rating.values[review] !== ratingValue) return false;
  if (topic === undefined) return true;
  const code = polarities[topic][review];
  return polarity ? polarityNames[code] === polarity : code >= 0;
}

const selectReviews = (selection) => allReviews.filter((review) => isSelected(selection, review));

// Returns counts by polarity for each code of `breakdown`, or one row for all `reviews` without it.
function countPolarities(reviews, topic, breakdown) {
  const counts = Array.from({ length: breakdown?.labels.length ?? 1 }, () => polarityNames.map(() => 0));
  for (const review of reviews) {
    const polarity = polarities[topic][review];
    const code = breakdown ? breakdown.codes[review] : 0;
    if (polarity >= 0 && code >= 0) counts[code][polarity]++;
  }
  return counts;
}

function countByCode(reviews, { labels, codes }) {
  const counts = labels.map(() => 0);
  for (const review of reviews) {
    if (codes[review] >= 0) counts[codes[review]]++;
  }
  return counts;
}

function computeWilsonInterval(count, total) {
  const center = (count + Z_95 ** 2 / 2) / (total + Z_95 ** 2);
  const margin = (Z_95 * Math.sqrt((count * (total - count)) / total + Z_95 ** 2 / 4)) / (total + Z_95 ** 2);
  return [Math.max(0, center - margin), Math.min(1, center + margin)];
}
