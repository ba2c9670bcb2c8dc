"""Confidence intervals and the paired test, by the Bayesian bootstrap (Rubin, 1981).

Texts are resampled whole, because the errors on one text's aspects are correlated.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

_DRAW_COUNT = 1_999
# The order statistic that is above zero exactly when the two-sided p-value is under 0.05.
_TAIL_INDEX = 48
_MAX_WEIGHTS_PER_BATCH = 4_000_000


class MatchCount(NamedTuple):
    """Counts for one resampling unit and one class.

    Every metric is the F1 of such counts, averaged over classes. Accuracy is the case in which
    `gold_count` equals `predicted_count`.
    """

    unit: str
    true_positives: int
    gold_count: int
    predicted_count: int
    label: str = ""


def compute_f1(counts: list[MatchCount]) -> float:
    [table] = _build_tables(counts)
    return float(_compute_macro_f1(table.sum(0)))


def compute_interval(counts: list[MatchCount]) -> list[float]:
    """Return a 95% interval. With one aspect per text, accuracy's is Clopper and Pearson's."""
    [table] = _build_tables(counts)
    if not table.nnz:
        return [0.0, 1.0]
    incorrect, correct = _create_pseudo_counts(table)
    lower_draws, upper_draws = [], []
    for weights, pseudo_weights in _sample_weights(table.shape[0]):
        totals = weights @ table
        lower_draws.append(_compute_macro_f1(totals + pseudo_weights * incorrect))
        upper_draws.append(_compute_macro_f1(totals + pseudo_weights * correct))
    return _select_bounds(np.concatenate(lower_draws), np.concatenate(upper_draws))


def run_paired_test(first: list[MatchCount], second: list[MatchCount]) -> dict[str, Any]:
    """Return the F1 of `first` minus that of `second`, its 95% interval, and a p-value.

    The p-value inverts the interval, so it is under 0.05 exactly when the interval excludes zero.
    With one aspect per text, accuracy's is that of McNemar's exact test.
    """
    first_table, second_table = _build_tables(first, second)
    incorrect, correct = _create_pseudo_counts((first_table + second_table) / 2)
    lower_draws, upper_draws = [], []
    for weights, pseudo_weights in _sample_weights(first_table.shape[0]):
        totals = np.stack([weights @ first_table, weights @ second_table])
        with_error = _compute_macro_f1(totals + pseudo_weights * incorrect)
        with_success = _compute_macro_f1(totals + pseudo_weights * correct)
        lower_draws.append(with_error[0] - with_success[1])
        upper_draws.append(with_success[0] - with_error[1])
    lower, upper = np.concatenate(lower_draws).round(4), np.concatenate(upper_draws).round(4)
    tail_count = int(min((lower <= 0).sum(), (upper >= 0).sum()))
    return {
        "difference": compute_f1(first) - compute_f1(second),
        "interval": _select_bounds(lower, upper),
        "p_value": min(1.0, 2 * (tail_count + 1) / (_DRAW_COUNT + 1)),
    }


def _create_pseudo_counts(table: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of an all-incorrect text, for lower bounds, and of an all-correct one.

    The text has the mean size, and at least half an item of the rarest class, where one more
    error moves a macro average most.
    """
    _, gold, predicted = np.split(table.sum(0), 3)
    class_sizes = (gold + predicted) / 2
    sizes = class_sizes / table.shape[0]
    rarest = class_sizes.argmin()
    sizes[rarest] = max(sizes[rarest], 0.5)
    return np.concatenate([0 * sizes, sizes, sizes]), np.tile(sizes, 3)


def _select_bounds(lower_draws: np.ndarray, upper_draws: np.ndarray) -> list[float]:
    bounds = np.sort(lower_draws)[_TAIL_INDEX], np.sort(upper_draws)[-1 - _TAIL_INDEX]
    return [round(float(bound), 4) for bound in bounds]


def _build_tables(*count_lists: list[MatchCount]) -> list[sparse.csr_array]:
    """Return one (units, 3 * classes) table per list, all with the same rows and columns."""
    nonempty = [[c for c in counts if c.gold_count or c.predicted_count] for counts in count_lists]
    units = sorted({count.unit for counts in nonempty for count in counts})
    labels = sorted({count.label for counts in nonempty for count in counts})
    unit_indices = {unit: index for index, unit in enumerate(units)}
    width = max(len(labels), 1)
    tables = []
    for counts in nonempty:
        cells = np.array([count[1:4] for count in counts], float).ravel()
        rows = np.array([unit_indices[count.unit] for count in counts], int).repeat(3)
        label_indices = np.array([labels.index(count.label) for count in counts], int)
        columns = (label_indices[:, None] + width * np.arange(3)).ravel()
        tables.append(sparse.csr_array((cells, (rows, columns)), (max(len(units), 1), 3 * width)))
    return tables


def _compute_macro_f1(totals: np.ndarray) -> np.ndarray:
    """Return the mean F1 of the classes that occur, for (..., 3 * classes) totals."""
    true_positives, gold, predicted = np.split(totals, 3, axis=-1)
    sizes = gold + predicted
    by_class = np.divide(2 * true_positives, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return np.asarray(by_class.sum(-1) / np.maximum((sizes > 0).sum(-1), 1))


def _sample_weights(unit_count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of (draws, units) weights, each with the pseudo-count's (draws, 1) weights."""
    generator = np.random.default_rng(0)
    batch_size = max(1, _MAX_WEIGHTS_PER_BATCH // unit_count)
    for start in range(0, _DRAW_COUNT, batch_size):
        shape = min(batch_size, _DRAW_COUNT - start), unit_count + 1
        weights = generator.standard_exponential(shape)
        yield weights[:, 1:], weights[:, :1]
