"""A model's uncertainty and predictions per text and topic."""

from collections import defaultdict

import numpy as np
from torch import Tensor

from ..core.predictor import Predictor
from ..core.records import OTHER, Aspect, Prediction, Record
from ..core.topic_decoding import decode_topics
from ..core.windowing import Window
from ..data.review.review_columns import EVIDENCE, TOPIC
from .uncertainty import Uncertainties

# Selecting a text discounts each of its topics, so the confident ones are omitted.
_MIN_UNCERTAINTY = 0.1


def compute_topic_uncertainties(predictor: Predictor, texts: list[str]) -> list[Uncertainties]:
    """Return the probability that each of `predictor.topics` is wrongly present or absent."""
    names = [topic.text for topic in predictor.topics]
    name_vectors, threshold = predictor.embed_names(names), predictor.processor.thresholds.topic

    def score_batch(_: list[Window], mask: Tensor, outputs: dict[str, Tensor]) -> list[np.ndarray]:
        return [output.presence for output in decode_topics(outputs, mask, name_vectors, threshold)]

    results = []
    for windows in predictor.map_windows(texts, score_batch):
        errors = 0.5 - abs(np.max(windows, 0) - 0.5)
        pairs = zip(names, errors.tolist(), strict=True)
        results.append({name: error for name, error in pairs if error >= _MIN_UNCERTAINTY})
    return results


def merge_topic_aspects(record: Record) -> Record:
    """Return `record` with one aspect per topic and label. Its words are only shown as evidence."""
    evidence: dict[tuple, list] = defaultdict(list)
    for aspect in record.aspects_or_empty:
        words = [aspect.term] if aspect.span else []
        words += [opinion.term for opinion in aspect.opinions or ()]
        evidence[aspect.topics[0], str(aspect.label)] += words
    aspects = [
        Aspect(
            "",
            prediction=Prediction(label, {}),
            extras={TOPIC: topic, EVIDENCE: "; ".join(dict.fromkeys(words))},
        )
        for (topic, label), words in sorted(evidence.items())
        if topic != OTHER
    ]
    return record.with_aspects(aspects)
