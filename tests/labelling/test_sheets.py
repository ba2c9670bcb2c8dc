"""Reading a labelling sheet after a user has edited it."""

import csv
import random

import openpyxl
import pandas
import pytest
from helpers import LABELS, quads, spans_of, typed
from hypothesis import given, settings
from hypothesis import strategies as st

import absa_hf
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.review.occurrence_notation import format_occurrence, parse_occurrence_spans
from absa_hf.data.sources import open_source
from absa_hf.labelling.sheet import iter_sheet_rows
from absa_hf.labelling.tool_exports import Suggestions
from absa_hf.labelling.writers import write_suggestions

PIZZA, SOUP, NO_ASPECT = (
    "Good pizza, then cold pizza and rude staff.",
    "The soup was hot.",
    "We came.",
)
PREDICTIONS = [
    {"text": PIZZA, "aspects": [("pizza", 5, 10, "positive"), ("pizza", 22, 27, "neutral")]},
    {"text": SOUP, "aspects": [("soup", 4, 8, "positive")]},
    {"text": NO_ASPECT, "aspects": []},
]


@pytest.fixture
def rows():
    """Return checked rows: pizza, pizza, blank; soup, blank; blank."""
    keys = ("term", "start", "end", "label")
    records = [
        row | {"aspects": [dict(zip(keys, aspect, strict=True)) for aspect in row["aspects"]]}
        for row in PREDICTIONS
    ]
    header, *cells = iter_sheet_rows(Suggestions(typed(records), LABELS))
    table = [dict(zip(header, row, strict=True)) for row in cells]
    return [
        row | {"checked": "yes" if row["aspect"] or row["text"] == NO_ASPECT else ""}
        for row in table
    ]


@pytest.fixture
def read_sheet(tmp_path):
    def read_rows(rows, **options):
        with (tmp_path / "s.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
            writer.writeheader()
            writer.writerows(rows)
        read_options = ReadOptions(**options)
        corpus = read_corpus(open_source(tmp_path / "s.csv", read_options), read_options)
        return {r.text: spans_of(r.to_dict()) for r in corpus.records}, dict(corpus.repair_counts)

    return read_rows


def test_a_checked_sheet_is_gold_in_any_order(rows, read_sheet):
    for seed in range(5):
        random.Random(seed).shuffle(rows)
        assert read_sheet(rows) == ({row["text"]: row["aspects"] for row in PREDICTIONS}, {})


def test_unchecked_and_partly_checked_texts_are_never_gold(rows, read_sheet):
    rows[1]["checked"] = rows[5]["checked"] = ""
    counts = {"edited or partly checked texts left out": 1, "unchecked texts left out": 1}
    assert read_sheet(rows, trust_predictions=True) == ({SOUP: PREDICTIONS[1]["aspects"]}, counts)
    assert len(absa_hf.to_dataset(pandas.DataFrame(rows))) == 1
    with pytest.raises(absa_hf.AbsaError, match="put yes"):
        read_sheet([row | {"checked": "maybe"} for row in rows])


@pytest.mark.parametrize("edit", [{"label": "(remove)"}, {"aspect": ""}, None])
def test_an_aspect_can_be_removed(edit, rows, read_sheet):
    rows[1:2] = [rows[1] | edit | {"checked": ""}] if edit else []
    assert read_sheet(rows)[0][PIZZA] == PREDICTIONS[0]["aspects"][:1]


@pytest.mark.parametrize(("index", "cells"), [(3, {}), (0, {}), (6, {"text_id": "1.0"})])
def test_an_inserted_row_finds_its_text(index, cells, rows, read_sheet):
    rows.insert(
        index, dict.fromkeys(rows[0], "") | {"aspect": " STAFF", "label": "negative"} | cells
    )
    assert read_sheet(rows)[0][PIZZA] == [*PREDICTIONS[0]["aspects"], ("staff", 37, 42, "negative")]


def test_a_typed_term_takes_the_occurrence_that_is_unused(rows, read_sheet):
    rows[1]["aspect"], rows[0]["aspect"] = "Pizza #1", "pizza"
    assert read_sheet(rows)[0][PIZZA] == [
        ("pizza", 5, 10, "neutral"),
        ("pizza", 22, 27, "positive"),
    ]


@pytest.mark.parametrize(
    ("index", "cells", "message"),
    [
        (2, {"aspect": "staf f", "label": "negative"}, "line 4: 'staf f' does not occur"),
        (2, {"aspect": "pizza (3rd)", "label": "negative"}, "occurs 2 time"),
        (2, {"aspect": "staff"}, "line 4: .* has no label"),
        (2, {"label": "negative"}, "line 4: .* has no aspect"),
        (
            2,
            {"aspect": "pizza #2", "label": "pos"},
            "line 4: .* 'pos' here and 'neutral' in line 3",
        ),
        (2, {"text": "Good pizza."}, "line 4: its text differs from that of line 2"),
        (5, {"text": "", "text_id": "", "aspect": "staff", "label": "negative"}, "which text"),
    ],
)
def test_an_error_names_its_row(index, cells, message, rows, read_sheet):
    rows[index] |= cells
    with pytest.raises(absa_hf.AbsaError, match=message):
        read_sheet(rows)


def test_a_deleted_column_makes_nothing_gold(rows, read_sheet):
    rows[1]["checked"] = ""
    with pytest.raises(absa_hf.AbsaError, match="lost its column 'checked'"):
        read_sheet([{k: v for k, v in row.items() if k != "checked"} for row in rows])
    assert (
        PIZZA
        not in read_sheet([{k: v for k, v in r.items() if k != "model_said"} for r in rows])[0]
    )


def test_a_sheet_is_detected_with_columns_deleted_or_added(rows, read_sheet):
    rows[3]["checked"] = ""
    gold = {PIZZA: PREDICTIONS[0]["aspects"], NO_ASPECT: []}
    minimal = [{k: row[k] for k in ("text", "aspect", "label", "checked")} for row in rows]
    assert read_sheet(minimal)[0] == read_sheet([row | {"start": "May"} for row in rows])[0] == gold
    with pytest.raises(absa_hf.AbsaError, match="lost its column 'aspect'"):
        read_sheet([{k: v for k, v in row.items() if k != "aspect"} for row in rows])


@pytest.mark.parametrize(
    ("deleted", "renamed"),
    [
        ("checked model_said", {}),
        ("checked model_said text_id", {}),
        ("checked model_said text_id", {"text": "Review", "aspect": "term", "label": "Sentiment"}),
        ("text_id", {"checked": "done", "model_said": "model"}),
    ],
)
def test_a_sheet_without_its_check_column_is_gold_only_if_trusted(
    deleted, renamed, rows, read_sheet
):
    rows = [
        {renamed.get(k, k): row[k] for k in reversed(row) if k not in deleted.split()}
        for row in rows
    ]
    with pytest.raises(absa_hf.AbsaError, match=r"lost its column 'checked'.*trust_predictions"):
        read_sheet(rows)
    assert not any("aspects" in record for record in absa_hf.load_records(rows))
    assert read_sheet(rows, trust_predictions=True)[0] == {
        r["text"]: r["aspects"] for r in PREDICTIONS
    }


def test_a_sheet_without_blank_rows_is_detected_by_one_remaining_column(rows, read_sheet):
    table = [{k: row[k] for k in ("text_id", "text", "aspect", "label")} for row in rows[:2]]
    with pytest.raises(absa_hf.AbsaError, match="lost its column 'checked'"):
        read_sheet(table)  # Only a sheet writes "pizza (1st)".
    table = [row | {"aspect": "pizza"} for row in table]
    assert [label for *_, label in read_sheet(table)[0][PIZZA]] == ["positive", "neutral"]
    for cells in ({"model": "pizza: positive"}, {"source_row": "a.csv, line 2"}):
        with pytest.raises(absa_hf.AbsaError, match="lost its column 'checked'"):
            read_sheet([row | cells for row in table])


def test_configured_column_names_apply_to_a_sheet(rows, read_sheet):
    renamed = {"text": "wording", "aspect": "subject", "label": "verdict"}
    rows = [{renamed.get(k, k): v for k, v in row.items()} for row in rows[:3]]
    options = {f"{field}_column": name for field, name in renamed.items()}
    assert read_sheet(rows, **options)[0] == {PIZZA: PREDICTIONS[0]["aspects"]}


@pytest.mark.parametrize("value", ["no", "?", "FALSE"])
def test_an_added_row_that_is_marked_as_unchecked_is_not_gold(value, rows, read_sheet):
    rows[2] |= {"aspect": "staff", "label": "negative", "checked": value}
    assert PIZZA not in read_sheet(rows)[0]


def test_an_empty_check_box_is_no_edit(rows, read_sheet):
    rows[3]["checked"] = rows[4]["checked"] = "FALSE"
    assert read_sheet(rows)[1] == {"unchecked texts left out": 1}


def test_a_row_that_repeats_another_counts_once(rows, read_sheet):
    rows[4] |= {"aspect": "Soup", "label": "POS"}
    assert read_sheet(rows)[0][SOUP] == PREDICTIONS[1]["aspects"]


def test_likely_typos_are_reported(absa, rows, tmp_path):
    rows[2] |= {"aspect": "staf", "label": "negative"}
    rows[3]["checked"] = "yse"
    pandas.DataFrame(rows).to_csv(path := tmp_path / "s.csv", index=False)
    stderr = absa("data", path).err
    assert "not read as yes: 'yse'\n" in stderr and "part of a word: 'staf'\n" in stderr
    rows[1]["label"] = "negatve"
    pandas.DataFrame(rows).to_csv(path, index=False)
    assert "line 3: the label 'negatve'" in absa("data", path, status=2).error


def test_a_blank_opinion_on_an_added_row_is_not_labelled(rows):
    rows = [row | {"opinions": ""} for row in rows[:3]]
    rows[0]["opinions"] = "good"
    rows[2] |= {"aspect": "staff", "label": "negative"}
    [record] = absa_hf.load_records(rows)
    good = [{"term": "Good", "start": 0, "end": 4}]
    assert [aspect.get("opinions") for aspect in record["aspects"]] == [good, [], None]


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv"])
def test_quads_and_special_characters_round_trip(suffix, tmp_path):
    formula = {"term": "=A1", "start": 0, "end": 3, "label": "neutral", "category": "a,b"}
    records = [
        *quads()[::4],
        {"text": "=A1 😀\r\n_x0041_ \x07", "aspects": [formula | {"opinions": []}]},
    ]
    path = tmp_path / f"s.{suffix}"
    write_suggestions(Suggestions(typed(records), LABELS, ["a,b"], True), str(path), "sheet")
    if suffix == "xlsx":
        book = openpyxl.load_workbook(path)
        assert len(book.active.data_validations.dataValidation) == 3
        for row in book.active.iter_rows(min_row=2):
            assert all(cell.data_type != "f" for cell in row)
            row[6].value = True
        book.save(path)
    else:
        csv_options = {"sep": "\t" if suffix == "tsv" else ","}
        frame = pandas.read_csv(path, dtype=str, keep_default_na=False, **csv_options)
        assert not frame["text"].str.startswith("=").any()
        frame.assign(checked="x").to_csv(path, index=False, **csv_options)

    def get_tuples(rows):
        return [(r["text"], sorted(repr(sorted(a.items())) for a in r["aspects"])) for r in rows]

    assert get_tuples(absa_hf.load_records(path)) == get_tuples(records)


@settings(max_examples=300)
@given(st.text("abAß é-😀寿", min_size=1, max_size=14), st.data())
def test_any_span_round_trips_through_occurrence_notation(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    span = start, data.draw(st.integers(start + 1, len(text)))
    if (term := text[slice(*span)]) == term.strip():
        assert parse_occurrence_spans(text, format_occurrence(text, span)) == [span]
