"""The encodings of an aspect cell. `ENCODINGS` has a predicate and a parser for each."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ...core.errors import AbsaError, quote
from ...core.segmentation import find_term
from ..labels import is_polarity, normalize_label
from .aspect_fields import (
    Fields,
    create_opinions,
    find_object_roles,
    normalize_fields,
    parse_aspect,
)
from .cell_parsing import Row, as_probability, as_text, get_cell, is_blank, unpack
from .column_aliases import is_text_label_name, normalize_column_name
from .file_schema import Schema
from .tuples import parse_tuples

SEPARATOR = re.compile(r"[;|,\n]")

_PAIR_ITEM = re.compile(r"\{[^{}]*\}|\([^()]*\)|[^;,|\n{}\s][^;,|\n{}]*")
# After a space, # starts a hashtag.
_PAIR = re.compile(r"(.*)(?:(?<!\s)#|[:=,])(.*)", re.DOTALL)
_AFTER_POLARITY = re.compile(r"([#:=] ?(?:positive|negative|neutral|conflict|pos|neg|neu)) ", re.I)


class Cell(NamedTuple):
    """A row's aspect cell, with any list or object in it unpacked."""

    value: Any
    row: Row
    text: str
    schema: Schema

    @classmethod
    def from_row(cls, row: Row, text: str, schema: Schema) -> "Cell":
        value = get_cell(row, schema.get_aspect_column(row))
        # Beside offsets, a value that starts with a bracket may be a term.
        is_term = "start" in schema.columns and isinstance(value, str) and value in text
        return cls(value if is_term and value != "[]" else unpack(value), row, text, schema)

    def get_fields(self) -> Fields:
        """Return this cell and the cells of the other roles, by field name."""
        columns = self.schema.field_columns.items()
        return {"term": self.value} | {name: unpack(self.row.get(key)) for name, key in columns}


class Encoding(NamedTuple):
    matches: Callable[[Cell], bool]
    parse: Callable[[Cell], list[Fields]]


def detect_encoding(cell: Cell) -> str:
    """Return the most specific encoding that matches `cell`."""
    return next(name for name, encoding in ENCODINGS.items() if encoding.matches(cell))


def select_encoding(cell: Cell) -> str:
    """Return the first encoding of the cell's schema that matches it."""
    encodings = cell.schema.encodings
    for name in encodings:
        if ENCODINGS[name].matches(cell):
            return name
    raise AbsaError(
        f"the cell {quote(cell.value)} does not match aspect_encoding={','.join(encodings)!r}"
    )


def parse_cell(cell: Cell) -> tuple[str | None, list[Fields]]:
    """Return the cell's encoding, which is None if it is empty, and its aspects."""
    if cell.value in ([], (), {}) or (is_blank(cell.value) and "term" not in cell.schema.encodings):
        return None, []
    name = select_encoding(cell)
    return name, ENCODINGS[name].parse(cell)


def split_list(value: Any) -> Sequence[Any]:
    """Return the items of a list, or of a string with separators."""
    if isinstance(value, str):
        return [item.strip() for item in SEPARATOR.split(value) if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def parse_scores(row: Row, columns: Mapping[str, str]) -> dict[str, float]:
    """Return each label's score, or {} if the cells are not a probability distribution."""
    cells = {label: row.get(column) for label, column in columns.items()}
    scores = {label: as_probability(v) or 0.0 for label, v in cells.items() if not is_blank(v)}
    return scores if math.isclose(sum(scores.values()), 1, abs_tol=0.05) else {}


def find_polarity_pairs(value: Any) -> list[tuple[str, str]]:
    """Return a cell's (name, polarity) pairs if it is mostly such pairs, and otherwise []."""
    with suppress(AbsaError):
        items = _split_pairs(unpack(value))
        pairs = [item for item in items if isinstance(item, tuple)]
        labelled = [(name, label) for name, label in pairs if label is not None]
        is_valid = all(is_polarity(label) and _is_aspect_name(name) for name, label in labelled)
        if is_valid and 2 * len(pairs) >= len(items):
            return labelled
    return []


def _is_tuple_list(cell: Cell) -> bool:
    match cell.value:
        case [[str() | None, str() | None, str() | None, *_], *_]:
            return True
        case [[[int(), *_] | [], [int(), *_] | [] | str(), *_], *_]:
            return True
    return False


def _is_span_list(cell: Cell) -> bool:
    match cell.value:
        case [{"start_offset": int(), "end_offset": int()} as item, *_]:
            return "text" not in item
        case [[int(), int(), *_], *_]:
            return True
    return False


def _has_objects(cell: Cell) -> bool:
    match cell.value:
        case [*items]:
            return any(isinstance(item, (dict, list, tuple, Mapping)) for item in items)
        case {}:
            return bool(find_object_roles(tuple(cell.value), cell.schema.object_keys))
    return False


def _is_flat_list(cell: Cell) -> bool:
    return isinstance(cell.value, (list, tuple)) and not _has_objects(cell)


def _parse_tuples(cell: Cell) -> list[Fields]:
    """`[["soup", "food", "positive"]]` or `[([1], [0], "POS")]`"""
    return list(map(parse_aspect, parse_tuples(cell.text, cell.value, cell.schema.tuple_orders)))


def _parse_objects(cell: Cell) -> list[Fields]:
    """`[{"term": "soup", "label": "positive"}]`, one such object, or `[[4, 8, "positive"]]`"""
    items = cell.value
    if not isinstance(items, (list, tuple)):
        is_columnar = all(isinstance(column, (list, tuple)) for column in items.values())
        items = _transpose_lists(items) if is_columnar else [items]
    return [parse_aspect(item, cell.schema.object_keys) for item in items]


def _parse_mapping(cell: Cell) -> list[Fields]:
    """`{"soup": "positive"}`"""
    return [normalize_fields({"term": term, "label": label}) for term, label in cell.value.items()]


def _parse_parallel(cell: Cell) -> list[Fields]:
    """`["soup", "tea"]`, with lists of the same length in the other columns"""
    return list(map(normalize_fields, _transpose_lists(cell.get_fields())))


def _parse_separated(cell: Cell) -> list[Fields]:
    """`soup; tea`, with as many items in the other columns"""
    lists = {name: split_list(v) for name, v in cell.get_fields().items() if not is_blank(v)}
    return list(map(normalize_fields, _transpose_lists(lists)))


def _is_separated(cell: Cell) -> bool:
    """Return whether a string lists several terms, and is not one term with a separator in it."""
    if not (isinstance(cell.value, str) and SEPARATOR.search(cell.value)):
        return False
    fields, terms = cell.get_fields(), split_list(cell.value)
    if isinstance(fields.get("label"), str) and len(split_list(fields["label"])) > 1:
        return True
    if not (terms and is_blank(fields.get("start"))) or find_term(cell.text, cell.value):
        return False
    is_plural = normalize_column_name(cell.schema.columns["aspect"]).endswith("s")
    return is_plural or all(find_term(cell.text, term) for term in terms)


def _parse_term(cell: Cell) -> list[Fields]:
    """`soup`, in a table with one row per aspect"""
    row, columns, fields = cell.row, cell.schema.columns, cell.get_fields()
    if "opinion_start" in columns:
        cells = (row.get(columns[role]) for role in ("opinion", "opinion_start", "opinion_end"))
        fields["opinions"] = create_opinions(*cells)
    aspect = normalize_fields(fields)
    for name in filter(columns.get, ("gold_label", "occurrences")):
        if not is_blank(value := unpack(row.get(columns[name]))):
            aspect[name] = value if isinstance(value, list) else as_text(value)
    if "topic" in columns and not is_blank(topic := row.get(columns["topic"])):
        aspect["topic"] = as_text(topic).strip()
    if cell.schema.score_columns and (scores := parse_scores(row, cell.schema.score_columns)):
        aspect["scores"] = scores
        best = max(scores, key=scores.__getitem__)
        if normalize_label(aspect.get("label")) == normalize_label(best):
            aspect["label"] = best  # Another spelling, such as "pos", is no correction.
    elif "score" in columns and (score := as_probability(row.get(columns["score"]))) is not None:
        is_probability = 0 < score <= 1 and "label" in aspect
        aspect |= {"scores": {aspect["label"]: score}} if is_probability else {"score": score}
    return [aspect]


def _parse_pairs(cell: Cell) -> list[Fields]:
    """`food#positive; price: negative` or `{FOOD#Positive};{OTHERS}`"""
    items = _split_pairs(cell.value)
    if unpaired := [item for item in items if isinstance(item, str)]:
        raise AbsaError(f"{quote(unpaired[0])} is no name with a polarity; write food#positive")
    return [normalize_fields({"term": item[0], "label": item[1]}) for item in items]


def _transpose_lists(cells: Mapping[str, Any]) -> list[Fields]:
    lists = {
        name: cell if isinstance(cell, list | tuple) else [cell]
        for name, cell in cells.items()
        if not is_blank(cell)
    }
    if len({len(values) for values in lists.values()}) > 1:
        sizes = ", ".join(f"{len(values)} under {name}" for name, values in lists.items())
        raise AbsaError(f"the lists differ in length ({sizes}); each needs one item per aspect")
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _split_pairs(value: Any) -> list[tuple[str, Any] | str]:
    """Return a cell's (name, label) pairs, and as a string each item that is not a pair."""
    if isinstance(value, Mapping):
        return [(str(name), label) for name, label in value.items() if not is_blank(label)]
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        value = ";".join(value)
    return list(map(_split_pair, _PAIR_ITEM.findall(_AFTER_POLARITY.sub(r"\1;", str(value)))))


def _split_pair(item: str) -> tuple[str, Any] | str:
    content = item[1:-1] if item[0] + item[-1] in ("{}", "()") else item
    match = _PAIR.fullmatch(content)
    if match and match[1].strip() and match[2].strip():
        return match[1].strip(), match[2].strip()
    # A name in braces may lack a polarity.
    return (content.strip(), None) if not match and item[0] == "{" and content.strip() else item


def _is_aspect_name(name: str) -> bool:
    is_other = is_polarity(name) or is_text_label_name(name) or name.casefold() == "overall"
    return any(map(str.isalpha, name)) and not is_other


# From the most specific. "pairs" is never detected from one cell, only from a whole column.
ENCODINGS = {
    "tuples": Encoding(_is_tuple_list, _parse_tuples),
    "spans": Encoding(_is_span_list, _parse_objects),
    "objects": Encoding(_has_objects, _parse_objects),
    "mapping": Encoding(lambda cell: isinstance(cell.value, Mapping), _parse_mapping),
    "parallel": Encoding(_is_flat_list, _parse_parallel),
    "separated": Encoding(_is_separated, _parse_separated),
    "term": Encoding(lambda _: True, _parse_term),
    "pairs": Encoding(lambda _: True, _parse_pairs),
}
