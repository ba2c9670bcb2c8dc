"""Reading the user's topics from names, a list file, or a table of terms and topics."""

import codecs
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import AbsaError, quote
from ..core.records import OTHER
from ..core.topic_list import MAX_TOPICS, Topic, parse_topics, split_topic_list
from .formats.delimited import read_delimited
from .formats.file_io import File, LocatedError, Rows, iter_nonblank_lines
from .formats.registry import SUFFIXES
from .formats.workbook import read_workbook
from .options import ReadOptions
from .schema.cell_parsing import as_number, as_text, is_blank
from .schema.column_aliases import format_names, normalize_column_name

IMPLICIT_TERM = "(implicit)"

_MAX_NAME_LENGTH = _MAX_TERM_LENGTH = 80
_HEADER_SEARCH_LINES = 30
# More examples would dilute the name.
_MAX_TABLE_EXAMPLES = 10

TopicsArgument = str | os.PathLike | Iterable[Any] | Mapping[str, Any]


class TopicTable(NamedTuple):
    """The topic per normalized term, and the rows' non-blank cells besides the generated ones."""

    topics: dict[str, str]
    notes: dict[str, dict[str, Any]]


class GeneratedTable(TopicTable):
    """A table with the counts that `analyze` writes. Its terms are results, not examples."""


def read_topics(argument: TopicsArgument) -> list[Topic]:
    """Read names, one comma-separated string, a mapping from names to examples, or a file."""
    if isinstance(argument, Mapping) or not isinstance(argument, Iterable | os.PathLike):
        return parse_topics(argument)
    values = _to_list(argument)
    if path := find_topics_file(values):
        content = _read_file(path, allow_empty=False)
        with _prefix_errors(path):
            return parse_topics(content if isinstance(content, list) else _group_examples(content))
    match values:
        case [str() as names]:
            return parse_topics(split_topic_list(names))
    return parse_topics(value.strip(", ") if isinstance(value, str) else value for value in values)


def find_topics_file(argument: TopicsArgument) -> Path | None:
    """Return the file that `argument` names, or None if it lists the topics itself."""
    values = [] if isinstance(argument, Mapping) else _to_list(argument)
    for value in (value for value in values if isinstance(value, str)):
        path = Path(os.path.expanduser(value[:1000]))  # noqa: PTH111  It accepts unknown users.
        has_data_suffix = path.suffix.lower() in SUFFIXES
        if has_data_suffix and len(values) > 1:
            raise AbsaError(f"--topics takes names or one file; got {value!r} among several values")
        if len(values) == 1 and os.path.isfile(path):  # noqa: PTH113  It accepts overlong names.
            return path
        if has_data_suffix:
            raise AbsaError(f"the --topics file {value} does not exist")
    return None


def read_topics_file(path: Path, allow_empty: bool = False) -> TopicTable:
    """Read the topic of each term. In a list file, a topic's name and examples are its terms."""
    content = _read_file(path, allow_empty)
    if isinstance(content, TopicTable):
        return content
    lines = [(name.strip(", "), terms) for name, _, terms in (s.partition(":") for s in content)]
    entries = [
        (quote(name), term, name) for name, terms in lines for term in (name, *terms.split(","))
    ]
    with _prefix_errors(path):
        return TopicTable(_collect_examples(entry for entry in entries if entry[2]), {})


def normalize_term(term: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", term).lower().split())[:_MAX_TERM_LENGTH].strip()


def detect_encoding(path: Path) -> str:
    """Return which of Excel's encodings the file has. --encoding applies only to the reviews."""
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if content.decode(errors="ignore").encode() == content else "cp1252"


def _to_list(argument: TopicsArgument) -> list[Any]:
    values = [argument] if isinstance(argument, str | os.PathLike) else argument
    return [os.fspath(value) if isinstance(value, os.PathLike) else value for value in values]


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except AbsaError as error:
        raise AbsaError(f"{path}: {error}") from None


def _read_file(path: Path, allow_empty: bool) -> TopicTable | list[str]:
    """Read a table with the columns term and topic, or the lines of a list of topics."""
    file, options = File.from_path(path, str(path)), ReadOptions(text_column="term")
    with _prefix_errors(path):
        if file.suffix == ".xlsx":
            return _parse_table(read_workbook(file, options), allow_empty)
        options.encoding = detect_encoding(path)
        lines = [line for _, line in iter_nonblank_lines(file, options)]
        # "terms: a topic on contracts" is a line of a list.
        head = [line.lower().partition(":")[0] for line in lines[:_HEADER_SEARCH_LINES]]
        if any("term" in line and "topic" in line for line in head) or (allow_empty and not head):
            return _parse_table(read_delimited(file, options), allow_empty)
        if file.suffix in (".csv", ".tsv") and any(set(line) & set(",;\t") for line in lines):
            raise AbsaError(f"expected the header row term,topic; got {quote(lines[0])}")
        names = [line.strip().strip(", ") for line in lines]
        return [name for name in names if name.lower() not in ("topic", "topics")]


def _group_examples(table: TopicTable) -> dict[str, list[str]]:
    terms: dict[str, list[str]] = defaultdict(list)
    for term, name in table.topics.items():
        terms[name].append(term.removeprefix(IMPLICIT_TERM).strip())
    limit = 0 if isinstance(table, GeneratedTable) else _MAX_TABLE_EXAMPLES
    return {
        name: [term for term in examples if term not in ("", normalize_term(name))][:limit]
        for name, examples in terms.items()
    }


def _parse_table(rows: Rows, allow_empty: bool) -> TopicTable:
    entries, notes, table_type = [], {}, TopicTable
    for location, row in rows:
        if isinstance(row, AbsaError):
            raise LocatedError(location, row)
        names = {normalize_column_name(name): name for name in reversed(row)}
        if not names.keys() >= {"term", "topic"}:
            problem = f"expected the columns term and topic; got {format_names(row)}"
            raise LocatedError(location, problem)
        cells = dict(row)
        term, topic = as_text(cells.pop(names["term"])), as_text(cells.pop(names["topic"]))
        entries.append((location, term.strip() or topic, topic))
        if as_number(cells.get("mentions")) is not None:
            del cells["mentions"]
            table_type = GeneratedTable
        if cells := {name: cell for name, cell in cells.items() if not is_blank(cell)}:
            notes[normalize_term(term)] = cells
    return table_type(_collect_examples(entries, allow_empty), notes)


def _collect_examples(
    entries: Iterable[tuple[str, str, str]], allow_empty: bool = False
) -> dict[str, str]:
    """Validate (location, term, topic) entries, and return the topic per normalized term."""
    examples: dict[str, str] = {}
    names = {"": OTHER, OTHER: OTHER}  # "Food" and "food " are one topic.
    for location, raw_term, name in entries:
        topic = names.setdefault(normalize_term(name), " ".join(name.split())[:_MAX_NAME_LENGTH])
        term = normalize_term(raw_term)
        if term and examples.setdefault(term, topic) != topic:
            both = f"{quote(examples[term])} and {quote(topic)}"
            raise LocatedError(location, f"the term {quote(term)} is in both {both}; keep one")
    if not (examples or allow_empty):
        raise AbsaError("topics is empty; name at least one topic")
    if (count := len(set(examples.values()))) > MAX_TOPICS:
        raise AbsaError(f"topics has {count} names, and the limit is {MAX_TOPICS}; merge some")
    return examples
