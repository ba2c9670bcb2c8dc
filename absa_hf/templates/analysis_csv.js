// The download of the listed reviews as CSV.
const FORMULA_PATTERN = /^'*(\s*[=+\-@]|[\t\r])/; // As in data/csv_escaping.py.

// An apostrophe keeps a spreadsheet from evaluating a text as a formula.
function formatCsvCell(value) {
  if (typeof value === "number") return formatRating(value);
  const text = FORMULA_PATTERN.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function formatCsv(entries) {
  const ratingColumns = rating ? [rating.column] : [];
  const header = ["text", ...breakdowns.map(({ column }) => column), ...ratingColumns, ...topics.slice(0, OVERALL_INDEX)];
  const rows = entries.map((entry) => [
    entry.text,
    ...getBreakdownValues(entry),
    ...ratingColumns.map(() => (hasRating(entry.review) ? rating.values[entry.review] : "")),
    ...polarities.slice(0, OVERALL_INDEX).map((codes) => polarityNames[codes[entry.review]] ?? ""),
  ]);
  return [header, ...rows].map((row) => `${row.map(formatCsvCell).join(",")}\r\n`).join("");
}

getElement("download").addEventListener("click", () => {
  const byteOrderMark = "\ufeff"; // Excel needs it to read UTF-8.
  const blob = new Blob([byteOrderMark, formatCsv(searchReviews())], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(blob), download: "reviews.csv" }).click();
});
