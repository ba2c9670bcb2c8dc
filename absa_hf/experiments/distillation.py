"""Distillation (Hinton et al., 2015): another model's probabilities become soft targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch
from accelerate import PartialState

from ..core.annotation_schema import AnnotationSchema
from ..core.errors import AbsaError
from ..core.postprocessing import pool_aspect_logits
from ..core.predictor import Predictor
from ..core.records import Record, collect_aspects
from ..data.corpus import Corpus
from ..data.splits import Splits
from ..inference.distributed import compute_logits, find_aspects
from ..inference.loading import load_predictor
from ..training.model_factory import get_head_labels
from ..training.processor_fitting import infer_annotation_schema
from .base_model import load_base_predictor
from .recipe import Recipe

logger = logging.getLogger(__name__)


def add_soft_targets(recipe: Recipe, splits: Splits, is_anchored: bool) -> tuple[Corpus, float]:
    """Return the training corpus with the teacher's or, if anchored, the starting model's targets.

    The second result is the mean weight of the starting model's probabilities.
    """
    corpus, run = splits.corpora["train"], recipe.run
    labels = get_head_labels(splits.labels, recipe.model, corpus.absent_label)
    if run.teacher:
        records = _run_teacher(recipe, splits, labels)
        return replace(corpus, records=records), 0.0
    predictor = load_base_predictor(recipe) if is_anchored else None
    if predictor is None:
        return corpus, 0.0
    if missing := [label for label in labels if label not in predictor.config.labels]:
        logger.info("Not anchored to the starting model, which lacks the labels %s.", missing)
        return corpus, 0.0
    records, coverage = _mix_targets(predictor, corpus.records, labels, run.anchor_weight)
    return replace(corpus, records=records), round(coverage * run.anchor_weight, 2)


def _run_teacher(recipe: Recipe, splits: Splits, labels: list[str]) -> list[Record]:
    """Return the training records and the unlabelled ones, with the teacher's targets."""
    state, teacher = PartialState(), str(recipe.run.teacher)
    train, unlabelled = splits.corpora["train"], splits.get_records("unlabelled")
    predictor = load_predictor(teacher, state.device, token=recipe.hub_token)
    if set(predictor.config.labels) != set(labels):
        raise AbsaError(
            f"teacher={teacher!r} has the labels {predictor.config.labels}, and the student "
            f"{labels}; train it on the same label set"
        )
    if not all(map(predictor.can_predict, unlabelled)):
        raise AbsaError(
            f"teacher={teacher!r} has no extractor, and unlabelled_file has texts without "
            "aspects; list their aspects, or train the teacher with extract_aspects"
        )
    logger.info("Running the teacher.")
    schema = infer_annotation_schema(train.records, train.absent_label)
    unlabelled = [_restrict_to_schema(record, schema) for record in unlabelled]
    if schema.topics and recipe.model.topic_head and predictor.config.topic_head:
        listed = [record for record in unlabelled if record.aspects is not None]
        raw = [record for record in unlabelled if record.aspects is None]
        unlabelled = listed + _find_topics(predictor, raw, schema.topics)
    records = find_aspects(predictor, train.records + unlabelled, state)
    return _mix_targets(predictor, records, labels, recipe.run.teacher_weight)[0]


def _find_topics(teacher: Predictor, records: list[Record], topics: Sequence[str]) -> list[Record]:
    """Extract the aspects of raw texts, each with the teacher's choice among `topics`."""
    results = find_aspects(teacher.with_options(topics=topics), records, PartialState())
    return [replace(record, columns={"topics": list(topics)}) for record in results]


def _restrict_to_schema(record: Record, schema: AnnotationSchema) -> Record:
    """Remove the opinions and categories that `schema` lacks, since each would add a head."""
    if record.aspects is None:
        return record
    aspects = []
    for aspect in record.aspects:
        is_known = not aspect.category or schema.get_category_id(aspect) is not None
        if is_known or not aspect.is_implicit:
            category = aspect.category if is_known else None
            opinions = aspect.opinions if schema.opinions else None
            aspects.append(replace(aspect, category=category, opinions=opinions))
    return replace(record, aspects=aspects)


def _mix_targets(
    teacher: Predictor, records: list[Record], labels: list[str], weight: float
) -> tuple[list[Record], float]:
    """Return the records with soft targets, and the fraction of aspects the teacher detects."""
    config, aspects = teacher.config, collect_aspects(records)
    mention_logits, presence, *_ = compute_logits(teacher, records, PartialState(), False)
    logits = pool_aspect_logits(records, mention_logits, config.labels) / config.temperature
    probabilities = logits[:, list(map(config.labels.index, labels))].softmax(-1)
    gold = torch.tensor([[aspect.gold == label for label in labels] for aspect in aspects])
    # The teacher's polarity is arbitrary for an aspect that it does not detect in the text.
    is_detected = presence >= 0.5
    mixed = torch.lerp(gold.float(), probabilities, weight * is_detected.float().unsqueeze(1))
    targets = torch.where(gold.any(-1, keepdim=True), mixed, probabilities)
    rows = zip(targets.argmax(-1).tolist(), targets.tolist(), is_detected.tolist(), strict=True)
    results = []
    for record in records:
        kept = [
            replace(aspect, gold=aspect.gold or labels[best], soft_target=target)
            for aspect, (best, target, detected) in zip(record.aspects_or_empty, rows, strict=False)
            if aspect.gold or detected
        ]
        results.append(replace(record, aspects=kept))
    return results, is_detected.float().mean().item()
