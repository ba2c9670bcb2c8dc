"""Which rows of an export are rows that the analysis already has."""

import logging
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from pathlib import Path

from ..core.errors import AbsaError, format_suggestion, quote
from ..data.schema.cell_parsing import get_cell
from ..data.schema.column_aliases import find_column, format_names, normalize_column_name
from .columns import ColumnOptions, format_cell, has_group_name
from .dates import has_date_name, is_unrelated_date_name
from .ratings import find_rating_columns
from .stored_rows import StoredRow

logger = logging.getLogger(__name__)

# In order of preference.
_ID_NAMES = (
    re.compile("(review|response|feedback|comment|submission|recommendation|tweet)(id|uuid)"),
    re.compile("id|uuid|guid|(respondent|ticket)id"),
)
_AUTHOR_NAME = re.compile("(author|user|reviewer|customer)?(name|id)|author|user|reviewer")
_MIN_UNIQUE_ID_LENGTH = 12  # A shorter id may be a row number, which restarts in each export.
_MIN_DISTINCTIVE_TEXT_LENGTH = 20
_MIN_UNIQUE_ID_FRACTION, _MIN_SAME_TEXT_FRACTION = 0.9, 0.7

type GetKey = Callable[[StoredRow], Hashable]


class RowMatcher:
    """Pairs rows one to one. `pairs` maps an index into `export` to an index into `stored`."""

    def __init__(self, stored: list[StoredRow], export: list[StoredRow]) -> None:
        self.stored, self.export = stored, export
        self.pairs: dict[int, int] = {}
        self.id_column: str | None = None
        # Version 0.2 stored no file name, so its rows may be from any file.
        self.same_file = [index for index, row in enumerate(stored) if row.source_name is None]
        self.same_file += find_source_rows(stored, str(export[0].source_name))

    def match(self, id_column: str | None, columns: ColumnOptions) -> None:
        """Pair rows by id, and those without one by text, date, rating, groups and author."""
        self.id_column = self._select_id_column(id_column)
        shared = set(_list_columns(self.stored)).intersection(_list_columns(self.export))
        by = [columns.by] if isinstance(columns.by, str) else columns.by or []
        named = {*by, columns.rating, *chain(*find_rating_columns([*shared]))}
        names = [name for name in shared if name in named or _is_identifying(name)]

        def get_content(row: StoredRow) -> tuple:
            return row.record.text, *(_read_cell(row, name) for name in names)

        def get_id_and_text(row: StoredRow) -> Hashable:
            return self.get_id(row) and (self.get_id(row), row.record.text)

        all_indices = range(len(self.stored))
        self.pair_rows(get_id_and_text, all_indices)
        self.pair_rows(self.get_id, all_indices)
        candidates = self.pair_rows(get_content, self.same_file)
        candidates += self.pair_rows(_collect_cells, self.same_file)
        candidates += self.pair_rows(get_content, all_indices)
        # Without a date, a few matches of texts such as "Good" are from different writers.
        lengths = [len(self.export[index].record.text) for index in candidates]
        is_distinctive = max(lengths, default=0) >= _MIN_DISTINCTIVE_TEXT_LENGTH
        is_majority = (
            len(self.pairs) > min(len(self.export), len(self.same_file or self.stored)) / 2
        )
        if not (is_distinctive or is_majority or any(map(has_date_name, names))):
            for index in candidates:
                del self.pairs[index]

    def get_id(self, row: StoredRow) -> str:
        return _read_cell(row, self.id_column) if self.id_column else ""

    def pair_rows(self, get_key: GetKey, stored_indices: Iterable[int]) -> list[int]:
        """Pair unpaired rows with equal non-empty keys, and return their indices into `export`."""
        queues: dict[Hashable, deque[int]] = defaultdict(deque)
        for index in sorted(set(stored_indices).difference(self.pairs.values())):
            queues[get_key(self.stored[index])].append(index)
        paired = []
        for index, row in enumerate(self.export if queues else ()):
            if index not in self.pairs and (key := get_key(row)) and (queue := queues.get(key)):
                ids = {self.get_id(row), self.get_id(self.stored[queue[0]])} - {""}
                if len(ids) < 2:
                    self.pairs[index] = queue.popleft()
                    paired.append(index)
        return paired

    def _select_id_column(self, id_column: str | None) -> str | None:
        names = _list_columns(self.export)
        if id_column is None:
            detected = (
                n for p in _ID_NAMES for n in names if p.fullmatch(normalize_column_name(n))
            )
            return next(filter(self._is_review_id, detected), None) if self.stored else None
        if id_column == "none":
            return None
        if any(_read_cell(row, id_column) for row in self.export):
            return id_column
        if column := find_column("id", names, id_column):
            return column
        raise AbsaError(
            f"--id_column: {self.export[0].source_name} has no column {quote(id_column)} among "
            f"{format_names(names)}{format_suggestion(id_column, names, 0.6)}"
        )

    def _is_review_id(self, column: str) -> bool:
        """Return False if `column` identifies a product, or numbers the rows of each export."""
        old, new = (
            {(_read_cell(row, column), row.record.text) for row in rows if _read_cell(row, column)}
            for rows in (self.stored, self.export)
        )
        old_ids, new_ids = dict(old).keys(), dict(new).keys()
        shared_ids = old_ids & new_ids
        is_unique = len(new_ids) >= _MIN_UNIQUE_ID_FRACTION * len(new) > 0
        is_long = all(len(value) >= _MIN_UNIQUE_ID_LENGTH for value in shared_ids)
        if is_unique and (is_long or len(old & new) > _MIN_SAME_TEXT_FRACTION * len(shared_ids)):
            return True
        logger.info("The column %s does not identify reviews across files.", quote(column))
        return False


def find_source_rows(rows: list[StoredRow], source_name: str) -> list[int]:
    """Return the indices of the rows from `source_name`, as a relative or an absolute path."""
    path = Path(source_name).resolve()
    names = {row.source_name for row in rows}
    aliases = {name for name in names if name and Path(name).resolve() == path}
    return [index for index, row in enumerate(rows) if row.source_name in aliases]


def _list_columns(rows: list[StoredRow]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(row.record.columns for row in rows)))


def _read_cell(row: StoredRow, column: str) -> str:
    """Return a cell as text, in which a timestamp equals its stored JSON form."""
    text = format_cell(get_cell(row.record.columns, column))
    return re.sub(r"(?<=\d)T(?=\d\d:)", " ", text).removesuffix(" 00:00:00")


def _collect_cells(row: StoredRow) -> frozenset[str]:
    """Return the values of the input row, which do not depend on the choice of `text_column`."""
    cells = {_read_cell(row, name) for name in row.record.columns}
    return frozenset(cells | {"", "" if row.record.text_spans else format_cell(row.record.text)})


def _is_identifying(column: str) -> bool:
    """Return whether `column` is constant for a review, unlike its votes or its export date."""
    is_date = has_date_name(column) and not is_unrelated_date_name(column)
    is_author = _AUTHOR_NAME.fullmatch(key := normalize_column_name(column)) and key != "id"
    return is_date or has_group_name(column) or bool(is_author)
