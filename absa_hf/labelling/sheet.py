"""Suggestions as a sheet that a user corrects without editing offsets."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from ..core.records import Aspect
from ..data.review.occurrence_notation import format_occurrence
from ..data.review.review_columns import ALL_TOPICS, CHECKED, EVIDENCE, MODEL_SAID, TOPIC
from ..data.review.sheet_detection import COLUMNS, TEXT_ID, TOPIC_COLUMNS
from ..data.review.sheet_rows import IMPLICIT, NO_OPINION, REMOVE, format_model_said
from ..data.writers.spreadsheets import create_workbook_cell, to_scalar
from .tool_exports import Suggestions, get_user_columns

_WIDTHS = {TEXT_ID: 9, "text": 80, "label": 12, CHECKED: 11}
_DEFAULT_WIDTH, _LINE_HEIGHT, _MAX_ROW_HEIGHT, _EXTRA_ROW_COUNT = 24, 15, 409, 1_000
_WRAPPED = Alignment(wrap_text=True, vertical="top")
_GREY, _BOLD, _TOP_BORDER = Font(color="808080"), Font(bold=True), Border(top=Side("thin"))
_INSTRUCTIONS = (
    "Each row is one aspect of a text. The last row of each text is spare.",
    "Correct the aspect and its label, then put yes under checked in every row that has an aspect.",
    "A text counts once all its aspects are checked. The rest are left out, so stop when you like.",
    "No aspect in the text? Put yes in its spare row.",
    "To add an aspect, copy its words from the text into the spare row, or into a new row.",
    f"To remove an aspect, choose {REMOVE} as its label, or delete the row.",
    "If the words occur twice, say which you mean: pizza (2nd).",
    f"With opinions or categories: separate opinions with a semicolon, write {NO_OPINION} if "
    f"there is none, and {IMPLICIT} for an aspect that no word names.",
    f"You may sort and filter. Keep all columns, and do not edit {TEXT_ID}, text or {MODEL_SAID}.",
)
_TOPIC_INSTRUCTIONS = (
    "Each row is one topic of a text. The last row of each text is spare.",
    "Correct the topic and its label, then put yes under checked in every row that has a topic.",
    "A text counts once all its topics are checked. The rest are left out, so stop when you like.",
    "None of your topics in the text? Put yes in its spare row.",
    "Add every topic that the model missed, in the spare row or in a copy of that row.",
    f"To remove a topic, choose {REMOVE} as its label, or delete the row.",
    f"{EVIDENCE} shows the words behind the model's choice. It needs no correction.",
    f"You may sort and filter. Keep all columns, and do not edit {TEXT_ID}, text or {MODEL_SAID}.",
    "The topics:",
)


def iter_sheet_rows(suggestions: Suggestions) -> Iterator[list[Any]]:
    """Yield the header, then a row per aspect and a blank row per text."""
    unused = {"category": suggestions.categories is None, "opinions": not suggestions.has_opinions}
    header = [name for name in COLUMNS if not unused.get(name)]
    header = list(TOPIC_COLUMNS) if suggestions.topics else header
    header += dict.fromkeys(name for r in suggestions.records for name in get_user_columns(r))
    yield header
    shared = {ALL_TOPICS: "\n".join(suggestions.topics)}
    for text_id, record in enumerate(suggestions.records, suggestions.first_id):
        for cells in [*(_format_cells(record.text, a) for a in record.aspects_or_empty), {}]:
            row = (
                get_user_columns(record) | shared | {TEXT_ID: text_id, "text": record.text} | cells
            )
            yield [to_scalar(row.get(name)) for name in header]


def write_labelling_workbook(suggestions: Suggestions, path: Path) -> None:
    header, *rows = iter_sheet_rows(suggestions)
    topics = suggestions.topics
    letters = {name: get_column_letter(index) for index, name in enumerate(header, 1)}
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "aspects", "A2"
    for index, row in enumerate([header, *rows], 1):
        sheet.append([create_workbook_cell(sheet, value, index) for value in row])
    _apply_styles(sheet, letters)
    last_row = len(rows) + 1 + _EXTRA_ROW_COUNT
    choices = {"label": [*suggestions.labels, REMOVE], CHECKED: ["yes", "no"]}
    choices |= {"category": suggestions.categories} if suggestions.categories else {}
    choices |= {TOPIC: [t.partition(":")[0] for t in topics]} if topics else {}
    help_sheet = book.create_sheet("how to")
    for index, line in enumerate([*_TOPIC_INSTRUCTIONS, *topics] if topics else _INSTRUCTIONS, 1):
        help_sheet.append([create_workbook_cell(help_sheet, line, index)])
    choice_sheet = book.create_sheet("choices")
    choice_sheet.sheet_state = "hidden"
    # Unlike a list inside the rule, a cell range has no length limit and may contain commas.
    for index, (name, values) in enumerate(choices.items(), 1):
        choice_sheet.append([create_workbook_cell(choice_sheet, value, index) for value in values])
        source = f"choices!$A${index}:${get_column_letter(len(values))}${index}"
        validation = DataValidation("list", source, allow_blank=True)  # It accepts a new label.
        validation.add(f"{letters[name]}2:{letters[name]}{last_row}")
        sheet.add_data_validation(validation)
    highlight = FormulaRule([f'${letters[CHECKED]}2="yes"'], fill=PatternFill(bgColor="E3F4E1"))
    sheet.conditional_formatting.add(f"A2:{letters[CHECKED]}{last_row}", highlight)
    sheet.auto_filter.ref = sheet.dimensions
    book.save(path)


def _format_cells(text: str, aspect: Aspect) -> dict[str, Any]:
    if EVIDENCE in aspect.extras:
        model_said = format_model_said(aspect.extras[TOPIC], aspect.label)
        return aspect.extras | {"label": aspect.label, MODEL_SAID: model_said}
    term = format_occurrence(text, aspect.span) if aspect.span else IMPLICIT
    opinions = [format_occurrence(text, o.span) for o in aspect.opinions or () if o.span]
    return {
        "aspect": term,
        "label": aspect.label,
        "category": aspect.category,
        "opinions": "; ".join(opinions) or NO_OPINION,
        MODEL_SAID: format_model_said(term.strip(), str(aspect.label)),
    }


def _apply_styles(sheet: Worksheet, letters: dict[str, str]) -> None:
    for name, letter in letters.items():
        sheet.column_dimensions[letter].width = _WIDTHS.get(name, _DEFAULT_WIDTH)
        sheet[f"{letter}1"].font = _BOLD
    previous_id = None
    for row in sheet.iter_rows(min_row=2):
        cells = dict(zip(letters, row, strict=True))
        is_first, previous_id = cells[TEXT_ID].value != previous_id, cells[TEXT_ID].value
        for name, cell in cells.items():
            if name in (*COLUMNS, TOPIC, EVIDENCE):
                cell.alignment = _WRAPPED
            if name in ("aspect", "opinions", TOPIC):
                cell.number_format = "@"  # Else a typed "1/2" becomes a date.
            if is_first:
                cell.border = _TOP_BORDER
            if name in (MODEL_SAID, EVIDENCE, ALL_TOPICS) or (name == "text" and not is_first):
                cell.font = _GREY
        # A text is shown in full in its first row, and as one line in the others.
        paragraphs = cells["text"].value.split("\n") if is_first else [""]
        line_count = sum(math.ceil(1.1 * len(line) / _WIDTHS["text"]) or 1 for line in paragraphs)
        sheet.row_dimensions[row[0].row].height = min(_LINE_HEIGHT * line_count, _MAX_ROW_HEIGHT)
