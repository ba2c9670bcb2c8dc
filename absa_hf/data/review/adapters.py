"""The record reader's entry points to the adapters of sheets and labelling tools."""

import re
from collections.abc import Callable
from functools import lru_cache

from ...core.errors import AbsaError
from ...core.records import Aspect, Prediction, Record
from ..formats.file_io import Row, Rows, peek_rows
from ..options import ReadOptions
from ..schema.cell_parsing import is_blank
from ..schema.token_rows import convert_token_row
from .argilla import adapt_argilla_record
from .label_studio import adapt_label_studio_task, merge_annotations
from .review_columns import (
    MODEL_SAID,
    PREDICTION_HASH,
    PREDICTION_HASH_VALUE,
    find_check_columns,
    hash_spans,
    is_changed,
)
from .review_status import ReviewStatus
from .sheet_reader import merge_sheet
from .span_tasks import adapt_doccano_task, adapt_prodigy_task

Adapter = Callable[[Row, ReadOptions], Row | None]

# An adapter is tried on the rows that have a column of its pattern. It returns None to decline.
_ADAPTERS: dict[str, Adapter] = {
    "data": adapt_label_studio_task,
    r"responses|.+(\.responses|[.-]suggestion).*": adapt_argilla_record,
    "_task_hash|answer": adapt_prodigy_task,
    "label|entities|annotation_approver": adapt_doccano_task,
    "tokens?|Tokens|words|raw_words": lambda row, _: convert_token_row(row),
}


def adapt_rows(rows: Rows, options: ReadOptions) -> Rows:
    """Convert the rows of a sheet, a tool's export or tokenized text. Other rows pass through."""
    for location, row in merge_sheet(merge_annotations(_restore_hash_column(rows)), options):
        if type(row) is dict and (adapters := _select_adapters(tuple(row))):
            row = _adapt_row(row, adapters, options)
        yield location, row


def _restore_hash_column(rows: Rows) -> Rows:
    """Return `rows` with `PREDICTION_HASH` under its name, if a user has renamed the column."""
    head, rows = peek_rows(rows, 100)
    cells = ((name, cell) for row in head for name, cell in row.items() if isinstance(cell, str))
    column = next((name for name, cell in cells if PREDICTION_HASH_VALUE.fullmatch(cell)), None)
    for location, row in rows:
        if column not in (None, PREDICTION_HASH) and type(row) is dict:
            row = {PREDICTION_HASH if name == column else name: v for name, v in row.items()}
        yield location, row


@lru_cache(maxsize=256)
def _select_adapters(names: tuple[str, ...]) -> list[Adapter]:
    return [
        adapter
        for pattern, adapter in _ADAPTERS.items()
        if any(re.fullmatch(pattern, str(name)) for name in names)
    ]


def _adapt_row(row: Row, adapters: list[Adapter], options: ReadOptions) -> Row | AbsaError:
    try:
        for adapt in adapters:
            if adapted := adapt(row, options):
                return adapted
    except AbsaError as error:
        return error
    except (AttributeError, KeyError, TypeError) as error:
        return AbsaError(f"not a valid task of a labelling tool ({error!r}); export it as JSON")
    return row


def apply_stored_hashes(record: Record, status: ReviewStatus) -> ReviewStatus:
    """Return the status that the hash columns of `record` imply, and remove those columns."""
    spans_hash = record.columns.pop(MODEL_SAID, None)
    tuple_hash = record.columns.pop(PREDICTION_HASH, None)
    if status.is_excluded:
        return status
    for aspect in () if is_blank(tuple_hash) else record.aspects_or_empty:
        _mark_as_predicted(aspect)
        if aspect.gold is None and is_changed(aspect.to_dict(), str(tuple_hash)):
            aspect.gold, aspect.prediction, aspect.is_corrected = aspect.label, None, True
    if is_blank(spans_hash):
        return status
    if spans_hash != hash_spans(record.aspects_or_empty):
        return ReviewStatus.EDITED
    for aspect in record.aspects_or_empty:
        _mark_as_predicted(aspect)
    return ReviewStatus.UNCHANGED


def rename_check_columns(record: Record) -> None:
    """Prefix an input's `checked` column, which would else approve predictions made after it."""
    for name in find_check_columns(record.columns):
        record.columns[f"input_{name}"] = record.columns.pop(name)


def _mark_as_predicted(aspect: Aspect) -> None:
    """Restore the prediction of an aspect that a model wrote and whose scores are missing."""
    if aspect.gold is not None and not (aspect.prediction or aspect.is_corrected):
        aspect.prediction, aspect.gold = Prediction(aspect.gold, {}), None
