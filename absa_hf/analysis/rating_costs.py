"""How much each topic's complaints lower the mean rating, from one linear regression."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .columns import Rating
from .polarity_matrix import POSITIVE, TopicPolarityMatrix
from .ratings import convert_to_nps
from .significance_tests import ALPHA, MIN_REVIEWS
from .statistics import apply_holm_correction
from .topics.clustering import OVERALL

_DIRECTION_ALPHA = 0.05


@dataclass
class RatingCosts:
    """`table` is indexed by topic index, and sorted by descending `cost`.

    `effect` is the loss in one review that criticises the topic, and `cost` is `effect` times the
    fraction of such reviews, with the 95% interval `low` to `high`. All are in `unit`.
    """

    table: pd.DataFrame
    review_count: int
    measure: str
    unit: str
    is_low_best: bool


def estimate_rating_costs(matrix: TopicPolarityMatrix) -> RatingCosts | None:
    """Return None if there is no rating, or no topic whose effect can be estimated."""
    if not (rating := matrix.columns.rating) or not matrix.has_polarities:
        return None
    is_rated = ~np.isnan(rating.values) & ~matrix.is_duplicate
    values, measure, unit = _select_outcome(rating, is_rated)
    is_negative = matrix.is_negative[is_rated, : matrix.overall_index]
    counts = is_negative.sum(axis=0)
    topics = [
        topic
        for topic in matrix.specific_topics
        if MIN_REVIEWS <= counts[topic] <= len(values) - MIN_REVIEWS
    ]
    if not topics or not np.ptp(values):
        return None
    praise_counts = matrix.has_polarity(POSITIVE)[is_rated, : matrix.overall_index].sum(axis=1)
    is_low_best = _is_low_best(values, praise_counts - is_negative.sum(axis=1))
    # The overall impression restates the rating, so as a control it would absorb the effects.
    is_pooled = [i not in topics and name != OVERALL for i, name in enumerate(matrix.topics)]
    controls = [is_negative[:, is_pooled].any(axis=1), np.ones(len(values))]
    design = np.column_stack([is_negative[:, topics], *controls])
    table = _fit_regression(values if is_low_best else -values, design)[: len(topics)]
    table = table.assign(count=counts[topics]).set_axis(topics).dropna()
    fraction = table["count"] / len(values)
    table = table.assign(
        cost=table["effect"] * fraction,
        low=(table["effect"] - table["margin"]) * fraction,
        high=(table["effect"] + table["margin"]) * fraction,
        is_significant=apply_holm_correction(table["p_value"].to_numpy(), ALPHA),
    ).sort_values("cost", ascending=False)
    return RatingCosts(table, len(values), measure, unit, is_low_best) if len(table) else None


def _select_outcome(rating: Rating, is_rated: np.ndarray) -> tuple[np.ndarray, str, str]:
    """Return the values to regress, a description of their mean, and their unit."""
    values = rating.values[is_rated]
    if rating.is_nps:
        values = convert_to_nps(values)
        return values, f"the NPS of {values.mean():.0f}", "NPS points"
    if set(values) == {0, 1}:
        measure = f"the {values.mean():.0%} share of “{rating.column}”"
        return 100 * values, measure, "percentage points"
    return values, f"the average “{rating.column}” of {values.mean():.2f}", "points"


def _is_low_best(values: np.ndarray, sentiments: np.ndarray) -> bool:
    """Return whether `values` fall significantly as `sentiments` rise, as school grades do."""
    if not np.ptp(sentiments):
        return False
    return bool(stats.pearsonr(values, sentiments, alternative="less").pvalue < _DIRECTION_ALPHA)


def _fit_regression(outcome: np.ndarray, design: np.ndarray) -> pd.DataFrame:
    """Return each column's coefficient, 95% margin and p-value, or NaN if it is collinear."""
    # Slow imports, which a report without a rating does not need.
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tools.sm_exceptions import SingularMatrixWarning

    model = OLS(outcome, design)
    with warnings.catch_warnings(action="ignore", category=SingularMatrixWarning):
        result = model.fit()
    # Robust errors alone are too small if the few critics of a topic all have the same rating.
    errors = np.maximum(result.bse, result.HC1_se).clip(1e-9)
    distribution = stats.t(result.df_resid)
    is_identified = np.isclose(np.einsum("ij,ji->i", model.pinv_wexog, design), 1)
    return pd.DataFrame({
        "effect": np.where(is_identified, result.params, np.nan),
        "margin": distribution.ppf(0.975) * errors,
        "p_value": 2 * distribution.sf(abs(result.params) / errors),
    })  # fmt: skip
