"""Detection and parsing of the columns that hold groups, dates, versions and a rating."""

import logging
import re
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from ..core.errors import AbsaError, format_suggestion, quote
from ..data.schema.cell_parsing import as_number, as_text, get_cell
from ..data.schema.column_aliases import find_column, format_names, normalize_column_name
from .breakdowns import (
    BLANK,
    Breakdown,
    create_date_breakdown,
    create_group_breakdown,
    create_relative_date_breakdown,
    create_version_breakdown,
)
from .date_locales import parse_relative_date
from .dates import DATE_ORDERS, has_date_name, is_unrelated_date_name, parse_dates, rank_date_name
from .ratings import (
    AMBIGUOUS_RATING_NAMES,
    RECOMMENDATION_NAMES,
    find_rating_columns,
    is_nps,
    parse_ratings,
)
from .versions import has_product_version_name, has_version_name, parse_version

logger = logging.getLogger(__name__)

_MIN_PARSED_FRACTION = 0.8  # Of a column's values, for it to hold dates or ratings.
_MAX_DETECTED_GROUP_COLUMNS = 3
_MAX_DETECTED_RATING = 10
_GROUP_NAME = re.compile(
    "(product|brand|branch|store|shop|location|hotel|restaurant|airline|app|company|business|"
    "course|city|country|region|platform|channel|domain)(name|title|id)?|sku|asin|firm|filiale"
    "|produkt|producto|produit|produto|prodotto"
)
_PLACEHOLDER = re.compile(
    r"[-–?.]*|#?n/?a|nan|nat|null|none|unknown|unrated|not rated|no rating"
    r"|(0000-00-00|(0001|1900|1970)-01-01|1899-12-30|9999-12-31).*",
    re.IGNORECASE,
)
_FORMAT_HINTS = {
    "date": "write dates as 2024-03-04",
    "rating": "write ratings as 4 or 4/5",
    "version": "write versions as 2.10.1",
}

Rows = Sequence[dict[str, Any]]


@dataclass
class Rating:
    """`values` has each review's rating, or NaN."""

    column: str
    values: np.ndarray

    @property
    def is_nps(self) -> bool:
        return is_nps(self.column, self.values)


@dataclass
class AnalysisColumns:
    """`warnings` reports the columns and values that were not read as dates or ratings."""

    breakdowns: list[Breakdown]
    rating: Rating | None
    warnings: list[str] = field(default_factory=list)

    def log(self) -> None:
        if self.breakdowns:
            logger.info("Comparing by %s.", format_names(item.column for item in self.breakdowns))
        if self.rating:
            logger.info("The rating is %s.", quote(self.rating.column))
        for warning in self.warnings:
            logger.warning("%s.", warning)


@dataclass(frozen=True)
class ColumnOptions:
    """The user's choice of columns. For None, columns are detected by name."""

    by: Sequence[str] | None = None
    rating: str | None = None
    date_order: str | None = None

    def read(self, source_name: str, rows: Rows) -> AnalysisColumns:
        if self.date_order not in (None, *DATE_ORDERS):
            raise AbsaError(f"date_order must be dmy, mdy or ymd; got {quote(self.date_order)}")
        reader = _ColumnReader(source_name, rows, self.date_order)
        if self.by is None:
            breakdowns = reader.detect_groups() + reader.detect_dates() + reader.detect_versions()
        else:
            values = [self.by] if isinstance(self.by, str) else self.by
            names = (name for value in values if value != "none" for name in reader.split(value))
            columns = dict.fromkeys(reader.find_column("by", name) for name in names)
            breakdowns = [
                reader.read_versions(name) or reader.read_dates(name) or reader.read_groups(name)
                for name in columns
            ]
        rating = reader.detect_rating() if self.rating is None else None
        if self.rating not in (None, "none"):
            rating = reader.read_rating(reader.find_column("rating", str(self.rating)))
            if not rating:
                problem = "has no ratings, such as 4, 4/5 or yes and no"
                raise AbsaError(f"rating={quote(self.rating)}: the column {problem}")
        return AnalysisColumns(breakdowns, rating, reader.warnings)


class _ColumnReader:
    def __init__(self, source_name: str, rows: Rows, date_order: str | None) -> None:
        self.source_name, self.rows, self.date_order = source_name, rows, date_order
        self.names = list(dict.fromkeys(chain.from_iterable(rows)))
        self.warnings: list[str] = []

    def split(self, value: str) -> list[str]:
        """Split "product,date" into two names, unless a column has that name."""
        if normalize_column_name(value) in map(normalize_column_name, self.names):
            return [value]
        return [name.strip() for name in value.split(",") if name.strip()]

    def find_column(self, parameter: str, name: str) -> str:
        if "." in name and any(get_cell(row, name) is not None for row in self.rows):
            return name
        if column := find_column("group", self.names, name):
            return column
        raise AbsaError(
            f"--{parameter}: {self.source_name} has no column {quote(name)} among "
            f"{format_names(self.names)}{format_suggestion(name, self.names, 0.6)}"
        )

    def detect_groups(self) -> list[Breakdown]:
        names = [name for name in self.names if has_group_name(name)]
        # A product's name takes precedence over its equivalent id.
        names.sort(key=lambda name: normalize_column_name(name).endswith(("id", "sku", "asin")))
        breakdowns: list[Breakdown] = []
        for groups in map(self.read_groups, names):
            is_redundant = any(_is_same_partition(groups, other) for other in breakdowns)
            has_shared_values = 1 < len(groups.labels) <= len(self.rows) / 2
            if has_shared_values and not (is_redundant or _is_location_rating(groups)):
                breakdowns.append(groups)
        return breakdowns[:_MAX_DETECTED_GROUP_COLUMNS]

    def detect_dates(self) -> list[Breakdown]:
        names = sorted(filter(has_date_name, self.names), key=rank_date_name)
        unrelated = list(filter(is_unrelated_date_name, names))
        for name in (name for name in names if name not in unrelated):
            try:
                if dates := self.read_dates(name):
                    return [dates] if len(dates.labels) > 1 else []
            except AbsaError as error:  # A column that the user did not name is not fatal.
                self.warnings.append(f"The column {quote(name)} is not used: {error}")
        if unrelated:
            self.warnings.append(
                f"No trends are shown by {format_names(unrelated)}, which does not seem to date "
                "the reviews; to use it, name it with --by"
            )
        return []

    def detect_versions(self) -> list[Breakdown]:
        for name in filter(has_product_version_name, self.names):
            if (versions := self.read_versions(name)) and len(versions.labels) > 1:
                return [versions]
        return []

    def detect_rating(self) -> Rating | None:
        overall, others = find_rating_columns(self.names)
        for name in overall + (others if len(others) == 1 else []):
            is_quiet = normalize_column_name(name) in AMBIGUOUS_RATING_NAMES
            warning_count = len(self.warnings)
            if rating := self.read_rating(name):
                low, high = np.nanmin(rating.values), np.nanmax(rating.values)
                is_binary = set(rating.values[rating.values >= 0]) == {0, 1}
                is_binary &= not is_quiet or normalize_column_name(name) in RECOMMENDATION_NAMES
                is_scale = low >= 0 and (is_binary or 1 < high <= _MAX_DETECTED_RATING)
                if is_scale or rating.is_nps:
                    return rating
                self.warnings.append(
                    f"The column {quote(name)} ranges from {low:g} to {high:g}, so it is the "
                    "rating only if --rating names it"
                )
            if is_quiet:
                del self.warnings[warning_count:]
        if len(others) > 1:
            self.warnings.append(f"No rating is used; choose --rating among {format_names(others)}")
        return None

    def read_groups(self, column: str) -> Breakdown:
        return create_group_breakdown(column, self._read_cells(column))

    def read_dates(self, column: str) -> Breakdown | None:
        if has_group_name(column):
            return None
        cells = self._read_cells(column)
        dates = parse_dates(column, dict.fromkeys(cells), self.date_order)
        ages = {cell: age for cell in set(cells) - set(dates) if (age := parse_relative_date(cell))}
        is_relative = sum(cell in ages for cell in cells) > sum(cell in dates for cell in cells)
        is_expected = has_date_name(column) and any(map(str.isdigit, "".join(cells)))
        parsed = ages if is_relative else dates
        if not self._check_parsed(column, cells, parsed, "date", is_expected):
            return None
        if is_relative:
            return create_relative_date_breakdown(column, list(map(ages.get, cells)))
        return create_date_breakdown(column, list(map(dates.get, cells)))

    def read_versions(self, column: str) -> Breakdown | None:
        if not has_version_name(column):
            return None
        cells = self._read_cells(column)
        versions = {cell: version for cell in set(cells) if (version := parse_version(cell))}
        if not self._check_parsed(column, cells, versions, "version", is_expected=False):
            return None
        values = (get_cell(row, column) for row in self.rows)
        if any(isinstance(value, float) and value % 1 > 0 for value in values):
            self.warnings.append(
                f"The column {quote(column)} holds numbers, in which version 2.10 is 2.1, so its "
                "order may be wrong; store versions as text"
            )
        return create_version_breakdown(column, cells, versions)

    def read_rating(self, column: str) -> Rating | None:
        cells = [unicodedata.normalize("NFKC", cell) for cell in self._read_cells(column)]
        ratings = parse_ratings(cells)
        if not self._check_parsed(column, cells, ratings, "rating", is_expected=True):
            return None
        return Rating(column, np.array(list(map(ratings.get, cells)), dtype=float))

    def _read_cells(self, column: str) -> list[str]:
        return [format_cell(get_cell(row, column)) for row in self.rows]

    def _check_parsed(
        self, column: str, cells: list[str], parsed: Container[str], kind: str, is_expected: bool
    ) -> bool:
        """Return whether enough `cells` were parsed to use the column, and report the others."""
        values = list(filter(None, cells))
        unparsed = [cell for cell in values if cell not in parsed]
        invalid = [cell for cell in unparsed if not _PLACEHOLDER.fullmatch(cell)]
        parsed_count = len(values) - len(unparsed)
        is_usable = parsed_count >= max(_MIN_PARSED_FRACTION * (parsed_count + len(invalid)), 1)
        if (unparsed and is_usable) or (invalid and is_expected):
            consequence = f"those reviews have no {kind}" if is_usable else f"it gives no {kind}s"
            self.warnings.append(
                f"In the column {quote(column)}, {len(unparsed):,} of {len(values):,} values, such "
                f"as {quote((invalid or unparsed)[0])}, are not read as a {kind}, so {consequence}"
                + (f"; {_FORMAT_HINTS[kind]}" if invalid else "")
            )
        return is_usable


def format_cell(cell: object) -> str:
    text = str(cell) if isinstance(cell, list | tuple | dict | bytes) else as_text(cell)
    return " ".join(text.split())


def has_analysis_column_name(column: str) -> bool:
    """Return whether `column` is named like a date, a version, a group or a rating."""
    return (
        (has_date_name(column) and not is_unrelated_date_name(column))
        or has_product_version_name(column)
        or has_group_name(column)
        or any(find_rating_columns([column]))
    )


def has_group_name(column: str) -> bool:
    return bool(_GROUP_NAME.fullmatch(normalize_column_name(column)))


def _is_location_rating(groups: Breakdown) -> bool:
    """Return whether `groups` is the score that a hotel's guests give to its location."""
    numbers = [as_number(label) for label in groups.labels if label != BLANK]
    is_scale = all(number is not None and number <= _MAX_DETECTED_RATING for number in numbers)
    return is_scale and normalize_column_name(groups.column) == "location"


def _is_same_partition(first: Breakdown, second: Breakdown) -> bool:
    pairs = set(zip(first.codes.tolist(), second.codes.tolist(), strict=True))
    return len(pairs) == len(first.labels) == len(second.labels)
