"""Conversion of a row to a record. Every decision about the file is in its `Schema`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.alignment import MOVED_OFFSETS
from ...core.errors import AbsaError, quote
from ...core.record_validation import make_record
from ...core.records import Record
from ...core.segmentation import Span, find_term
from .aspect_fields import Fields, normalize_fields, parse_aspect
from .cell_encodings import Cell, parse_cell
from .cell_parsing import CELL_SEPARATOR, Row, get_text_cell, has_column, join_text, unpack
from .column_aliases import (
    find_candidate_columns,
    format_names,
    get_column_polarity,
    is_score_name,
    normalize_column_name,
)
from .file_schema import COLUMN_ENCODINGS, Schema
from .offsets import find_spans
from .sample import Sample
from .wide_format import is_absent


@dataclass(frozen=True)
class ReadMode:
    """What a command needs from the rows.

    Attributes:
        labelled: Whether the rows must hold aspects with labels.
        queried_aspects: Aspects for every row. The file's aspect columns are then ordinary columns.
        keeps_text_column: Whether the text also stays under the input's column name.
    """

    labelled: bool = False
    queried_aspects: Sequence[Any] | None = None
    keeps_text_column: bool = False


def convert(
    row: Row, schema: Schema, mode: ReadMode, repair_counts: Counter[str], is_annotated: bool = True
) -> tuple[Record, list[Fields] | None]:
    """Return the record of `row` and, in a table with one row per aspect, that aspect's fields.

    Unless `is_annotated`, the row's aspects are unknown.
    """
    if not (text := join_text(row, schema.text_columns)):
        _check_text_columns(row, schema)
    encoding, aspects = None, None
    used_columns: Collection[str] = [schema.get_aspect_column(row)]
    if mode.queried_aspects is not None:
        aspects = [parse_aspect(item, schema.object_keys) for item in mode.queried_aspects]
    elif is_annotated and schema.wide_columns:
        used_columns = schema.wide_columns
        names = [name for name in used_columns if not is_absent(row.get(name), schema.absent_value)]
        aspects = [normalize_fields({"category": name, "label": row[name]}) for name in names]
    elif is_annotated and _has_aspect_cell(row, schema):
        encoding, aspects = parse_cell(Cell.from_row(row, text, schema))
        _apply_schema(aspects, text, schema, repair_counts)
        if encoding is None or encoding in COLUMN_ENCODINGS:
            used_columns = {*used_columns, *schema.columns.values(), *schema.score_columns.values()}
    fields = _copy_columns(row, text, schema, mode, used_columns)
    if aspects and encoding == "pairs":
        if dropped := [aspect for aspect in aspects if "label" not in aspect]:
            fields["dropped_aspects"] = dropped
        aspects = [aspect for aspect in aspects if "label" in aspect]
    if aspects is not None:
        aspects = [aspect for aspect in aspects if _is_present(aspect, mode)]
        if aspects and not text.strip():
            if mode.labelled:
                raise AbsaError("the text is empty; repeat the text in each of its aspects' rows")
            aspects = []
        fields["aspects"] = aspects
    record = make_record(fields, repair_counts)
    record.text_spans = _get_text_spans(row, schema.text_columns)
    return record, aspects if encoding == "term" else None


def _has_aspect_cell(row: Row, schema: Schema) -> bool:
    if "aspect" not in schema.columns:
        return schema.columns.get("start") in row
    column = schema.get_aspect_column(row)
    if not column:  # JSON may omit the term of an implicit aspect.
        return all(schema.columns.get(role) in row for role in ("category", "label"))
    # In the record schema, null means that the aspects are unknown.
    return column != "aspects" or row[column] is not None


def _check_text_columns(row: Row, schema: Schema) -> None:
    """Reject a row that has its text under another name than the other rows."""
    if any(has_column(row, name) for name in schema.text_columns):
        return
    for name in row.keys() - schema.typical_columns:
        if find_candidate_columns("text", [name]) or Sample([row]).has_prose(name):
            expected = format_names(schema.text_columns)
            raise AbsaError(f"the row has {quote(name)} where other rows have {expected}")


def _apply_schema(
    aspects: list[Fields], text: str, schema: Schema, repair_counts: Counter[str]
) -> None:
    """Convert the offsets of `aspects` and resolve their categories, in place."""
    if len(schema.text_columns) > 1 and any(
        a["start"] is not None and not a["term"] for a in aspects
    ):
        names = format_names(schema.text_columns)
        raise AbsaError(f"the offsets count in one column, but text_column is {names}")
    rules = schema.offset_convention.rules
    for item, written in find_spans(text, aspects) if rules else ():
        # A stated term wins over the convention.
        if not written.term or (written.is_valid(rules) and not written.is_valid(())):
            item["start"], item["end"] = written.convert(rules) or (written.start, written.end)
            repair_counts.update([MOVED_OFFSETS] if written.term else [])
    category_column = schema.columns.get("category")
    for aspect in aspects if category_column else ():
        term, category = aspect["term"], aspect.get("category")
        if not term or aspect["start"] is not None:
            continue
        if category_column == schema.columns.get("aspect"):
            aspect |= {} if category else {"term": "", "category": term}
        elif term == category:
            # Without offsets, the term "food" in the category "food" would be read as implicit.
            is_explicit = "start" not in schema.columns and aspect["ordinal"] is None
            if is_explicit and (spans := find_term(text, term)):
                aspect["start"], aspect["end"] = spans[0]
        elif category and "scores" in aspect and term in schema.category_names:
            raise AbsaError(
                f"the aspect {quote(term)} is a category's name and has no offsets, but its "
                f"category is {quote(category)}; for an implicit aspect put the right category in "
                "both cells, and for words of the text fill in start and end"
            )


def _is_present(aspect: Fields, mode: ReadMode) -> bool:
    """Return whether `aspect` is neither blank nor deleted."""
    lacks_label = mode.labelled and "label" not in aspect
    if lacks_label and (name := next(filter(is_score_name, aspect), "")):
        raise AbsaError(
            f"{quote(name)} gives the sentiment as a score, {quote(aspect[name])}, and a model "
            "learns classes; add a label such as 'positive' to each aspect"
        )
    if not (aspect["term"] is aspect["start"] is aspect["end"] is None):
        return True
    # A prediction whose term and offsets were cleared keeps its label and scores.
    is_deleted = "scores" in aspect or aspect.get("label", "none").strip().casefold() == "none"
    if mode.labelled and not is_deleted:
        raise AbsaError(f"the label {quote(aspect['label'])} has no aspect; fill the aspect in")
    return False


def _copy_columns(
    row: Row, text: str, schema: Schema, mode: ReadMode, used_columns: Collection[str]
) -> dict[str, Any]:
    """Return the text and the unused columns, in input order. Reserved names gain a prefix."""
    fields: dict[str, Any] = {}
    text_column = schema.text_columns[0] if len(schema.text_columns) == 1 else None
    for name, value in row.items():
        if name == text_column and (name == "text" or not mode.keeps_text_column):
            fields["text"] = text
        elif name not in used_columns:
            is_text = normalize_column_name(name) == "text" and name not in schema.text_columns
            fields[f"input_{name}" if is_text or name in ("text", "aspects") else name] = value
    if "dropped_aspects" in fields:
        fields["dropped_aspects"] = unpack(fields["dropped_aspects"])
    fields["text"] = text
    return fields


def _get_text_spans(row: Row, columns: tuple[str, ...]) -> dict[str, Span]:
    """Return each non-blank cell's span in the text, if there are several or one has a polarity."""
    spans, start = {}, 0
    for name in columns if len(columns) > 1 or get_column_polarity(columns[0]) else ():
        if (cell := get_text_cell(row, name)).strip():
            spans[name] = start, start + len(cell)
            start += len(cell) + len(CELL_SEPARATOR)
    return spans
