"""Reversible escaping of formulas in table cells, and abbreviation of repeated long texts."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..core.errors import AbsaError, quote

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")

_LONG_CELL_LENGTH = 2_000
_MAX_REPEATED_LENGTH = 100_000
_PREFIX_LENGTH = 60
_ABBREVIATION = re.compile(r"… \[as above, #([0-9a-f]{8})\]$")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a CSV cell that a spreadsheet program could run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`, so that a file reads back with the same texts and offsets."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def abbreviate_repeated_cell(cell: Any, row_count: int) -> Any:
    """Return the value to write for `cell` in all but the first of its `row_count` rows."""
    is_long = isinstance(cell, str) and len(cell) > _LONG_CELL_LENGTH
    if is_long and len(cell) * row_count > _MAX_REPEATED_LENGTH:
        return f"{cell[:_PREFIX_LENGTH]}… [as above, #{_hash_cell(cell)}]"
    return cell


class RepeatedCellDecoder:
    """Inverts `abbreviate_repeated_cell` for the rows of one table, in order."""

    def __init__(self) -> None:
        self._last_long_cells: dict[int, str] = {}

    def decode(self, cells: Sequence[Any]) -> list[Any]:
        decoded = list(cells)
        for column, cell in enumerate(cells):
            if type(cell) is not str or len(cell) <= _PREFIX_LENGTH:
                continue
            if len(cell) > _LONG_CELL_LENGTH:
                self._last_long_cells[column] = cell
            elif cell[-1] == "]" and (match := _ABBREVIATION.search(cell)):
                decoded[column] = self._last_long_cells.get(column, "")
                if _hash_cell(decoded[column]) != match[1]:
                    raise AbsaError(
                        f"{quote(cell)} abbreviates a long text that is not the last one above "
                        "it; put the rows back in their order"
                    )
        return decoded


@lru_cache(maxsize=16)
def _hash_cell(cell: str) -> str:
    # A spreadsheet program may change the line endings.
    return hashlib.sha256(" ".join(cell.split()).encode("utf-8", "replace")).hexdigest()[:8]
