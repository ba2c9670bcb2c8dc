"""The topic list of a labelling sheet, and the conversion of a text's rows to topic labels."""

from collections.abc import Iterable
from typing import Any

from ...core.errors import AbsaError, format_suggestion, quote
from ...core.records import OTHER
from ...core.topic_list import Topic, parse_topics
from ..formats.file_io import LocatedError
from ..labels import normalize_label
from ..topic_labels import get_topic_key
from .review_columns import ALL_TOPICS
from .sheet_rows import REMOVE, SheetRow


def format_topic(topic: Topic) -> str:
    """Return "name" or "name: description", from which `parse_topics` restores `topic`."""
    if ":" in topic.name:
        raise AbsaError(f"the topic name {quote(topic.name)} contains a colon; remove it")
    return topic.name + "".join(topic.text.partition(":")[1:])


def read_topic_list(rows: Iterable[SheetRow]) -> list[str]:
    """Return the topics in the `ALL_TOPICS` cells of all rows, so that one edit adds a topic."""
    cells = dict.fromkeys(row.all_topics or "" for row in rows)
    try:
        topics = parse_topics(line for cell in cells for line in cell.splitlines())
    except AbsaError as error:
        raise AbsaError(f"column {ALL_TOPICS!r}: {error}") from None
    return list(map(format_topic, topics))


def read_sheet_topics(rows: list[SheetRow], topics: list[str]) -> list[dict[str, Any]]:
    """Return one aspect without a term for each distinct topic and label in `rows`."""
    entries, pairs = {get_topic_key(topic): topic for topic in topics}, {}
    for row in rows:
        if not row.has_aspect or (key := get_topic_key(row.aspect)) == OTHER:
            continue
        if not key:
            problem = f"label {quote(row.label)} has no topic; choose a topic, or clear the label"
        elif key not in entries:
            hint = format_suggestion(key, entries, 0.6) or "; add it there as a new line"
            problem = f"topic {quote(row.aspect)} is not in the column {ALL_TOPICS!r}{hint}"
        elif not row.label:
            problem = f"topic {quote(row.aspect)} has no label; choose a label, or {REMOVE}"
        else:
            pairs[key, normalize_label(row.label)] = entries[key], row.label
            continue
        raise LocatedError(row.location, problem)
    return [
        {"term": None, "label": label, "topics": [topic]}
        for _, (topic, label) in sorted(pairs.items())
    ]
