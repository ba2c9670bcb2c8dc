import csv

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import absa_hf

FORMULA = '=HYPERLINK("x"), tea'


@pytest.fixture
def report(browser, tmp_path):
    """Open a report in which North criticises the tea, and South the staff."""
    rows = [
        {
            "text": f"{FORMULA} and staff {index}",
            "aspects": {
                term: "negative" if term == target else "positive" for term in ("tea", "staff")
            },
            "shop": shop,
            "date": f"2024-{index % 6 + 1:02}-15",
        }
        for shop, target, count in [("North", "tea", 60), ("South", "staff", 120)]
        for index in range(count)
    ]
    absa_hf.report(rows, tmp_path / "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    wait_for_text(browser, "#read", "Read or download 180 reviews")
    yield browser
    assert not browser.get_log("browser")


def find_element(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def wait_for_text(browser, selector, expected):
    WebDriverWait(browser, 60, 0.05).until(
        lambda _: find_element(browser, selector).text == expected
    )


def select_shop(browser, name):
    Select(find_element(browser, "select[name=shop]")).select_by_visible_text(name)


def test_the_header_and_the_rankings_follow_the_filters(report):
    assert find_element(report, ".criticised h3").text.lower() == "staff"
    assert "do not apply" not in find_element(report, "#findings").text
    select_shop(report, "North")
    assert find_element(report, "#filter-summary").text == "Reviews · North: 60 of 180 reviews."
    assert find_element(report, "#filtered-criticised h3").text.lower() == "tea"
    assert not find_element(report, ".criticised.if-unfiltered").is_displayed()
    assert "the filters do not apply" in find_element(report, "#findings").text
    find_element(report, "#filtered-criticised button").click()
    assert find_element(report, "#review-list-title").text == "tea: negative · North"


def test_filters_survive_a_reload_and_back_closes_the_review_list(report):
    select_shop(report, "North")
    assert report.current_url.endswith("#shop=North")
    report.refresh()
    wait_for_text(report, "#read", "Read or download 60 reviews")
    find_element(report, "#read").click()
    WebDriverWait(report, 60, 0.05).until(lambda _: report.execute_script("return history.state"))
    report.back()
    wait_for_text(report, "#review-list", "")
    assert report.current_url.endswith("#shop=North")


def test_the_filtered_reviews_download_as_csv_without_formulas(report, tmp_path):
    behavior = {"behavior": "allow", "downloadPath": str(tmp_path)}
    report.execute_cdp_cmd("Browser.setDownloadBehavior", behavior)
    select_shop(report, "North")
    find_element(report, "#read").click()
    find_element(report, "#download").click()
    path = tmp_path / "reviews.csv"
    WebDriverWait(report, 60, 0.05).until(lambda _: path.exists() and path.stat().st_size)
    header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
    assert header == ["text", "shop", "date", "staff", "tea"] and len(rows) == 60
    assert [f"'{FORMULA} and staff 0", "North", "15 January 2024", "positive", "negative"] in rows


def test_trend_values_are_readable_by_keyboard(report):
    find_element(report, ".trend-charts summary").send_keys(Keys.ENTER)
    value = find_element(report, ".trend-charts details button")
    assert value.text.startswith("Jan 2024: 0%, 0 of 30 reviews")
    value.send_keys(Keys.ENTER)
    assert find_element(report, "#review-list-count").text == "30 reviews."
    assert "term, opinion: negative" in find_element(report, "#legend").text


def test_grid_headers_stay_on_top_when_scrolled(report):
    is_on_top = report.execute_script("""
        const grid = document.querySelector(".grid");
        grid.style.cssText = "width: 160px; height: 90px";
        grid.scrollIntoView({ block: "center" });
        grid.scrollTo(1000, 1000);
        return ["tr:last-child th", "tr:first-child th:last-child"].map((selector) => {
            const header = grid.querySelector(selector);
            const { right, bottom } = header.getBoundingClientRect();
            return header.contains(document.elementFromPoint(right - 9, bottom - 6));
        });""")
    assert is_on_top == [True, True]


def test_pages_fit_a_phone_in_the_dark_theme(report, full_model, tmp_path):
    absa_hf.report(full_model, tmp_path / "run.html")
    absa_hf.explain(
        full_model, "Great pizza, rude staff.", ["pizza"], tmp_path / "explanation.html"
    )
    dark_theme = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    report.execute_cdp_cmd("Emulation.setEmulatedMedia", dark_theme)
    report.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        assert find_element(report, "#filters").rect["y"] < 300
        for name in ("report", "run", "explanation"):
            report.get((tmp_path / f"{name}.html").as_uri())
            if name == "report":
                wait_for_text(report, "#read", "Read or download 180 reviews")
            overflow = report.execute_script("""
                const elements = [...document.querySelectorAll("html, section")];
                return Math.max(...elements.map((e) => e.scrollWidth - e.clientWidth));""")
            background = find_element(report, "body").value_of_css_property("background-color")
            assert (name, overflow, background) == (name, 0, "rgba(20, 24, 29, 1)")
    finally:
        report.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
        report.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
