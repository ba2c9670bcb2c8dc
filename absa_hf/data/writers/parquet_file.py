"""Parquet: one row per record, with its aspects as a list of structs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from .json_lines import to_json
from .spool import spool_records

_CONVERSION_ERRORS = (pyarrow.ArrowException, OverflowError, TypeError, UnicodeError)


def write_parquet(records: Iterable[dict[str, Any]], path: Path) -> None:
    with spool_records(records, path.parent) as iter_batches:
        types: dict[str, pyarrow.DataType | None] = {}
        for batch in iter_batches():
            for name in dict.fromkeys(name for record in batch for name in record):
                values = [record.get(name) for record in batch]
                types[name] = _promote_type(types.get(name, pyarrow.null()), values)
        text_columns = {name: pyarrow.string() for name in types if types[name] is None}
        schema = pyarrow.schema(types | text_columns)
        with parquet.ParquetWriter(path, schema) as writer:
            for batch in iter_batches():
                columns = {name: [record.get(name) for record in batch] for name in types}
                columns |= {name: list(map(_to_text, columns[name])) for name in text_columns}
                writer.write_table(pyarrow.table(columns, schema))


def _promote_type(current: pyarrow.DataType | None, values: list[Any]) -> pyarrow.DataType | None:
    """Return a type for both `current` and `values`, or None if they must be stored as text."""
    if current is None:
        return None
    try:
        schemas = [pyarrow.schema({"_": dtype}) for dtype in (current, pyarrow.array(values).type)]
        promoted = pyarrow.unify_schemas(schemas, promote_options="permissive").field("_").type
    except _CONVERSION_ERRORS:
        return None
    return None if "struct<>" in str(promoted) else promoted  # Parquet has no empty struct.


def _to_text(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else to_json(value)
    return text.encode("utf-8", "replace").decode()
