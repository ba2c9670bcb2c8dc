"""JSON Lines, and JSON documents: a list of rows, columns, ARTS, or a Label Studio export."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from ...core.errors import AbsaError, quote
from ..options import ReadOptions, as_list
from ..review.label_studio import is_task
from ..review.review_status import ReviewStatus, SourceRow
from ..schema.cell_parsing import get_cell, parse_json
from ..schema.column_aliases import find_candidate_columns, format_names, score_text_column_name
from .delimited import DELIMITED_SUFFIXES
from .file_io import (
    File,
    FileSample,
    LocatedError,
    Row,
    Rows,
    iter_line_chunks,
    iter_nonblank_lines,
    join_document,
)

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_JSON_OPENING = re.compile(r'[\[{]$|\[?\s*\{\s*"[^"]*"\s*:|\[\s*\{$')
_ARTS_KEYS = {"sentence", "term", "polarity", "id", "from", "to"}


def is_json(sample: FileSample) -> bool:
    if sample.file.suffix in (*JSON_SUFFIXES, *DELIMITED_SUFFIXES):
        return sample.file.suffix in JSON_SUFFIXES
    return is_json_start(sample.lines[0])


def is_json_start(line: str) -> bool:
    return bool(_JSON_OPENING.match(line)) or (line.startswith(("{", "[")) and _is_json_row(line))


def read_json(file: File, options: ReadOptions) -> Rows:
    values = _iter_values(file, options)
    return ((location, _to_row(value, options)) for location, value in values)


def _to_row(value: Any, options: ReadOptions) -> Row | AbsaError:
    if isinstance(value, str):
        return {(as_list(options.text_column) or ["text"])[0]: value}
    if isinstance(value, dict | AbsaError):
        return value
    return AbsaError(f'expected {{"text": ...}}, got {quote(value)}')


def _is_json_row(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict | list | str)
    except ValueError:
        return False


def _is_single_row(file: File, line: str, options: ReadOptions) -> bool:
    """Return whether `line` is a row of JSON Lines, so that a list in it is not the rows."""
    is_object = file.suffix in (".jsonl", ".ndjson") and line.startswith("{") and _is_json_row(line)
    return is_object and _has_text(parse_json(line), options)


def _is_json_lines(lines: list[str]) -> bool:
    if len(lines) < 2 or lines[0].startswith("["):
        return False
    first, second = lines[:2]  # The first line may be the invalid one.
    return first.endswith("}") or _is_json_row(first) or (len(first) > 1 and _is_json_row(second))


def _iter_values(file: File, options: ReadOptions) -> Iterator[tuple[str, Any]]:
    head = FileSample(file, options).lines[:2]
    if _is_json_lines(head) or _is_single_row(file, head[0], options):
        for location, line in iter_nonblank_lines(file, options):
            try:
                value = parse_json(line)
            except ValueError as error:
                yield location, _create_json_error(error)
                continue
            if options.field and isinstance(value, dict):  # One page of an API response per line.
                for row_location, row in _iter_document_rows(value, options):
                    yield f"{location}, {row_location}", row
            else:
                yield location, value
    elif any(head):
        try:
            document = parse_json(join_document(file, iter_line_chunks(file, options), '"'))
        except json.JSONDecodeError as error:
            raise LocatedError(f"line {error.lineno}", _create_json_error(error)) from None
        except ValueError as error:
            raise AbsaError(error) from None
        yield from _iter_document_rows(document, options)


def _create_json_error(error: ValueError) -> AbsaError:
    if not isinstance(error, json.JSONDecodeError):
        return AbsaError(error)
    return AbsaError(
        f"not valid JSON at column {error.colno} ({error.msg}); write one object per line, "
        "or one list of objects"
    )


def _iter_document_rows(document: Any, options: ReadOptions) -> Iterator[tuple[str, Any]]:
    if options.field:
        document = get_cell(document, options.field) if isinstance(document, dict) else None
        if not isinstance(document, list):
            raise AbsaError(f"field={quote(options.field)} names no list in the document")
    if isinstance(document, dict) and not is_task(document):
        text_columns = find_candidate_columns("text", document, *as_list(options.text_column)[:1])
        texts = document[text_columns[0]] if text_columns else None
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
            document = _convert_split_orient(document["data"], document["columns"])
        elif table := _find_nested_table(document, texts, options):
            document = table
        elif _is_columnar(document, texts):
            document = _convert_columns(document)
        elif _is_object_list(document.values()) and "." not in str(options.text_column):
            for key, row in document.items():
                is_arts = row.keys() >= _ARTS_KEYS
                yield f"entry {quote(key)}", _convert_arts_row(key, row) if is_arts else row
            return
    rows = document if isinstance(document, list) else [document]
    yield from ((f"row {row_number}", row) for row_number, row in enumerate(rows, 1))


def _is_columnar(document: Row, texts: Any) -> bool:
    """Return whether `texts` is a column, and not a single row's text wrapped in a list."""
    if isinstance(texts, list):
        return len(texts) != 1 or all(isinstance(item, list | dict) for item in document.values())
    return isinstance(texts, dict) and _is_object_list(document.values())


def _find_nested_table(document: Row, texts: Any, options: ReadOptions) -> list[Row] | None:
    """Return the list of rows inside an envelope, such as an API response."""
    values = document.values()
    if _is_object_list(values) and all(_has_text(row, options) for row in values):
        return None  # The keys are row ids.
    tables = dict(_iter_tables(document))
    candidates = [path for path in tables if score_text_column_name([*tables[path][0]], options)]
    if candidates and isinstance(texts, str) and _has_text(document, options):
        candidates.insert(0, "the document itself")
    elif texts is None:
        candidates = candidates or list(tables)
    if len(candidates) > 1:
        raise AbsaError(f"{format_names(candidates)} could each hold the rows; set field to a list")
    return tables[candidates[0]] if candidates else None


def _has_text(row: Row, options: ReadOptions) -> bool:
    names = [name for name, cell in row.items() if isinstance(cell, str)]
    return score_text_column_name(names, options) > 1


def _iter_tables(document: Row, prefix: str = "") -> Iterator[tuple[str, list[Row]]]:
    for name, value in document.items():
        if find_candidate_columns("aspect", [name]) or find_candidate_columns("label", [name]):
            continue
        if isinstance(value, dict):
            yield from _iter_tables(value, f"{prefix}{name}.")
        elif isinstance(value, list) and _is_object_list(value):
            yield prefix + name, value


def _is_object_list(values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, dict) for value in values)


def _convert_split_orient(rows: list[Any], names: list[Any]) -> list[Row]:
    if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise AbsaError("the rows under 'data' do not match 'columns'; write a list of objects")
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def _convert_columns(document: Row) -> list[Row]:
    """Return the rows of columns, as `DataFrame.to_json` and `Dataset.to_dict` write them."""
    columns = {
        name: dict(enumerate(column)) if isinstance(column, list) else column
        for name, column in document.items()
    }
    keys = next(iter(columns.values()))
    for name, column in columns.items():
        if not isinstance(column, dict) or column.keys() != keys.keys():
            raise AbsaError(f"the columns differ in length at {quote(name)}; write a list of rows")
    return [{name: column[key] for name, column in columns.items()} for key in keys]


def _convert_arts_row(key: str, row: Row) -> SourceRow:
    # The term is omitted because the offsets take precedence in this benchmark.
    aspect = {"start": row["from"], "end": row["to"], "label": row["polarity"]}
    cells = {"id": key, "variant_of": row["id"], "text": row["sentence"], "aspects": [aspect]}
    return SourceRow(cells, ReviewStatus.UNTRACKED, group_id=str(row["id"]))
