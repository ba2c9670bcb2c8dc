"""Predictions with topics read back alike from every output format."""

import csv

import pytest

import absa_hf
from absa_hf.analysis.reviews import read_reviews
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source
from absa_hf.data.writers.dispatch import write_records

TEXT = "Login fails, it freezes and hangs."


def create_aspect(term, opinion, topic):
    def locate(words):
        start = words and TEXT.index(words)
        return {"term": words, "start": start, "end": words and start + len(words)}

    scores = {"negative": 0.75, "positive": 0.25}
    fields = {"label": "negative", "score": 0.75, "scores": scores, "opinions": [locate(opinion)]}
    return locate(term) | ({"topic": topic} if topic else {}) | fields


def read_report_input(path):
    options = ReadOptions()
    return read_reviews(open_source(path, options), options)


@pytest.mark.parametrize("columns", [{}, {"topic": "shop"}, {"Topic": "shop"}])
@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv", "tsv", "xlsx"])
def test_topics_and_reviews_are_preserved(tmp_path, suffix, columns):
    aspects = [
        create_aspect("Login", "fails", "crashes"),
        create_aspect("Login", "fails", "2024"),
        create_aspect(None, "freezes", "crashes"),
        create_aspect(None, "hangs", "crashes"),
    ]
    records = [columns | {"text": TEXT, "aspects": aspects}] * 2
    write_records(records, path := tmp_path / f"out.{suffix}")
    assert absa_hf.load_records(path) == records
    reviews = read_report_input(path)
    assert reviews.rows == [columns | {"text": None}] * 2
    assert list(reviews.mentions["topic"]) == [aspect["topic"] for aspect in aspects] * 2


@pytest.mark.parametrize("columns", [{}, {"topic": "shop"}])
def test_a_moved_topic_column_is_read(tmp_path, columns):
    aspects = [create_aspect("Login", "fails", topic) for topic in ("crashes", "login")]
    records = [{"text": TEXT, "aspects": aspects}, {"text": "A fine day.", "aspects": []}]
    write_records([columns | record for record in records], path := tmp_path / "out.csv")
    rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(row[::-1] for row in rows)
    reviews = read_report_input(path)
    assert len(reviews.texts) == 2 and list(reviews.mentions["topic"]) == ["crashes", "login"]


@pytest.mark.parametrize("is_appended", [False, True])
def test_an_unrelated_topic_column_stays_a_record_column(tmp_path, is_appended):
    record = {"text": TEXT, "aspects": [create_aspect("Login", "fails", None)]}
    path = tmp_path / "out.csv"
    write_records([record if is_appended else record | {"topic": "shop"}], path)
    if is_appended:
        header, row = path.read_text("utf-8-sig").splitlines()
        path.write_text(f"{header},topic\n{row},shop\n")
    assert absa_hf.load_records(path) == [record | {"topic": "shop"}]


@pytest.mark.parametrize("ids", [[1, 2, 3], [1, 1, 1]])
def test_a_sorted_table_has_the_same_reviews(tmp_path, ids):
    aspects = [create_aspect("Login", "fails", "login"), create_aspect(None, "hangs", "crashes")]
    records = [{"id": id_, "text": TEXT, "aspects": aspects} for id_ in ids]
    write_records(records, path := tmp_path / "out.csv")
    header, *rows = path.read_text("utf-8-sig").splitlines()
    path.write_text("\n".join([header, *rows[1::2], *rows[::2]]))
    reviews = read_report_input(path)
    assert [int(row["id"]) for row in reviews.rows] == ids
    assert list(reviews.mentions["review"]) == [0, 0, 1, 1, 2, 2]
