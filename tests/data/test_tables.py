"""Header rows and empty rows of CSV files and worksheets."""

import csv

import openpyxl
import pytest
from helpers import EXPORTS

from absa_hf import load_records
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.schema.column_aliases import get_column_polarity
from absa_hf.data.sources import open_source

TEXTS = ["The queue was long.", "The cashier was rude."]
DATES = ["2024-03-04 10:00:00", "2024-04-09 11:30:00"]


@pytest.fixture(params=["csv", "xlsx"])
def write_table(request, tmp_path):
    path = tmp_path / f"table.{request.param}"

    def write_rows(rows):
        if request.param == "csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows)
        else:
            workbook = openpyxl.Workbook()
            for row in rows:
                workbook.active.append(row)
            workbook.save(path)
        return path

    return write_rows


def test_qualtrics_export():
    records = load_records(EXPORTS / "qualtrics_three_headers.csv", text_column="Q2")
    assert [record["Q1"] for record in records] == ["North", "South", "North", "South"]


def test_the_question_below_a_column_id_gives_its_polarity(write_table):
    questions = ["What did you like most?", "What did you like least?"]
    table = [["Q2", "Q3"], questions, ['{"ImportId":"QID2"}', '{"ImportId":"QID3"}'], TEXTS]
    source = open_source(write_table(table), ReadOptions())
    [record] = read_corpus(source, ReadOptions(), need_labels=False).records
    assert list(map(get_column_polarity, record.text_spans)) == ["positive", "negative"]
    assert list(record.text_spans) == ["Q2", "Q3"]


def test_surveymonkey_export_names_each_option_column():
    records = load_records(EXPORTS / "surveymonkey_two_headers.xlsx")
    assert [(r["Team"], r["Which tools do you use? - Wiki"]) for r in records] == [
        ("Sales", None),
        ("Support", "Wiki"),
        ("Sales", "Wiki"),
    ]


@pytest.mark.parametrize(
    "header_rows",
    [
        [["StartDate", "Q1", "Q2"], ["Start Date", "Rate us", "Tell us more"]],
        [["V1", "Q1", "Q2"], ["Datum", "Note", "Kommentar"]],
        [["V1", "Q1", "Q2"], ["", "", "Why?"], [], ["", "", '{"ImportId":"QID2"}']],
        [["Date", "Score", "Q2"], ["", "Response", "Open-Ended Response"]],
        [["Survey"], [], ["Date", "Q1", "Q2"], ["", "How was it?", "Why?"]],
    ],
    ids=["restated names", "words above numbers", "ImportId", "SurveyMonkey", "questions"],
)
def test_subheader_rows_are_skipped_in_concatenated_files_too(header_rows, write_table):
    rows = [[date, "4", text] for date, text in zip(DATES, TEXTS, strict=True)]
    repeated = [row for row in header_rows if len(row) > 1]
    for table in ([*header_rows, *rows], [*header_rows, rows[0], *repeated, rows[1]]):
        records = load_records(write_table(table), text_column="Q2")
        assert [record["text"] for record in records] == TEXTS


@pytest.mark.parametrize(
    "first_row",
    [
        ["unknown", "N/A", "", "Slow."],
        ["yesterday", "5", "", "Why so slow?"],
        ["", "five", "Chat", "Slow."],
        ["not given", "not given", "", "Slow."],
        ["yesterday", "five", "", "Slow, and the coffee was cold."],
    ],
)
def test_an_unusual_first_row_is_data(first_row, write_table):
    rows = [[DATES[0], "4", "Chat", TEXTS[0]], [DATES[1], "2", "", TEXTS[1]]]
    records = load_records(write_table([["date", "stars", "Chat", "text"], first_row, *rows]))
    assert [record["text"] for record in records] == [first_row[-1], *TEXTS]


def test_only_trailing_empty_rows_are_dropped(write_table):
    path = write_table([["text"], [TEXTS[0]], [], [], [TEXTS[1]], [], []])
    assert [record["text"] for record in load_records(path)] == [TEXTS[0], "", "", TEXTS[1]]


def test_a_formatted_empty_cell_adds_no_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for text in ["text", *TEXTS]:
        workbook.active.append([text])
    workbook.active["A5000"].number_format = "0.00"
    workbook.save(tmp_path / "a.xlsx")
    assert load_records(tmp_path / "a.xlsx") == [{"text": text} for text in TEXTS]


def test_a_subheader_may_be_wider_than_the_header(write_table):
    rows = [["Id", "Team", "Comments", "Tools"], ["", "Response", "Why?", "Chat", "Wiki"]]
    [record] = load_records(write_table([*rows, ["1", "Sales", TEXTS[0], "Chat", "Wiki"]]))
    assert (record["text"], record["Tools"], record["Tools - Wiki"]) == (TEXTS[0], "Chat", "Wiki")
