"""Tables with one column per category, whose cells hold the labels."""

import re
from itertools import groupby
from typing import Any

from ...core.errors import AbsaError
from ..labels import is_polarity, normalize_label
from ..options import ReadOptions, as_list
from .cell_parsing import as_integer, is_blank
from .column_aliases import find_column, format_names, is_text_label_name, normalize_column_name
from .sample import Sample, is_majority

_ABSENT = {"none", "not mentioned", "not_mentioned", "absent", "null", "nan", "na", "n/a", "-"}
# In row indices and yes/no flags, 0 and 1 are not labels.
_INDEX_NAMES = ("id", "index", "row", "no", "number", "unnamed0", "column1")
_FLAG_NAME = re.compile(r"(?i:verified|recommend|flag|^(is|has)[_ ])|^(is|has)[A-Z]")
_MAX_LABEL_LENGTH = 20


def is_absent(cell: Any, absent_value: str | int | None) -> bool:
    """Return whether a cell means that its category is not mentioned."""
    absent_labels = _ABSENT if absent_value is None else {normalize_label(absent_value)}
    return is_blank(cell) or normalize_label(cell) in absent_labels


def infer_wide_columns(sample: Sample, options: ReadOptions) -> list[str]:
    """Return the columns that are categories. Numeric labels require `absent_value`."""
    if configured := as_list(options.wide_columns):
        if len(configured) == 1 and configured[0] not in sample.names:
            configured = [name.strip() for name in configured[0].split(",")]
        return [_find_configured_column(name, sample.names) for name in configured]
    cells = {name: sample.get_values(name) for name in sample.names}
    labels = {name: values for name, values in cells.items() if all(map(_is_short, values))}
    words = {name: values for name, values in labels.items() if not is_text_label_name(name)}
    polarity_column_count = sum(
        is_majority(is_polarity(v) for v in values if not is_absent(v, options.absent_value))
        for values in words.values()
    )
    if polarity_column_count > 1:
        # A column with many typos is still a category, whose labels are then rejected.
        return [name for name, values in words.items() if any(map(is_polarity, values))]
    codes = {name: set(map(as_integer, values)) for name, values in labels.items()}
    coded = [name for name in codes if _has_label_codes(str(name), codes[name], options)]
    if coded and options.absent_value is not None:
        return _add_adjacent_columns(coded, sample.names, codes)
    if len(coded) > 1:
        raise AbsaError(
            f"the columns {format_names(coded)} look like categories with numeric labels; set "
            "absent_value to the number that means not mentioned (such as -2), and wide_columns "
            "if the categories are other columns, or set aspect_column to none"
        )
    return []


def _add_adjacent_columns(
    coded: list[str], names: list[str], codes: dict[str, set[int | None]]
) -> list[str]:
    """Add the categories that are always mentioned and never negative, so have no telling code."""
    known_codes = {-1, 0, 1}.union(*(codes[name] for name in coded))

    def is_category(name: str) -> bool:
        is_index = normalize_column_name(name) in _INDEX_NAMES
        is_other = is_index or _FLAG_NAME.search(name) or is_text_label_name(name)
        return name in coded or (name in codes and codes[name] <= known_codes and not is_other)

    runs = [list(run) for _, run in groupby(names, is_category)]
    return [name for run in runs if set(run) & set(coded) for name in run if codes[name]]


def _find_configured_column(name: str, names: list[str]) -> str:
    if column := find_column("category", names, name):
        return column
    raise AbsaError(f"wide_columns has {name!r}, which is not among {format_names(names)}")


def _is_short(cell: Any) -> bool:
    return type(cell) in (str, int, float) and len(str(cell)) <= _MAX_LABEL_LENGTH


def _has_label_codes(name: str, codes: set[int | None], options: ReadOptions) -> bool:
    """Return whether `codes` are signed labels, or small numbers under a name like FOOD#PRICE."""
    if "#" in name[1:-1] and codes and codes <= set(range(-2, 5)):
        return True
    absent = as_integer(options.absent_value)
    markers = {-1, -2} if absent in (None, 0) else {-1, absent}
    return bool(codes & markers) and codes <= {-2, -1, 0, 1, 2, *markers}
