"""The schema of one file: every decision that is needed to convert its rows to records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...core.errors import quote
from .aspect_fields import NO_OBJECT_KEYS, ObjectKeys
from .cell_parsing import Row, has_column
from .column_aliases import FIELD_BY_ROLE, format_names
from .offsets import OffsetConvention

# In these encodings, an aspect's label and other fields come from other columns.
COLUMN_ENCODINGS = frozenset(("parallel", "separated", "term"))

_ROLE_TITLES = {
    "aspect": "aspects",
    "start": "offsets",
    "ordinal": "ordinals",
    "category": "categories",
    "opinion": "opinions",
    "topic": "topics",
    "label": "labels",
    "gold_label": "gold labels",
}


@dataclass(frozen=True)
class Schema:
    """How the rows of one file are read.

    Attributes:
        text_columns: The columns that are joined into the text.
        columns: The column of each role. If "category" and "aspect" share a column, the names in
            it are categories.
        fallback_column: The aspect column of the JSON rows that lack `columns["aspect"]`.
        score_columns: In a table of predictions, the column of each label's probability.
        category_names: In a table of predictions, the values of the category column.
        encodings: The entries of `ENCODINGS` that the aspect column uses.
        object_keys: The user's key for each role of `FIELD_BY_ROLE` in an aspect object, or None.
        tuple_orders: The roles of a string tuple's elements, with one order per tuple length.
        wide_columns: The columns that are each a category, with labels in their cells.
        absent_value: The value that means "not mentioned" in `wide_columns`.
        offset_convention: How the file's offsets differ from Python's slice indices.
        typical_columns: The most frequent set of columns among the rows that have a text.
        unread_columns: Columns that a user might expect to be read, and that are not.
        source_columns: The file's column of each role, if an adapter has replaced those columns.
        format_title: The name of the file's format, if the format fixes the columns.
    """

    text_columns: tuple[str, ...]
    columns: Mapping[str, str] = field(default_factory=dict)
    fallback_column: str | None = None
    score_columns: Mapping[str, str] = field(default_factory=dict)
    category_names: frozenset[str] = frozenset()
    encodings: tuple[str, ...] = ()
    object_keys: ObjectKeys = NO_OBJECT_KEYS
    tuple_orders: tuple[tuple[str, ...], ...] = ()
    wide_columns: tuple[str, ...] = ()
    absent_value: str | int | None = None
    offset_convention: OffsetConvention = field(default_factory=OffsetConvention)
    typical_columns: tuple[str, ...] = ()
    unread_columns: tuple[str, ...] = ()
    source_columns: Mapping[str, str] = field(default_factory=dict)
    format_title: str | None = None

    @property
    def has_aspects(self) -> bool:
        return bool(self.encodings or self.wide_columns)

    @property
    def file_columns(self) -> Mapping[str, str]:
        """The column of each role, as the file names it."""
        return self.source_columns or self.columns

    @cached_property
    def field_columns(self) -> dict[str, str]:
        """The column of each aspect field that is not in the aspect column."""
        columns = {name: self.columns.get(role) for role, name in FIELD_BY_ROLE.items()}
        return {name: key for name, key in columns.items() if key and key != columns["term"]}

    def get_aspect_column(self, row: Row) -> str:
        """Return the aspect column that `row` has, or ""."""
        for name in (self.columns.get("aspect"), self.fallback_column):
            if name and has_column(row, name):
                return name
        return ""

    def describe(self) -> str:
        """Return a summary of the columns for the log."""
        if self.format_title:
            return self.format_title
        titles = _ROLE_TITLES | ({"label": "predictions"} if self.score_columns else {})
        parts = ["text from " + " + ".join(map(quote, self.text_columns))]
        for role in filter(self.file_columns.get, titles):
            parts.append(f"{titles[role]} from {quote(self.file_columns[role])}")
        if self.wide_columns:
            parts.append(f"a category from each of {format_names(self.wide_columns)}")
        elif not (self.encodings or self.source_columns):
            parts.append("no aspect column")
        unread = f"; not read: {format_names(self.unread_columns)}" if self.unread_columns else ""
        return ", ".join(parts) + unread

    def to_options(self) -> dict[str, str | list[str]]:
        """Return the fields of `ReadOptions` that reproduce this schema."""
        if self.format_title:
            return {**self.offset_convention.to_options()}
        options: dict[str, str | list[str] | None] = {"text_column": list(self.text_columns)}
        for role, key in zip(FIELD_BY_ROLE, self.object_keys, strict=True):
            options[f"{role}_column"] = self.columns.get(role, key)
        del options["ordinal_column"]  # It has one name, and no option.
        if not self.has_aspects:
            options["aspect_column"] = "none"
        options |= {
            "aspect_encoding": ",".join(self.encodings),
            "tuple_order": ";".join(map(",".join, self.tuple_orders)),
            "wide_columns": list(self.wide_columns),
            "absent_value": None if self.absent_value is None else str(self.absent_value),
            **self.offset_convention.to_options(),
        }
        return {name: value for name, value in options.items() if value}
