// The filters live in the URL's fragment, and an open review list is a history entry.
const filterSelects = [...filterForm.querySelectorAll("select")];

// Options are stored by their text, since their codes change when the report is regenerated.
function saveFilters() {
  const entries = filterSelects
    .filter((select) => select.selectedIndex > 0)
    .map((select) => [select.name, select.selectedOptions[0].text]);
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

function restoreFilters() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const select of filterSelects) {
    const index = [...select.options].findLastIndex(({ text }) => text === parameters.get(select.name));
    select.selectedIndex = Math.max(0, index);
  }
}

function restoreReviewList() {
  if (history.state?.selection) openReviewList(history.state.selection);
  else reviewList.close();
}

// In a notebook's iframe, the URL and the history belong to the notebook.
if (window === window.top) {
  restoreFilters();
  restoreReviewList();
  filterForm.addEventListener("change", saveFilters);
  window.addEventListener("hashchange", () => {
    restoreFilters();
    renderView();
  });
  window.addEventListener("popstate", restoreReviewList);
  reviewList.addEventListener("toggle", () => {
    const hasEntry = Boolean(history.state?.selection);
    if (reviewList.open && !hasEntry) history.pushState({ selection: listing.selection }, "");
    if (!reviewList.open && hasEntry) history.back();
  });
}
