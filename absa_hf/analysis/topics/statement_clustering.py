"""Clustering statement vectors around names: topics, and the specific issues within each."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.records import OTHER
from ...core.topic_list import Topic
from .clustering import MAX_DISCOVERED_TOPICS, OVERALL, TermCounts
from .statement_vectors import VECTOR_SCALE
from .term_normalization import normalize_quoted_term, strip_term
from .vocabulary import OVERALL_NAMES, TOPIC_NAMES, is_generic_term

_MAX_CANDIDATE_TERMS, _MIN_TERM_COUNT, _MAX_TERM_WORDS = 100, 3, 3
_MAX_SAMPLE_SIZE, _CHUNK_SIZE = 20_000, 10_000
_MIN_ASSIGNED_COSINE = 0.2
_OVERALL_MARGIN = 0.05  # Strong praise of anything resembles a verdict on the whole.
_ISSUE_MARGIN = 0.05  # An issue may fit a statement this much less than its topic does.
_ADDED_TOPIC_MARGIN = (
    0.05  # An added topic must fit a statement this much better than an older one.
)
_MIN_GAIN, _MIN_GAIN_FRACTION, _MIN_ADDED_GAIN_FRACTION = 1.5, 0.005, 0.02
_MAX_TOTAL_TOPICS = 40


class Level(NamedTuple):
    """The settings for selecting topics, or issues."""

    # A name's coverage of a statement rises from 0 to 1 between these cosines.
    min_cosine: float
    full_cosine: float
    synonym_cosine: float  # Of two names that are more similar, only one is selected.
    max_count: int


# A topic's coverage saturates early, which favours broad names.
_TOPIC = Level(0.3, 0.45, 0.7, MAX_DISCOVERED_TOPICS)
_ISSUE = Level(0.3, 0.7, 0.8, 8)


class StatementClusterer:
    """Selects the names that cover the most statements, and assigns each to its nearest name.

    The candidates are a fixed vocabulary and the data's frequent terms. A topic is only a name, so
    it means the same after reviews are added.
    """

    def __init__(
        self, vectors: np.ndarray, terms: Sequence[str], embed: Callable[[list[str]], np.ndarray]
    ) -> None:
        self._vectors, self._embed = vectors, embed
        self._candidates = list(dict.fromkeys([*TOPIC_NAMES, *_select_frequent_terms(terms)]))
        self._candidate_vectors = embed(self._candidates)
        self._overall_cosines = self._compute_cosines(embed(list(OVERALL_NAMES))).max(1)
        self._overall_cosines -= _OVERALL_MARGIN

    def drop_unsupported(self, names: list[str]) -> list[str]:
        """Return the names that still cover a statement, after reviews were removed."""
        cosines = self._compute_cosines(self._embed_texts(names))
        return list(compress(names, cosines.max(0) > _TOPIC.min_cosine))

    def find_topics(self, known: list[Topic], is_new: np.ndarray) -> list[str]:
        """Return the names to add to `known`, which the statements with `is_new` need."""
        indices = _sample_indices(np.flatnonzero(is_new))
        known_vectors = self._embed_texts([topic.text for topic in known])
        fraction = _MIN_ADDED_GAIN_FRACTION if known else _MIN_GAIN_FRACTION
        min_gain = max(min(_MIN_GAIN, 0.5 + len(self._vectors) / 50), fraction * len(indices))
        vectors, floor = self._candidate_vectors, self._overall_cosines[indices]
        covered = self._compute_coverage(known_vectors, indices, floor, _TOPIC).max(1, initial=0)
        coverage = self._compute_coverage(vectors, indices, floor, _TOPIC) - covered[:, None]
        known_names = {topic.name.lower() for topic in known}
        is_eligible = (vectors @ known_vectors.T < _TOPIC.synonym_cosine).all(1)
        is_eligible &= [name not in known_names for name in self._candidates]
        names = self._select_names(coverage.clip(0) * is_eligible, min_gain, _TOPIC)
        return names[: max(0, _MAX_TOTAL_TOPICS - len(known))]

    def assign_topics(self, *generations: list[Topic]) -> np.ndarray:
        """Return the name of each statement's topic. Each generation is the topics of one run.

        The margin applies to old and new statements alike, so that it cannot produce a trend.
        """
        names = np.full(len(self._vectors), OTHER, object)
        names[self._overall_cosines >= _MIN_ASSIGNED_COSINE] = OVERALL
        best_cosines = self._overall_cosines.clip(_MIN_ASSIGNED_COSINE)
        for index, topics in enumerate(filter(None, generations)):
            cosines = self._compute_cosines(self._embed_texts([topic.text for topic in topics]))
            margins = (names != OTHER) * (_ADDED_TOPIC_MARGIN if index else 0)
            is_moved = cosines.max(1) >= best_cosines + margins
            names[is_moved] = [topics[best].name for best in cosines[is_moved].argmax(1)]
            best_cosines[is_moved] = cosines[is_moved].max(1)
        return names

    def assign_issues(self, topics: np.ndarray) -> np.ndarray:
        """Return each statement's issue within its topic, or None if no narrower name fits."""
        issues = np.full(len(topics), None, object)
        groups = pd.Series(topics).groupby(topics).indices
        topic_names = {str(topic).lower() for topic in groups}
        for topic, indices in groups.items():
            if topic != OVERALL:
                issues[indices] = self._assign_topic_issues(
                    str(topic).lower(), indices, topic_names
                )
        return issues

    def _assign_topic_issues(
        self, topic: str, indices: np.ndarray, topic_names: set[str]
    ) -> np.ndarray:
        topic_vectors = self._embed_texts([] if topic == OTHER else [topic])
        floor = self._compute_cosines(topic_vectors, indices).max(1, initial=0) - _ISSUE_MARGIN
        floor = np.maximum(floor, self._overall_cosines[indices])
        is_eligible = (self._candidate_vectors @ topic_vectors.T < _ISSUE.synonym_cosine).all(1)
        # "seat" is no issue of "seat comfort".
        is_eligible &= [
            name not in topic_names and name.removesuffix("s") not in topic
            for name in self._candidates
        ]
        sample = _sample_indices(np.arange(len(indices)))
        coverage = self._compute_coverage(
            self._candidate_vectors, indices[sample], floor[sample], _ISSUE
        )
        min_gain = max(_MIN_GAIN, _MIN_ADDED_GAIN_FRACTION * len(sample))
        names = self._select_names(coverage * is_eligible, min_gain, _ISSUE)
        cosines = self._compute_cosines(self._embed_texts(names), indices)
        best = np.column_stack([cosines, floor.clip(_ISSUE.min_cosine)]).argmax(1)
        return np.array([*names, None], object)[best]

    def _select_names(self, coverage: np.ndarray, min_gain: float, level: Level) -> list[str]:
        """Greedily select candidates by the (statements, candidates) `coverage` that they add."""
        vectors, names = self._candidate_vectors, list[str]()
        while len(names) < level.max_count:
            gains = coverage.sum(0)
            if gains[best := gains.argmax()] < min_gain:
                break
            names.append(self._candidates[best])
            coverage = (coverage - coverage[:, [best]]).clip(0)
            coverage *= vectors @ vectors[best] < level.synonym_cosine
        return names

    def _compute_coverage(
        self, name_vectors: np.ndarray, indices: np.ndarray, floor: np.ndarray, level: Level
    ) -> np.ndarray:
        """Return (statements, names) values from 0 to 1. A cosine under `floor` has 0."""
        cosines = self._compute_cosines(name_vectors, indices)
        coverage = (cosines - level.min_cosine) / (level.full_cosine - level.min_cosine)
        return coverage.clip(0, 1) * (cosines > floor[:, None])

    def _embed_texts(self, texts: list[str]) -> np.ndarray:
        return self._embed(texts) if texts else self._candidate_vectors[:0]

    def _compute_cosines(
        self, name_vectors: np.ndarray, indices: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        vectors = self._vectors[indices]
        chunks = np.array_split(vectors, 1 + len(vectors) // _CHUNK_SIZE)
        return np.concat([chunk @ name_vectors.T for chunk in chunks]) / VECTOR_SCALE


def _select_frequent_terms(terms: Sequence[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for term, count in Counter(terms).items():
        name = strip_term(normalize_quoted_term(term))
        is_phrase = name.replace(" ", "").isalpha() and len(name.split()) <= _MAX_TERM_WORDS
        if is_phrase and not is_generic_term(name) and name not in (OTHER, OVERALL):
            counts[name] += count
    merged = TermCounts.from_counts(counts)
    return [t for t in merged.terms[:_MAX_CANDIDATE_TERMS] if merged.counts[t] >= _MIN_TERM_COUNT]


def _sample_indices(indices: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(indices)[:_MAX_SAMPLE_SIZE]
