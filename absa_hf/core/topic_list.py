"""Parsing the topic list of a call."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .annotation_schema import normalize_category
from .errors import AbsaError, quote
from .records import OTHER

MAX_TOPICS = 200
MAX_TOPIC_CHARACTERS = 2_000

TopicsArgument = Iterable[Any] | Mapping[str, Any]


class Topic(NamedTuple):
    """A topic's name in the output, and the text that is embedded for it."""

    name: str
    text: str


def parse_topics(topics: TopicsArgument) -> list[Topic]:
    """Parse names, "name: description" strings, or a mapping from names to examples."""
    if isinstance(topics, str) or not isinstance(topics, Iterable):
        raise AbsaError(f"topics must be a list of names, such as ['price'], got {quote(topics)}")
    parsed: dict[str, Topic] = {}
    for item in topics.items() if isinstance(topics, Mapping) else topics:
        topic = _parse_topic(item)
        key = normalize_category(topic.name)
        if key not in ("", OTHER) and parsed.setdefault(key, topic).text != topic.text:
            raise AbsaError(f"topics has {quote(topic.name)} twice, with different descriptions")
        if len(parsed) > MAX_TOPICS:
            raise AbsaError(f"topics has more than {MAX_TOPICS} names; merge some")
    if not parsed:
        raise AbsaError("topics is empty; name at least one topic")
    return list(parsed.values())


def split_topic_list(text: str) -> list[str]:
    """Split comma-separated topics. In one "name: description", commas are part of the text."""
    items = [item.strip() for item in text.split(",") if item.strip()]
    start = next((index for index, item in enumerate(items) if ":" in item), len(items))
    if all(": " in item for item in items[start + 1 :]):
        return items
    if start == 0:
        return [text.strip(", ")]
    raise AbsaError(
        f"in topics, the text after {quote(items[start])} may be its description or more names; "
        'pass each topic separately, as in price "delivery: late, lost parcels"'
    )


def _parse_topic(item: object) -> Topic:
    match item:
        case Topic():
            return item
        case str():
            name, _, description = item.partition(":")
        case (str() as name, str() | None as text):
            description = text or ""
        case (str() as name, [*examples]):
            description = ", ".join(map(str, examples))
        case _:
            raise AbsaError(f"a topic must be a name or 'name: description', got {quote(item)}")
    if description.strip() and not name.strip():
        raise AbsaError(f"the topic {quote(item)} has no name; write 'name: description'")
    if len(name) + len(description) > MAX_TOPIC_CHARACTERS:
        raise AbsaError(
            f"the topic {quote(name)} has more than {MAX_TOPIC_CHARACTERS:,} characters; shorten it"
        )
    text = f"{name}: {description}" if description.strip() else name
    return Topic(" ".join(name.split()), normalize_category(text))
