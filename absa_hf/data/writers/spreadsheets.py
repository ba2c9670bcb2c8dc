"""CSV, TSV and xlsx: one row per aspect, and one row for a text without any."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell

from ...core.errors import AbsaError
from ..cell_escaping import abbreviate_repeated_cell, escape_formula
from ..review.review_columns import PREDICTION_HASH, hash_prediction
from ..schema.aspect_fields import NOT_LABELLED, format_opinions
from ..schema.column_inference import OUTPUT_COLUMN_PREFIX, SCORE_PREFIX
from .json_lines import to_json
from .spool import spool_records

_MAX_SHEET_ROWS = 1_048_576
_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INT = 10**15
_NEEDS_XML_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_delimited(records: Iterable[dict[str, Any]], path: Path, separator: str) -> None:
    write_rows(_iter_table_rows(records, path.parent), path, separator)


def write_rows(rows: Iterable[list[Any]], path: Path, separator: str) -> None:
    # Without a byte order mark, Excel reads UTF-8 as another encoding.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        for row in rows:
            writer.writerow(
                [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
            )


def write_workbook(records: Iterable[dict[str, Any]], path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("aspects")
    sheet.freeze_panes = "A2"
    try:
        for row_number, row in enumerate(_iter_table_rows(records, path.parent), 1):
            if row_number > _MAX_SHEET_ROWS:
                raise AbsaError(f"a sheet holds {_MAX_SHEET_ROWS:,} rows; write .csv or .parquet")
            sheet.append([create_workbook_cell(sheet, value, row_number) for value in row])
    finally:
        workbook.save(path)  # This also removes openpyxl's temporary file.


def _iter_table_rows(
    records: Iterable[dict[str, Any]], spool_directory: Path
) -> Iterator[list[Any]]:
    """Yield the header, then the rows."""
    with spool_records(records, spool_directory) as iter_batches:
        columns: dict[str, None] = {}
        fields: dict[str, None] = {}
        has_unannotated_text = False
        for record in chain.from_iterable(iter_batches()):
            columns |= dict.fromkeys(record)
            has_unannotated_text |= "aspects" not in record
            for aspect in record.get("aspects", ()):
                fields |= dict.fromkeys(_flatten_aspect(aspect))
        if "aspects" in columns:
            if has_unannotated_text:
                raise AbsaError(
                    "only some records have the key 'aspects', and in a table the others would "
                    "read as texts without aspects; write .jsonl"
                )
            del columns["aspects"]
            fields = dict.fromkeys(["aspect", "start", "end", "label", *fields])
            if any(str(name).endswith("gold_label") for name in columns):
                fields["gold_label"] = None  # Else the user's column would be read back as gold.
        header = list(columns)
        for name in fields:
            # An input column named "score" or "label" keeps its name.
            while name.casefold() in map(str.casefold, header):
                name = OUTPUT_COLUMN_PREFIX + name
            header.append(name)
        yield header
        for record in chain.from_iterable(iter_batches()):
            cells = [to_scalar(record.get(name)) for name in columns]
            aspects = record.get("aspects") or [{}]
            repeated_cells = [abbreviate_repeated_cell(cell, len(aspects)) for cell in cells]
            for aspect in map(_flatten_aspect, aspects):
                if aspect:
                    aspect.setdefault("opinions", NOT_LABELLED)
                yield cells + [to_scalar(aspect.get(name)) for name in fields]
                cells = repeated_cells


def _flatten_aspect(aspect: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in aspect.items():
        if name == "scores" and isinstance(value, dict):
            flat |= {SCORE_PREFIX + label: score for label, score in value.items()}
        elif name == "opinions" and isinstance(value, list):
            flat[name] = format_opinions(value)
        elif name == "term" and value is None and not aspect.get("opinions"):
            flat["aspect"] = "NULL"  # A row without term or opinion would read as deleted.
        else:
            flat[{"term": "aspect", "aspect": "input_aspect"}.get(name, name)] = value
    if _has_predicted_tuple(aspect):
        flat[PREDICTION_HASH] = hash_prediction(aspect)
    return flat


def _has_predicted_tuple(aspect: dict[str, Any]) -> bool:
    is_prediction = "scores" in aspect and "gold_label" not in aspect
    return is_prediction and bool(aspect.keys() & {"category", "opinions"})


def to_scalar(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if value is None or isinstance(value, str | int | float | Decimal | date | time | timedelta):
        return value
    return to_json(value) if isinstance(value, list | tuple | dict) else str(value)


def create_workbook_cell(sheet: Any, value: Any, row_number: int) -> Any:
    if getattr(value, "tzinfo", None) or (isinstance(value, int) and abs(value) >= _MAX_EXACT_INT):
        value = str(value)
    if not isinstance(value, str):
        return value
    escaped = _NEEDS_XML_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    if len(escaped) > _MAX_CELL_LENGTH:
        raise AbsaError(
            f"output row {row_number} has a cell of {len(escaped):,} characters, past Excel's "
            f"limit of {_MAX_CELL_LENGTH:,}; write .csv, .jsonl or .parquet"
        )
    cell = WriteOnlyCell(sheet, escaped)
    cell.data_type = "s"  # Else "=1+1" is stored as a formula.
    return cell
