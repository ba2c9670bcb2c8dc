"""Detection of duplicate reviews, which the significance tests count once."""

from typing import Any

import numpy as np
import pandas as pd

from .columns import AnalysisColumns
from .reviews import Reviews

_MIN_UNIQUE_TEXT_LENGTH = 50  # Two writers do not produce the same text of this length.
_MAX_COPIES = 5  # Without varied contexts, a short text that is repeated more often is a phrase.
_MAX_COLLISION_RATE = 0.1
_MIN_SAMPLE_SIZE, _MIN_MAJORITY = 20, 0.9  # For conclusions about the whole file.


def find_duplicates(
    reviews: Reviews, columns: AnalysisColumns, polarities: np.ndarray
) -> np.ndarray:
    """Return whether each review duplicates an earlier one.

    A short text such as "Good" comes from many writers, so it is a duplicate only if its context
    (groups, date and rating) is repeated too, and a coincidence is improbable.
    """
    texts = [" ".join(text.casefold().split()) for text in reviews.texts]
    groups = [breakdown.codes for breakdown in columns.breakdowns if not breakdown.period]
    dates_and_rating = [
        breakdown.date_ranks for breakdown in columns.breakdowns if breakdown.period
    ]
    dates_and_rating += [columns.rating.values.astype(str)] if columns.rating else []
    values: dict[str, list] = {
        "text": [texts, map(bytes, polarities)],
        "row": [[hash(repr(row)) for row in reviews.rows]],
        "context": groups + dates_and_rating,
        "date_and_rating": dates_and_rating,
    }
    frame = pd.DataFrame({name: _factorize(len(texts), *values[name]) for name in values})
    is_duplicate = _find_improbable_repeats(frame, "context", _MAX_COPIES)
    # Shops list one review under each variant of a product.
    is_duplicate |= _find_improbable_repeats(frame, "date_and_rating", 1)

    cells = frame.groupby(["text", "context"])
    is_duplicate |= cells.cumcount() % _estimate_replication_factor(cells.size()) > 0
    is_same_row = frame.duplicated(["text", "row"])
    if frame["row"].nunique() >= max(_MIN_SAMPLE_SIZE, _MIN_MAJORITY * (~is_same_row).sum()):
        is_duplicate |= is_same_row  # The columns identify a review, as an id or a timestamp does.
    # A text in many contexts is a predefined answer.
    if frame.groupby("text")["context"].nunique().median() <= _MAX_COPIES:
        is_long = np.array([len(text) >= _MIN_UNIQUE_TEXT_LENGTH for text in texts])
        is_duplicate |= is_long & frame.duplicated("text")
    return is_duplicate.to_numpy()


def _factorize(row_count: int, *columns: Any) -> np.ndarray:
    """Return one integer for each distinct combination of the values in `columns`."""
    return pd.Series(zip([0] * row_count, *columns, strict=True)).factorize()[0]


def _find_improbable_repeats(frame: pd.DataFrame, context: str, max_copies: int) -> pd.Series:
    """Mark repeats of a text in one context. `max_copies` applies if few of either are distinct."""
    cells = frame.groupby(["text", context])
    context_counts = frame.groupby("text")[context].transform("nunique")
    text_counts = frame.groupby(context)["text"].transform("nunique")
    # The expected number of other writers with the same text in the same context.
    collision_rate = (context_counts - 1) * (text_counts - 1) / cells.ngroups
    is_repeat = (collision_rate < _MAX_COLLISION_RATE) & (cells.cumcount() > 0)
    is_varied = frame[["text", context]].nunique().min() >= _MIN_SAMPLE_SIZE
    return is_repeat & (is_varied | (cells.transform("size") <= max_copies))


def _estimate_replication_factor(cell_sizes: pd.Series) -> int:
    """Return how many times the file contains each of its rows, as after a join or a re-export."""
    factor = int(cell_sizes.mode()[0])
    is_uniform = (cell_sizes % factor == 0).mean() >= _MIN_MAJORITY
    return factor if is_uniform and len(cell_sizes) >= _MIN_SAMPLE_SIZE else 1
