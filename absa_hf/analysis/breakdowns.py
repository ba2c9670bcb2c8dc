"""Partitions of the reviews into the groups or periods that a report compares."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ..data.schema.cell_parsing import as_number
from .date_locales import RelativeDate
from .versions import VersionKey

BLANK = "(blank)"
REMAINING_GROUPS = "(the rest)"
VERSION = "version"

_MAX_GROUPS = 100
_MAX_LABEL_LENGTH, _LABEL_HEAD_LENGTH, _LABEL_TAIL_LENGTH = 80, 50, 25
# The pandas frequency and the label format of each period.
_PERIODS = {
    "day": ("D", "%d %b %Y"),
    "week": ("W-SUN", "%d %b %Y"),
    "month": ("M", "%b %Y"),
    "quarter": ("Q", "Q%q %Y"),
    "year": ("Y", "%Y"),
}
_MIN_PERIODS, _MAX_PERIODS = 3, 26
_MIN_REVIEWS_PER_PERIOD = 40
_OUTLIER_FRACTION = 0.01
_MAX_DAYS_IN_EXACT_SPAN = 90


@dataclass
class Breakdown:
    """`codes` has each review's index into `labels`, or -1.

    Only dates and versions, which are ordered, have the other fields. `period` is the unit, and
    `span` describes the range. `review_dates` has each review's value for display, or "", and
    `date_ranks` its index among the sorted distinct values, or -1.
    """

    column: str
    labels: list[str]
    codes: np.ndarray
    period: str | None = None
    span: str | None = None
    review_dates: list[str] | None = None
    date_ranks: np.ndarray | None = None


def create_group_breakdown(column: str, cells: list[str]) -> Breakdown:
    """Merge each group's spellings under the most frequent one, and keep the largest groups."""
    spellings: dict[str, str] = {}
    canonical = {}
    for cell, _ in Counter(cells).most_common():
        key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
        canonical[cell] = spellings.setdefault(key, cell or BLANK)
    groups = [canonical[cell] for cell in cells]
    labels = [group for group, _ in Counter(groups).most_common(_MAX_GROUPS)]
    if all(as_number(label) is not None for label in labels if label != BLANK):
        labels.sort(key=lambda label: (label == BLANK, as_number(label)))
    indices = {label: index for index, label in enumerate(labels)}
    codes = np.array([indices.get(group, len(labels)) for group in groups])
    remainder = [REMAINING_GROUPS] if len(spellings) > len(labels) else []
    return Breakdown(column, make_unique(list(map(_truncate_label, labels))) + remainder, codes)


def create_date_breakdown(column: str, days: Sequence[date | None]) -> Breakdown:
    dates = pd.DatetimeIndex(np.array(days, dtype="datetime64[D]"))
    known = dates.dropna().sort_values()
    # Outliers such as a mistyped year go into the end periods, and do not stretch the axis.
    outlier_count = int(len(known) * _OUTLIER_FRACTION)
    inliers = known[outlier_count : len(known) - outlier_count]
    period = _select_period(inliers)
    frequency, label_format = _PERIODS[period]
    first, last = inliers[[0, -1]].to_period(frequency)
    bins = pd.period_range(first, last)
    labels = (bins.start_time if period == "week" else bins).strftime(label_format).str.lstrip("0")
    labels = labels.tolist()
    if known[0] < first.start_time:
        labels[0] += " or earlier"
    if known[-1] > last.end_time:
        labels[-1] += " or later"
    codes = dates.to_period(frequency).asi8.clip(first.ordinal, last.ordinal) - first.ordinal
    precision = _list_possible_periods(known)[0]
    is_long = precision == "day" and (known[-1] - known[0]).days > _MAX_DAYS_IN_EXACT_SPAN
    ends = _format_dates(known[[0, -1]], "month" if is_long else precision)
    span, review_dates = " to ".join(dict.fromkeys(ends)), _format_dates(dates, precision)
    codes, ranks = np.where(dates.isna(), -1, codes), dates.factorize(sort=True)[0]
    return Breakdown(column, labels, codes, period, span, review_dates, ranks)


def create_relative_date_breakdown(column: str, dates: Sequence[RelativeDate | None]) -> Breakdown:
    """Use each distinct age as a period, since "a year ago" is too inexact for a calendar."""
    review_dates = [age.label if age else "" for age in dates]
    ages = sorted(set(filter(None, dates)), reverse=True)
    codes = np.array([ages.index(age) if age else -1 for age in dates])
    labels = [age.label for age in ages]
    span = " to ".join(dict.fromkeys([labels[0], labels[-1]]))
    return Breakdown(column, labels, codes, "relative date", span, review_dates, codes)


def create_version_breakdown(
    column: str, cells: list[str], versions: Mapping[str, VersionKey]
) -> Breakdown:
    """Use each version as a period. Those before the latest `_MAX_GROUPS` are merged."""
    spellings = {versions[c]: c for c, _ in Counter(cells).most_common()[::-1] if c in versions}
    keys = sorted(spellings)
    names = [_truncate_label(spellings[key]) for key in keys]
    indices = {key: index for index, key in enumerate(keys)}
    ranks = np.array([indices[versions[cell]] if cell in versions else -1 for cell in cells])
    merged_count = max(len(keys) - _MAX_GROUPS, 0)
    labels = names[merged_count:]
    if merged_count:
        labels[0] += " or earlier"
    codes = np.where(ranks < 0, -1, (ranks - merged_count).clip(0))
    span = " to ".join(dict.fromkeys([names[0], names[-1]]))
    review_versions = [names[rank] if rank >= 0 else "" for rank in ranks]
    return Breakdown(column, labels, codes, VERSION, span, review_versions, ranks)


def make_unique(names: list[str]) -> list[str]:
    """Number the repeats of a name, as in "North (2)"."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique_names


def _truncate_label(label: str) -> str:
    """Elide the middle of a long label, since product names differ at the end."""
    is_long = len(label) > _MAX_LABEL_LENGTH
    return f"{label[:_LABEL_HEAD_LENGTH]}…{label[-_LABEL_TAIL_LENGTH:]}" if is_long else label


def _format_dates(dates: pd.DatetimeIndex, precision: str) -> list[str]:
    frequency, label_format = _PERIODS[precision]
    labels = dates.to_period(frequency).strftime(label_format.replace("%b", "%B"))
    return labels.fillna("").str.lstrip("0").tolist()


def _list_possible_periods(dates: pd.DatetimeIndex) -> list[str]:
    """Return the periods that are no shorter than the precision of `dates`."""
    periods = list(_PERIODS)
    if not (dates.day == 1).all():
        return periods
    shortest = "quarter" if dates.is_quarter_start.all() else "month"
    return periods[periods.index("year" if dates.is_year_start.all() else shortest) :]


def _select_period(dates: pd.DatetimeIndex) -> str:
    """Return the shortest period with enough reviews, or else the longest with enough bins."""
    bin_counts = {
        period: len(pd.period_range(dates[0], dates[-1], freq=_PERIODS[period][0]))
        for period in _list_possible_periods(dates)
    }
    allowed = [period for period, count in bin_counts.items() if count <= _MAX_PERIODS] or ["year"]
    candidates = [period for period in allowed if bin_counts[period] >= _MIN_PERIODS] or allowed[:1]
    for period in candidates:
        if len(dates) >= _MIN_REVIEWS_PER_PERIOD * bin_counts[period]:
            return period
    return candidates[-1]
