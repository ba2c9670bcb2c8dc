"""The polarity task: one label per aspect, predicted at a mask or pooled over a span."""

import torch
from torch import Tensor

from .annotation_schema import AnnotationSchema
from .errors import AbsaError, quote
from .extraction_tasks import compute_category_attention
from .layers import create_span_weights
from .layouts import Row
from .records import Aspect
from .segmentation import Span
from .task import NO_LABEL, Batch, Criterion, Task, TrainingExample
from .windowing import IMPLICIT_SPAN, Window

# Where a label is pooled: a span of positions or, unless it is -1, a category id's evidence.
Probe = tuple[int, int, int]
NO_CATEGORY = -1


class PolarityTask(Task):
    """Classification at mask tokens, as in both papers."""

    name, target, head, output = "polarity", "labels", "head", "logits"
    fields = {"mask_positions": 0, "labels": NO_LABEL}  # noqa: RUF012

    def create_targets(self, example: TrainingExample) -> Row:
        return {}  # Masks change the text, so these targets need separate rows.

    def count_items(self, batch: Batch) -> Tensor:
        return (batch["labels"] != NO_LABEL).sum()

    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        labels, targets = batch["labels"], batch.get("soft_targets")
        if targets is None:
            targets = labels.unsqueeze(-1) == torch.arange(logits.shape[-1], device=labels.device)
        return (criterion(logits.float(), targets.float()) * (labels != NO_LABEL)).sum()


class SpanPolarityTask(PolarityTask):
    """Classification of the unmodified text, so a label is independent of the other queries.

    Labels are also trained at opinions and categories, since prediction pools them there too.
    """

    fields = {"probes": (*IMPLICIT_SPAN, NO_CATEGORY), "labels": NO_LABEL}  # type: ignore[dict-item]  # noqa: RUF012

    def create_targets(self, example: TrainingExample) -> Row:
        window, schema = example.window, example.model_schema
        # Both map a probe to its aspect. Only the primary probes appear in `aspect_numbers`.
        primary: dict[int, tuple[Probe, Aspect]] = {}
        auxiliary: dict[tuple[Probe, str | None], tuple[Probe, Aspect]] = {}
        for index, aspect in enumerate(example.record.aspects_or_empty):
            if aspect.gold == example.absent_label:
                continue
            if probes := get_aspect_probes(window, aspect, schema):
                primary[index] = probes[0], aspect
            probes = get_opinion_probes(window, aspect) if schema.opinions else []
            if (category_id := schema.get_category_id(aspect)) is not None:
                probes.append((*IMPLICIT_SPAN, category_id))
            auxiliary |= {(probe, aspect.gold): (probe, aspect) for probe in probes}
        for probe, aspect in primary.values():
            auxiliary.pop((probe, aspect.gold), None)
        if not (targets := [*primary.values(), *auxiliary.values()]):
            return {}
        row = {"probes": [probe for probe, _ in targets], "mentions": list(primary)}
        return row | encode_labels([aspect for _, aspect in targets], example.labels)


POLARITY, SPAN_POLARITY = PolarityTask(), SpanPolarityTask()


def encode_labels(aspects: list[Aspect], labels: list[str]) -> Row:
    for aspect in aspects:
        if aspect.gold is not None and aspect.gold not in labels:
            raise AbsaError(
                f"the label {quote(aspect.gold)} is not among the model's {quote(labels, 200)}; "
                "read the data with load_records, which normalizes spellings, and check drop_labels"
            )
    fields: Row = {
        "labels": [NO_LABEL if a.gold is None else labels.index(a.gold) for a in aspects]
    }
    if any(aspect.soft_target for aspect in aspects):
        fields["soft_targets"] = [aspect.soft_target for aspect in aspects]
    return fields


def compute_probe_weights(batch: Batch, category_logits: Tensor | None) -> Tensor:
    """Return the (batch, probes, tokens) weights with which each probe pools the tokens."""
    spans, category_ids = batch["probes"].split([2, 1], -1)
    weights = create_span_weights(spans, batch["attention_mask"].shape[1])
    if category_logits is None:
        return weights
    attention, _ = compute_category_attention(category_logits, batch["attention_mask"])
    category_weights = attention.take_along_dim(category_ids.clamp(min=0), 1)
    return torch.where(category_ids == NO_CATEGORY, weights, category_weights)


def get_aspect_probes(window: Window, aspect: Aspect, schema: AnnotationSchema) -> list[Probe]:
    """Return the probes for the label of `aspect`, or [] if another window owns its span."""
    if aspect.span and schema.is_term_query(aspect):
        return _get_span_probes(window, [aspect.span])
    if (category_id := schema.get_category_id(aspect)) is not None:
        return [(*IMPLICIT_SPAN, category_id)]
    if aspect.opinion_spans:
        return get_opinion_probes(window, aspect)
    return [(*window.text_positions, NO_CATEGORY)]


def get_opinion_probes(window: Window, aspect: Aspect) -> list[Probe]:
    return _get_span_probes(window, aspect.opinion_spans)


def _get_span_probes(window: Window, spans: list[Span]) -> list[Probe]:
    all_positions = (window.get_positions(span) for span in spans if window.is_owner(span))
    return [(*positions, NO_CATEGORY) for positions in all_positions if positions]
