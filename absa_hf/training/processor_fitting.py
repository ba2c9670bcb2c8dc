"""Fitting a processor, and a model's heads, to the training data."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from datasets import Dataset

from ..core.annotation_schema import AnnotationSchema
from ..core.context_selection import Context
from ..core.decoding import Thresholds
from ..core.errors import AbsaError, quote
from ..core.language_detection import supports_language
from ..core.modeling_absa import AbsaModel
from ..core.processing_absa import AbsaProcessor
from ..core.record_validation import make_record
from ..core.records import Record
from ..core.topic_task import TOPICS
from ..data.text_hashes import hash_texts
from ..data.topic_labels import resolve_topic_labels
from .bm25_index import build_retriever
from .pseudo_labels import add_pseudo_labels, annotate_records, get_retained_schema, is_trained
from .run_config import DataStatistics, should_freeze_encoder
from .topic_names import (
    create_name_records,
    embed_topic_names,
    fit_topic_names,
    get_shared_topics,
    has_only_topics,
    list_topic_names,
)

logger = logging.getLogger(__name__)

# Names that the data lacks are a small part of the rows, however few the texts are.
_TEXTS_PER_RETAINED_ANCHOR = 5


def fit_processor(processor: AbsaProcessor, dataset: Any, model: AbsaModel | None = None) -> None:
    """Fit a processor and its model to the training data, in place.

    This measures the texts' lengths, builds the BM25 index, and adds heads for the data's opinions
    and categories. Trained heads are kept.

    Args:
        processor: The processor from `create_model`.
        dataset: Only the training records, as a `Dataset` or a list.
        model: The model from `create_model`. Without it, only terms and their labels are learned.

    Example:
        >>> from absa_hf import create_model, to_dataset
        >>> model, processor = create_model("general", ["negative", "neutral", "positive"])
        >>> fit_processor(processor, to_dataset("sample", "train"), model)
        >>> "categories" in processor.tasks
        True
    """
    rows = dataset.to_list() if isinstance(dataset, Dataset) else dataset
    records = [make_record(row) for row in rows]
    if model is not None and model.topic_head is not None:
        records = resolve_topic_labels(records, None, "dataset")
    _fit_texts(processor, records)
    schema = infer_annotation_schema(records, processor.absent_label)
    if model is not None:
        fit_topic_names(model, processor, list_topic_names(records, schema), keep_heads=True)
        fit_heads(
            model, processor, AnnotationSchema.union([schema, get_retained_schema(model, schema)])
        )
    elif (
        schema.plain_categories
        and processor.strategy.supports_tuples
        and not processor.annotation_schema.categories
    ):
        raise AbsaError(
            f"dataset has categories such as {quote(schema.categories[0])}, which need a new head, "
            "and model=None; call fit_processor(processor, dataset, model)"
        )


def fit_training_records(
    records: list[Record],
    model: AbsaModel,
    processor: AbsaProcessor,
    settings: Mapping[str, Any],
    device: torch.device,
) -> tuple[list[Record], DataStatistics, list[str]]:
    """Fit as `fit_processor` does, under the training `settings`.

    Return the records with pseudo-labels, their statistics, and the topic names to retain.
    """
    schema = infer_annotation_schema(records, processor.absent_label)
    if has_only_topics(schema) and model.topic_head is None:
        raise AbsaError(
            "the training data labels only topics, and the model has topic_head=False; start from "
            "a model with a topic head, such as general"
        )
    statistics = DataStatistics(
        text_count=sum(bool(record.aspects) for record in records),
        adapts_topics=has_only_topics(schema) and is_trained(model, TOPICS),
    )
    is_frozen, context = should_freeze_encoder(settings, statistics), processor.context
    _fit_texts(processor, records)
    retained = get_retained_schema(model, schema, settings["keep_heads"])
    if is_frozen:  # Heads without targets and the names' embeddings do not change.
        training_records = annotate_records(records, schema)
        processor.context = context or processor.context
    else:
        training_records = add_pseudo_labels(records, schema, retained, model, processor, device)
    if not (retained.terms or retained.opinions):
        # The others were tuned for the previous targets.
        processor.thresholds = Thresholds(topic=processor.thresholds.topic)
    categories = schema.categories + (() if is_frozen else retained.categories)
    names = list_topic_names(training_records, replace(schema, categories=categories))
    retained_names = fit_topic_names(model, processor, names, settings["keep_heads"])
    fit_heads(model.to(device), processor, AnnotationSchema.union([schema, retained]))
    if not is_frozen:
        anchored = names + retained_names[: len(records) // _TEXTS_PER_RETAINED_ANCHOR]
        training_records = training_records + create_name_records(anchored, processor)
    has_tuples = schema.has_tuples and processor.annotation_schema.has_tuples
    return training_records, replace(statistics, has_tuples=has_tuples), retained_names


def infer_annotation_schema(records: list[Record], absent_label: str) -> AnnotationSchema:
    """Return the union of what the records' sources label."""
    stated = (record.source_annotation for record in records if record.source_annotation)
    unstated = [record for record in records if not record.source_annotation]
    inferred = AnnotationSchema.from_records(unstated, absent_label)
    schema = AnnotationSchema.union([*map(AnnotationSchema.from_dict, stated), inferred])
    return replace(schema, topics=schema.topics or get_shared_topics(records))


def resolve_heads(
    schema: AnnotationSchema, extract_aspects: bool | None
) -> tuple[AnnotationSchema, bool | None]:
    """Return what a span model learns from data with `schema`, and its `extract_aspects`."""
    if extract_aspects or (extract_aspects is None and (schema.opinions or schema.categories)):
        return schema, True
    flags = ("opinions", "implicit_aspects", "implicit_opinions", "term_categories")
    disabled: dict[str, Any] = dict.fromkeys(flags, False)
    return replace(schema, **disabled), extract_aspects


def fit_heads(model: AbsaModel, processor: AbsaProcessor, schema: AnnotationSchema) -> None:
    """Add and remove optional heads to match `schema`. The remaining ones keep their weights."""
    config, supports_tuples = model.config, model.strategy.supports_tuples
    if config.extract_aspects and not (schema.terms or (supports_tuples and schema.categories)):
        raise AbsaError("extract_aspects=True needs aspects that occur in their texts; none does")
    if supports_tuples:
        schema = schema if config.topic_head else replace(schema, topics=())
        processor.annotation_schema, config.extract_aspects = resolve_heads(
            schema, config.extract_aspects
        )
        model.set_annotation_schema(processor.annotation_schema)
        processor.tasks = [task.name for task in model.tasks]
        embed_topic_names(model, processor)
    elif schema.has_tuples:
        logger.info("Only layout='span' learns opinions, and the categories of terms.")


def _fit_texts(processor: AbsaProcessor, records: list[Record]) -> None:
    texts = [record.text for record in records]
    processor.text_hashes |= hash_texts(texts)
    processor.context = Context.measure(record.text for record in records if record.aspects)
    processor.trained_on_foreign = not supports_language(processor.text_encoder, texts)
    if processor.trained_on_foreign:
        logger.warning(
            "The encoder does not support the language of some training texts, and will learn "
            "little from them. Set model_name_or_path to general-multilingual or another encoder."
        )
    if processor.retrieval:
        processor.retriever = build_retriever(texts)
