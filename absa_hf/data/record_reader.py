"""Reading a source's rows as validated records."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..core.alignment import align_terms
from ..core.errors import AbsaError
from ..core.records import Aspect, Record, merge_opinions
from ..utils.formatting import to_printable
from .formats.file_io import LocatedError, Row, peek_rows
from .options import ReadOptions
from .review.adapters import adapt_rows, apply_stored_hashes, rename_check_columns
from .review.review_status import ReviewStatus, SourceRow
from .schema.file_schema import Schema
from .schema.inference import add_topic_column, has_new_evidence, infer_schema, require_labels
from .schema.row_converter import ReadMode, convert
from .schema.sample import Sample
from .sources import Shard, Source

logger = logging.getLogger(__name__)

BAD_ROWS = "bad rows set aside"
UNLABELLED_TASKS = ReviewStatus.UNLABELLED.value
SAMPLE_ROWS = 1_000

_SKIP_HINT = "(skip_bad_rows skips such rows)"
_ASPECT_FIELDS = ("term", "start", "end", "ordinal", "label", "gold_label", "scores")


@dataclass(slots=True)
class ParsedRow:
    """One row as a record. `location` names its file and its line."""

    location: str
    record: Record
    is_partial: bool  # Other rows may hold more aspects of the same text.
    has_unaligned_term: bool  # The row has nothing that selects an occurrence of its term.
    review_status: ReviewStatus

    @property
    def is_unlabelled_task(self) -> bool:
        return self.review_status.is_excluded and self.record.aspects is None


class RecordReader:
    """Reads a source row by row, and counts in `repair_counts` what it repairs or skips.

    Each file's schema is inferred from its first `sample_rows` rows, or from all if that is None,
    and is stored in `schemas` under the file's name.
    """

    def __init__(
        self, options: ReadOptions, mode: ReadMode, sample_rows: int | None = SAMPLE_ROWS
    ) -> None:
        self.options = options
        self.mode = mode
        self.sample_rows = sample_rows
        self.repair_counts: Counter[str] = Counter()
        self.schemas: dict[str, Schema] = {}
        self.column_names: list[str] = []
        self._descriptions: set[str] = set()

    def iter_rows(self, source: Source) -> Iterator[ParsedRow]:
        for shard in source.shards:
            yield from self.iter_shard_rows(shard)

    def iter_shard_rows(self, shard: Shard) -> Iterator[ParsedRow]:
        """Read one file. An error names the file and the row."""
        try:
            yield from self._iter_rows(shard)
        except AbsaError as error:
            separator = "," if isinstance(error, LocatedError) else ":"
            raise AbsaError(f"{shard.name}{separator} {error}") from None

    def reject(self, location: str, error: object) -> None:
        """Skip a bad row if `skip_bad_rows` is set, and otherwise raise."""
        if not self.options.skip_bad_rows:
            raise AbsaError(f"{location}: {error} {_SKIP_HINT}")
        self.repair_counts[BAD_ROWS] += 1
        logger.warning("Skipped %s", to_printable(f"{location}: {error}"))

    def _iter_rows(self, shard: Shard) -> Iterator[ParsedRow]:
        title, raw_rows = shard.open()
        options = self.options.clear_columns() if title else self.options
        head, rows = peek_rows(adapt_rows(raw_rows, self.options), self.sample_rows)
        sample = Sample(head)
        schema = self._infer_schema(shard, title, sample, options) if head else None
        for index, (location, row) in enumerate(rows):
            try:
                if isinstance(row, AbsaError):
                    raise row
                # A streamed file must read as it would if all of it were the sample.
                is_late = self.sample_rows and index >= self.sample_rows
                if not schema or (is_late and has_new_evidence(row, schema, sample, options)):
                    extended_sample = Sample([*sample.rows, row])
                    schema = self._infer_schema(shard, title, extended_sample, options)
                    sample = extended_sample
                parsed_row = self._parse_row(f"{shard.name}, {location}", row, schema)
            except AbsaError as error:
                if not options.skip_bad_rows:
                    raise LocatedError(location, f"{error} {_SKIP_HINT}") from None
                self.reject(f"{shard.name}, {location}", error)
            else:
                yield parsed_row

    def _infer_schema(
        self, shard: Shard, title: str | None, sample: Sample, options: ReadOptions
    ) -> Schema:
        schema = infer_schema(sample, options, is_text_only=self.mode.queried_aspects is not None)
        if self.mode.labelled:
            schema = add_topic_column(require_labels(schema, sample, options), sample, options)
        if isinstance(first_row := sample.rows[0], SourceRow):
            schema = replace(schema, source_columns=first_row.source_columns)
        self.schemas[shard.name] = schema = replace(schema, format_title=title)
        self.column_names = self.column_names or sample.names
        description = schema.describe()
        if shard.logs_schema and description not in self._descriptions:
            self._descriptions.add(description)
            logger.info("%s", to_printable(f"{shard.name}: {description}."))
        return schema

    def _parse_row(self, location: str, row: Row, schema: Schema) -> ParsedRow:
        status, group_id = ReviewStatus.UNTRACKED, None
        if isinstance(row, SourceRow):
            status, group_id = row.status, row.group_id
        record, fields = convert(row, schema, self.mode, self.repair_counts, not status.is_excluded)
        record.group_id = group_id
        status = apply_stored_hashes(record, status)
        if self.mode.keeps_text_column and not self.mode.labelled:  # The input of a prediction.
            rename_check_columns(record)
        is_partial, has_unaligned_term = fields is not None, False
        for item in fields or ():
            has_unaligned_term = item["start"] is item["ordinal"] is item.get("opinions") is None
        for aspect in record.aspects or ():
            # Predictions have one row per input row, which may have held only one aspect.
            is_partial |= aspect.prediction is not None or aspect.is_corrected
        return ParsedRow(location, record, is_partial, has_unaligned_term, status)


def log_repair_counts(repair_counts: Counter[str]) -> None:
    for description, count in (+repair_counts).items():
        logger.info("%s %s", f"{count:,}", description)


def align_terms_across_rows(rows: Iterable[ParsedRow]) -> None:
    """Assign a term's occurrences, in order, to the rows that name it for the same text."""
    aspects_by_text: dict[str, list[Aspect]] = defaultdict(list)
    for row in rows:
        if row.has_unaligned_term:
            aspects_by_text[row.record.text] += row.record.aspects_or_empty
    for text, aspects in aspects_by_text.items():
        if len(aspects) > 1:
            align_terms(text, aspects)


def merge_rows(rows: Iterable[ParsedRow]) -> list[Record]:
    """Merge the rows of each text, from a table with one row per aspect, into one record.

    A repeated aspect starts another record: it belongs to a duplicate of the text.
    """
    groups: list[list[Record]] = []
    groups_by_text: dict[tuple, list[list[Record]]] = defaultdict(list)
    aspect_counts: Counter[tuple] = Counter()
    for row in rows:
        record = row.record
        if not row.is_partial:
            groups.append([record])
            continue
        text_key = record.text, record.group_id
        aspect_keys = list(map(get_aspect_key, record.aspects_or_empty)) or [()]
        keys = [(text_key, key) for key in aspect_keys]
        index = max(aspect_counts[key] for key in keys)
        if index == len(groups_by_text[text_key]):
            groups.append([])
            groups_by_text[text_key].append(groups[-1])
        groups_by_text[text_key][index].append(record)
        for key in keys:
            aspect_counts[key] = index + 1
    return [group[0] if len(group) == 1 else _merge_records(group) for group in groups]


def get_aspect_key(aspect: Aspect) -> tuple:
    """Return what distinguishes `aspect` from the other aspects of its text."""
    key = aspect.term, aspect.span, aspect.topics
    if aspect.opinions is None and aspect.category is None:
        return key
    # In tuples, one span may have two labels, and one row per opinion.
    opinions = tuple((opinion.term, opinion.span) for opinion in aspect.opinions or ())
    return *key, aspect.category, aspect.gold or aspect.label, opinions


def _merge_records(records: list[Record]) -> Record:
    shared_columns = {
        name: value
        for name, value in records[0].columns.items()
        if all(record.columns.get(name) == value for record in records)
    }
    aspects = []
    for record in records:
        # A column that differs between the rows describes the aspect.
        extras = {
            f"input_{name}" if name in ("category", "opinions") else name: value
            for name, value in record.columns.items()
            if name not in shared_columns and name not in _ASPECT_FIELDS
        }
        aspects += [replace(a, extras=extras | a.extras) for a in record.aspects_or_empty]
    return replace(records[0], aspects=merge_opinions(aspects), columns=shared_columns)
