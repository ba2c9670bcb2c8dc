"""Parsing of single cells: blanks, numbers, texts, and lists that are written out as text."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.errors import AbsaError, quote

Row = Mapping[str, Any]

MAX_NESTING = 50
CELL_SEPARATOR = "\n\n"

_LIST_START = re.compile(r"""\s*(\[\s*([\[{('"]|\]\s*$|-?\d+\s*[,\]]|None|null)|\{\s*['"])""")
_STRING = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?""")
_JSON_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_NUMBER = re.compile(r"[+-]?\d{1,18}(\.\d*)?([eE][+-]?\d\d?)?")


class UnsavedFormula(str):
    """A spreadsheet formula whose result the file does not store."""


def is_blank(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def is_null(value: object) -> bool:
    """Return whether `value` is blank, or the marker of an implicit term or opinion."""
    return is_blank(value) or (isinstance(value, str) and value.strip() in ("NULL", "null"))


def as_text(value: object) -> str:
    """Return a scalar as it was displayed: a spreadsheet stores the text 7 as the number 7.0."""
    if isinstance(value, UnsavedFormula):
        raise AbsaError(
            f"the cell {quote(value)} is a formula without a saved value; open the file in a "
            "spreadsheet program and save it"
        )
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | dict | bytes):
        raise AbsaError(f"expected text, got {quote(value)}")
    if is_blank(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_integer(value: object) -> int | None:
    """Return `value` as an integer in any notation, or None if it is not one."""
    if value is None or type(value) is int:
        return value
    digits = as_text(value).strip().replace("\N{MINUS SIGN}", "-")
    number = float(digits) if _NUMBER.fullmatch(digits) else None
    return int(number) if number is not None and number.is_integer() else None


def as_number(value: object) -> float | None:
    """Return `value` as a number, also with a decimal comma, or None if it is not one."""
    try:
        return float(as_text(value).replace(",", "."))
    except ValueError:
        return None


def as_probability(value: object) -> float | None:
    """Return `as_number(value)`, also for a cell that is formatted as a percentage."""
    digits, percent_sign, _ = as_text(value).partition("%")
    number = as_number(digits)
    return number / 100 if number and percent_sign else number


def parse_json(source: str) -> Any:
    """Parse JSON of bounded depth. NaN, which pandas writes for a missing value, becomes None."""
    try:
        value = _JSON_DECODER.decode(source)
    except RecursionError:
        raise create_nesting_error() from None
    if source.count("[") + source.count("{") > MAX_NESTING:
        _check_depth(value)
    return value


def unpack(cell: Any) -> Any:
    """Parse a list or an object that is written in a cell, as JSON or as a Python literal."""
    if not isinstance(cell, str) or not _LIST_START.match(cell):
        return cell
    try:
        return parse_json(cell)
    except json.JSONDecodeError:
        # numpy prints ['a' 'b'], which Python would read as ['ab'].
        source = _STRING.sub(lambda match: match[1] + ("," if match[2] else ""), cell.strip())
    try:
        value = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise AbsaError(
            f"the cell {quote(cell)} starts as a list but is not one; check its quotes and brackets"
        ) from None
    _check_depth(value)
    return value


def has_column(row: Row, name: str) -> bool:
    return name in row or name.partition(".")[0] in row


def get_cell(row: Row, name: str) -> Any:
    """Return a row's cell, or None. A name such as "review.body" selects a nested field."""
    if name in row or "." not in name:
        return row.get(name)
    outer, _, inner = name.partition(".")
    nested = unpack(row.get(outer))
    return get_cell(nested, inner) if isinstance(nested, Mapping) else None


def get_text_cell(row: Row, name: str) -> str:
    if type(cell := get_cell(row, name)) is str:
        return cell
    if isinstance(cell, list) and len(cell) != 1:
        raise AbsaError(f"expected text under {quote(name)}, got the list {quote(cell)}; join it")
    return as_text(cell[0] if isinstance(cell, list) else cell)


def join_text(row: Row, columns: Sequence[str]) -> str:
    if len(columns) == 1:
        return get_text_cell(row, columns[0])
    return CELL_SEPARATOR.join(filter(str.strip, (get_text_cell(row, name) for name in columns)))


def create_nesting_error() -> AbsaError:
    return AbsaError(f"the data is nested past the limit of {MAX_NESTING} levels; flatten it")


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for item in level
            if isinstance(item, list | tuple | dict)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    if level:
        raise create_nesting_error()
