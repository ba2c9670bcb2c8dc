// Formatting and DOM construction. User text enters the page only as text nodes and attribute values.
const SVG_TAGS = new Set(["svg", "path", "circle", "text", "line", "title", "g"]);

const formatNumber = (value) => value.toLocaleString("en");
const formatPercent = (rate) => `${Math.round(100 * rate)}%`;
const formatRating = (value) => String(+value.toFixed(2));
const formatReviewCount = (count) => `${formatNumber(count)} review${count === 1 ? "" : "s"}`;
const getColor = (polarityName) => colors[polarityNames.indexOf(polarityName)];
const getElement = (id) => document.getElementById(id);

function createElement(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const createNote = (...children) => createElement("p", { class: "muted small" }, ...children);

function createLegend(names) {
  return names.map((name) => createElement("span", { class: "label", style: `--color: ${getColor(name)}` }, name));
}
