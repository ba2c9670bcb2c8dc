"""Recognizing a file that holds manual labelling work, which an output must not replace."""

import logging
from contextlib import suppress
from pathlib import Path

from ...core.errors import AbsaError
from ..options import ReadOptions
from ..record_reader import BAD_ROWS, ParsedRow, RecordReader
from ..schema.row_converter import ReadMode
from ..sources import open_source
from .review_columns import find_check_columns, is_checked
from .review_status import ReviewStatus
from .sheet_detection import detect_sheet


def contains_manual_review(path: Path) -> bool:
    """Return whether `path` is a sheet, a tool's export, or predictions with a check or an edit."""
    disabled_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        for encoding in (None, "latin-1", "utf-16"):  # As Excel may have saved it.
            with suppress(AbsaError):
                return _has_reviewed_rows(path, ReadOptions(skip_bad_rows=True, encoding=encoding))
        return False
    finally:
        logging.disable(disabled_level)


def _has_reviewed_rows(path: Path, options: ReadOptions) -> bool:
    source, reader = open_source(path, options), RecordReader(options, ReadMode())
    if detect_sheet(source.shards[0].open()[1], options)[0]:
        return True
    # No command writes an invalid row, so it is the result of an edit.
    return any(map(_is_reviewed, reader.iter_rows(source))) or BAD_ROWS in reader.repair_counts


def _is_reviewed(row: ParsedRow) -> bool:
    columns = row.record.columns
    return (
        row.review_status is not ReviewStatus.UNTRACKED
        or any(aspect.is_corrected for aspect in row.record.aspects_or_empty)
        or any(is_checked(columns[name]) for name in find_check_columns(columns))
    )
