"""Labelled records as two flat tables: reviews, and the mentions in them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..core.annotation_schema import NOT_MENTIONED
from ..core.errors import AbsaError
from ..core.language_detection import LANGUAGE_HINT, UNREADABLE, has_unreadable_flag
from ..core.records import Aspect, Record
from ..core.segmentation import Span, overlaps
from ..data.labels import LabelScheme, normalize_label
from ..data.options import ReadOptions
from ..data.record_reader import (
    UNLABELLED_TASKS,
    ParsedRow,
    RecordReader,
    get_aspect_key,
    log_repair_counts,
)
from ..data.schema.row_converter import ReadMode
from ..data.sources import Source
from .non_answers import is_non_answer
from .pages.snippets import select_evidence_span
from .sections import restrict_to_sections

# The keys that `analyze` adds to an aspect: the topic before any edit, and the issue within it.
MODEL_TOPIC, ISSUE = "model_topic", "issue"
MAX_LABELS = 20
_MAX_RAW_LABELS = 1_000
_MENTION_COLUMNS = (
    *("review", "position", "term", "category", "label", "score", "span", "opinions"),
    *("topic", MODEL_TOPIC, ISSUE),
)
_BLANK, _NON_ANSWER = "blank", "non-answer"


@dataclass
class Reviews:
    """`rows` has each review's other columns. A mention's `review` is an index into both lists.

    A mention's `term` is empty if it is implicit and has no category, and its `opinions` are
    (term, span) pairs. Its `position` is the indices of its input row and of its aspect.
    A statement with several topics is one mention per topic, and these share a `statement` id.
    `TopicAssigner` fills in `normalized_term` and `topic`, and the last two fields. Blank texts,
    unreadable texts and non-answers are only counted.
    """

    name: str
    texts: list[str]
    rows: list[dict[str, Any]]
    mentions: pd.DataFrame
    blank_count: int
    unreadable_count: int
    non_answer_count: int
    catch_all_topics: frozenset[str] = frozenset()
    is_grouped_by_spelling: bool = False


def read_reviews(source: Source, options: ReadOptions) -> Reviews:
    """Read predictions or labelled data."""
    reader = RecordReader(options, ReadMode(labelled=True))
    reviews = collect_reviews(source.name, _iter_labelled_rows(reader, source), options)
    log_repair_counts(reader.repair_counts)
    return reviews


def collect_reviews(name: str, parsed_rows: Iterable[ParsedRow], options: ReadOptions) -> Reviews:
    texts: list[str] = []
    rows: list[dict[str, Any]] = []
    mentions: list[tuple] = []
    indices: dict[int, int] = {}
    label_locations: dict[str, str] = {}
    skipped: Counter[str] = Counter()
    for row_index, (row, review_id) in enumerate(_iter_review_ids(parsed_rows)):
        if reason := _get_skip_reason(row.record):
            skipped[reason] += review_id == row_index
            continue
        if (review_index := indices.setdefault(review_id, len(texts))) == len(texts):
            texts.append(row.record.text)
            rows.append(row.record.columns)
        for index, aspect in enumerate(row.record.aspects_or_empty):
            if aspect.label != NOT_MENTIONED:
                label_locations.setdefault(str(aspect.label), row.location)
                mentions.append(_create_mention(review_index, (row_index, index), aspect))
        if len(label_locations) > _MAX_RAW_LABELS:
            raise _create_label_count_error(name, len(label_locations))
    if skipped[UNREADABLE] and not texts:
        raise AbsaError(f"the model could read no text of {name}; {LANGUAGE_HINT}")
    table = pd.DataFrame(mentions, columns=_MENTION_COLUMNS, dtype=object)
    table = table.astype({"review": int, "score": float})
    table["label"] = table["label"].map(_resolve_labels(label_locations, options))
    table = table.dropna(subset="label").sort_values("review", kind="stable", ignore_index=True)
    if table.empty:
        raise AbsaError(f"{name} has no aspects to report on")
    if (label_count := table["label"].nunique()) > MAX_LABELS:
        raise _create_label_count_error(name, label_count)
    table["statement"] = _identify_statements(table)
    counts = skipped[_BLANK], skipped[UNREADABLE], skipped[_NON_ANSWER]
    return Reviews(name, texts, rows, table, *counts)


def _get_skip_reason(record: Record) -> str | None:
    if not record.text.strip():
        return _BLANK
    has_gold_label = any(aspect.gold for aspect in record.aspects_or_empty)
    if not has_gold_label and is_non_answer(record.text):
        return _NON_ANSWER
    return UNREADABLE if has_unreadable_flag(record) else None


def _iter_labelled_rows(reader: RecordReader, source: Source) -> Iterator[ParsedRow]:
    for row in reader.iter_rows(source):
        aspects = row.record.aspects
        is_labelled = aspects is not None and all(aspect.label for aspect in aspects)
        if row.is_unlabelled_task:
            reader.repair_counts[UNLABELLED_TASKS] += 1
        elif aspects and all(map(_is_raw_prediction, aspects)):
            yield replace(row, record=restrict_to_sections(row.record))
        elif is_labelled or has_unreadable_flag(row.record):
            yield row
        else:
            reader.reject(row.location, "report needs labelled aspects; absa analyze predicts them")


def _is_raw_prediction(aspect: Aspect) -> bool:
    """Return whether neither a person nor `analyze`, which adds `ISSUE`, has processed `aspect`."""
    return bool(aspect.prediction) and not aspect.gold and ISSUE not in aspect.extras


def _iter_review_ids(rows: Iterable[ParsedRow]) -> Iterator[tuple[ParsedRow, int]]:
    """Yield each row with the index of its review's first row.

    A review's rows have distinct aspects. They are consecutive or, as in a sorted table, equal in
    all other columns.
    """
    ids_by_identity: dict[int, list[int]] = defaultdict(list)
    key_counts: Counter[tuple] = Counter()
    previous_text, previous_id, review_keys = None, 0, set[tuple]()
    for review_id, row in enumerate(rows):
        record = row.record
        keys = {(get_aspect_key(a), a.span or a.label) for a in record.aspects_or_empty}
        if row.is_partial and keys:
            identity = hash((record.text, repr(record.columns)))
            ids = ids_by_identity[identity]
            # The n-th occurrence of an aspect belongs to the n-th copy of the review.
            index = max(key_counts[identity, key] for key in keys)
            if index == len(ids):
                continues = record.text == previous_text and review_keys.isdisjoint(keys)
                ids.append(previous_id if continues else review_id)
            for key in keys:
                key_counts[identity, key] = index + 1
            review_id = ids[index]
        review_keys = review_keys | keys if review_id == previous_id else keys
        previous_text, previous_id = record.text, review_id
        yield row, review_id


def _create_mention(review_index: int, position: tuple[int, int], aspect: Aspect) -> tuple:
    score = aspect.prediction.score if aspect.prediction else None
    opinions = tuple((opinion.term, opinion.span) for opinion in aspect.opinions or ())
    fields = aspect.term, aspect.category, str(aspect.label), score, select_evidence_span(aspect)
    topic, model_topic, issue = (
        name if isinstance(name := aspect.extras.get(key), str) and name else None
        for key in ("topic", MODEL_TOPIC, ISSUE)
    )
    return review_index, position, *fields, opinions, topic, model_topic or topic, issue


def _identify_statements(mentions: pd.DataFrame) -> list[int]:
    """Return an id per mention. Those with a topic share it if their label and evidence do."""
    statement_ids: list[int] = []
    evidence_by_group: dict[tuple, list[tuple[int, Span]]] = defaultdict(list)
    rows = mentions[["review", "category", "label", "span", "opinions", "topic"]].to_numpy()
    for index, (review, category, label, term_span, opinions, topic) in enumerate(rows):
        spans = [term_span] if term_span else [span for _, span in opinions if span]
        evidence = evidence_by_group[review, category, label] if topic else []
        overlapping = (statement_id for statement_id, span in evidence if overlaps(span, spans))
        statement_ids.append(next(overlapping, index))
        evidence += [(statement_ids[-1], span) for span in spans]
    return statement_ids


def _resolve_labels(locations: dict[str, str], options: ReadOptions) -> dict[str, str]:
    """Map each raw label that is not dropped to its name. Without `labels`, any set is valid."""
    renames = {normalize_label(old): new for old, new in (options.label_map or {}).items()}
    labels: list[str | int] = [
        renames.get(label, label) for label in map(normalize_label, locations)
    ]
    scheme = LabelScheme(locations, replace(options, labels=options.labels or labels))
    names = {label: scheme.name(label) for label in locations}
    return {label: name for label, name in names.items() if name not in scheme.dropped}


def _create_label_count_error(name: str, count: int) -> AbsaError:
    return AbsaError(
        f"{name} has {count:,} or more distinct labels, and a report shows up to {MAX_LABELS} "
        "labels; check label_column"
    )
