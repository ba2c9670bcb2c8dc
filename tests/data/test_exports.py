"""Files as other programs export them: which column is read for what, and what is rejected."""

import gzip
import io
import json
import sys

import openpyxl
import pytest
from helpers import EXPORTS, read_lines, saved, spans_of, write_lines

from absa_hf import AbsaError, load_records
from absa_hf.data.options import ReadOptions
from absa_hf.inference.batch_prediction import read_rows

TEXT = "The screen is lovely."


def read_for_prediction(data, **options):
    return [record.to_dict() for record in read_rows(data, ReadOptions(**options), None)]


@pytest.mark.parametrize(
    "name", ["category_and_sentiment.csv", "target_column.csv", "empty_entities.jsonl"]
)
def test_a_weak_name_does_not_switch_extraction_off(name, absa, full_model):
    assert all("aspects" not in row for row in read_for_prediction(EXPORTS / name))
    [line] = absa("predict", full_model, EXPORTS / name).err.splitlines()
    assert "text from" in line and "no aspect column" in line


@pytest.mark.parametrize(
    ("columns", "is_read"),
    [
        ({"term": "Fall 2023", "sentiment": "pos"}, False),
        ({"entities": {"hashtags": [], "urls": []}}, False),
        ({"entities": [{"text": "screen", "type": "ORG"}]}, False),
        ({"labels": [{"name": "bug"}]}, False),
        ({"from": "LHR", "to": "JFK", "sentiment": "pos"}, False),
        ({"start": "2024-01-01", "end": "2024-01-05", "label": "pos"}, False),
        ({"entities": [{"start": 4, "end": 10, "tag": "screen"}]}, False),
        ({"start": 5, "end": 7, "label": "pos"}, False),
        ({"target": "screen"}, True),
        ({"entities": ["screen"]}, True),
        ({"from": 4, "to": 10, "label": "pos"}, True),
    ],
)
def test_a_weak_name_is_used_only_if_its_content_fits(columns, is_read):
    [row] = read_for_prediction([{"review": TEXT, **columns}])
    assert row["review"] == row["text"] == TEXT
    assert (
        [a["term"] for a in row["aspects"]] == ["screen"]
        if is_read
        else row.items() >= columns.items()
    )
    assert ("aspects" in row) == is_read


def test_categories_are_aspects_where_a_text_has_several():
    rows = [{"text": TEXT, "category": name, "label": "pos"} for name in ("looks", "price")]
    assert [row["aspects"][0]["term"] for row in read_for_prediction(rows)] == ["looks", "price"]
    assert "aspects" not in read_for_prediction(rows, aspect_column="none")[0]


@pytest.mark.parametrize(
    ("name", "message", "options", "text_count"),
    [
        (
            "feedback_flag.tsv",
            "text_column.*under 'verified_reviews'",
            {"text_column": "verified_reviews"},
            4,
        ),
        ("survey_one_column.csv", "text_column", {"text_column": "What did you think?"}, 4),
        ("no_header.csv", "column_names", {"column_names": ["text"]}, 3),
        ("two_sheets.xlsx", "'Jan', 'Feb'.*sheet", {"sheet": "Feb"}, 1),
        ("nested.jsonl", "text_column", {"text_column": "review.body"}, 2),
        ("one_bad_row.csv", "line 3.*skip_bad_rows", {"skip_bad_rows": True}, 2),
        ("span_past_end.jsonl", "line 3.*skip_bad_rows", {"skip_bad_rows": True}, 2),
    ],
)
def test_an_error_names_an_option_that_resolves_it(name, message, options, text_count):
    with pytest.raises(AbsaError, match=message):
        read_for_prediction(EXPORTS / name)
    assert len(read_for_prediction(EXPORTS / name, **options)) == text_count


def test_bad_rows_are_counted_and_listed(absa):
    columns = ["--text_column", "Title", "--aspect_column", "Decisions"]
    result = absa(
        "data", EXPORTS / "dict_with_apostrophe.csv", *columns, "--skip_bad_rows", "--json"
    )
    [summary] = json.loads(result.out)["data"]
    assert (summary["aspects"], summary["notes"]) == (3, {"bad rows set aside": 1})
    assert "line 3" in result.err


def test_a_data_row_never_becomes_the_header(tmp_path):
    with pytest.raises(AbsaError, match="'Q', 'A'"):
        read_for_prediction(saved(tmp_path, "a.csv", f"Q,A\n1,{TEXT}\n2,comment\n3,{TEXT}\n"))


def test_a_single_column_header_is_distinguished_from_a_title(tmp_path):
    rows = read_for_prediction(saved(tmp_path, "a.csv", f"review\nSlow, comment\n{TEXT}\n"))
    assert [row["text"] for row in rows] == ["Slow, comment", TEXT]
    [row] = read_for_prediction(saved(tmp_path, "b.csv", f"Reviews\nid,review\n1,{TEXT}\n"))
    assert row["text"] == TEXT


def test_rows_nested_in_an_api_response(tmp_path):
    assert [row["text"] for row in read_for_prediction(EXPORTS / "api_envelope.json")] == [
        TEXT,
        "The battery is awful.",
    ]
    path = saved(
        tmp_path, "a.json", json.dumps({"new": [{"text": "a"}], "page": {"old": [{"text": "b"}]}})
    )
    with pytest.raises(AbsaError, match=r"'new', 'page\.old'.*field"):
        read_for_prediction(path)
    assert read_for_prediction(path, field="page.old") == [{"text": "b"}]


@pytest.mark.parametrize(
    "flags",
    [
        ["Review Title", "Review Text"],
        ["Review Title,Review Text"],
        ["Review Title", "--text_column", "Review Text"],
    ],
)
def test_a_title_and_a_text_are_joined(flags, absa, full_model):
    path = EXPORTS / "title_and_text.csv"
    result = absa("predict", full_model, "--text_column", *flags, path)
    assert [row["text"] for row in read_lines(result.out)] == [
        f"Battery is awful\n\n{TEXT}",
        "Terrible service",
    ]
    assert "'Review Title' + 'Review Text'" in result.err
    assert "not read: 'Review Title'" in absa("data", path).err


def test_a_formula_without_a_value_is_rejected_only_where_it_is_read(tmp_path):
    with pytest.raises(AbsaError, match=r"row 2.*formula without a saved value"):
        read_for_prediction(EXPORTS / "uncached_formula.xlsx")
    workbook = openpyxl.Workbook()
    for row in (["text", "length"], [TEXT, "=LEN(A2)"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert read_for_prediction(tmp_path / "a.xlsx")[0]["text"] == TEXT


def test_doccanos_offsets_and_those_that_count_characters():
    expected = [("pizza", 18, 23, "positive"), ("staff", 30, 35, "negative")]
    [record] = load_records(EXPORTS / "doccano_emoji.jsonl")
    with_character_offsets = {
        "text": record["text"],
        "label": [list(span[1:]) for span in expected],
    }
    assert spans_of(record) == spans_of(load_records([with_character_offsets])[0]) == expected
    unspaced = {"text": "😍屏幕很清楚", "label": [[2, 4, "pos"]]}
    with pytest.raises(AbsaError, match="offset_unit"):
        load_records([unspaced])
    assert load_records([unspaced], offset_unit="utf-16")[0]["aspects"][0]["term"] == "屏幕"
    assert load_records([unspaced | {"Comments": []}])[0]["aspects"][0]["term"] == "屏幕"


def test_setfit_counts_substrings():
    assert spans_of(load_records(EXPORTS / "setfit_ordinal.csv")[0]) == [
        ("order", 27, 32, "negative")
    ]


SPAN = {"start": 4, "end": 10, "text": "screen", "labels": ["Positive"]}
TASKS = [
    {"id": 1, "data": {"text": TEXT}, "annotations": [{"result": [{"value": SPAN}]}] * 2},
    {"id": 2, "data": {"text": "We came."}, "annotations": [{"result": []}]},
    {
        "id": 3,
        "data": {"text": "Skipped tea."},
        "annotations": [{"result": [], "was_cancelled": True}],
    },
    {"id": 4, "data": {"text": "Untouched tea."}, "annotations": []},
]
MIN_ROWS = [
    {
        "id": task,
        "text": text,
        "annotator": annotation_id,
        "annotation_id": annotation_id,
        "lead_time": annotation_id,
    }
    | spans
    for task, text, annotation_id, spans in [
        (1, TEXT, 1, {"ner": [SPAN]}),
        (1, TEXT, 2, {"ner": [SPAN]}),
        (2, "We came.", 3, {}),
        (4, "Untouched tea.", None, {}),
    ]
]


@pytest.mark.parametrize("export", [TASKS, MIN_ROWS], ids=["JSON", "JSON-MIN"])
def test_an_unlabelled_task_is_not_a_text_without_aspects(export, tmp_path):
    path = saved(tmp_path, "project.json", json.dumps(export))
    assert list(map(spans_of, load_records(path))) == [[("screen", 4, 10, "positive")], []]
    assert "aspects" not in read_for_prediction(path)[-1]


def test_standard_input_compressed_files_and_shards(absa, tmp_path, monkeypatch):
    def read_texts(*inputs):
        return [row["text"] for row in read_lines(absa("data", *inputs, "--output", "-").out)]

    (shards := tmp_path / "shards").mkdir()
    for index in (10, 2):
        (shards / f"part-{index}.csv.gz").write_bytes(
            gzip.compress(f"id,text\n1,t{index}\n".encode())
        )
    (shards / "_SUCCESS").touch()
    assert (
        read_texts(shards)
        == read_texts(shards / "part-2.csv.gz", shards / "part-10.csv.gz")
        == ["t2", "t10"]
    )
    for content in (
        "id,review\n1,a b\n",
        "review\na b\n",
        "a b\n",
        '{"text": "a b"}',
        '[{"text":\n"a b"}]',
    ):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        assert read_texts("-") == ["a b"]
    (shards / "part-2.csv.gz").write_bytes(gzip.compress(b"text\n" + b"a\n" * 999)[:-9])
    assert "part-2.csv.gz" in absa("data", shards, status=2).error
    for split in ("train", "test"):
        write_lines(shards / f"{split}.jsonl", [{"text": "a"}])
    assert "several splits" in absa("data", shards, status=2).error


@pytest.mark.parametrize(
    "flag", ["--sheet", "--field", "--split", "--label_column", "--dataset_config_name"]
)
def test_a_flag_that_would_do_nothing_is_rejected(flag, absa):
    assert flag[2:] in absa("data", EXPORTS / "wrong_gold.csv", flag, "x", status=2).error


@pytest.mark.parametrize(
    "row",
    [
        {"Feedback": "Yes", "Answer": "Great pizza"},
        {"review_text": "", "Review": TEXT},
        {"text": "1", "body": TEXT},
        {"text": {"text": TEXT, "language": "en"}, "id": 1},
        {"review": TEXT, "comment": "We will be back soon."},
    ],
)
def test_an_ambiguous_text_column_is_an_error(row):
    with pytest.raises(AbsaError, match="text_column"):
        read_for_prediction([row])


def test_a_row_without_the_files_text_is_blank_or_bad():
    rows = [{"id": 1, "review": TEXT}, {"id": 2}]
    assert [row["text"] for row in read_for_prediction(rows)] == [TEXT, ""]
    with pytest.raises(AbsaError, match=r"row 3.*'message'"):
        read_for_prediction([*rows, {"id": 3, "message": "Rate limit has been exceeded"}])


def test_offsets_without_terms_do_not_survive_joining_columns():
    with pytest.raises(AbsaError, match="one column"):
        load_records(
            [{"title": "Hm", "text": TEXT, "label": [[4, 10, "pos"]]}],
            text_column=["title", "text"],
        )


@pytest.mark.parametrize(
    "task",
    [
        MIN_ROWS[0] | {"ner": [SPAN | {"labels": ["Aspect"]}], "sentiment": "Positive"},
        TASKS[0] | {"data": {"text": TEXT, "aspects": ["lovely"]}},
        {
            "data": {"text": TEXT, "aspect": "screen"},
            "annotations": [{"result": [{"value": {"choices": ["pos"]}}]}],
        },
    ],
    ids=["a choice for a region", "imported aspects", "a choice for a task"],
)
def test_other_label_studio_projects(task, tmp_path):
    [record] = load_records(saved(tmp_path, "project.json", json.dumps([task])))
    assert spans_of(record) == [("screen", 4, 10, "positive")]


@pytest.mark.parametrize("text", ["", "👍"])
def test_a_records_text_needs_no_words(text):
    assert read_for_prediction([{"text": text, "title": TEXT}])[0]["text"] == text
