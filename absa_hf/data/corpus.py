"""Complete datasets in memory, with one spelling per gold label."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.alignment import align_terms
from ..core.annotation_schema import NOT_MENTIONED
from ..core.errors import AbsaError, quote
from ..core.records import Aspect, Record, collect_aspects
from .formats.registry import SUFFIXES
from .labels import LabelScheme
from .options import ReadOptions
from .record_reader import ParsedRow, RecordReader, align_terms_across_rows, merge_rows
from .review.gold_labels import resolve_empty_tasks, resolve_predictions, select_reviewed_rows
from .review.review_status import POLARITY_ONLY, ReviewStatus
from .schema.column_aliases import create_missing_column_error
from .schema.file_schema import Schema
from .schema.row_converter import ReadMode
from .sources import Source, check_options_apply, open_source
from .topic_labels import resolve_topic_labels

MAX_CATEGORIES = 100
_LABELLED = ReadMode(labelled=True)


class NoLabelsError(AbsaError):
    """The data has aspects, and none of them has a label."""


@dataclass
class Corpus:
    """Records, with counts of what was repaired or dropped in reading them."""

    name: str
    records: list[Record]
    repair_counts: Counter[str] = field(default_factory=Counter)
    # Each gold label as it is written, with the location of its first occurrence.
    label_locations: dict[str, str] = field(default_factory=dict)
    absent_label: str = NOT_MENTIONED
    schemas: dict[str, Schema] = field(default_factory=dict)

    @property
    def aspect_count(self) -> int:
        return sum(len(record.aspects_or_empty) for record in self.records)


def load_records(data: Any, split: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """Read data of any supported format as records.

    Args:
        data: A file, a directory of shards, a benchmark's name, a Hub dataset's id, a `Dataset`, a
            DataFrame, or a list of rows or of `Path`s.
        split: The split of a named dataset. By default it is the test split.
        options: A recipe's keys for reading, such as `text_column` and `drop_labels`.

    Example:
        >>> aspect = load_records("sample", "train")[0]["aspects"][0]
        >>> aspect["term"], aspect["start"], aspect["end"], aspect["label"]
        ('pasta', 10, 15, 'positive')
    """
    read_options = ReadOptions(**options)
    source = open_source(data, read_options, split)
    [corpus], _ = load_corpora([source], read_options, need_labels=False)
    return [record.to_dict() for record in corpus.records]


def load_corpora(
    sources: list[Source],
    options: ReadOptions,
    known_labels: list[str] | None = None,
    need_labels: bool = True,
    mode: ReadMode = _LABELLED,
) -> tuple[list[Corpus], list[str]]:
    """Return a corpus per source, under one label scheme, and the label set."""
    check_options_apply(sources, options)
    corpora = [read_corpus(source, options, need_labels, mode) for source in sources]
    return corpora, resolve_labels(corpora, sources, options, known_labels, need_labels)


def read_corpus(
    source: Source, options: ReadOptions, need_labels: bool = True, mode: ReadMode = _LABELLED
) -> Corpus:
    """Return the records of `source`, with their labels as they are written."""
    reader = RecordReader(options, mode, sample_rows=None)
    rows = []
    for shard in source.shards:
        shard_rows = list(reader.iter_shard_rows(shard))
        resolve_predictions(shard_rows, options.trust_predictions, reader.repair_counts)
        rows += shard_rows
    if not rows:
        raise AbsaError(f"{source.name} holds no rows of data")
    rows = resolve_empty_tasks(rows, options.trust_predictions)
    rows = select_reviewed_rows(source.name, rows, need_labels, reader.repair_counts)
    if need_labels:
        _validate_has_labels(source.name, rows, reader)
        rows = _reject_unlabelled_rows(rows, reader)
    locations: dict[str, str] = {}
    for row in rows:
        for aspect in row.record.aspects_or_empty:
            if aspect.gold is not None:
                locations.setdefault(aspect.gold, row.location)
    align_terms_across_rows(rows)
    records = merge_rows(rows)
    partial_texts = {row.record.text for row in rows if row.review_status is ReviewStatus.PARTIAL}
    for record in records:
        if record.text in partial_texts:
            record.source_annotation = POLARITY_ONLY
    if need_labels:
        columns = {schema.file_columns.get("topic", "") for schema in reader.schemas.values()}
        records = resolve_topic_labels(records, options.topic_column, source.name, columns - {""})
    return Corpus(source.name, records, reader.repair_counts, locations, schemas=reader.schemas)


def resolve_labels(
    corpora: list[Corpus],
    sources: list[Source],
    options: ReadOptions,
    known_labels: list[str] | None = None,
    need_labels: bool = True,
) -> list[str]:
    """Rename, drop and add gold labels according to `options`, and return the label set."""
    if options.drop_labels is None:
        conventional_drops = {label for source in sources for label in source.drop_labels}
        kept = known_labels or options.labels or []
        options = replace(options, drop_labels=sorted(conventional_drops.difference(kept)))
    locations = {k: v for corpus in reversed(corpora) for k, v in corpus.label_locations.items()}
    scheme = LabelScheme(locations, options, known_labels)
    names = {label: scheme.name(label) for label in locations}
    for corpus in corpora:
        _rename_labels(corpus, names, scheme.dropped)
        if need_labels and not corpus.aspect_count:
            raise AbsaError(
                f"{corpus.name} has no labelled aspects left with drop_labels={options.drop_labels}"
            )
    if options.absent_label is None:
        return scheme.labels
    absent = scheme.name(options.absent_label)
    if known_labels and absent not in known_labels:
        raise AbsaError(
            f"absent_label={quote(absent)} is not among the model's labels, {known_labels}"
        )
    _add_absent_categories(corpora, absent)
    return list(dict.fromkeys([*scheme.labels, absent]))


def _validate_has_labels(name: str, rows: list[ParsedRow], reader: RecordReader) -> None:
    if all(row.record.aspects is None for row in rows):
        text = rows[0].record.text
        if " " not in text and text.lower().endswith(tuple(SUFFIXES)):
            raise AbsaError(
                f"a list of strings is read as texts, and {quote(text)} looks like a file name; "
                "pass each file as a pathlib.Path"
            )
        raise AbsaError(f"{name}: {create_missing_column_error('aspect', reader.column_names)}")
    aspects = collect_aspects([row.record for row in rows])
    if count := sum(aspect.gold is None and bool(aspect.prediction) for aspect in aspects):
        raise AbsaError(
            f"{name} has a model's predictions and no gold labels for {count:,} of its "
            f"{len(aspects):,} aspects; add a column 'checked' with yes in the rows that you have "
            "reviewed or, if all are correct, set trust_predictions"
        )
    if aspects and all(aspect.gold is None for aspect in aspects):
        error = create_missing_column_error(
            "label", reader.column_names, reader.options.label_column
        )
        raise NoLabelsError(f"{name}: no aspect has a label: {error}")


def _reject_unlabelled_rows(rows: list[ParsedRow], reader: RecordReader) -> list[ParsedRow]:
    kept = []
    for row in rows:
        if row.record.aspects is None:
            reader.reject(row.location, "the row has no 'aspects'; list them, or write []")
        elif terms := [aspect.term for aspect in row.record.aspects if aspect.gold is None]:
            hint = "add a label or remove the aspect"
            reader.reject(row.location, f"the aspect {quote(terms[0])} has no label; {hint}")
        else:
            kept.append(row)
    return kept


def _rename_labels(corpus: Corpus, names: dict[str, str], dropped: set[str]) -> None:
    for record in corpus.records:
        for aspect in record.aspects_or_empty:
            if aspect.gold is not None:
                aspect.gold = names[aspect.gold]
                if aspect.gold in dropped:
                    corpus.repair_counts[f"aspects dropped as {aspect.gold!r}"] += 1
        aspects = record.aspects_or_empty
        if any(aspect.gold in dropped for aspect in aspects):
            record.dropped = [aspect for aspect in aspects if aspect.gold in dropped]
            record.aspects = [aspect for aspect in aspects if aspect.gold not in dropped]


def _get_category_key(aspect: Aspect) -> str:
    return (aspect.category or aspect.term).casefold()


def _add_absent_categories(corpora: list[Corpus], label: str) -> None:
    """Label, in every text, each category of the first corpus that the text doesn't list."""
    categories: dict[str, Aspect] = {}
    for aspect in collect_aspects(corpora[0].records):
        key = _get_category_key(aspect)
        # Where a category's name occurs in a text, its term has that text's letter case.
        if key and (aspect.span is None or key not in categories):
            categories[key] = aspect
    if len(categories) > MAX_CATEGORIES:
        raise AbsaError(
            f"absent_label is for a fixed list of up to {MAX_CATEGORIES} categories, and "
            f"{corpora[0].name} has {len(categories):,} distinct aspects; check aspect_column"
        )
    for corpus in corpora:
        corpus.absent_label = label
        for record in corpus.records:
            if record.source_annotation == POLARITY_ONLY:
                continue
            present = set(map(_get_category_key, (*record.aspects_or_empty, *record.dropped)))
            absent = [
                Aspect(known.category or known.term, category=known.category, gold=label)
                for key, known in sorted(categories.items())
                if key not in present
            ]
            align_terms(record.text, absent)
            record.aspects = record.aspects_or_empty + absent
            corpus.repair_counts[f"aspects added as {label!r}"] += len(absent)
