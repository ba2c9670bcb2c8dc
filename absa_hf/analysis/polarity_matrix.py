"""The polarity of each review on each topic. Repeated mentions within a review count once."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..data.labels import sort_labels
from .columns import AnalysisColumns
from .duplicates import find_duplicates
from .reviews import Reviews
from .statistics import compute_wilson_interval
from .topics.clustering import OVERALL

NEGATIVE, MIXED, POSITIVE = "negative", "mixed", "positive"
UNMENTIONED = -1
_LABEL_POLARITIES = {"very negative": NEGATIVE, "very positive": POSITIVE, "conflict": MIXED}
_POLARITY_ORDER = [NEGATIVE, MIXED, "neutral", POSITIVE]


@dataclass
class TopicPolarityMatrix:
    """`polarities` holds indices into `polarity_names`, with one row per review.

    It has one column per topic, and a last one, `overall_index`, for all mentions together.
    `mentions` adds `polarity`, which is the label without "very".
    """

    reviews: Reviews
    columns: AnalysisColumns
    mentions: pd.DataFrame
    topics: list[str]
    polarity_names: list[str]
    polarities: np.ndarray
    is_duplicate: np.ndarray

    @classmethod
    def from_reviews(cls, reviews: Reviews, columns: AnalysisColumns) -> Self:
        polarity_column = reviews.mentions["label"].replace(_LABEL_POLARITIES)
        mentions = reviews.mentions.assign(polarity=polarity_column)
        sizes = Counter(mentions.drop_duplicates(["review", "topic"])["topic"])
        topics = sorted(sizes, key=lambda t: (t in reviews.catch_all_topics, -sizes[t], t))
        present = set(mentions["polarity"])
        if present & {NEGATIVE, POSITIVE}:
            present |= {NEGATIVE, MIXED, POSITIVE}
        names = [name for name in _POLARITY_ORDER if name in present]
        names += sort_labels(present.difference(names))
        polarities = _aggregate_polarities(mentions, len(reviews.texts), topics, names)
        is_duplicate = find_duplicates(reviews, columns, polarities)
        return cls(reviews, columns, mentions, topics, names, polarities, is_duplicate)

    @property
    def has_polarities(self) -> bool:
        return NEGATIVE in self.polarity_names

    @property
    def overall_index(self) -> int:
        return len(self.topics)

    @property
    def column_names(self) -> list[str]:
        return [*self.topics, "all topics together"]

    @property
    def named_topics(self) -> list[int]:
        """The indices of the topics other than the catch-all."""
        catch_all_topics = self.reviews.catch_all_topics
        return [index for index, name in enumerate(self.topics) if name not in catch_all_topics]

    @property
    def specific_topics(self) -> list[int]:
        return [index for index in self.named_topics if self.topics[index] != OVERALL]

    @cached_property
    def is_mentioned(self) -> np.ndarray:
        return self.polarities != UNMENTIONED

    @cached_property
    def is_negative(self) -> np.ndarray:
        return self.has_polarity(NEGATIVE)

    def has_polarity(self, polarity: str) -> np.ndarray:
        return self.polarities == self.polarity_names.index(polarity)

    def count_by_topic(self, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        """Count the reviews in `rows` by topic and polarity."""
        polarities = self.polarities[rows, : self.overall_index]
        totals = (polarities != UNMENTIONED).sum(axis=0)
        table = {"topic": self.topics, "reviews": totals, "out_of": len(polarities)}
        for index, name in enumerate(self.polarity_names):
            table[f"label_{name}" if name in table else name] = (polarities == index).sum(axis=0)
        if self.has_polarities:
            low, high = compute_wilson_interval(table[NEGATIVE], totals.clip(1))
            rate = table[NEGATIVE] / totals.clip(1)
            table |= {"negative_share": rate, "negative_low": low, "negative_high": high}
        return pd.DataFrame(table)[totals > 0].round(4)


def _aggregate_polarities(
    mentions: pd.DataFrame, review_count: int, topics: list[str], names: list[str]
) -> np.ndarray:
    """Take the majority of negative and positive (mixed on a tie), else the most frequent label."""
    by_topic = mentions.assign(column=pd.Index(topics).get_indexer(mentions["topic"]))
    votes = pd.concat([by_topic, mentions.assign(column=len(topics))])
    votes = votes.drop_duplicates(["statement", "column"])
    cells, cell_indices = np.unique(
        votes["review"] * (len(topics) + 1) + votes["column"], return_inverse=True
    )
    polarity_indices = pd.Index(names).get_indexer(votes["polarity"])
    counts = np.zeros((len(cells), len(names)), np.int32)
    np.add.at(counts, (cell_indices, polarity_indices), 1)
    majority = counts.argmax(axis=1)
    if NEGATIVE in names:
        negative, mixed, positive = map(names.index, (NEGATIVE, MIXED, POSITIVE))
        balance = counts[:, positive] - counts[:, negative]
        conditions = [balance < 0, balance > 0, counts[:, negative] > 0]
        majority = np.select(conditions, [negative, positive, mixed], majority)
    polarities = np.full((review_count, len(topics) + 1), UNMENTIONED, np.int8)
    polarities.flat[cells] = majority
    return polarities
