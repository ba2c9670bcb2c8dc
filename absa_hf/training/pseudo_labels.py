"""Keeping a starting model's heads when the new data does not label their targets.

An untrained head degrades as the encoder changes. So it is trained on the predictions that the
starting model makes for the new texts.
"""

import logging
from dataclasses import replace
from itertools import batched

import torch

from ..core.annotation_schema import AnnotationSchema
from ..core.backend import TorchBackend, resolve_prediction_dtype
from ..core.extraction_tasks import CATEGORIES, OPINIONS, TERMS
from ..core.modeling_absa import AbsaModel
from ..core.predictor import CHUNK_RECORDS, Predictor
from ..core.processing_absa import AbsaProcessor
from ..core.records import Aspect, Record
from ..core.segmentation import overlaps
from ..core.task import Task
from ..core.topic_task import TOPICS

logger = logging.getLogger(__name__)


def get_retained_schema(
    model: AbsaModel, data_schema: AnnotationSchema, keep_heads: bool = True
) -> AnnotationSchema:
    """Return the part of the model's trained schema that `data_schema` lacks.

    Without `keep_heads`, that is at most the opinions of data that labels only terms.
    """
    source, extracts = model.config.annotation_schema, bool(model.config.extract_aspects)
    trained = {task for task in model.tasks if is_trained(model, task)}
    opinions = extracts and OPINIONS in trained and not data_schema.opinions
    if not keep_heads:
        opinions = opinions and data_schema.terms and not data_schema.categories
        trained = set()
    terms = extracts and TERMS in trained and not data_schema.terms
    categories = tuple(
        name
        for name in source.categories
        if CATEGORIES in trained and data_schema.get_category_ids([name]) == {None}
    )
    return AnnotationSchema(
        terms=terms,
        plain_terms=terms and source.plain_terms,
        opinions=opinions,
        implicit_aspects=source.implicit_aspects and (opinions or OPINIONS in trained),
        implicit_opinions=opinions and (data_schema.terms or source.implicit_opinions),
        categories=categories,
        term_categories=source.term_categories and CATEGORIES in trained,
        plain_categories=source.plain_categories and bool(categories),
        topics=source.topics if TOPICS in trained and not data_schema.topics else (),
    )


def is_trained(model: AbsaModel, task: Task) -> bool:
    return task in model.tasks and any(map(torch.any, _get_biases(model, task.head)))


def create_predictor(model: AbsaModel, processor: AbsaProcessor, device: torch.device) -> Predictor:
    dtype = resolve_prediction_dtype("auto", model.config.encoder_config, device)
    return Predictor(TorchBackend(model.to(device), dtype), processor)


def annotate_records(records: list[Record], schema: AnnotationSchema) -> list[Record]:
    """Set each missing `source_annotation`, which would else default to the model's schema."""
    annotation = schema.to_dict()
    return [replace(r, source_annotation=r.source_annotation or annotation) for r in records]


def add_pseudo_labels(
    records: list[Record],
    data_schema: AnnotationSchema,
    retained: AnnotationSchema,
    model: AbsaModel,
    processor: AbsaProcessor,
    device: torch.device,
) -> list[Record]:
    """Return `records`, and the model's predictions of the `retained` targets as more records."""
    targets = [name for name in ("terms", "opinions", "categories") if getattr(retained, name)]
    if not targets:
        return annotate_records(records, data_schema) if retained.topics else records
    logger.info("Keeping the starting model's %s, by its predictions.", ", ".join(targets))
    predictor = create_predictor(model, processor, device)
    # A label that is new to the model has an untrained row in the polarity head.
    knows_labels = all(map(torch.all, _get_biases(model, "head")))
    span_schema = replace(
        retained, categories=(), term_categories=False, plain_categories=False, topics=()
    )
    gold_records, pseudo_records = [], []
    for chunk in batched(records, CHUNK_RECORDS):
        queries = [record.with_aspects(_list_aspects(record)) for record in chunk]
        outputs = predictor.predict(queries + _create_extraction_queries(chunk, retained, model))
        for record, classified, extracted in zip(
            chunk, outputs, outputs[len(chunk) :], strict=False
        ):
            source = data_schema
            if record.source_annotation:
                source = AnnotationSchema.from_dict(record.source_annotation)
            predicted = [
                replace(aspect, gold=aspect.label, prediction=None)
                for aspect in extracted.aspects_or_empty
                if aspect.label != model.config.absent_label
            ]
            if retained.categories:
                pseudo_records.append(_create_category_record(record, predicted, retained, source))
            if retained.terms:
                # Predicted labels must not contradict gold labels on the same terms.
                trains_polarity = knows_labels and bool(source.categories)
                spans = _create_span_record(record.text, predicted, span_schema, trains_polarity)
                pseudo_records.append(spans)
            elif retained.opinions and source.terms:
                completed = _add_opinions(record, classified, predicted)
                # An aspect without a category or topic would hide absent ones.
                if source.categories or source.topics or record.topics:
                    aspects = _list_aspects(completed)
                    pseudo_records.append(_create_span_record(record.text, aspects, span_schema))
                else:
                    record, source = completed, AnnotationSchema.union([source, span_schema])
            gold_records.append(replace(record, source_annotation=source.to_dict()))
    return gold_records + pseudo_records


def _get_biases(model: AbsaModel, head_name: str) -> list[torch.Tensor]:
    """Return a head's biases, which are zero until it is trained."""
    parameters = getattr(model, head_name).named_parameters()
    return [tensor for name, tensor in parameters if name.endswith("bias")]


def _list_aspects(record: Record) -> list[Aspect]:
    return [*record.aspects_or_empty, *record.dropped]


def _create_extraction_queries(
    records: tuple[Record, ...], retained: AnnotationSchema, model: AbsaModel
) -> list[Record]:
    """Return raw texts or, for a model that only classifies, texts with each retained category."""
    aspects = [Aspect(name, category=name) for name in retained.categories]
    return [
        Record(record.text, None if model.config.extract_aspects else aspects) for record in records
    ]


def _add_opinions(record: Record, classified: Record, predicted: list[Aspect]) -> Record:
    """Return `record` with predicted opinions on its aspects, and predicted implicit aspects."""
    pairs = zip(_list_aspects(record), classified.aspects_or_empty, strict=False)
    aspects = [replace(gold, opinions=output.opinions) for gold, output in pairs]
    used_spans = {opinion.span for aspect in aspects for opinion in aspect.opinions or ()}
    implicit = []
    for aspect in predicted:
        opinions = [opinion for opinion in aspect.opinions or () if opinion.span not in used_spans]
        if aspect.is_implicit and opinions:
            implicit.append(Aspect("", opinions=opinions, gold=aspect.gold))
    count = len(record.aspects_or_empty)
    # Dropped aspects train every head but polarity.
    return replace(record, aspects=aspects[:count], dropped=aspects[count:] + implicit)


def _create_span_record(
    text: str, aspects: list[Aspect], schema: AnnotationSchema, trains_polarity: bool = False
) -> Record:
    """Return a record that trains the term and opinion heads of `schema`."""
    aspects = [
        replace(aspect, term=aspect.term if aspect.span else "", category=None)
        for aspect in aspects
        if aspect.span or aspect.opinions
    ]
    labelled, dropped = (aspects, []) if trains_polarity else ([], aspects)
    return Record(text, labelled, dropped=dropped, source_annotation=schema.to_dict())


def _create_category_record(
    record: Record, predicted: list[Aspect], retained: AnnotationSchema, source: AnnotationSchema
) -> Record:
    """Return a record that trains the retained categories, except on terms with a gold one."""
    gold_spans = [aspect.span for aspect in record.aspects_or_empty if aspect.category]
    aspects = [
        aspect
        for aspect in predicted
        if aspect.category in retained.categories
        and not (aspect.span and overlaps(aspect.span, gold_spans))
    ]
    # Pairs for only some of the categories would bias every term towards those.
    has_pairs = retained.term_categories and (source.term_categories or not source.categories)
    schema = AnnotationSchema(categories=retained.categories, term_categories=has_pairs)
    return Record(record.text, [], dropped=aspects, source_annotation=schema.to_dict())
