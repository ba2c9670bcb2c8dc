"""Finding label errors with cross-validated models, none trained on the text that it predicts."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.annotation_schema import AnnotationSchema
from ..core.errors import AbsaError
from ..core.extraction_tasks import TERMS
from ..core.predictor import Predictor
from ..core.records import Record
from ..data.corpus import Corpus, load_corpora
from ..data.options import DataOptions, ReadOptions
from ..data.record_reader import log_repair_counts
from ..data.review.review_status import POLARITY_ONLY
from ..data.sources import open_source
from ..data.text_hashes import exclude_trained_texts, load_text_hashes
from ..experiments.cross_validation import train_fold_predictors
from ..experiments.recipe import Recipe
from ..hub.pretrained import resolve_model_path, select_general_model
from ..training.model_factory import resolve_model_options
from ..training.options import ModelOptions, RunOptions
from ..training.processor_fitting import infer_annotation_schema
from ..training.topic_names import has_only_topics
from ..utils.formatting import to_printable
from .defaults import DEFAULT_EPOCHS, DEFAULT_FOLDS
from .label_issues import compute_error_probability, find_label_issues

logger = logging.getLogger(__name__)


def audit(
    data: Any,
    model: str | Path | None = None,
    folds: int = DEFAULT_FOLDS,
    epochs: float = DEFAULT_EPOCHS,
    split: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Return labelled records, the most probable label errors first, as `absa audit` does.

    Each gains a `suspicion` between 0 and 1, and `suspects` with the model's alternatives.

    Args:
        data: Labelled data in any form that `load_records` takes.
        model: The model that each fold starts from. Texts that it was trained on are not audited.
            By default the general model for the language.
        folds: The number of models to train.
        epochs: The number of epochs per model.
        split: The split of a named dataset.
        options: A recipe's keys for reading, such as `text_column` and `drop_labels`.

    Example:
        >>> records = audit("labelled.jsonl", folds=2, epochs=1)
        >>> records[0]["suspicion"] >= records[-1]["suspicion"]
        True
    """
    if folds < 2 or epochs <= 0:
        raise AbsaError(f"folds must be at least 2 and epochs above 0, got {folds=} and {epochs=}")
    read_options = ReadOptions(**options)
    [corpus], labels = load_corpora([open_source(data, read_options, split)], read_options)
    log_repair_counts(corpus.repair_counts)
    name = str(model or select_general_model([record.text for record in corpus.records]))
    corpus = _remove_training_texts(corpus, name, folds)
    schema = AnnotationSchema.from_records(corpus.records, corpus.absent_label)
    if has_only_topics(infer_annotation_schema(corpus.records, corpus.absent_label)):
        raise AbsaError(f"audit checks terms and categories, and {corpus.name} has only topics")
    model_options = ModelOptions(
        model_name_or_path=name,
        layout="span",
        extract_aspects=schema.terms or bool(schema.categories),
    )
    model_options = resolve_model_options(model_options, ("layout", "extract_aspects"))
    recipe = Recipe({"num_train_epochs": epochs}, model_options, DataOptions(), RunOptions())
    rows = [
        row
        for records, predictor in train_fold_predictors(recipe, corpus, labels, folds)
        for row in _audit_fold(records, predictor)
    ]
    return sorted(rows, key=lambda row: (-row["suspicion"], row["text"]))


def _remove_training_texts(corpus: Corpus, model: str, folds: int) -> Corpus:
    """Return `corpus` without the texts whose labels, errors included, `model` has learned."""
    records = exclude_trained_texts(corpus.records, load_text_hashes(resolve_model_path(model)))
    if count := len(corpus.records) - len(records):
        message = (
            f"model={model!r} was trained on {count:,} of the {len(corpus.records):,} texts, which "
            "it therefore cannot audit; leave model unset to audit all with a general model"
        )
        if len(records) < folds:
            raise AbsaError(message)
        logger.warning("%s.", to_printable(message))
    return replace(corpus, records=records)


def _audit_fold(records: list[Record], predictor: Predictor) -> Iterator[dict[str, Any]]:
    texts = [record.text for record in records]
    unannotated = [Record(text, None if predictor.can_extract else []) for text in texts]
    predictions = predictor.predict(records + unannotated)
    has_terms = TERMS.is_enabled(predictor.config)
    probabilities = predictor.predict_term_probabilities(texts) if has_terms else [{}] * len(texts)
    for index, record in enumerate(records):
        classified = replace(predictions[index], dropped=record.dropped)
        is_complete = record.source_annotation != POLARITY_ONLY
        extracted = predictions[len(records) + index].aspects_or_empty if is_complete else []
        issues = find_label_issues(classified, extracted, probabilities[index])
        # Among texts without an issue, those that the model barely agrees with come first.
        scores = [issue["suspicion"] for issue in issues] + [
            compute_error_probability(aspect)
            for aspect in classified.aspects_or_empty
            if aspect.gold in predictor.config.labels
        ]
        gold = [replace(aspect, prediction=None) for aspect in record.aspects_or_empty]
        suspicion = round(max(scores, default=0.0), 4)
        yield replace(record, aspects=gold).to_dict() | {"suspicion": suspicion, "suspects": issues}
