from collections import Counter

import pandas as pd
import pytest
from helpers import FIXTURES, read_lines, write_lines

import absa_hf
from absa_hf.analysis.columns import ColumnOptions
from absa_hf.analysis.row_merging import MergeOptions, describe_merge, merge_exports
from absa_hf.analysis.sections import SectionPredictor
from absa_hf.analysis.stored_rows import StoredRow
from absa_hf.analysis.topics.continuity import keep_previous_topics
from absa_hf.core.records import Record

MODEL = FIXTURES / "format-2" / "span"


def generate_rows(start, stop, *columns):
    values = {
        "reviewId": lambda index: f"r{index}",
        "id": lambda index: index - start,
        "date": lambda index: f"2024-01-{index + 1:02}",
        "votes": lambda _: start,
    }
    return [
        {"text": f"The pizza was cold on visit {index}"} | {c: values[c](index) for c in columns}
        for index in range(start, stop)
    ]


def merge_files(*files, **options):
    """Add each (name, rows) in a separate run. Return the final and the superseded rows."""
    stored, superseded = [], []
    for name, rows in files:
        export = [StoredRow(name, Record(row["text"], columns=row)) for row in rows]
        stored, removed = merge_exports(stored, [export], MergeOptions(**options), ColumnOptions())
        superseded += removed
    return [[row.record.columns for row in rows] for rows in (stored, superseded)]


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize("columns", [["reviewId"], ["date", "votes"], ["id"], []])
def test_shared_rows_count_once(name, columns):
    first, second = generate_rows(0, 10, *columns), generate_rows(7, 20, *columns)
    assert merge_files(("a", first), (name, second))[0] == first[:7] + second


def test_the_description_counts_the_rows_that_a_later_file_shares():
    rows = []
    for name, start, stop in (("a", 0, 10), ("b", 7, 20), ("b", 7, 20), ("c", 20, 22)):
        stored = [StoredRow.from_dict(row.to_dict()) for row in rows]
        cells = generate_rows(start, stop, "reviewId")
        export = [StoredRow(name, Record(row["text"], columns=row)) for row in cells]
        rows, _ = merge_exports(stored, [export], MergeOptions(), ColumnOptions())
    expected = "7 rows from a (plus 3 shared with a later file), 13 rows from b."
    assert describe_merge(rows, stored).endswith(expected)


def test_a_rolling_export_under_one_name_keeps_its_expired_rows():
    first, second = generate_rows(0, 10, "date"), generate_rows(2, 12, "date")
    assert merge_files(("a", first), ("a", second)) == [first[:2] + second, []]


@pytest.mark.parametrize("columns", [["reviewId"], ["date"], []])
def test_a_corrected_file_supersedes_its_edited_and_deleted_rows(columns):
    other, rows = generate_rows(20, 22, *columns), generate_rows(0, 10, *columns)
    corrected = [*rows[1:9], rows[9] | {"text": "Edited"}]
    merged = merge_files(("other", other), ("a", rows), ("a", corrected))
    assert merged == [other + corrected, [rows[0], rows[9]]]


def test_an_id_updates_an_edited_review_and_separates_equal_texts():
    rows = generate_rows(0, 5, "reviewId")
    later = [*rows[:4], rows[4] | {"text": "Edited"}, rows[0] | {"reviewId": "new"}]
    assert merge_files(("a", rows), ("b", later)) == [later, [rows[4]]]


def test_an_id_column_can_be_named():
    old, new = [{"text": "Good", "key": 1}], [{"text": "Bad", "key": 1.0}]
    assert merge_files(("a", old), ("b", new), id_column="key") == [new, old]
    with pytest.raises(absa_hf.AbsaError, match="--id_column: a has no column 'kye'"):
        merge_files(("a", old), id_column="kye")


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_short_text_in_two_undated_files_has_two_writers(name):
    first, second = ([{"text": "Good"}, *generate_rows(start, start + 3)] for start in (0, 5))
    rows, superseded = merge_files(("a", first), (name, second), (name, second))
    assert len(rows) == 8 and not superseded


def test_replace_drops_the_earlier_rows():
    first, second = generate_rows(0, 5), generate_rows(4, 8)
    assert merge_files(("a", first), ("b", second), replace=True) == [second, first[:4]]


@pytest.mark.parametrize(
    "columns",
    [{}, {"hotel": "Ritz"}, {"reviewId": "x", "votes": 1, "Datum": "2024-02-01"}],
)
def test_a_file_with_other_columns_is_rejected(columns):
    first = generate_rows(0, 3, "reviewId", "votes", "date")
    second = [{"text": "A dirty room"} | columns]
    with pytest.raises(absa_hf.AbsaError, match=r"b has other columns .* lacks 'date'"):
        merge_files(("a", first), ("b", second))
    assert merge_files(("a", first), ("b", second), replace=True)[0] == second
    assert merge_files(("a", first), ("b", second), allow_column_mismatch=True)[0] == first + second


def test_an_export_may_add_or_drop_an_unused_column():
    first, second = generate_rows(0, 3, "date", "votes"), generate_rows(3, 6, "date")
    for old, new in [(first, second), (second, first)]:
        assert merge_files(("a", old), ("b", new))[0] == old + new


def test_a_correction_is_recognized_under_another_spelling_of_its_path():
    rows = generate_rows(0, 5)
    assert merge_files(("a.csv", rows), ("./a.csv", rows[1:])) == [rows[1:], rows[:1]]


def test_the_page_lists_the_combined_files_and_one_can_be_removed(absa, tmp_path):
    def analyze(name, term, *flags, status=0):
        data = write_lines(tmp_path / name, [{"text": f"Bad {term}", "aspects": [term]}])
        return absa("analyze", data, "--output", directory, "--model", MODEL, *flags, status=status)

    directory = tmp_path / "out"
    analyze("app.jsonl", "login")
    expected = "combines 1 row from hotel.jsonl with earlier data: 1 row from app.jsonl."
    assert expected in analyze("hotel.jsonl", "room").err
    assert expected in (directory / "report.html").read_text("utf-8")
    assert "no rows from 'x'" in analyze("app.jsonl", "login", "--remove", "x", status=2).error
    analyze("app.jsonl", "login", "--remove", tmp_path / "hotel.jsonl")
    assert absa_hf.report(directory).mentions["term"].tolist() == ["login"]
    assert "Bad room" in (directory / "superseded_rows.jsonl").read_text("utf-8")


def test_previous_topics_keep_their_terms_and_a_new_cluster_is_added():
    previous = {"seat": "seat", "chair": "seat", "tv": "tv", "crash": "other"}
    clustered = {"seat": "chair", "chair": "chair", "stool": "chair", "tv": "chair"}
    clustered |= {"crash": "crashes", "crashes": "crashes", "box": "other"}
    topics = keep_previous_topics(clustered, previous, Counter(list(clustered)))
    assert list(topics.values()) == ["seat", "seat", "seat", "tv", "crashes", "crashes", "other"]


@pytest.fixture
def predicted_texts(monkeypatch):
    texts, predict = [], SectionPredictor.predict

    def record_and_predict(self, records):
        texts.extend(record.text for record in records)
        return predict(self, records)

    monkeypatch.setattr(SectionPredictor, "predict", record_and_predict)
    return texts


def test_only_new_rows_are_predicted_until_the_model_changes(absa, tmp_path, predicted_texts):
    def analyze(name, terms, *flags, model=MODEL):
        predicted_texts.clear()
        rows = [{"text": f"The {t} is cold on day {i}", "aspects": [t]} for i, t in terms.items()]
        data = write_lines(tmp_path / name, rows)
        absa("analyze", data, "--output", tmp_path / "out", "--model", model, *flags)
        return absa_hf.report(tmp_path / "out").mentions

    analyze("january.jsonl", {1: "pizza", 2: "pizza"})
    path = tmp_path / "out" / "predictions.jsonl"
    corrected, other = read_lines(path.read_text("utf-8"))
    aspect = corrected["aspects"][0]
    aspect["label"] = label = min(aspect["scores"], key=aspect["scores"].get)
    write_lines(path, [corrected, other])
    february = {2: "pizza", 3: "pizzas", 4: "pizzas", 5: "pizzas", 6: "wifi"}
    mentions = analyze("february.jsonl", february)
    assert mentions["topic"].tolist() == ["pizza"] * 5 + ["wifi"]
    assert [text[-1] for text in predicted_texts] == list("3456")
    mentions = analyze("february.jsonl", {6: "wifi"}, model=FIXTURES / "format-1" / "inline")
    assert len(predicted_texts) == 5 and mentions["label"][0] == label
    assert len(analyze("march.jsonl", {7: "tea"}, "--replace")) == 1
    assert len(read_lines((tmp_path / "out" / "superseded_rows.jsonl").read_text("utf-8"))) == 6


def test_a_new_complaint_becomes_a_topic_beside_edited_topics(tmp_path):
    def analyze(month, terms):
        rows = [{"text": f"Bad {t} on {month} {i}", "aspects": [t]} for i, t in enumerate(terms)]
        mentions = absa_hf.analyze(rows, MODEL, output=tmp_path).mentions
        return dict(zip(mentions["term"], mentions["topic"], strict=True))

    analyze("January", ["login", "pizza", "pizza", "pizza"])
    (tmp_path / "topics.csv").write_text("term,topic\nlogin,Access\n", "utf-8")
    expected = {"login": "Access", "pizza": "other", "crash": "crash", "wifi": "other"}
    assert analyze("February", ["crash"] * 3 + ["wifi"]) == expected
    assert analyze("March", ["crashes"]) == expected | {"crashes": "crash"}
    assert set(absa_hf.report(tmp_path).topics["topic"]) == set(expected.values())
    (tmp_path / "new_terms.csv").write_text("term,topic\ncrash,Stability\n", "utf-8")
    assert analyze("March", ["crashes"])["crashes"] == "Stability"


def test_stored_survey_rows_are_predicted_again_as_they_were_read(tmp_path, predicted_texts):
    dates = pd.to_datetime(["2024-01-05 10:00", "2024-02-05 00:00"])
    frame = pd.DataFrame({"pros": ["Pizza", "Tea"], "cons": ["Staff", "Wifi"], "date": dates})

    def analyze(frame):
        return absa_hf.analyze(frame, MODEL, output=tmp_path, text_column=["pros", "cons"]).mentions

    expected = analyze(frame)
    assert analyze(frame).equals(expected)
    assert len(predicted_texts) == 2 and not (tmp_path / "superseded_rows.jsonl").exists()
    (tmp_path / "predictions.jsonl").unlink()
    assert analyze(frame[1:]).equals(expected)


def test_another_text_column_does_not_add_the_rows_again(tmp_path):
    frame = pd.DataFrame({"title": ["Good pizza", "Rude staff"], "text": ["Cold tea", "Slow wifi"]})
    frame["aspect"] = ["pizza", "wifi"]
    for column in ("title", "text", ["title", "text"]):
        absa_hf.analyze(frame, MODEL, output=tmp_path, text_column=column)
        assert len(read_lines((tmp_path / "predictions.jsonl").read_text("utf-8"))) == 2
