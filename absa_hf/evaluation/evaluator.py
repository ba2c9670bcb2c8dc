"""Evaluation on labelled records: the one path for validation, test and `absa evaluate`."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import torch
from accelerate import PartialState
from torch import Tensor

from ..core.annotation_schema import AnnotationSchema
from ..core.configuration_absa import AbsaConfig
from ..core.postprocessing import attach_predictions, mark_absent, pool_aspect_logits
from ..core.predictor import PredictionOutput, Predictor
from ..core.records import Aspect, Record, collect_aspects
from ..core.strategies import get_strategy
from ..data.review.review_status import POLARITY_ONLY
from ..inference.distributed import compute_logits, concatenate_outputs
from ..utils.metric_names import TOPIC_METRICS
from .intervals import compute_f1
from .match_counts import (
    MatchCounts,
    compute_class_intervals,
    compute_intervals,
    count_label_matches,
    count_robustness_matches,
    get_resampling_unit,
)
from .matching import count_extraction_matches
from .metrics import compute_polarity_metrics
from .topic_matching import TopicScorer

_MIN_PROBABILITY = 1e-6


class Evaluation:
    """A model's outputs for labelled records. Metrics use the config's temperature at call time.

    `logits` and `gold` cover the aspects whose gold label is one of the polarity head's.
    """

    def __init__(self, config: AbsaConfig, records: list[Record], output: PredictionOutput) -> None:
        self._config, self.records = config, records
        self._mention_logits, self._presence, self._extracted, self._with_topics = output
        labels = get_scorable_labels(config)
        self._absent_label = config.absent_label if get_strategy(config).predicts_absence else None
        self._logits = pool_aspect_logits(records, self._mention_logits, config.labels)
        self._gold = torch.tensor([labels.index(str(a.gold)) for a in collect_aspects(records)])
        is_present = self._gold < len(config.labels)
        self.logits, self.gold = self._logits[is_present], self._gold[is_present]
        if is_present.all():
            self._presence = _assume_categories_present(config, records, self._presence)

    @classmethod
    def from_predictor(
        cls, predictor: Predictor, records: list[Record], state: PartialState
    ) -> Self:
        return cls.from_folds(predictor.config, [predictor], [records], state)

    @classmethod
    def from_folds(
        cls,
        config: AbsaConfig,
        predictors: Iterable[Predictor],
        folds: list[list[Record]],
        state: PartialState,
    ) -> Self:
        """Evaluate models that share `config` as one, each predictor on its fold's records."""
        records = [record for fold in folds for record in fold]
        names = list_extraction_metrics(config, records)
        get_topics = TopicScorer(records, config).get_topics if "topic_f1" in names else None
        outputs = [
            compute_logits(predictor, fold, state, bool(names), get_topics)
            for predictor, fold in zip(predictors, folds, strict=True)
        ]
        return cls(config, records, concatenate_outputs(outputs))

    @cached_property
    def predictions(self) -> list[Record]:
        """The predictions for the gold aspects."""
        records = attach_predictions(self.records, self._mention_logits, self._config)
        mark_absent(collect_aspects(records), self._presence.tolist(), self._config.absent_label)
        return records

    def compute_metrics(self) -> dict[str, Any]:
        logits, labels = self._get_calibrated_logits()
        metrics = compute_polarity_metrics(logits, self._gold, labels, self._absent_label)
        skipped = {}
        for name, counts in self._record_match_counts.items():
            metrics[name] = compute_f1(counts)
            if name != "ars" and len(counts) < len(self.records):
                skipped[name] = len(self.records) - len(counts)
        return metrics | ({"skipped_texts": skipped} if skipped else {})

    def compute_metrics_with_intervals(self) -> dict[str, Any]:
        metrics, match_counts = self.compute_metrics(), self.count_matches()
        for label, interval in compute_class_intervals(match_counts, metrics["per_class"]).items():
            metrics["per_class"][label]["f1_interval"] = interval
        return metrics | {"intervals": compute_intervals(match_counts)}

    def count_matches(self) -> MatchCounts:
        logits, labels = self._get_calibrated_logits()
        units = [get_resampling_unit(r) for r in self.records for _ in r.aspects_or_empty]
        gold = [labels[index] for index in self._gold.tolist()]
        predicted = [labels[index] for index in logits.argmax(-1).tolist()]
        rows = zip(units, gold, predicted, strict=True)
        return count_label_matches(rows, self._absent_label) | self._record_match_counts

    @cached_property
    def _record_match_counts(self) -> MatchCounts:
        if _is_arts(self.records):
            return {"ars": count_robustness_matches(self.predictions)}
        absent_label = self._config.absent_label
        counts = {
            name: count_extraction_matches(self.records, self._extracted, name, absent_label)
            for name in list_extraction_metrics(self._config, self.records)
            if name not in TOPIC_METRICS
        }
        if self._with_topics:
            counts |= TopicScorer(self.records, self._config).count_matches(self._with_topics)
        return counts

    def _get_calibrated_logits(self) -> tuple[Tensor, list[str]]:
        """Return every aspect's logits and their labels, with a column for absence if it occurs."""
        logits = self._logits / self._config.temperature
        if len(self.gold) == len(self._gold) and (self._presence == 1).all():
            return logits, self._config.labels
        presence = self._presence.clamp(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY).unsqueeze(1)
        # The top label gets all of `presence`: uncertainty between labels is not absence.
        if_present = presence.log() + logits - logits.amax(-1, keepdim=True)
        return torch.cat([if_present, (1 - presence).log()], 1), get_scorable_labels(self._config)


def get_scorable_labels(config: AbsaConfig) -> list[str]:
    """Return every label that the model can predict."""
    return config.labels + ([config.absent_label] if get_strategy(config).predicts_absence else [])


def find_unknown_label(config: AbsaConfig, aspects: list[Aspect]) -> str | None:
    """Return a gold label that the model cannot predict, if there is one."""
    gold_labels = {str(aspect.gold) for aspect in aspects}
    return min(gold_labels.difference(get_scorable_labels(config)), default=None)


def list_extraction_metrics(config: AbsaConfig, records: list[Record]) -> list[str]:
    """Return the extraction metrics that both the model and `records` support."""
    if not config.extract_aspects or _is_arts(records):  # ARTS labels one aspect per text.
        return []
    topic_metrics = TopicScorer(records, config).list_metrics() if config.topic_head else []
    records = [record for record in records if record.source_annotation != POLARITY_ONLY]
    schema, aspects = config.annotation_schema, collect_aspects(records)
    has_terms = schema.terms and AnnotationSchema.from_records(records, config.absent_label).terms
    has_opinions = schema.opinions and any(aspect.opinions for aspect in aspects)
    has_categories = any(
        schema.get_category_id(aspect) is not None
        for aspect in aspects
        if aspect.category or not aspect.span
    )
    has_quads = any(aspect.category and aspect.opinions for aspect in aspects)
    is_supported = {
        "extraction_f1": has_terms,
        "end_to_end_f1": has_terms,
        "category_f1": has_categories,
        "triplet_f1": has_opinions,
        "quad_f1": has_opinions and has_categories and has_quads,
    }
    return [name for name, value in is_supported.items() if value] + topic_metrics


def _assume_categories_present(
    config: AbsaConfig, records: list[Record], presence: Tensor
) -> Tensor:
    """Return `presence` with 1 for the model's categories, for data without absent aspects.

    Any other name that the model finds absent stays an error. Without a topic head, it has a
    presence of 0; with one, it has a low probability.
    """
    if not config.topic_head:
        return (presence > 0).float()
    get_category_id = config.annotation_schema.get_category_id
    is_category = [get_category_id(aspect) is not None for aspect in collect_aspects(records)]
    return presence.masked_fill(torch.tensor(is_category, dtype=torch.bool), 1.0)


def _is_arts(records: list[Record]) -> bool:
    return all(record.group_id is not None for record in records)
