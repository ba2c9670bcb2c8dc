"""The candidate texts for `absa suggest`."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError, format_suggestion, quote
from ..core.records import Record
from ..core.segmentation import get_text_key
from ..data.options import ReadOptions
from ..data.record_reader import ParsedRow, RecordReader
from ..data.review.review_columns import SOURCE_ROW
from ..data.schema.row_converter import ReadMode
from ..data.sources import Source, check_options_apply, open_source

logger = logging.getLogger(__name__)

_MAX_TEXT_LENGTH = 30_000  # Just under Excel's limit per cell.


def read_text_keys(files: Any, options: ReadOptions) -> set[str]:
    """Return the keys of the texts in `files`, whose column names may differ from the pool's."""
    keys: set[str] = set()
    defaults = ReadOptions(skip_bad_rows=options.skip_bad_rows)
    pool_options = replace(defaults, text_column=options.text_column, encoding=options.encoding)
    is_list = isinstance(files, list | tuple) and not any(isinstance(f, dict) for f in files)
    for file in files if is_list else [files]:
        try:
            keys |= _read_file_keys(file, defaults)
        except AbsaError:
            keys |= _read_file_keys(file, pool_options)
    return keys


def read_pool(
    source: Source, options: ReadOptions, excluded_keys: set[str], size: int, counts: Counter[str]
) -> list[ParsedRow]:
    """Return up to `size` rows with distinct texts, sampled by hash so that order has no effect."""
    check_options_apply([source], options)
    reader = RecordReader(options, ReadMode())
    all_hashes, labelled_hashes = set(), set()

    def iter_candidates() -> Iterator[tuple[bytes, ParsedRow]]:
        for row in reader.iter_rows(source):
            key = get_text_key(row.record.text)
            digest = sha256(key.encode("utf-8", "replace")).digest()[:12]
            if any(aspect.gold for aspect in row.record.aspects_or_empty):
                labelled_hashes.add(digest)
            if not key or digest in all_hashes:
                continue
            all_hashes.add(digest)
            if key in excluded_keys:
                counts["texts skipped as labelled already"] += 1
            elif len(row.record.text) > _MAX_TEXT_LENGTH:
                counts[f"texts of over {_MAX_TEXT_LENGTH:,} characters skipped"] += 1
            else:
                yield digest, row

    sample = heapq.nsmallest(size, iter_candidates(), lambda c: (c[0] in labelled_hashes, c[0]))
    counts.update(reader.repair_counts)
    if not sample:
        raise AbsaError(f"{source.name} has no text that is not labelled already; pass other texts")
    if len(sample) == size < len(all_hashes):
        logger.info("Selecting from %s of the %s texts.", f"{size:,}", f"{len(all_hashes):,}")
    if unlabelled := [row for digest, row in sample if digest not in labelled_hashes]:
        counts[f"texts skipped as labelled in {source.name}"] = len(labelled_hashes)
        return unlabelled
    logger.warning("Every text in %s has labels already. They are ignored.", source.name)
    return [row for _, row in sample]


def create_candidates(rows: list[ParsedRow], keep_columns: Sequence[str]) -> list[Record]:
    """Return records with only a text, its location and `keep_columns`, since tasks are shared."""
    names = list(dict.fromkeys(str(name) for row in rows for name in row.record.columns))
    if missing := [name for name in keep_columns if name not in names]:
        hint = format_suggestion(missing[0], names)
        raise AbsaError(f"keep_columns has {quote(missing[0])}, which is not a column{hint}")
    return [
        Record(
            row.record.text,
            columns={
                SOURCE_ROW: Path(row.location).name,  # Without the file's directories.
                **{name: row.record.columns.get(name) for name in keep_columns},
            },
        )
        for row in rows
    ]


def _read_file_keys(file: object, options: ReadOptions) -> set[str]:
    source = open_source(file, options)
    for shard in source.shards:
        shard.logs_schema = False  # Its aspects are not read, and would be reported as missing.
    rows = RecordReader(options, ReadMode(queried_aspects=())).iter_rows(source)
    return {get_text_key(row.record.text) for row in rows}
