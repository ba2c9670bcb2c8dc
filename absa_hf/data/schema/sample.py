"""Statistics of a file's rows, and the encodings that parsing them reveals."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ...core.errors import AbsaError
from ...core.segmentation import UNSPACED, find_term
from ..options import ReadOptions, split_choices
from .aspect_fields import Fields
from .cell_encodings import ENCODINGS, SEPARATOR, Cell, detect_encoding, parse_cell
from .cell_parsing import Row, get_cell, is_blank, join_text
from .column_aliases import find_candidate_columns
from .file_schema import COLUMN_ENCODINGS, Schema
from .tuples import infer_tuple_orders

MAX_PROFILED_ROWS = 200

_MAX_ITEMS_PER_CELL = 20
_MIN_PROSE_WORDS = 3
_MIN_PROSE_VALUES = 10
_WORD = re.compile(f"[{UNSPACED}]{{1,2}}|[^\\W\\d_]\\S*")
_ENTITY_TYPES = {"PER", "PERSON", "ORG", "ORGANIZATION", "LOC", "LOCATION", "GPE", "MISC", "DATE"}


def is_majority(values: Iterable[object]) -> bool:
    """Return whether at least half of `values` are true. No values are no majority."""
    flags = list(map(bool, values))
    return 2 * sum(flags) >= max(1, len(flags))


class Sample:
    """Rows of one file. A column's statistics use its first non-empty cells."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.names = list({name: None for row in rows for name in row})
        self.name_set = frozenset(self.names)

    def get_rows(self, name: str) -> list[Row]:
        """Return the first rows in which the column is not empty."""
        rows = (row for row in self.rows if not _is_empty(get_cell(row, name)))
        return list(islice(rows, MAX_PROFILED_ROWS))

    def get_values(self, name: str) -> list[Any]:
        return [get_cell(row, name) for row in self.get_rows(name)]

    def has_equal_columns(self, first: str, second: str) -> bool:
        return all(row.get(first) == row.get(second) for row in self.rows[:MAX_PROFILED_ROWS])

    def has_words(self, name: str) -> bool:
        """Return whether a column is empty or has words, and not numbers, flags or objects."""
        values = self.get_values(name)
        return not values or is_majority(isinstance(v, str) and _WORD.search(v) for v in values)

    def has_prose(self, name: str) -> bool:
        """Return whether a column has running text, and not names, codes or fixed answers."""
        texts = self._get_texts(name)
        is_varied = len(set(texts)) >= min(_MIN_PROSE_VALUES, len(texts) / 4)
        return is_varied and self.compute_mean_words(name) >= _MIN_PROSE_WORDS

    def compute_mean_words(self, name: str) -> float:
        texts = self._get_texts(name)
        return sum(map(_count_words, texts)) / max(1, len(texts))

    def _get_texts(self, name: str) -> list[str]:
        values = self.get_values(name)
        return [text for v in values for text in islice(_iter_texts(v), _MAX_ITEMS_PER_CELL)]

    def has_several_values_per_text(self, name: str, schema: Schema) -> bool:
        """Return whether many texts have several values, as for aspects and not for products."""
        values = defaultdict(set)
        for row in self.get_rows(name):
            text = str(get_cell(row, schema.text_columns[0]))
            # Many people write just "Good", about any product.
            values[text].add(str(row[name]) if _count_words(text) >= _MIN_PROSE_WORDS else "")
        return 10 * sum(len(group) > 1 for group in values.values()) >= max(1, len(values))

    def parse_column(self, name: str, schema: Schema) -> list[tuple[str, Fields | None]]:
        """Return (text, aspect) pairs from reading `name` as aspects, with None for a bad cell."""
        rows = self.get_rows(name)
        schema = add_encodings(replace(schema, columns={"aspect": name}), rows, ReadOptions())
        results: list[tuple[str, Fields | None]] = []
        for cell in iter_cells(rows, schema):
            try:
                _, aspects = parse_cell(cell)
                results += [(cell.text, aspect) for aspect in aspects[:_MAX_ITEMS_PER_CELL]]
            except AbsaError:
                results.append((cell.text, None))
        return results

    def has_terms(self, name: str, schema: Schema, requires_offsets: bool = False) -> bool:
        """Return whether most of what a column lists is a span of its row's text."""
        with suppress(AbsaError):
            return is_majority(
                aspect and _is_in_text(aspect, text, requires_offsets)
                for text, aspect in self.parse_column(name, schema)
                if aspect is None or aspect["term"] or aspect["start"] is not None
            )
        return False


def iter_cells(rows: Iterable[Row], schema: Schema) -> Iterator[Cell]:
    """Yield the rows' aspect cells. Malformed rows are skipped, and fail when converted."""
    for row in rows:
        with suppress(AbsaError):
            yield Cell.from_row(row, join_text(row, schema.text_columns), schema)


def add_encodings(schema: Schema, rows: Sequence[Row], options: ReadOptions) -> Schema:
    """Return `schema` with the encodings whose parsers accept the aspect cells of `rows`."""
    names = {*split_choices("aspect_encoding", options.aspect_encoding, list(ENCODINGS))}
    if not names:
        has_blank = False
        for cell in iter_cells(rows, schema):
            has_blank |= is_blank(cell.value)
            with suppress(AbsaError):
                if not _is_empty(cell.value):
                    names.add(detect_encoding(cell))
        # A blank term beside a category or an opinion is an implicit aspect.
        if has_blank and (not names or names & COLUMN_ENCODINGS):
            names.add("term")
    schema = replace(schema, encodings=tuple(n for n in ENCODINGS if n in (names or {"objects"})))
    if "tuples" not in names:
        return schema
    cells = (cell for cell in iter_cells(rows, schema) if isinstance(cell.value, list | tuple))
    orders = infer_tuple_orders(((cell.text, cell.value) for cell in cells), options)
    return replace(schema, tuple_orders=orders)


def _is_empty(value: Any) -> bool:
    return is_blank(value) or value in ([], (), {}, "[]")


def _is_in_text(aspect: Fields, text: str, requires_offsets: bool) -> bool:
    if str(aspect.get("label") or aspect.get("type")) in _ENTITY_TYPES:
        return False
    if aspect["start"] is not None:
        # Offsets with only unknown keys beside them mark something else, such as a hashtag.
        has_unknown_keys = aspect.keys() - {"term", "start", "end", "ordinal"}
        return bool(aspect["term"] or "label" in aspect or not has_unknown_keys)
    if requires_offsets or not _WORD.search(aspect["term"]):
        return False
    terms = (aspect["term"], SEPARATOR.split(aspect["term"])[0])
    return any(term.strip() and find_term(text, term) for term in terms)


def _count_words(text: str) -> int:
    return len(list(islice(_WORD.finditer(text), 2 * _MIN_PROSE_WORDS)))


def _iter_texts(value: Any) -> Iterator[str]:
    """Yield a cell's text. Of an object, yield the strings whose keys are names of texts."""
    if isinstance(value, str):
        yield from () if value.lstrip().startswith(("[{", "{", "[[")) else (value,)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if not isinstance(item, str) or find_candidate_columns("text", [name]):
                yield from _iter_texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_texts(item) if isinstance(item, Mapping) else ()
