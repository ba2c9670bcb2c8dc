"""The adapter for the sheet that `absa suggest` writes, after a user has edited and sorted it."""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from ...core.errors import AbsaError, quote
from ..formats.file_io import LocatedError, Rows
from ..labels import is_polarity
from ..options import ReadOptions
from ..schema.cell_parsing import as_integer, as_text, is_blank
from ..schema.column_aliases import format_names
from .occurrence_notation import parse_occurrence_spans
from .review_columns import ALL_TOPICS, CHECKED, is_checked
from .review_status import ReviewStatus, SourceRow
from .sheet_detection import TEXT_ID, detect_sheet
from .sheet_rows import SheetRow, read_sheet_aspects
from .topic_sheet import read_sheet_topics, read_topic_list

logger = logging.getLogger(__name__)


def merge_sheet(rows: Rows, options: ReadOptions) -> Rows:
    """Merge the rows of each text in a labelling sheet. Other tables pass through."""
    columns, rows = detect_sheet(rows, options)
    return _merge_text_rows(rows, columns, options) if columns else rows


def _merge_text_rows(rows: Rows, columns: dict[str, str], options: ReadOptions) -> Rows:
    sheet = [_parse_row(location, row, columns) for location, row in rows]
    topics = read_topic_list(sheet) if ALL_TOPICS in columns else []
    sheet = [row for row in sheet if row.text or row.text_id or row.has_aspect]
    texts = _resolve_texts(sheet)
    _warn_about_typos(sheet, texts)
    rows_by_text: dict[str, list[SheetRow]] = defaultdict(list)
    for row, text in zip(sheet, texts, strict=True):
        rows_by_text[_normalize_spaces(text)].append(row)
    label_counts = Counter(row.label for row in sheet)
    aspect_column = columns["aspect"] if options.aspect_column == columns["aspect"] else "aspects"
    source_columns = {"topic" if topics else "aspect": columns["aspect"], "label": columns["label"]}
    for text_rows in rows_by_text.values():
        first = next(row for row in text_rows if row.text)
        cells: dict[str, Any] = {TEXT_ID: first.text_id} if first.text_id else {}
        cells |= {columns["text"]: first.text, **first.user_columns, aspect_column: None}
        status = _get_status(text_rows, CHECKED in columns, options.trust_predictions)
        if status.is_excluded:
            pending = next((row for row in text_rows if row.is_pending_review), first)
            yield pending.location, SourceRow(cells, status, source_columns=source_columns)
            continue
        # An unknown label is reported later at the record's location, so use the rarest label's.
        labelled = [row for row in text_rows if row.has_aspect] or [first]
        rarest = min(labelled, key=lambda row: (is_polarity(row.label), label_counts[row.label]))
        try:
            if topics:
                cells |= {aspect_column: read_sheet_topics(text_rows, topics), "topics": topics}
            else:
                cells[aspect_column] = read_sheet_aspects(first.text, text_rows)
            yield rarest.location, SourceRow(cells, status, source_columns=source_columns)
        except LocatedError as error:
            yield error.location, AbsaError(error.problem)


def _get_status(rows: list[SheetRow], has_checks: bool, trust_predictions: bool) -> ReviewStatus:
    if not has_checks:
        return ReviewStatus.REVIEWED if trust_predictions else ReviewStatus.MISSING_CHECK_COLUMN
    if any(is_checked(row.checked) for row in rows) and not any(r.is_pending_review for r in rows):
        return ReviewStatus.REVIEWED
    is_edited = any(row.is_edited for row in rows)
    return ReviewStatus.PARTLY_CHECKED if is_edited else ReviewStatus.UNCHECKED


def _warn_about_typos(sheet: list[SheetRow], texts: list[str]) -> None:
    if values := {r.checked for r in sheet if r.has_check_value and not is_checked(r.checked)}:
        logger.warning("Values of %r not read as yes: %s", CHECKED, format_names(sorted(values)))
    if terms := {r.aspect for r, text in zip(sheet, texts, strict=True) if r.is_partial_word(text)}:
        logger.warning("These aspects are only part of a word: %s", format_names(sorted(terms)))


def _parse_row(location: str, row: Any, columns: dict[str, str]) -> SheetRow:
    """Return a `SheetRow`. An invalid row may belong to any text, so it cannot be skipped."""
    try:
        if isinstance(row, AbsaError):
            raise row
        cells = {field: as_text(row[name]) for field, name in columns.items() if name in row}
    except AbsaError as error:
        raise LocatedError(location, error) from None
    cells = {k: v if k == "text" and not is_blank(v) else v.strip() for k, v in cells.items()}
    if (text_id := as_integer(cells.get(TEXT_ID))) is not None:
        cells[TEXT_ID] = str(text_id)
    return SheetRow(location, {k: v for k, v in row.items() if k not in columns.values()}, **cells)


def _resolve_texts(sheet: list[SheetRow]) -> list[str]:
    """Return each row's text: its cell, else that of its `text_id`, else an adjacent row's."""
    by_id: dict[str, SheetRow] = {}
    for row in sheet:
        first = by_id.setdefault(row.text_id, row) if row.text_id and row.text else row
        if _normalize_spaces(first.text) != _normalize_spaces(row.text):
            raise LocatedError(
                row.location,
                f"its text differs from that of {first.location}, which also has "
                f"{TEXT_ID}={quote(row.text_id)}; make them equal or, if they are two texts, "
                f"change one {TEXT_ID} or keep each round in a separate file",
            )
    texts = [row.text or by_id.get(row.text_id, row).text for row in sheet]
    return [text or _find_adjacent_text(sheet[i], texts, i) for i, text in enumerate(texts)]


def _find_adjacent_text(row: SheetRow, texts: list[str], index: int) -> str:
    """Return the text above or below an inserted row, whichever contains its term."""
    adjacent = [next(filter(None, part), "") for part in (texts[index::-1], texts[index:])]
    candidates = list({_normalize_spaces(text): text for text in adjacent if text}.values())
    if len(candidates) > 1 or not all(adjacent):  # Sorting moves such rows to an end of the sheet.
        candidates = [text for text in candidates if _contains_term(text, row.search_term)]
    if row.text_id or len(candidates) != 1:
        raise LocatedError(
            row.location,
            f"column 'text' is empty and {TEXT_ID}={quote(row.text_id)} does not show which text "
            f"the row belongs to; set 'text', or set {TEXT_ID!r} to an existing value",
        )
    return candidates[0]


def _contains_term(text: str, term: str) -> bool:
    with suppress(AbsaError):
        return bool(term and parse_occurrence_spans(text, term))
    return False


def _normalize_spaces(text: str) -> str:
    # A spreadsheet program may change the line endings.
    return " ".join(text.split())
