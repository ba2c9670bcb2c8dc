"""Recognizing a labelling sheet, also after its columns were deleted, moved or renamed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.errors import AbsaError
from ..formats.file_io import Rows, peek_rows
from ..options import ReadOptions
from ..schema.cell_parsing import is_blank
from ..schema.column_aliases import (
    find_candidate_columns,
    get_configured_columns,
    normalize_column_name,
)
from .review_columns import ALL_TOPICS, CHECKED, EVIDENCE, MODEL_SAID, SOURCE_ROW, TOPIC
from .sheet_rows import format_model_said

TEXT_ID = "text_id"
COLUMNS = (TEXT_ID, "text", "aspect", "label", "category", "opinions", CHECKED, MODEL_SAID)
TOPIC_COLUMNS = (TEXT_ID, "text", TOPIC, "label", CHECKED, EVIDENCE, MODEL_SAID, ALL_TOPICS)
_REQUIRED_FIELDS = ("text", "aspect", "label")
_LOCATION = re.compile(r", (line|row) \d+$")
_ORDINAL = re.compile(r" \(\d+(st|nd|rd|th)\)$")
# In a sorted sheet, the blank rows may all come last.
_DETECTION_ROW_COUNT = 10_000


def detect_sheet(rows: Rows, options: ReadOptions) -> tuple[dict[str, str] | None, Rows]:
    """Return the sheet's column mapping, or None for another table, and all of `rows`."""
    head, rows = peek_rows(rows, 100)
    if not (head and type(head[0]) is dict and (columns := _map_columns(head[0], options))):
        return None, rows
    head, rows = peek_rows(rows, _DETECTION_ROW_COUNT)
    return columns if _is_sheet(columns, head) else None, rows


def _map_columns(names: Iterable[str], options: ReadOptions) -> dict[str, str] | None:
    """Return the column name for each field, or None if the header cannot be that of a sheet."""
    names = list(names)
    columns = _find_fields(names, COLUMNS)
    for field in _REQUIRED_FIELDS:
        candidates = find_candidate_columns(
            field, names, *get_configured_columns(field, options)[:1]
        )
        if candidates and field not in columns and candidates[0] not in columns.values():
            columns[field] = candidates[0]
    missing = [field for field in _REQUIRED_FIELDS if field not in columns]
    if "aspect" in missing and (topic_columns := _map_topic_columns(names, columns)):
        return topic_columns
    if columns.keys() >= {TEXT_ID, MODEL_SAID}:
        if missing:
            raise AbsaError(
                f"this labelling sheet has lost its column {missing[0]!r}; restore it, or name it "
                f"with {missing[0]}_column"
            )
        return columns
    has_offsets = find_candidate_columns("start", names) and find_candidate_columns("end", names)
    return None if missing or has_offsets else columns


def _map_topic_columns(names: list[str], known: dict[str, str]) -> dict[str, str] | None:
    """Return the column name for each field of a sheet of topics, whose "aspect" is the topic."""
    columns = known | _find_fields(names, TOPIC_COLUMNS)
    signatures = {MODEL_SAID, TOPIC}, {MODEL_SAID, ALL_TOPICS}, {TOPIC, ALL_TOPICS, "label"}
    if not any(columns.keys() >= signature for signature in signatures):
        return None
    for field in ("text", TOPIC, "label", ALL_TOPICS):
        if field not in columns:
            raise AbsaError(f"this labelling sheet has lost its column {field!r}; restore it")
    fields = {field: name for field, name in columns.items() if field in TOPIC_COLUMNS}
    return {"aspect": fields.pop(TOPIC), **fields}


def _find_fields(names: list[str], fields: Iterable[str]) -> dict[str, str]:
    by_name = {normalize_column_name(field): field for field in fields}
    return {field: name for name in names if (field := by_name.get(normalize_column_name(name)))}


def _is_sheet(columns: Mapping[str, str], rows: list[dict[str, Any]]) -> bool:
    """Return whether `rows` come from `absa suggest`, as opposed to a table of gold labels."""
    has_location = _LOCATION.search(str(rows[0].get(SOURCE_ROW)))
    has_own_column = MODEL_SAID in columns or ALL_TOPICS in columns
    if has_location or has_own_column or columns.keys() >= {TEXT_ID, CHECKED}:
        return True
    labelled_texts: set[str] = set()
    texts_with_blank_row: set[str] = set()
    for row in rows:
        text_id, text, aspect, label = (row.get(columns.get(field, "")) for field in COLUMNS[:4])
        has_ordinal = _ORDINAL.search(str(aspect)) and str(aspect) not in str(text)
        if format_model_said(aspect, label) in row.values() or (has_ordinal and TEXT_ID in columns):
            return True
        is_blank_row = is_blank(aspect) and is_blank(label)
        (texts_with_blank_row if is_blank_row else labelled_texts).add(f"{text_id} {text}")
    # A sheet has a blank row per text for an added aspect, which other tables have no reason for.
    count = len(labelled_texts & texts_with_blank_row)
    has_sheet_column = TEXT_ID in columns or CHECKED in columns
    return count > 0 and (has_sheet_column or 2 * count >= len(labelled_texts))
