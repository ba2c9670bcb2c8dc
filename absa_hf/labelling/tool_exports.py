"""Suggestions as records to edit, and as tasks for Label Studio and doccano."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree import ElementTree

from ..core.records import Aspect, Record
from ..data.review.review_columns import CHECKED, MODEL_SAID, hash_spans
from ..data.review.sheet_detection import COLUMNS, TOPIC_COLUMNS
from ..data.schema.column_aliases import STRONG_NAMES, find_candidate_columns, normalize_column_name

_COLOURS = {"positive": "#2e9e4f", "negative": "#d64545", "neutral": "#8a8a8a"}
_RESERVED_NAMES = {
    *map(normalize_column_name, (*COLUMNS, *TOPIC_COLUMNS)),
    *("id", "data", "comments", "relations", "topics"),
}


@dataclass
class Suggestions:
    """Predicted records, with the valid choices. `categories` is None if they are not included.

    With `topics`, each "name" or "name: description", the aspects have a topic instead of a term.
    """

    records: list[Record]
    labels: list[str]
    categories: list[str] | None = None
    has_opinions: bool = False
    first_id: int = 1
    topics: list[str] = field(default_factory=list)


def get_user_columns(record: Record) -> dict[str, Any]:
    """Return the record's scalar columns, with `input_` before a name that a reader interprets."""
    columns = {}
    for name, cell in record.columns.items():
        if name != "text" and not isinstance(cell, list | tuple | dict):
            is_reserved = normalize_column_name(name) in _RESERVED_NAMES or any(
                find_candidate_columns(role, [name]) for role in STRONG_NAMES if role != "text"
            )
            columns[f"input_{name}" if is_reserved else name] = cell
    return columns


def create_editable_record(record: Record, topics: Sequence[str] = ()) -> dict[str, Any]:
    aspects = [aspect.to_dict() for aspect in record.aspects_or_empty]
    review_columns = {CHECKED: False, MODEL_SAID: hash_spans(record.aspects_or_empty)}
    columns = get_user_columns(record) | ({"topics": list(topics)} if topics else {})
    return {**columns, "text": record.text, "aspects": aspects, **review_columns}


def create_editable_records(suggestions: Suggestions) -> list[dict[str, Any]]:
    return [create_editable_record(record, suggestions.topics) for record in suggestions.records]


def create_doccano_task(record: Record) -> dict[str, Any]:
    """Return a task with UTF-16 offsets. doccano exports the other keys again, as metadata."""

    # doccano's editor counts CRLF as one character, and would display the spans shifted.
    text, spans, aspects = record.text.replace("\r\n", "\n"), [], []
    for aspect in record.aspects_or_empty:
        start, end = (n - record.text.count("\r\n", 0, n) for n in aspect.span or ())
        units = [len(text[:n].encode("utf-16-le", "surrogatepass")) // 2 for n in (start, end)]
        spans.append([*units, aspect.label])
        aspects.append(replace(aspect, span=(start, end)))
    metadata = get_user_columns(record) | {MODEL_SAID: hash_spans(aspects)}
    return {"text": text, "label": spans, **metadata}


def create_label_studio_task(record: Record) -> dict[str, Any]:
    """Return a task with a prediction, which is not gold until an annotator submits it."""
    regions = [_create_region(i, aspect) for i, aspect in enumerate(record.aspects_or_empty)]
    return {
        "data": {"text": record.text, **get_user_columns(record)},
        "predictions": [{"model_version": "absa_hf", "result": regions}],
    }


def create_label_studio_config(labels: list[str]) -> str:
    view = ElementTree.Element("View")
    choices = ElementTree.SubElement(view, "Labels", name="label", toName="text")
    for label in labels:
        colour = {"background": _COLOURS[label]} if label in _COLOURS else {}
        ElementTree.SubElement(choices, "Label", {"value": label, **colour})
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _create_region(index: int, aspect: Aspect) -> dict[str, Any]:
    start, end = aspect.span or (None, None)
    return {
        "id": f"aspect{index}",
        "from_name": "label",
        "to_name": "text",
        "type": "labels",
        "score": aspect.prediction.score if aspect.prediction else None,
        "value": {"start": start, "end": end, "text": aspect.term, "labels": [aspect.label]},
    }
