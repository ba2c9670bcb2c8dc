import json
import re

from helpers import EXPORTS, read_lines, write_lines
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import absa_hf
from absa_hf.analysis.pages import report_data
from absa_hf.analysis.pages.formatting import format_source_title
from absa_hf.analysis.result import Analysis

SCRIPT = "</script><!--<img src=x onerror=\"document.title = 'run'\">'"


def generate_reviews(count):
    return [
        {
            "text": f"🙂 rude staff {SCRIPT} {index} {SCRIPT}",
            "aspects": [
                {"term": "staff", "label": label, "opinions": ["rude"]},
                {"term": SCRIPT, "label": "negative", "opinions": [SCRIPT]},
            ],
            "shop": ["North", SCRIPT][index % 2],
            "date": f"2024-{index % 12 + 1:02}-{index % 5 + 11}",
            "stars": index % 5 + 1,
        }
        for index in range(count)
        for label in ["negative" if index % 2 or index % 10 == 0 else "positive"]
    ]


def test_each_count_opens_that_many_reviews(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(report_data, "_MAX_TEXTS", 100)
    analysis = absa_hf.report(generate_reviews(240), tmp_path / "r.html")
    browser.get((tmp_path / "r.html").as_uri())

    def find(selector):
        return browser.find_element(By.CSS_SELECTOR, selector)

    WebDriverWait(browser, 60).until(lambda _: find("#read").text == "Read or download 240 reviews")
    assert "a sample of 100" in find("body").text and "difference" in set(analysis.findings["kind"])
    # Python counted the findings, and the script counts the reviews that they open.
    pairs = browser.execute_script("""
        return [...document.querySelectorAll(".estimate, .grid td button")].map((button) => {
            button.click();
            document.getElementById("close").click();
            const displayed = button.querySelector(".count, small").textContent;
            return [displayed, document.getElementById("review-list-count").textContent];
        });""")
    counts = [[re.match(r"\d+", text)[0] for text in pair] for pair in pairs]
    assert len(counts) > 15 and all(displayed in (opened, "0") for displayed, opened in counts)

    Select(find("select[name=shop]")).select_by_visible_text("North")
    rows = browser.find_elements(By.CSS_SELECTOR, "#topics .row")
    [row] = [row for row in rows if row.text.startswith("staff")]
    browser.execute_script("arguments[0].querySelector('.stacked-bar button').click()", row)
    assert find("#review-list-count").text.startswith("24 reviews. This file holds")
    assert find("#reviews mark").text == "staff" and SCRIPT in find("#reviews").text
    find("#search").send_keys("no such words")
    assert find("#reviews").text == ""
    assert browser.title == "What the reviews say" and not browser.get_log("browser")


def test_report_size_is_bounded():
    rows = [
        {"text": f"tea {'<é' * 900}{index}", "aspects": {"tea": "positive"}, "shop": index}
        for index in range(900)
    ]
    analysis = absa_hf.report(rows, by="shop")
    assert len(analysis.html.encode()) < 5_000_000 and analysis.topics["reviews"][0] == 900


def render_report(absa, tmp_path, *arguments):
    absa("report", *arguments, "--output", tmp_path / "r.html")
    return (tmp_path / "r.html").read_text(encoding="utf-8")


def test_every_prediction_format_gives_the_same_report(absa, plain_model, tmp_path):
    summaries = set()
    for name in ("out.jsonl", "out.csv", "out.parquet"):
        absa("predict", plain_model, "sample", "--output", tmp_path / name)
        summaries.add(absa_hf.report(tmp_path / name, by="domain").summary.to_csv())
    assert len(summaries) == 1
    rows = read_lines((tmp_path / "out.jsonl").read_text(encoding="utf-8"))
    counts = [len(row["aspects"]) for row in rows if not row.get("unreadable")]
    headline = f"{len(counts)} reviews, with {sum(counts)} mentions"
    assert headline in render_report(absa, tmp_path, tmp_path / name)
    assert "no column 'shop'" in absa("report", tmp_path / name, "--by", "shop", status=2).error


def test_report_flags_are_applied_or_rejected(absa, plain_model, tmp_path):
    data = EXPORTS / "numeric_labels.csv"
    assert "not positive and negative" in render_report(absa, tmp_path, data)
    page = render_report(
        absa, tmp_path, data, "--label_map", "0=negative", "2=pos", "--drop_labels", "1"
    )
    assert "2 mentions" in page and "not positive and negative" not in page
    data = write_lines(tmp_path / "a.jsonl", generate_reviews(3))
    page = render_report(absa, tmp_path, data, "--by", "Stars", "--by", "shop")
    assert '"column":"shop","labels"' in page and '"column":"stars","labels"' in page
    assert "no effect" in absa("report", data, "--absent_label", "x", status=2).error
    assert "twice" in absa("report", data, "--encoding", "a", "--encoding", "b", status=2).error
    assert "no flag" in absa("report", plain_model, "--by", "day", status=2).error


def test_markup_in_a_review_is_not_shown():
    text = "<p>Fine.<br />The <b>B&amp;B</b> was &quot;dirty&quot;.</p>"
    aspects = [{"term": "B&amp;B", "label": "negative", "opinions": ["dirty"]}]
    analysis = absa_hf.report([{"text": text, "aspects": aspects}] * 8)
    assert "The <mark>B&amp;B</mark> was &#34;dirty&#34;.</q>" in analysis.html
    data = json.loads(re.search('application/json">(.*?)</script>', analysis.html)[1])
    _, displayed, [[_, _, *spans]], _ = data["texts"][0]
    assert [displayed[start:end] for start, end in spans] == [
        "B&B",
        "dirty",
    ] and "<" not in displayed
    assert analysis.mentions[["topic", "text", "start"]].values[0].tolist() == ["b&b", text, 21]


def test_the_header_names_the_source_and_the_duplicates(caplog):
    row = {"text": "The tea was cold, and it took them half an hour to bring it."}
    page = absa_hf.report([row | {"aspects": {"tea": "negative"}}] * 2).html
    assert "\n2 reviews, with 2 mentions in 1 topic." in page and "the records" not in page
    assert "include 1 repeat of" in page and "include 1 repeat of" in caplog.text
    names = ["sample-reviews (test)", "sample (test)", "exports/May (final)"]
    assert list(map(format_source_title, names)) == [
        "sample-reviews",
        "sample (test)",
        "May (final)",
    ]


def test_a_quote_shows_the_date_of_its_review():
    rows = [
        {"text": f"tea {day}", "aspects": {"tea": "positive"}, "date": f"2024-03-{day:02}"}
        for day in range(1, 32)
    ]
    rows += [rows[13] | {"text": f"wifi {n}", "aspects": {"wifi": "negative"}} for n in range(2)]
    html = absa_hf.report(rows).html
    assert '"period":"week"' in html
    assert re.search("<small.*?>(.*?)</small>", html)[1] == "14 March 2024"


def test_the_page_reports_values_that_were_not_read():
    matrix = absa_hf.report(generate_reviews(4))._matrix
    matrix.reviews.non_answer_count = 3
    matrix.columns.warnings.append("2 dates such as '<b>soon' were not read")
    html = Analysis(matrix, None, True).html
    assert "3 non-answers" in html and "2 dates such as &#39;&lt;b&gt;soon&#39; were not" in html
