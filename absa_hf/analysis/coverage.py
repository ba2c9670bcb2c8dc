"""How much of the criticism the specific topics cover, and proposed topics for the remainder."""

from collections import Counter
from typing import NamedTuple

from ..core.records import OTHER
from .polarity_matrix import NEGATIVE, TopicPolarityMatrix
from .reviews import ISSUE
from .topics.clustering import OVERALL, find_topics
from .topics.embeddings import create_ngram_embedder
from .topics.term_normalization import is_implicit, sort_by_count

_MAX_PROPOSALS, _MAX_TERMS, _MIN_REVIEWS = 5, 4, 3


class ProposedTopic(NamedTuple):
    name: str
    other_terms: list[str]
    review_count: int


class Coverage(NamedTuple):
    """Counts of negative mentions: all, in a specific topic, and uncovered without a term."""

    total: int
    covered_count: int
    implicit_count: int
    proposals: list[ProposedTopic]


def compute_coverage(matrix: TopicPolarityMatrix) -> Coverage:
    negative = matrix.mentions[matrix.mentions["polarity"] == NEGATIVE]
    topics = [matrix.topics[topic] for topic in matrix.specific_topics]
    covered = negative["statement"][negative["topic"].isin(topics)]
    negative = negative.drop_duplicates("statement")
    uncovered = negative[~negative["statement"].isin(covered)]
    terms = uncovered["normalized_term"]
    names = uncovered[ISSUE]
    if matrix.mentions[ISSUE].isna().all():
        # Grouping by spelling needs no encoder, which a report of saved topics does not load.
        names = terms.map(find_topics(Counter(terms), create_ngram_embedder(), lambda *_: []))
    proposals = []
    for name, mentions in uncovered.groupby(names):
        review_count = mentions["review"].nunique()
        if name not in (OTHER, OVERALL) and review_count >= _MIN_REVIEWS:
            ranking = sort_by_count(Counter(mentions["normalized_term"]))
            other_terms = [term for term in ranking if term != name and not is_implicit(term)]
            proposals.append(ProposedTopic(name, other_terms[:_MAX_TERMS], review_count))
    proposals.sort(key=lambda proposal: -proposal.review_count)
    covered_count, implicit_count = len(negative) - len(uncovered), sum(map(is_implicit, terms))
    return Coverage(len(negative), covered_count, implicit_count, proposals[:_MAX_PROPOSALS])
