"""Locating a table's header: titles may precede it, and a survey's subheader rows follow it."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from ...core.errors import AbsaError
from ..options import ReadOptions
from ..schema.cell_parsing import is_blank
from ..schema.column_aliases import normalize_column_name, score_header, score_text_column_name

HEADER_SEARCH_ROWS = 30

Cells = Sequence[Any] | AbsaError

_QUALTRICS_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
QUESTION_ID = re.compile(r"(?i)(?:q|qid|v)\d[\w.]*")
_NUMBER_OR_DATE = re.compile(r"(?i)[-+]?\d[\d\s.,:/tz+-]*(?:[ap]m)?")
_MISSING_VALUES = {"", "na", "nan", "none", "null", "unknown", "notavailable", "notapplicable"}


class Header(NamedTuple):
    """`score` is 0 if the row names no text column."""

    score: int
    has_several_columns: bool
    row_index: int


def find_header(head: Sequence[Cells], options: ReadOptions) -> Header:
    """Return the first row, or a better header below title rows.

    A title is narrower than the header, or a blank row follows it. So a data row never becomes the
    header because it contains a word such as "feedback".
    """
    rows = [[] if isinstance(row, AbsaError) else row for row in head]
    names_by_row = [[str(cell) for cell in row if not is_blank(cell)] for row in rows]
    candidates, max_width = [], 0
    for index, names in enumerate(names_by_row):
        has_text_name = score_text_column_name(names, options) > 1
        fits_next_rows = all(len(row) >= len(names) for row in rows[index + 1 :][:3] if row)
        follows_titles = len(names) > max_width and (has_text_name or fits_next_rows)
        follows_blank_row = has_text_name and not names_by_row[index - 1]
        if names and (not max_width or follows_titles or follows_blank_row):
            candidates.append(Header(score_header(names, options), len(names) > 1, index))
        max_width = max(max_width, len(names))
    return max(candidates, key=lambda header: header[:2], default=Header(0, False, 0))


def count_subheader_rows(header: list[str], rows: list[list[str]]) -> int:
    """Return how many of the `rows` below `header` describe the columns and are not data."""
    for index, row in enumerate(rows[:2]):
        if any(map(_QUALTRICS_IMPORT_ID.match, row)):
            return index + 1
    if rows and _is_surveymonkey_subheader(list(map(normalize_column_name, rows[0]))):
        return 1
    if not rows or any(map(_NUMBER_OR_DATE.fullmatch, rows[0])):
        return 0
    has_sentence = any(cell.endswith((".", "!")) for cell in rows[0])
    data_rows = takewhile(lambda row: row != header, rows[1:])
    descriptions = set()
    for name, cell, *cells_below in zip(header, rows[0], *data_rows, strict=False):
        values = set(filter(None, cells_below))
        if not values or cell in values or normalize_column_name(cell) in _MISSING_VALUES:
            continue
        is_above_numbers = all(map(_NUMBER_OR_DATE.fullmatch, values)) and not cell[0].isdigit()
        if (
            normalize_column_name(cell) == normalize_column_name(name)
            or (QUESTION_ID.fullmatch(name) and (is_above_numbers or cell.endswith("?")))
            or (is_above_numbers and not has_sentence)
        ):
            descriptions.add(cell)
    # A single such cell may be an invalid value in a data row.
    return int(len(descriptions) > 1)


def _is_surveymonkey_subheader(cells: list[str]) -> bool:
    # The first column is the respondent's id, which every data row has.
    return "openendedresponse" in cells or ("response" in cells and not cells[0])
