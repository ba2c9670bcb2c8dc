"""Tests for differences in criticism between groups and over time. Duplicates are excluded."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, product

import numpy as np
import pandas as pd
from scipy import stats

from .breakdowns import BLANK, REMAINING_GROUPS, VERSION, Breakdown
from .polarity_matrix import TopicPolarityMatrix
from .statistics import apply_holm_correction, compute_fisher_p_value, compute_stratified_difference

# Groups, trends, trends within a group and rating costs share a family-wise error rate of 5%.
ALPHA = 0.05 / 4
MIN_REVIEWS = 10
_MIN_GROUP_TREND_REVIEWS = 60
# Minimum effect sizes, since any gap is significant with enough reviews.
_MIN_GAP, _MIN_GAP_OF_ALL, _MIN_RATIO_OF_ALL = 0.1, 0.02, 1.5
_MIN_COMPLAINT_RATE = 2 / 3
_MIN_SURGE_RATIO = 5  # Longer reviews do not explain a change of this ratio.
_MIN_BASELINE_REVIEWS = 30
# If stratification keeps less of a test's weight, the groups hardly overlap in time.
_MIN_OVERLAP = 0.25


@dataclass
class Contrast:
    """The reviews whose code is in `codes` against the other groups, or the `baseline` periods.

    `count` reviews criticise the topic. `total` mention it, or with `of_all_reviews` are all the
    reviews, which detects a new complaint. `within` restricts both sides to one group.
    """

    topic: int
    breakdown: Breakdown
    codes: range
    of_all_reviews: bool
    count: int
    total: int
    other_count: int
    other_total: int
    p_value: float
    within: tuple[Breakdown, int] | None = None
    baseline: range | None = None
    is_step: bool = False  # Whether one period is compared with the previous one.
    controlled_columns: list[str] = field(default_factory=list)
    confounded_columns: list[str] = field(default_factory=list)

    @property
    def gap(self) -> float:
        return self.count / self.total - self.other_count / self.other_total

    @property
    def is_new(self) -> bool:
        return not self.other_count

    @property
    def min_gap(self) -> float:
        return _MIN_GAP_OF_ALL if self.of_all_reviews else _MIN_GAP

    @property
    def is_large(self) -> bool:
        min_ratio = _MIN_RATIO_OF_ALL if self.of_all_reviews else 1
        return abs(self.gap) >= self.min_gap and self.has_ratio(min_ratio)

    def has_ratio(self, min_ratio: float) -> bool:
        low, high = sorted((self.count / self.total, self.other_count / self.other_total))
        return high >= min_ratio * low


def find_differences(matrix: TopicPolarityMatrix) -> list[Contrast]:
    """Compare each group with all the others, both overall and within periods."""
    tested = [
        contrast
        for groups, of_all_reviews in product(_get_group_breakdowns(matrix), (False, True))
        for contrast in _test_groups(matrix, groups, of_all_reviews)
    ]
    # Two groups give the same contrast twice, so only the more criticised one is reported.
    significant = [
        contrast
        for contrast in _select_significant(matrix, tested)
        if contrast.gap > 0 or len({*contrast.breakdown.labels} - {BLANK}) > 2
    ]
    reported: list[Contrast] = []
    for contrast in _deduplicate(significant, lambda c: (c.breakdown.column, c.codes, c.topic)):
        if not _is_redundant(matrix, contrast, reported):
            reported.append(contrast)
    return reported


def find_trends(matrix: TopicPolarityMatrix, differences: list[Contrast]) -> list[Contrast]:
    """Compare periods and versions with earlier ones, overall and in each group."""
    overall: list[Contrast] = []
    per_group: list[Contrast] = []
    for dates in _get_date_breakdowns(matrix):
        overall += _test_periods(matrix, dates, None)
        for groups in _get_group_breakdowns(matrix):
            for code, size in enumerate(np.bincount(groups.codes)):
                is_named = groups.labels[code] not in (BLANK, REMAINING_GROUPS)
                if is_named and _MIN_GROUP_TREND_REVIEWS <= size < len(groups.codes):
                    per_group += _test_periods(matrix, dates, (groups, code))
    trends = [
        trend
        for trend in _select_significant(matrix, overall)
        if _check_within_groups(matrix, trend, differences)
    ]
    trends += _select_significant(matrix, per_group)
    by_change = defaultdict(list)
    for trend in sorted(trends, key=_rank_evidence):
        by_change[trend.topic, trend.gap > 0].append(trend)
    return list(map(_select_latest_step, by_change.values()))


def _rank_evidence(trend: Contrast) -> tuple[float, bool]:
    """Return a sort key. A version explains more than a date, so it needs half the log p-value."""
    is_version = trend.breakdown.period == VERSION
    return trend.p_value**2 if is_version else trend.p_value, not is_version


def _select_latest_step(trends: list[Contrast]) -> Contrast:
    """Return the latest step in the same series as the first of `trends`, or else that trend."""
    strongest = trends[0]
    steps = [
        trend
        for trend in trends
        if trend.is_step and trend.breakdown is strongest.breakdown
        if trend.within is strongest.within
    ]
    return max(steps, key=lambda step: step.codes.start, default=strongest)


def _get_date_breakdowns(matrix: TopicPolarityMatrix) -> list[Breakdown]:
    return [breakdown for breakdown in matrix.columns.breakdowns if breakdown.period]


def _get_group_breakdowns(matrix: TopicPolarityMatrix) -> list[Breakdown]:
    """Exclude the rating: as an effect of criticism, it is neither a finding nor a confounder."""
    rating_column = matrix.columns.rating and matrix.columns.rating.column
    return [
        breakdown
        for breakdown in matrix.columns.breakdowns
        if len(breakdown.labels) > 1 and not breakdown.period and breakdown.column != rating_column
    ]


def _get_filled_codes(breakdown: Breakdown) -> np.ndarray:
    is_blank = np.array(breakdown.labels, object) == BLANK
    return np.where(is_blank[breakdown.codes], -1, breakdown.codes)


def _count_by_code(
    matrix: TopicPolarityMatrix, codes: np.ndarray, code_count: int, of_all_reviews: bool
) -> np.ndarray:
    """Return the negative and the total counts, of shape (2, code_count, topic columns)."""
    rows = np.flatnonzero((codes >= 0) & ~matrix.is_duplicate)
    codes = codes[rows]
    masks = matrix.is_negative[rows], matrix.is_mentioned[rows] | of_all_reviews
    counts = [[np.bincount(codes[column], minlength=code_count) for column in m.T] for m in masks]
    return np.swapaxes(counts, 1, 2)


def _test_cells(
    matrix: TopicPolarityMatrix, table: np.ndarray, of_all_reviews: bool
) -> Iterator[tuple]:
    """Yield (code, topic, *counts, p-value). Filtering by the margins does not bias the tests."""
    count, total, other_count, other_total = table
    is_testable = np.minimum(total, other_total) >= MIN_REVIEWS
    is_testable &= count + other_count >= MIN_REVIEWS / 2
    # Nearly every review mentions something, so the overall column needs only one denominator.
    tests_overall = not of_all_reviews and len(matrix.topics) > 1
    topics = matrix.named_topics + [matrix.overall_index] * tests_overall
    is_testable &= np.isin(np.arange(matrix.overall_index + 1), topics)
    counts = table[:, is_testable]
    columns = *np.nonzero(is_testable), *counts, compute_fisher_p_value(*counts)
    return zip(*(column.tolist() for column in columns), strict=True)


def _compute_time_strata(dates: Breakdown, groups: Breakdown) -> np.ndarray:
    """Split the periods at each group's launch and withdrawal. Undated reviews form a stratum."""
    ranks = pd.Series(dates.date_ranks)
    spans = ranks[ranks >= 0].groupby(pd.Series(groups.codes)).agg(["min", "max", "size"])
    spans = spans[spans["size"] >= MIN_REVIEWS]
    boundaries = np.union1d(spans["min"], spans["max"] + 1)
    # Both terms increase with the date, so their sum changes when either does.
    return dates.codes + 1 + np.searchsorted(boundaries, ranks, side="right")


def _test_groups(
    matrix: TopicPolarityMatrix, groups: Breakdown, of_all_reviews: bool
) -> Iterator[Contrast]:
    """Yield contrasts with the largest of the overall and the within-period p-values."""
    codes, group_count = _get_filled_codes(groups), len(groups.labels)
    stratified = []
    for dates in _get_date_breakdowns(matrix):
        if dates.period == VERSION:  # Each product may have separate version numbers.
            continue
        strata = _compute_time_strata(dates, groups)
        stratum_count = strata.max() + 1
        cells = codes * stratum_count + strata
        counts = _count_by_code(matrix, cells, group_count * stratum_count, of_all_reviews)
        counts = counts.reshape(2, group_count, stratum_count, -1).swapaxes(2, 3)
        other_counts = counts.sum(axis=1, keepdims=True) - counts
        gaps, z, _ = compute_stratified_difference(*counts, *other_counts)
        stratified.append((dates.column, gaps, 2 * stats.norm.sf(abs(z))))
    counts = _count_by_code(matrix, codes, group_count, of_all_reviews)
    table = np.concatenate([counts, counts.sum(axis=1, keepdims=True) - counts])
    for code, topic, *result in _test_cells(matrix, table, of_all_reviews):
        contrast = Contrast(topic, groups, range(code, code + 1), of_all_reviews, *result)
        for column, gaps, p_values in stratified:
            is_large = gaps[code, topic] * np.sign(contrast.gap) >= contrast.min_gap
            contrast.p_value = max(contrast.p_value, p_values[code, topic]) if is_large else 1
            contrast.controlled_columns.append(column)
        if groups.labels[code] != REMAINING_GROUPS:
            yield contrast


def _list_comparisons(sizes: np.ndarray) -> list[tuple[range, range, bool]]:
    """Return (periods, baseline, is_step) tuples, for periods that have `sizes` reviews.

    Each period is compared with the previous one, which extends backwards if it is small. The
    comparison of all later with all earlier periods detects a lasting change in small periods.
    """
    comparisons, totals = [], np.r_[0, sizes.cumsum()]
    codes = np.flatnonzero(sizes).tolist()
    for start in codes[1:]:
        min_size = min(sizes[start], _MIN_BASELINE_REVIEWS)
        earlier = (code for code in codes if totals[start] - totals[code] >= min_size)
        stop = max(code for code in codes if code < start) + 1
        step = range(start, start + 1), range(max(earlier, default=codes[0]), stop)
        split = range(start, codes[-1] + 1), range(codes[0], stop)
        comparisons += [(*step, True)] + [(*split, False)] * (split != step)
    return comparisons


def _test_periods(
    matrix: TopicPolarityMatrix, dates: Breakdown, within: tuple[Breakdown, int] | None
) -> Iterator[Contrast]:
    codes = np.where(within[0].codes == within[1], dates.codes, -1) if within else dates.codes
    comparisons = _list_comparisons(np.bincount(codes[(codes >= 0) & ~matrix.is_duplicate]))
    for of_all_reviews in (False, True) if comparisons else ():
        counts = _count_by_code(matrix, codes, len(dates.labels), of_all_reviews)
        tables = [np.vstack([counts[:, side].sum(axis=1) for side in c[:2]]) for c in comparisons]
        for index, topic, *result in _test_cells(matrix, np.stack(tables, 1), of_all_reviews):
            periods, baseline, is_step = comparisons[index]
            contrast = Contrast(topic, dates, periods, of_all_reviews, *result)
            contrast.within, contrast.baseline, contrast.is_step = within, baseline, is_step
            yield contrast


def _select_denominator(matrix: TopicPolarityMatrix, contrast: Contrast) -> np.ndarray:
    """Return a mask of the reviews on both sides of `contrast`."""
    mask = (_get_filled_codes(contrast.breakdown) >= 0) & ~matrix.is_duplicate
    if contrast.baseline:
        mask &= np.isin(contrast.breakdown.codes, [*contrast.baseline, *contrast.codes])
    if contrast.within:
        mask &= contrast.within[0].codes == contrast.within[1]
    return mask & (contrast.of_all_reviews | matrix.is_mentioned[:, contrast.topic])


def _check_within_groups(
    matrix: TopicPolarityMatrix, trend: Contrast, differences: list[Contrast]
) -> bool:
    """Return False if a changing mix of groups explains `trend`, and record the checked columns.

    Successive groups, such as product models, cannot be separated from time. Such a trend is kept
    as confounded, unless one of `differences` reports the effect.
    """
    mask = _select_denominator(matrix, trend)
    is_negative = matrix.is_negative[:, trend.topic]
    is_later = trend.breakdown.codes >= trend.codes.start
    explained = {(contrast.breakdown.column, contrast.topic) for contrast in differences}
    for groups in _get_group_breakdowns(matrix):
        is_small = (np.bincount(groups.codes) < MIN_REVIEWS)[groups.codes]
        strata = np.where(is_small, 0, groups.codes + 1)  # Small groups are pooled.
        counts = [
            np.bincount(strata[mask & side], minlength=len(groups.labels) + 1)
            for side in (is_later & is_negative, is_later, ~is_later & is_negative, ~is_later)
        ]
        _, z, weight = compute_stratified_difference(*counts)
        overlap = weight * (1 / trend.total + 1 / trend.other_total)
        if stats.norm.sf(z * np.sign(trend.gap)) <= ALPHA / 10:
            trend.controlled_columns.append(groups.column)
        elif overlap < _MIN_OVERLAP and (groups.column, trend.topic) not in explained:
            trend.confounded_columns.append(groups.column)
        else:
            return False
    return True


def _is_redundant(
    matrix: TopicPolarityMatrix, contrast: Contrast, reported: list[Contrast]
) -> bool:
    """Return whether `contrast` disappears without the reported groups of the opposite sign."""
    opposite_codes = [
        other.codes.start
        for other in reported
        if other.breakdown is contrast.breakdown and other.topic == contrast.topic
        if other.gap * contrast.gap < 0
    ]
    if not opposite_codes:
        return False
    mask = _select_denominator(matrix, contrast)
    mask &= ~np.isin(contrast.breakdown.codes, [*opposite_codes, *contrast.codes])
    count, total = matrix.is_negative[mask, contrast.topic].sum(), mask.sum()
    [p_value] = compute_fisher_p_value(contrast.count, contrast.total, count, total)
    reduced = replace(contrast, other_count=count, other_total=total)
    return not (p_value <= ALPHA and reduced.is_large and reduced.gap * contrast.gap > 0)


def _select_significant(matrix: TopicPolarityMatrix, tested: list[Contrast]) -> list[Contrast]:
    is_significant = apply_holm_correction([contrast.p_value for contrast in tested], ALPHA)
    return [
        contrast
        for contrast in compress(tested, is_significant)
        if contrast.is_large and (not contrast.of_all_reviews or _is_complaint(matrix, contrast))
    ]


def _is_complaint(matrix: TopicPolarityMatrix, contrast: Contrast) -> bool:
    """Require mostly negative mentions, since longer reviews have more criticism of everything."""
    if contrast.baseline and contrast.has_ratio(_MIN_SURGE_RATIO):
        return True
    mask = _select_denominator(matrix, contrast) & matrix.is_mentioned[:, contrast.topic]
    mask &= np.isin(contrast.breakdown.codes, contrast.codes) == (contrast.gap > 0)
    return matrix.is_negative[mask, contrast.topic].mean() >= _MIN_COMPLAINT_RATE


def _deduplicate(contrasts: list[Contrast], key: Callable[[Contrast], Hashable]) -> list[Contrast]:
    """Return the contrast with the lowest p-value for each value of `key(contrast)`."""
    strongest: dict[Hashable, Contrast] = {}
    for contrast in sorted(contrasts, key=lambda c: (c.p_value, -abs(c.gap))):
        strongest.setdefault(key(contrast), contrast)
    return list(strongest.values())
