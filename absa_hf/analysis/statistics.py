"""Vectorized confidence intervals and significance tests on counts of reviews."""

from typing import Any

import numpy as np
from scipy import stats

type Counts = Any  # An integer or an array of integers.

_Z_95 = float(stats.norm.ppf(0.975))
# The exact test is slow, so the normal approximation is used where it cannot change the result.
_MIN_EXACT_Z, _MAX_EXACT_Z, _MAX_EXACT_TOTAL = 2, 8, 500


def compute_wilson_interval(count: Counts, total: Counts) -> tuple[Any, Any]:
    center = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    margin = _Z_95 * np.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    return np.clip(center - margin, 0, 1), np.clip(center + margin, 0, 1)


def compute_fisher_p_value(*counts: Counts) -> np.ndarray:
    """Return twice the smaller tail for (count, total, other_count, other_total)."""
    table = np.stack(np.broadcast_arrays(*map(np.atleast_1d, counts)))
    z = np.abs(compute_stratified_difference(*table[..., None])[1])
    p_values = 2 * stats.norm.sf(z)
    is_small = np.minimum(table[1], table[3]) < _MAX_EXACT_TOTAL
    is_exact = (z > _MIN_EXACT_Z) & ((z < _MAX_EXACT_Z) | is_small)
    count, total, other_count, other_total = table[:, is_exact]
    margins = total + other_total, count + other_count, total
    tails = stats.hypergeom.cdf(count, *margins), stats.hypergeom.sf(count - 1, *margins)
    p_values[is_exact] = np.minimum(1, 2 * np.minimum(*tails))
    return p_values


def compute_stratified_difference(
    count: Counts, total: Counts, other_count: Counts, other_total: Counts
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the Mantel-Haenszel risk difference, its corrected z and the strata's total weight.

    The strata are the last axis.
    """
    size = (total + other_total).clip(1).astype(float)
    rate = (count + other_count) / size
    excess = (count - total * rate).sum(axis=-1)
    variance = (rate * (1 - rate) * total * other_total / (size - 1).clip(1)).sum(axis=-1)
    z = np.sign(excess) * (np.abs(excess) - 0.5).clip(0) / np.sqrt(variance.clip(1e-12))
    weight = (total * other_total / size).sum(axis=-1)
    return excess / weight.clip(1e-12), z, weight


def apply_holm_correction(p_values: np.ndarray | list[float], alpha: float) -> np.ndarray:
    """Return which tests are significant at the family-wise error rate `alpha`."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.logical_and.accumulate(adjusted <= alpha)[np.argsort(order)]
