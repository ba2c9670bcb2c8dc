"""Spans joined by relations, as aspects with opinions."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.errors import AbsaError, quote
from ..labels import is_polarity

SpanFields = dict[str, Any]

# What a span's label names. Of two related spans, the one with the lower value is the aspect.
_ASPECT, _CATEGORY, _POLARITY, _OPINION = range(4)
_ASPECT_ROLE = re.compile(r"(opinion.?)?target|(asp(ect)?|feature|entity)(.?term)?|term", re.I)
_OPINION_ROLE = re.compile(
    r"(opinion|sentiment|polar)(.?(term|word|phrase|span|expression)s?)?|opn?|expression", re.I
)


def link_spans(
    spans: Mapping[Any, SpanFields], relations: Iterable[tuple[Any, Any, Any]]
) -> list[SpanFields]:
    """Return the aspects among `spans`, with the spans that are related to them as `opinions`.

    `relations` holds (source id, target id, label). The sentiment is the label of the relation,
    else of the aspect, else of the opinion. An aspect's other label is its category.
    """
    aspects, linked_ids = [], set()
    for source_id, target_id, relation_label in relations:
        if source_id not in spans or target_id not in spans:
            raise AbsaError(
                f"the relation from {quote(source_id)} to {quote(target_id)} refers to a missing "
                "span; delete the relation"
            )
        aspect, opinion = sorted((spans[source_id], spans[target_id]), key=_get_role)
        labels = aspect["label"], opinion["label"]
        is_between_aspects = all(map(is_polarity, labels)) or _get_role(opinion) == _ASPECT
        if not is_between_aspects:
            linked_ids |= {source_id, target_id}
            aspects.append(_create_aspect(aspect, opinion, relation_label))
    roles = {span_id: _get_role(span) for span_id, span in spans.items()}
    if not aspects and _OPINION not in roles.values():
        return list(spans.values())
    for span_id, span in spans.items():
        if span_id in linked_ids or roles[span_id] == _OPINION:
            continue
        if roles[span_id] == _POLARITY and _ASPECT in roles.values():  # An implicit aspect.
            aspects.append(_create_aspect({"term": None, "label": None}, span, None))
        else:
            aspects.append(span | {"label": span["label"] if roles[span_id] == _POLARITY else None})
    return aspects


def _get_role(span: SpanFields) -> int:
    label = str(span["label"])
    if _OPINION_ROLE.fullmatch(label):
        return _OPINION
    if _ASPECT_ROLE.fullmatch(label):
        return _ASPECT
    return _POLARITY if is_polarity(label) else _CATEGORY


def _create_aspect(aspect: SpanFields, opinion: SpanFields, relation_label: Any) -> SpanFields:
    labels = relation_label, aspect["label"], opinion["label"]
    has_category = aspect["label"] and _get_role(aspect) == _CATEGORY
    return {
        **aspect,
        "label": next(filter(is_polarity, labels), relation_label),
        **({"category": aspect["label"]} if has_category else {}),
        "opinions": [{key: value for key, value in opinion.items() if key != "label"}],
    }
