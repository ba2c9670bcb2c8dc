"""The generated table of terms and topics."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.records import OTHER
from ...data.topic_files import GeneratedTable, detect_encoding, read_topics_file
from .term_normalization import sort_by_count


def has_generated_header(path: Path) -> bool:
    """Return whether the first line has no added column name or title."""
    first_line = path.read_text(detect_encoding(path), errors="replace").partition("\n")[0]
    return set(re.findall(r"\w+", first_line.lower())) <= {"term", "topic", "mentions"}


def has_generated_columns(path: Path) -> bool:
    """Return whether the table has the mention counts that `create_topic_rows` adds."""
    return isinstance(read_topics_file(path), GeneratedTable)


def create_topic_rows(topics: Mapping[str, str], counts: Counter[str]) -> list[dict[str, Any]]:
    """Return a row per term, grouped by topic with the largest topic first."""
    sizes: Counter[str] = Counter()
    for term, topic in topics.items():
        sizes[topic] += counts[term]
    terms = sort_by_count(Counter({term: counts[term] for term in topics}))
    terms.sort(key=lambda term: (topics[term] == OTHER, -sizes[topics[term]], topics[term]))
    return [{"term": term, "topic": topics[term], "mentions": counts[term]} for term in terms]
