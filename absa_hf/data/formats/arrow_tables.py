"""Parquet files, `datasets.Dataset`s, DataFrames and other rows in memory."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pyarrow
from pyarrow import parquet

from ...core.errors import AbsaError
from ..options import ReadOptions, as_list
from ..schema.column_aliases import find_candidate_columns
from .file_io import File, Row, Rows

if TYPE_CHECKING:
    from datasets import Dataset

_BATCH_SIZE = 2_048


def read_parquet(file: File, options: ReadOptions) -> Rows:
    with file.open() as stream:
        try:
            table = parquet.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            for index in range(table.num_row_groups):
                file.check_decompressed_size(table.metadata.row_group(index).total_byte_size)
            rows = (row for batch in table.iter_batches(_BATCH_SIZE) for row in batch.to_pylist())
            yield from _locate_rows(rows, _get_features(table.schema_arrow))
        except (pyarrow.ArrowException, OSError) as error:
            raise AbsaError(f"not a readable Parquet file ({error}); export it again") from None


def read_dataset(dataset: "Dataset") -> Rows:
    return _locate_rows(dataset.with_format(None), dataset.features)


def read_frame(frame: Any) -> Rows:
    """Read a pandas DataFrame, or a table with Arrow's stream interface, such as Polars'."""
    if hasattr(frame, "iloc"):  # Arrow would reject its columns of mixed types.
        return _locate_rows(map(_to_python_row, frame.astype(object).to_dict("records")))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise AbsaError(f"cannot read a {type(frame).__name__}; collect it into a DataFrame")
    table = pyarrow.table(frame)
    return _locate_rows(table.to_pylist(), _get_features(table.schema))


def read_objects(items: Any, options: ReadOptions) -> Rows:
    """Read the dicts or strings of a list, a Series or a torch `Dataset`."""
    text_column = (as_list(options.text_column) or ["text"])[0]
    if hasattr(items, "iloc") and find_candidate_columns("text", items.index[:100].map(str)):
        raise AbsaError("this Series is one row of a table; pass row.to_dict()")
    if isinstance(items, pyarrow.Array | pyarrow.ChunkedArray):
        items = items.to_pylist()
    elif not isinstance(items, Iterable):
        items = map(items.__getitem__, range(len(items)))
    rows = (item if isinstance(item, Mapping) else {text_column: item} for item in items)
    return _locate_rows(map(_to_python_row, rows))


def _to_python_row(row: Mapping[Any, Any]) -> Row:
    return {str(name): _to_python_value(cell) for name, cell in row.items()}


def _to_python_value(cell: Any) -> Any:
    """Return numpy values as Python values, and pandas' missing values as None."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    is_nan = type(cell) is float and cell != cell
    return None if is_nan or type(cell).__name__ in ("NAType", "NaTType") else cell


def _get_features(schema: pyarrow.Schema) -> dict[str, Any] | None:
    if b"huggingface" not in (schema.metadata or {}):
        return None
    from datasets import Features  # A slow import, which other files do not need.

    return dict(Features.from_arrow_schema(schema))


def _locate_rows(rows: Iterable[Row], features: dict[str, Any] | None = None) -> Rows:
    for row_number, row in enumerate(rows, 1):
        yield f"row {row_number}", _decode_class_labels(row, features) if features else row


def _decode_class_labels(value: Any, feature: Any) -> Any:
    """Replace the ids of `ClassLabel` features by their names, at any depth."""
    if hasattr(feature, "names") and value is not None:
        return feature.names[value] if value >= 0 else None
    if isinstance(feature, dict) and isinstance(value, dict):
        return {name: _decode_class_labels(item, feature.get(name)) for name, item in value.items()}
    if hasattr(feature, "feature") and isinstance(value, list):
        return [_decode_class_labels(item, feature.feature) for item in value]
    return value
