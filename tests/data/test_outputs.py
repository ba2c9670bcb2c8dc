import csv
import datetime
import json
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import openpyxl
import pytest
from helpers import INPUTS, read_lines, spans_of, write_lines
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from absa_hf import AbsaError, load_records
from absa_hf.data.cell_escaping import escape_formula, unescape_formula
from absa_hf.data.writers import dispatch
from absa_hf.data.writers.dispatch import write_records
from absa_hf.inference import batch_prediction

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "\t=1", " =1", "'=quoted"]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"])
def test_converted_data_reads_back_the_same(suffix, absa, tmp_path):
    rows = load_records(INPUTS / "awkward_text.jsonl") + load_records(INPUTS / "no_offsets.csv")
    rows += [*load_records(INPUTS / "listed_twice.csv"), {"text": "None\x01\r\n.", "aspects": []}]
    absa("data", write_lines(tmp_path / "in.jsonl", rows), "--output", tmp_path / f"out.{suffix}")
    actual = load_records(tmp_path / f"out.{suffix}")
    assert [(r["text"], spans_of(r)) for r in actual] == [(r["text"], spans_of(r)) for r in rows]


def test_no_cell_becomes_a_formula(tmp_path):
    records = [{"text": text, "=header": "-5", "aspects": [{"term": text}]} for text in FORMULAS]
    write_records(records, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["text", "'=header", "aspect", "start", "end", "label"]
    assert rows == [[f"'{text}", "-5", f"'{text}", "", "", ""] for text in FORMULAS]
    write_records(records, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet for cell in row if cell.value} == {"s"}
    assert [cell.value for cell in sheet["A"][1:]] == FORMULAS


@given(st.text("'=+-@ \t1a."))
def test_formula_escaping_is_reversible(cell):
    assert unescape_formula(escape_formula(cell)) == cell


def test_awkward_values_are_written(tmp_path):
    day = datetime.date(2024, 3, 1)
    records = [
        {"text": "\ud83d\u2028", "id": 1, "day": day, "rating": float("nan"), "meta": {}},
        {"text": "b", "id": "x7", "late": [1]},
    ]
    for suffix in ("jsonl", "parquet", "csv", "xlsx"):
        write_records(records, tmp_path / f"out.{suffix}")
    first, _ = read_lines((tmp_path / "out.jsonl").read_text(encoding="utf-8"))
    assert first == records[0] | {"day": "2024-03-01", "rating": None}
    table = parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert (table["id"], table["day"], table["late"]) == (["1", "x7"], [day, None], [None, [1]])


def test_predict_keeps_rows_columns_and_order(absa, plain_model, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_prediction, "CHUNK_RECORDS", 1)
    data = tmp_path / "in.csv"
    data.write_text(
        "id,Review,Aspect,score\n007,good pie bad pie,pie,5\n008,good pie bad pie,pie,4\n"
        "009,,tea,3\n010,Weak tea,price,NA\n"
    )
    rows = read_lines(absa("predict", plain_model, data).out)
    assert [(row["id"], row["score"]) for row in rows] == list(
        zip(["007", "008", "009", "010"], ["5", "4", "3", "NA"], strict=True)
    )
    assert [[a["start"] for a in row["aspects"]] for row in rows] == [[5], [13], [], [None]]

    absa("predict", plain_model, data, "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert [row["score"] for row in table] == ["5", "4", "3", "NA"]
    assert float(table[0]["aspect_score"]) == rows[0]["aspects"][0]["score"]
    assert float(table[3]["score_neutral"]) == rows[3]["aspects"][0]["scores"]["neutral"]


def test_a_fixed_list_of_aspects_leaves_other_columns_alone(absa, plain_model):
    flags = ["--aspect", "price", "--aspect", "soup", "room"]
    rows = read_lines(absa("predict", plain_model, INPUTS / "clean.csv", *flags).out)
    assert [a["start"] for a in rows[2]["aspects"]] == [None, 15, None]
    assert (len(rows), rows[2]["aspect"], rows[2]["label"]) == (4, "soup", "neutral")


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_a_failed_job_leaves_the_old_output(suffix, absa, plain_model, tmp_path, monkeypatch):
    monkeypatch.setattr(batch_prediction, "CHUNK_RECORDS", 1)
    rows = [{"text": "a", "aspects": ["a"]}] * 3 + [{"text": "a raw text"}]
    data, output = write_lines(tmp_path / "in.jsonl", rows), tmp_path / f"out.{suffix}"
    output.write_text("earlier")
    error = absa("predict", plain_model, data, "--output", output, status=2).error
    assert "line 4" in error and "extract_aspects" in error
    assert output.read_text() == "earlier"
    assert len(read_lines(next(tmp_path.glob("out.*.partial.jsonl")).read_text())) == 3
    assert len(list(tmp_path.iterdir())) == 3


def test_the_input_is_never_replaced(absa, plain_model, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [{"text": "a", "aspects": ["a"]}])
    (tmp_path / "link.jsonl").symlink_to(data)
    for command in (["predict", plain_model], ["evaluate", plain_model], ["data"]):
        error = absa(*command, data, "--output", tmp_path / "link.jsonl", status=2).error
        assert "is the input" in error


def test_a_text_too_long_for_excel_is_not_cut(absa, tmp_path):
    data = write_lines(tmp_path / "in.jsonl", [{"text": "a" * 40_000}])
    assert "32,767" in absa("data", data, "--output", tmp_path / "out.xlsx", status=2).error
    assert not (tmp_path / "out.xlsx").exists()


def test_data_summary(absa, tmp_path):
    first, second = tmp_path / "a.csv", tmp_path / "b.txt"
    first.write_text("text,aspect,label\nHot tea,tea,pos\nhot  tea!,tea,neg\nToo dear,price,neg\n")
    second.write_text("Too dear.\nSomething else\n")
    report = json.loads(absa("data", first, second, "--json").out)
    expected = {"texts": 3, "aspects": 3, "labels": {"negative": 2, "positive": 1}}
    expected |= {"not_in_text": 1, "duplicate_texts": 1, "clashing_labels": 1}
    assert report["data"][0].items() >= expected.items() and report["overlap"][0]["texts"] == 1
    assert "'tea' is negative and positive" in absa("data", first).out


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx", "parquet"])
def test_a_file_without_rows_gives_an_output_without_rows(suffix, absa, plain_model, tmp_path):
    (tmp_path / "in.csv").write_text("text,aspect\n")
    absa("predict", plain_model, tmp_path / "in.csv", "--output", tmp_path / f"out.{suffix}")
    assert "no rows" in absa("data", tmp_path / f"out.{suffix}", status=2).error


def test_a_whole_texts_label_and_blank_aspects_do_not_stop_predict(absa, plain_model, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["text", "aspects", "sentiment"], ["tea, cake", "tea; cake", "good"], ["hm"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "in.xlsx")
    first, second = read_lines(absa("predict", plain_model, tmp_path / "in.xlsx").out)
    assert (first["sentiment"], len(first["aspects"]), second["aspects"]) == ("good", 2, [])


def test_an_output_that_is_locked_on_windows_is_rejected(tmp_path, monkeypatch):
    (tmp_path / "out.xlsx").touch()
    monkeypatch.setattr(dispatch, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "open", Mock(side_effect=PermissionError))
    with pytest.raises(AbsaError, match="open in another program"):
        dispatch.check_output(str(tmp_path / "out.xlsx"), [])


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"])
def test_only_unreviewed_predictions_may_be_replaced(suffix, tmp_path):
    path = tmp_path / f"out.{suffix}"
    scores = {"negative": 0.1, "positive": 0.9}
    aspect = {"term": "tea", "start": 4, "end": 7, "label": "positive", "scores": scores}
    record = {"text": "Hot tea", "aspects": [aspect | {"score": 0.9}]}
    write_records([record], path)
    dispatch.check_output(str(path), [])
    corrected = record | {"aspects": [record["aspects"][0] | {"label": "negative"}]}
    for reviewed in (corrected, record | {"checked": "yes"}):
        write_records([record, reviewed], path)
        with pytest.raises(AbsaError, match="checks or corrections"):
            dispatch.check_output(str(path), [])


def test_predict_does_not_replace_a_labelling_sheet(absa, tmp_path):
    sheet = tmp_path / "labels.csv"
    content = "text_id,text,aspect,label,checked,model_said\n1,Hot tea,tea,neutral,,tea: neutral\n"
    sheet.write_text(content)
    error = absa("predict", "model", INPUTS / "clean.csv", "--output", sheet, status=2).error
    assert "labelling sheet" in error and sheet.read_text() == content
