"""Aggregation of the tuples that were decoded from a text's windows into its aspects."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .annotation_schema import AnnotationSchema, normalize_category
from .decoding import Query, TupleCandidate, WindowOutput
from .records import Aspect, Opinion
from .segmentation import Span, find_term, get_number_variants
from .topic_decoding import TopicOutput, find_evidence_span
from .windowing import IMPLICIT_SPAN, Window, find_owner_index

_MIN_WEIGHT = 1e-12


class AspectPrediction(NamedTuple):
    """An aspect, the label logits at each of its mentions, and the probability of its presence."""

    aspect: Aspect
    logits: list[np.ndarray]
    presence: float = 1.0


class TextAggregator:
    """Extracts and classifies one text's aspects.

    Call `add_queries` for each aspect to classify, then set `outputs` to the decoded windows.
    With a topic head, also set `topic_outputs` to the scores of the names in `topic_rows`.
    """

    def __init__(
        self,
        text: str,
        windows: list[Window],
        schema: AnnotationSchema,
        has_topic_head: bool = False,
    ) -> None:
        self.text, self.windows, self.schema = text, windows, schema
        self.queries: list[set[Query]] = [set() for _ in windows]
        self.outputs: list[WindowOutput] = []
        self.topic_outputs: list[TopicOutput] = []
        self.topic_rows: dict[str, int] = {}
        self._has_topic_head = has_topic_head
        self._term_queries: dict[Span, tuple[int, Query]] = {}

    def add_queries(self, aspect: Aspect) -> None:
        """Register the queries that `classify_aspect(aspect)` needs."""
        aspect = self._match_number_variant(_drop_predicted_opinions(aspect))
        for span in filter(None, aspect.mention_spans):
            self._term_queries[span] = index, query = self._create_query(span, True)
            self.queries[index].add(query)
        if aspect.span is None or self._is_inside_markup(aspect):
            for index, query in self._create_fallback_queries(aspect):
                self.queries[index].add(query)
            if self._has_topic_head and (name := self._get_topic_name(aspect)):
                self.add_topic(name)

    def add_topic(self, name: str) -> None:
        self.topic_rows.setdefault(name, len(self.topic_rows))

    def extract_aspects(self) -> list[AspectPrediction]:
        """Return the text's aspects: the terms in order, followed by the implicit aspects."""
        groups = defaultdict(list)
        for candidate in self._extracted:
            label_id = candidate.logits.argmax()
            groups[candidate.term, candidate.category_id, label_id].append(candidate)
        predictions = []
        for (span, category_id, _), candidates in groups.items():
            category = self._get_category(category_id)
            term = self.text[slice(*span)] if span else category or ""
            aspect = Aspect(term, span, category, self._collect_opinions(candidates))
            predictions.append(AspectPrediction(aspect, [_average_logits(candidates)]))
        return predictions

    def classify_aspect(self, aspect: Aspect) -> AspectPrediction:
        """Classify a queried aspect. Its annotated category and opinions are kept."""
        mention_count, aspect = len(aspect.mention_spans), self._resolve_aspect(aspect).copy()
        category_id, presence = self.schema.get_category_id(aspect), 1.0
        candidates: list[TupleCandidate] = []
        if aspect.span:
            groups = self._get_mention_candidates(aspect)
            logits = list(map(_average_logits, groups))
            candidates = [candidate for group in groups for candidate in group]
            if self.schema.categories:
                label_id = _average_logits(candidates).argmax()
                category_id = max(candidates, key=lambda item: item.logits[label_id]).category_id
        elif category_id is not None:
            candidates = [item for item in self._extracted if item.category_id == category_id]
            if not candidates:
                presence = max(float(self._presence[:, category_id].max()), _MIN_WEIGHT)
            logits = [_average_logits(candidates or [self._pool_category(category_id)])]
            logits *= mention_count
        elif (row := self.topic_rows.get(self._get_topic_name(aspect))) is not None:
            presences = np.array([output.presence[row] for output in self.topic_outputs])
            topic_logits = [output.label_logits[row] for output in self.topic_outputs]
            presence = max(float(presences.max()), _MIN_WEIGHT)
            logits = [_pool_windows(topic_logits, presences)] * mention_count
            if presence >= 0.5 and aspect.opinions is None:
                aspect.opinions = self.find_topic_evidence(int(presences.argmax()), row)
        else:
            queries = self._create_fallback_queries(aspect)
            fallbacks = [self.outputs[index].queried[query][0] for index, query in queries]
            logits = [_average_logits(fallbacks)] * mention_count
            presence = float(bool(aspect.opinion_spans) or not aspect.term)
        aspect.category = aspect.category or self._get_category(category_id)
        if aspect.opinions is None:
            aspect.opinions = self._collect_opinions(candidates)
        return AspectPrediction(aspect, logits, presence)

    def find_topic_evidence(self, window_index: int, row: int) -> list[Opinion]:
        """Return the words of a window that most indicate the topic in `row` of its scores."""
        scores = self.topic_outputs[window_index].scores[row]
        span = find_evidence_span(self.windows[window_index], scores)
        return [Opinion(self.text[slice(*span)], span)] if span else []

    def get_window_index(self, aspect: Aspect) -> int:
        """Return the index of the window that contributes most to the label of `aspect`."""
        if span := aspect.span or next(iter(aspect.opinion_spans), None):
            return find_owner_index(self.windows, span)
        category_id = self.schema.get_category_id(aspect)
        if (row := self.topic_rows.get(self._get_topic_name(aspect))) is not None:
            return int(np.argmax([output.presence[row] for output in self.topic_outputs]))
        return 0 if category_id is None else int(self._presence[:, category_id].argmax())

    def _get_topic_name(self, aspect: Aspect) -> str:
        """Return the topic for an unmatched aspect, or "" if its category or opinions locate it."""
        is_located = aspect.opinion_spans or self.schema.get_category_id(aspect) is not None
        return "" if is_located else normalize_category(aspect.category or aspect.term)

    def _create_query(self, span: Span, is_term: bool) -> tuple[int, Query]:
        index = find_owner_index(self.windows, span)
        return index, Query(*self.windows[index].get_positions(span) or IMPLICIT_SPAN, is_term)

    def _create_fallback_queries(self, aspect: Aspect) -> list[tuple[int, Query]]:
        """Return the queries for an unmatched aspect: its opinions, or else the whole text."""
        if aspect.opinion_spans:
            return [self._create_query(span, False) for span in aspect.opinion_spans]
        return list(enumerate(Query(*window.text_positions, False) for window in self.windows))

    def _match_number_variant(self, aspect: Aspect) -> Aspect:
        """Retry an unmatched term in the other grammatical number."""
        if aspect.span or aspect.is_implicit or self.schema.get_category_id(aspect) is not None:
            return aspect
        for variant in get_number_variants(aspect.term):
            if spans := find_term(self.text, variant):
                term = self.text[slice(*spans[0])]
                return replace(aspect, term=term, span=spans[0], was_looked_up=True)
            if self.schema.get_category_id(Aspect(variant)) is not None:
                return replace(aspect, term=variant)
        return aspect

    def _resolve_aspect(self, aspect: Aspect) -> Aspect:
        """Return `aspect` without a span if its matches in the text are not aspect terms."""
        aspect = self._match_number_variant(_drop_predicted_opinions(aspect))
        if aspect.span and not (self.schema.is_term_query(aspect) and self._is_term(aspect)):
            aspect = replace(aspect, span=None, occurrences=())
        category = self._get_category(self.schema.get_category_id(aspect))
        if aspect.span is None and not aspect.category and category:
            return replace(aspect, term=category, category=category)
        return aspect

    def _is_inside_markup(self, aspect: Aspect) -> bool:
        normalized = self.windows[0].normalized_text
        if not aspect.was_looked_up or normalized.text == self.text:
            return False
        spans = (normalized.from_original_span(span) for span in aspect.mention_spans if span)
        return not any(normalized.text[start:end].strip(". \n") for start, end in spans)

    def _is_term(self, aspect: Aspect) -> bool:
        if self._is_inside_markup(aspect):
            return False
        category_id = self.schema.get_category_id(aspect)
        if category_id is None or aspect.category or not aspect.was_looked_up:
            return True
        # "I took the bus service, and the waiter was rude."
        groups = self._get_mention_candidates(aspect)
        fits = any(item.category_id in (category_id, None) for group in groups for item in group)
        return fits or all(item.category_id != category_id for item in self._extracted)

    def _get_mention_candidates(self, aspect: Aspect) -> list[list[TupleCandidate]]:
        """Return the tuples at each mention, preferring those with the aspect's category."""
        category_id = self.schema.get_category_id(aspect) if aspect.category else None
        groups = []
        for span in filter(None, aspect.mention_spans):
            index, query = self._term_queries[span]
            group = self.outputs[index].queried[query]
            groups.append([item for item in group if item.category_id == category_id] or group)
        return groups

    @cached_property
    def _presence(self) -> np.ndarray:
        """The (windows, categories) probabilities of a mention."""
        return np.stack([output.presence for output in self.outputs])

    @cached_property
    def _extracted(self) -> list[TupleCandidate]:
        candidates = [candidate for output in self.outputs for candidate in output.extracted]
        candidates.sort(key=lambda candidate: candidate.term is None)
        if self.schema.plain_categories:
            covered = {candidate.category_id for candidate in candidates}
            present = np.flatnonzero(self._presence.max(0) >= 0.5).tolist()
            candidates += [self._pool_category(index) for index in present if index not in covered]
        return candidates

    def _pool_category(self, category_id: int) -> TupleCandidate:
        logits = [output.category_label_logits[category_id] for output in self.outputs]
        pooled = _pool_windows(logits, self._presence[:, category_id])
        return TupleCandidate(None, None, category_id, pooled)

    def _get_category(self, category_id: int | None) -> str | None:
        return None if category_id is None else self.schema.categories[category_id]

    def _collect_opinions(self, candidates: list[TupleCandidate]) -> list[Opinion] | None:
        if not self.schema.opinions:
            return None
        spans = sorted({candidate.opinion for candidate in candidates if candidate.opinion})
        return [Opinion(self.text[start:end], (start, end)) for start, end in spans]


def _drop_predicted_opinions(aspect: Aspect) -> Aspect:
    is_model_output = aspect.prediction and aspect.gold is None and aspect.term
    return replace(aspect, opinions=None) if is_model_output else aspect


def _pool_windows(logits: list[np.ndarray], presence: np.ndarray) -> np.ndarray:
    """Average the windows' label logits, weighted by squared presence."""
    return np.average(logits, 0, presence.astype(float) ** 2 + _MIN_WEIGHT)


def _average_logits(candidates: list[TupleCandidate]) -> np.ndarray:
    # `np.mean` is mostly overhead on a few small arrays.
    if len(candidates) == 1:
        return candidates[0].logits
    return np.add.reduce([candidate.logits for candidate in candidates]) / len(candidates)
