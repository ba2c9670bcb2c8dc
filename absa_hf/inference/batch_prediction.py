"""Streaming prediction for a file of any size, in chunks of rows."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from accelerate import PartialState

from ..core.errors import AbsaError
from ..core.language_detection import LANGUAGE_HINT, UNREADABLE
from ..core.predictor import CHUNK_RECORDS, NO_EXTRACTOR_MESSAGE, Predictor
from ..core.records import Record
from ..data.options import ReadOptions
from ..data.record_reader import ParsedRow, RecordReader, align_terms_across_rows, log_repair_counts
from ..data.schema.row_converter import ReadMode
from ..data.sources import Shard, Source, open_source
from .distributed import map_chunks

logger = logging.getLogger(__name__)

_MAX_CHUNK_CHARACTERS = 2_000_000
# One or two flagged texts may be English with many rare names.
_MIN_UNREADABLE_COUNT = 3
_MAX_UNREADABLE_FRACTION = 0.5


def read_rows(data: Any, options: ReadOptions, aspects: Sequence[str] | None) -> Iterator[Record]:
    """Yield one record per row of an in-memory table or list."""
    reader = RecordReader(options, ReadMode(queried_aspects=aspects, keeps_text_column=True))
    yield from chain.from_iterable(split_chunks(reader.iter_rows(open_source(data, options))))
    log_repair_counts(reader.repair_counts)


@dataclass
class PredictionJob:
    """Rows to predict. If `aspects` is set, it replaces the aspects of every row."""

    predictor: Predictor
    source: Source
    options: ReadOptions
    aspects: Sequence[str] | None = None

    def predict_rows(self, state: PartialState) -> Iterator[dict[str, Any]]:
        """Yield each row's prediction, in input order, on every process."""
        repair_counts: Counter[str] = Counter()
        errors: list[AbsaError] = []
        # Chunks are assigned round-robin, and all processes must finish a round before an error.
        chunks = _iter_until_error(self.read_chunks(self.source.shards, repair_counts), errors)
        for _, predictions in map_chunks(self.predictor.predict, chunks, state):
            yield from (record.to_dict() for record in predictions)
        if errors:
            raise errors[0]
        log_repair_counts(repair_counts)

    def read_chunks(
        self, shards: list[Shard], repair_counts: Counter[str]
    ) -> Iterator[list[Record]]:
        """Yield the records of `shards`. An invalid row raises after the rows before it."""
        reader = RecordReader(
            self.options, ReadMode(queried_aspects=self.aspects, keeps_text_column=True)
        )
        errors: list[AbsaError] = []
        rows = validate_rows(
            self.predictor, chain.from_iterable(map(reader.iter_shard_rows, shards))
        )
        for index, chunk in enumerate(split_chunks(_iter_until_error(rows, errors))):
            if not index:
                check_language(self.predictor, chunk, shards[0].name)
            yield chunk
        if errors:
            raise errors[0]
        repair_counts.update(reader.repair_counts)


def count_unreadable(predictions: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield `predictions` unchanged, and then log how many are flagged as unreadable."""
    count = 0
    for row in predictions:
        count += row.get(UNREADABLE) is True
        yield row
    warn_unreadable(count)


def warn_unreadable(count: int) -> None:
    if count:
        logger.warning("The model cannot read %s text(s); %s.", f"{count:,}", LANGUAGE_HINT)


def check_language(predictor: Predictor, records: list[Record], name: str) -> None:
    """Raise `AbsaError` if most of the first chunk is in an unsupported language."""
    count = sum(predictor.detect_unreadable(records))
    is_majority = count >= _MIN_UNREADABLE_COUNT and count > _MAX_UNREADABLE_FRACTION * len(records)
    if is_majority and predictor.processor.trained_on_foreign is False:
        raise AbsaError(
            f"{name}: the model cannot read the language of {count:,} of the first "
            f"{len(records):,} texts; {LANGUAGE_HINT}"
        )


def validate_rows(predictor: Predictor, rows: Iterator[ParsedRow]) -> Iterator[ParsedRow]:
    for row in rows:
        if not predictor.can_predict(row.record):
            raise AbsaError(f"{row.location}: {NO_EXTRACTOR_MESSAGE}")
        yield row


def _iter_until_error(items: Iterator[Any], errors: list[AbsaError]) -> Iterator[Any]:
    try:
        yield from items
    except AbsaError as error:
        errors.append(error)


def split_chunks(rows: Iterable[ParsedRow]) -> Iterator[list[Record]]:
    chunk: list[ParsedRow] = []
    character_count = 0
    for row in rows:
        text = row.record.text
        if len(chunk) >= CHUNK_RECORDS or character_count >= _MAX_CHUNK_CHARACTERS:
            # The rows of a text stay together, since repeated terms are aligned across them.
            continues_text = row.has_unaligned_term and text == chunk[-1].record.text
            if not continues_text or len(chunk) >= 8 * CHUNK_RECORDS:
                yield _align_records(chunk)
                chunk, character_count = [], 0
        chunk.append(row)
        character_count += len(text)
    if chunk:
        yield _align_records(chunk)


def _align_records(chunk: list[ParsedRow]) -> list[Record]:
    align_terms_across_rows(chunk)
    return [row.record for row in chunk]
