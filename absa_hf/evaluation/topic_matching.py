"""Matching of each text's predicted topics, and its label on each, against the gold ones."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from ..core.annotation_schema import AnnotationSchema, normalize_category
from ..core.configuration_absa import AbsaConfig
from ..core.records import OTHER, Record
from ..core.topic_list import MAX_TOPICS, Topic, parse_topics
from ..core.topic_task import get_gold_topics
from ..data.review.review_status import POLARITY_ONLY
from ..utils.metric_names import TOPIC_METRICS
from .intervals import MatchCount
from .match_counts import MatchCounts, get_resampling_unit

CONFLICT = "conflict"
_SIGNS = {"very negative": -1, "negative": -1, "positive": 1, "very positive": 1}

# A text's label by topic name.
TopicLabels = dict[str, str]


class TopicScorer:
    """Scores predictions for `records` against their topics or, without any, their categories.

    A record's topic list is its own, or else that of its source. As in training, a record
    without its own list is skipped if one of its aspects has no topic.
    """

    def __init__(self, records: list[Record], config: AbsaConfig) -> None:
        self._records, self._absent_label = records, config.absent_label
        self._has_signs = not _SIGNS.keys().isdisjoint(config.labels)
        unlisted = [r for r in records if not r.topics and r.source_annotation is None]
        self._schema = AnnotationSchema.from_records(unlisted, config.absent_label)
        self._parse_names = cache(_parse_names)

    def get_topics(self, record: Record) -> list[Topic]:
        """Return the topic list of `record`, which is empty if the record is skipped."""
        if record.source_annotation == POLARITY_ONLY:
            return []
        if record.topics:
            return self._parse_names(record.topics, has_descriptions=True)
        source = self._get_source_schema(record)
        aspects = (a for a in record.aspects_or_empty if a.gold != self._absent_label)
        if not all(get_gold_topics(aspect, record, source) for aspect in aspects):
            return []
        return self._parse_names(source.topics or source.categories, has_descriptions=False)

    def list_metrics(self) -> list[str]:
        """Return the metrics that have at least one gold item."""
        labels = {label for r in self._records for label in self._get_gold_labels(r).values()}
        is_supported = labels, self._has_signs and labels - {CONFLICT}, "negative" in labels
        return [name for name, value in zip(TOPIC_METRICS, is_supported, strict=True) if value]

    def count_matches(self, predictions: list[Record]) -> MatchCounts:
        """Count each text's matches, given one prediction from its raw text per record."""
        counts = defaultdict(list)
        for record, prediction in zip(self._records, predictions, strict=True):
            if self.get_topics(record):
                gold, predicted = self._get_gold_labels(record), _get_predicted_labels(prediction)
                unit = get_resampling_unit(record)
                for name, count in _count_topic_matches(unit, gold, predicted).items():
                    counts[name].append(count)
        return {name: counts[name] for name in self.list_metrics()}

    def _get_source_schema(self, record: Record) -> AnnotationSchema:
        saved = record.source_annotation
        return self._schema if saved is None else AnnotationSchema.from_dict(saved)

    def _get_gold_labels(self, record: Record) -> TopicLabels:
        """Return the labels of the listed topics. A dropped label counts as `CONFLICT`."""
        source = self._get_source_schema(record)
        names = {normalize_category(topic.name): topic.name for topic in self.get_topics(record)}
        mentions = [(aspect, str(aspect.gold)) for aspect in record.aspects_or_empty]
        mentions += [(aspect, CONFLICT) for aspect in record.dropped]
        return _pool_labels(
            (names[key], label)
            for aspect, label in mentions
            if aspect.gold != self._absent_label
            for text in get_gold_topics(aspect, record, source)
            if (key := text.partition(":")[0].strip() if record.topics else text) in names
        )


def _get_predicted_labels(prediction: Record) -> TopicLabels:
    aspects = prediction.aspects_or_empty
    return _pool_labels((name, str(a.label)) for a in aspects for name in a.topics if name != OTHER)


def _count_topic_matches(
    unit: str, gold: TopicLabels, predicted: TopicLabels
) -> dict[str, MatchCount]:
    """Count one text for each metric. A gold `CONFLICT` counts for `topic_f1` alone."""

    def count_items(expected: set, actual: set) -> MatchCount:
        return MatchCount(unit, len(expected & actual), len(expected), len(actual))

    gold_pairs = {pair for pair in gold.items() if pair[1] != CONFLICT}
    predicted_pairs = {pair for pair in predicted.items() if gold.get(pair[0]) != CONFLICT}
    complaints = count_items({p for p in gold_pairs if p[1] == "negative"}, predicted_pairs)
    return {
        "topic_f1": count_items(set(gold), set(predicted)),
        "topic_sentiment_f1": count_items(gold_pairs, predicted_pairs),
        # With equal counts, F1 is recall.
        "complaint_recall": complaints._replace(predicted_count=complaints.gold_count),
    }


def _pool_labels(mentions: Iterable[tuple[str, str]]) -> TopicLabels:
    """Pool (topic, label) mentions by the sign of their sum. A tie of both signs is negative."""
    labels_by_topic = defaultdict(list)
    for topic, label in mentions:
        labels_by_topic[topic].append(label)
    pooled = {}
    for topic, labels in labels_by_topic.items():
        signs = [_SIGNS.get(label, 0) for label in labels]
        label = "positive" if sum(signs) > 0 else "negative" if any(signs) else "neutral"
        pooled[topic] = CONFLICT if CONFLICT in labels else label
    return pooled


def _parse_names(names: tuple[str, ...], has_descriptions: bool) -> list[Topic]:
    """Return the topics of `names`, or none if they are too many to be a topic list."""
    kept = [name for name in names if normalize_category(name) not in ("", OTHER)]
    if not 0 < len(kept) <= MAX_TOPICS:
        return []
    return parse_topics(kept if has_descriptions else dict.fromkeys(kept))
