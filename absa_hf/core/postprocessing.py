"""Conversion of mention logits to predictions on records."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .configuration_absa import AbsaConfig
from .records import Aspect, Prediction, Record, collect_aspects

DECIMALS = 6
_NEUTRAL_MENTION_WEIGHT = 0.01


def pool_aspect_logits(records: list[Record], mention_logits: Tensor, labels: list[str]) -> Tensor:
    """Pool mentions into (aspects, labels) logits by a weighted mean of their probabilities.

    A neutral mention has almost no weight next to one with an opinion.
    """
    aspects = collect_aspects(records)
    if len(aspects) == len(mention_logits):
        return mention_logits
    counts = torch.tensor([len(aspect.mention_spans) for aspect in aspects])
    offsets = counts.cumsum(0) - counts
    pooled = mention_logits[offsets]
    for index in (counts > 1).nonzero().flatten():
        log_scores = mention_logits[offsets[index] :][: counts[index]].log_softmax(-1)
        weights = torch.ones(len(log_scores), 1)
        if "neutral" in labels:
            weights += _NEUTRAL_MENTION_WEIGHT - log_scores[:, [labels.index("neutral")]].exp()
        pooled[index] = (log_scores + (weights / weights.sum()).log()).logsumexp(0)
    return pooled


def attach_predictions(
    records: list[Record], mention_logits: Tensor, config: AbsaConfig
) -> list[Record]:
    """Return copies of `records` with a prediction on each aspect."""
    labels = config.labels

    def compute_scores(logits: Tensor) -> Iterator[tuple[int, list[float]]]:
        scores = (logits / config.temperature).softmax(-1).double().round(decimals=DECIMALS)
        return zip(scores.argmax(-1).tolist(), scores.tolist(), strict=True)

    aspect_scores = compute_scores(pool_aspect_logits(records, mention_logits, labels))
    offset = 0

    def add_prediction(aspect: Aspect) -> Aspect:
        nonlocal offset
        aspect, (label_id, scores) = aspect.copy(), next(aspect_scores)
        aspect.prediction = Prediction(labels[label_id], dict(zip(labels, scores, strict=True)))
        if aspect.occurrences:
            mentions = compute_scores(mention_logits[offset:][: len(aspect.occurrences)])
            aspect.prediction.by_occurrence = [(labels[i], row[i]) for i, row in mentions]
        offset += len(aspect.occurrences) or 1
        return aspect

    return [r.with_aspects(list(map(add_prediction, r.aspects_or_empty))) for r in records]


def mark_absent(aspects: list[Aspect], presence: list[float], absent_label: str) -> None:
    """Predict `absent_label` for each aspect whose `presence` probability is below 0.5."""
    for aspect, probability in zip(aspects, presence, strict=True):
        if aspect.prediction and probability < 0.5:
            scores = {
                label: round(probability * score, DECIMALS)
                for label, score in aspect.prediction.scores.items()
            }
            scores[absent_label] = round(1 - probability, DECIMALS)
            aspect.prediction = Prediction(absent_label, scores)
