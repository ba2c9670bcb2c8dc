"""Assignment of a text's statements to the topics of a list."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from .aggregation import AspectPrediction, TextAggregator
from .annotation_schema import normalize_category
from .records import OTHER, Aspect, Opinion
from .segmentation import Span
from .topic_decoding import find_evidence_span
from .topic_list import Topic
from .topic_task import pool_presence
from .windowing import find_owner_index

# In a window that mentions a topic, a statement belongs to it above these log-odds. The statement
# with the highest score needs only the second.
_MIN_STATEMENT_SCORE, _MIN_BEST_STATEMENT_SCORE = 0.0, -1.5
# Similar names score alike, so a token's score for a topic is lowered by this multiple of its
# distance to the list's best one. At 3, a broad topic loses the statements of a narrow one.
_COMPETITION = 1.5


class TopicAssigner:
    """Assigns one text's aspects to `topics`."""

    def __init__(self, aggregator: TextAggregator, topics: list[Topic]) -> None:
        self.aggregator, self.names = aggregator, [topic.name for topic in topics]
        self.windows = aggregator.windows
        self.rows = [aggregator.topic_rows[topic.text] for topic in topics]
        self.scores = [
            _apply_competition(out.scores[self.rows]) for out in aggregator.topic_outputs
        ]
        self.is_present = np.stack(list(map(_pool_scores, self.scores))) >= 0

    def assign_given(self, predictions: list[AspectPrediction]) -> list[AspectPrediction]:
        """Assign each aspect its most probable topic, without adding or removing aspects."""
        results = []
        for prediction in predictions:
            aspect = prediction.aspect
            name = normalize_category(aspect.category or aspect.term)
            topic = next((topic for topic in self.names if normalize_category(topic) == name), None)
            if topic is None and (spans := [*filter(None, [aspect.span]), *aspect.opinion_spans]):
                index, scores = self._score_statement(spans)
                scores = np.where(self.is_present[index], scores, -np.inf)
                if scores.max() > _MIN_BEST_STATEMENT_SCORE:
                    topic = self.names[scores.argmax()]
            results.append(_set_topic(prediction, topic or OTHER))
        return results

    def assign_extracted(self, predictions: list[AspectPrediction]) -> list[AspectPrediction]:
        """Return one aspect per extracted aspect and topic, then one per uncovered topic."""
        statements = [
            (index, opinions, *self._score_statement(spans))
            for index, prediction in enumerate(predictions)
            for opinions, spans in _iter_statements(prediction.aspect)
        ]
        best_scores = np.full(self.is_present.shape, -np.inf)
        for *_, window_index, scores in statements:
            np.maximum(best_scores[window_index], scores, out=best_scores[window_index])
        minimum = best_scores.clip(_MIN_BEST_STATEMENT_SCORE, _MIN_STATEMENT_SCORE)
        groups: dict[int, dict[str, list[Opinion]]] = defaultdict(lambda: defaultdict(list))
        for index, opinions, window_index, scores in statements:
            is_match = self.is_present[window_index] & (scores >= minimum[window_index])
            for name in [self.names[i] for i in np.flatnonzero(is_match)] or [OTHER]:
                groups[index][name] += opinions
        results = [
            _set_topic(prediction, name, opinions)
            for index, prediction in enumerate(predictions)
            for name, opinions in (groups[index] or {OTHER: []}).items()
        ]
        is_uncovered = self.is_present & (best_scores < _MIN_BEST_STATEMENT_SCORE)
        return results + [
            self._create_implicit(*pair)
            for pair in np.argwhere(is_uncovered).tolist()
            if self._has_exclusive_evidence(*pair)
        ]

    def _score_statement(self, spans: list[Span]) -> tuple[int, np.ndarray]:
        """Return a statement's window index, and each topic's mean score over its spans."""
        index = find_owner_index(self.windows, spans[0])
        positions = filter(None, map(self.windows[index].get_positions, spans))
        means = [self.scores[index][:, first:last].mean(1) for first, last in positions]
        return index, np.add.reduce(means) / len(means)

    def _has_exclusive_evidence(self, window_index: int, topic_index: int) -> bool:
        """Return whether a window has evidence that no overlapping window reports."""
        owner = self._find_evidence_owner(window_index, topic_index)
        if owner is None or owner == window_index:
            return owner is not None
        # If each window's evidence is in the other's part, both report it.
        is_mutual = self._find_evidence_owner(owner, topic_index) == window_index
        return is_mutual or not self.is_present[owner, topic_index]

    def _find_evidence_owner(self, window_index: int, topic_index: int) -> int | None:
        span = find_evidence_span(
            self.windows[window_index], self.scores[window_index][topic_index]
        )
        return find_owner_index(self.windows, span) if span else None

    def _create_implicit(self, window_index: int, topic_index: int) -> AspectPrediction:
        row = self.rows[topic_index]
        evidence = self.aggregator.find_topic_evidence(window_index, row)
        aspect = Aspect("", opinions=evidence, extras={"topic": self.names[topic_index]})
        logits = self.aggregator.topic_outputs[window_index].label_logits[row]
        return AspectPrediction(aspect, [logits])


def _apply_competition(scores: np.ndarray) -> np.ndarray:
    return scores - _COMPETITION * (scores.max(0) - scores)


def _pool_scores(scores: np.ndarray) -> np.ndarray:
    return pool_presence(torch.from_numpy(scores)).numpy()


def _iter_statements(aspect: Aspect) -> Iterator[tuple[list[Opinion], list[Span]]]:
    """Yield each opinion of `aspect` with the spans of its statement, or else the term alone."""
    term_spans = [aspect.span] if aspect.span else []
    for opinion in aspect.opinions or ():
        yield [opinion], [*term_spans, *filter(None, [opinion.span])]
    if term_spans and not aspect.opinions:
        yield [], term_spans


def _set_topic(
    prediction: AspectPrediction, name: str, opinions: list[Opinion] | None = None
) -> AspectPrediction:
    aspect = prediction.aspect
    extras = aspect.extras | {"topic": name}
    return prediction._replace(
        aspect=replace(aspect, extras=extras, opinions=opinions or aspect.opinions)
    )
