"""Distinguishing topic labels from a user's unrelated fields named `topic` or `topics`."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from ..core.annotation_schema import MAX_CATEGORIES, normalize_category
from ..core.errors import AbsaError, quote
from ..core.records import Aspect, Record, collect_aspects
from .review.review_status import POLARITY_ONLY

logger = logging.getLogger(__name__)

_TOPIC_FIELDS = ("topics", "topic")
# A `topic` that is constant within this many texts of several aspects describes the review.
_MIN_CONSTANT_TEXTS = 10


def resolve_topic_labels(
    records: list[Record], column: str | None, source: str, parsed_columns: Collection[str] = ()
) -> list[Record]:
    """Return the records of one `source`, in which only topic labels are read as such.

    `column` is the option `topic_column`. Unrelated fields gain the prefix `input_`.
    `parsed_columns` are the file's columns that were already read into the aspects' topic fields.
    """
    rows = [r.columns for r in records] + [aspect.extras for aspect in collect_aspects(records)]
    if column not in (None, "none", *parsed_columns) and not any(column in row for row in rows):
        raise AbsaError(f"topic_column={quote(column)} is not a column or field of {source}")
    if column is None and not _parse_names(row.get(key) for row in rows for key in _TOPIC_FIELDS):
        return records
    keys = [column] if column else [k for k in _TOPIC_FIELDS if _describes_aspects(records, k)]
    if column in parsed_columns:
        keys = [k for k in _TOPIC_FIELDS if any(k in a.extras for a in collect_aspects(records))]
    has_lists = any(
        get_topic_key(name) in map(get_topic_key, record.topics)
        for record in records
        for aspect in record.aspects_or_empty
        for name in _parse_names([aspect.category, *map(aspect.extras.get, keys)])
    )
    if column == "none" or not (keys or has_lists):
        logger.info("%s: no topic labels; if a column has them, set topic_column.", source)
        return list(map(exclude_topic_labels, records))
    names = sorted(parsed_columns) or keys or ["category"]
    logger.info("%s: topics from %s.", source, " and ".join(map(quote, names)))
    return [_set_topic_labels(record, keys, has_lists) for record in records]


def exclude_topic_labels(record: Record) -> Record:
    """Return a copy whose topic fields have the prefix `input_`."""
    aspects, dropped = (
        [replace(aspect, extras=_prefix_topic_fields(aspect.extras)) for aspect in group]
        for group in (record.aspects_or_empty, record.dropped)
    )
    columns = _prefix_topic_fields(record.columns)
    return replace(record, columns=columns, aspects=record.aspects and aspects, dropped=dropped)


def _describes_aspects(records: list[Record], key: str) -> bool:
    """Return whether the field `key` labels aspects, rather than whole reviews."""
    values = [[repr(a.extras[key]) for a in r.aspects_or_empty if key in a.extras] for r in records]
    groups = [group for group in values if len(group) > 1]
    is_constant = len(groups) >= _MIN_CONSTANT_TEXTS and all(len(set(g)) == 1 for g in groups)
    names = _parse_names(aspect.extras.get(key) for aspect in collect_aspects(records))
    return bool(names) and (key == "topics" or not (is_constant or len(names) > MAX_CATEGORIES))


def _set_topic_labels(record: Record, keys: list[str], has_lists: bool) -> Record:
    if record.source_annotation == POLARITY_ONLY:  # Its other topics are not known to be absent.
        return exclude_topic_labels(record)
    topics = record.topics if has_lists else ()
    # A table's column is among the record's if all rows of the text have one value in it.
    used_keys = {key for aspect in record.aspects_or_empty for key in aspect.extras}
    used_keys |= {"topics"} if topics else set()
    shared = {key: record.columns.get(key) for key in keys if key not in used_keys}

    def set_topics(aspect: Aspect) -> Aspect:
        names = _parse_names(aspect.extras.get(key, shared.get(key)) for key in keys)
        result = replace(aspect, extras=_prefix_topic_fields(aspect.extras, keys))
        if list(result.topics) != names:
            result.extras["topics"] = names
        return result

    return replace(
        record,
        columns=record.columns if topics else _prefix_topic_fields(record.columns, ["topic"]),
        aspects=record.aspects and list(map(set_topics, record.aspects)),
        dropped=list(map(set_topics, record.dropped)),
    )


def _parse_names(cells: Iterable[Any]) -> list[str]:
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return list(dict.fromkeys(i.strip() for i in items if isinstance(i, str) and i.strip()))


def get_topic_key(topic: str) -> str:
    """Return the normalized name of "name" or "name: description"."""
    return normalize_category(topic.partition(":")[0])


def _prefix_topic_fields(fields: dict[str, Any], kept_keys: Collection[str] = ()) -> dict[str, Any]:
    renamed = {key: f"input_{key}" for key in _TOPIC_FIELDS if key not in kept_keys}
    return {renamed.get(key, key): value for key, value in fields.items()}
