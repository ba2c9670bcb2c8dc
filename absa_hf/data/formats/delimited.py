"""CSV and TSV. The delimiter is inferred from the header."""

import csv
import re
from itertools import islice

from ...core.errors import AbsaError
from ...core.record_validation import MAX_TEXT_CHARACTERS
from ..cell_escaping import unescape_formula
from ..options import ReadOptions
from .file_io import STDIN, File, FileSample, LocatedError, Rows, iter_lines
from .header_detection import HEADER_SEARCH_ROWS, Header, find_header
from .tables import Grid, read_grid

DELIMITED_SUFFIXES = (".csv", ".tsv")

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_MAX_HEADER_LENGTH = 100_000
# Column names as programs write them. Prose has a space after its commas.
_COLUMN_NAMES = re.compile(r'"?[\w .-]{0,40}"?(?:[,;\t|](?! )"?[\w .-]{1,40}"?)+')


def has_header(sample: FileSample) -> bool:
    """Return whether the first line names a text column."""
    return _infer_delimiter(sample.lines[:1], sample.options)[1].score > 0


def is_delimited(sample: FileSample) -> bool:
    suffix, options, lines = sample.file.suffix, sample.options, sample.lines[:3]
    if suffix in DELIMITED_SUFFIXES or options.column_names:
        return True
    delimiter, header = _infer_delimiter(lines[:1], options)
    if suffix != STDIN:
        return header.score > 0 and header.has_several_columns
    # Standard input has no suffix to mark it as a table.
    counts = [line.count(delimiter) for line in lines]
    is_rectangular = len(lines) > 1 and min(counts) == counts[0]
    has_names = is_rectangular and _COLUMN_NAMES.fullmatch(lines[0])
    return bool(options.text_column or header.score or has_names)


def read_delimited(file: File, options: ReadOptions) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_TEXT_CHARACTERS))
    head = islice(iter_lines(file, options), HEADER_SEARCH_ROWS)
    lines = [line[:_MAX_HEADER_LENGTH].rstrip("\r\n") for line in head] or [""]
    if options.column_names:
        delimiter, header_line = _infer_delimiter_from_width(lines, len(options.column_names)), ""
    else:
        delimiter, header = _infer_delimiter(lines, options)
        header_line = lines[header.row_index]
        is_one_name = delimiter not in header_line or header_line == options.text_column
        if header.score and not header.has_several_columns and is_one_name:
            delimiter = _NO_DELIMITER  # With one column, a comma is part of the text.
    grid = _iter_cells(file, options, delimiter, skip_spaces=f"{delimiter} " in header_line)
    return read_grid(grid, file, options, "line")


def _infer_delimiter(lines: list[str], options: ReadOptions) -> tuple[str, Header]:
    """Return the delimiter that gives the best header, and that header."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows = _split_lines(lines, delimiter)
        header = find_header(rows, options)
        width = len(rows[header.row_index])
        rank = header.score, header.has_several_columns, -header.row_index, width
        candidates.append((rank, delimiter, header))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _infer_delimiter_from_width(lines: list[str], width: int) -> str:
    def count_fitting_rows(delimiter: str) -> int:
        return sum(len(row) == width for row in _split_lines(lines, delimiter))

    return _NO_DELIMITER if width == 1 else max("\t;|,", key=count_fitting_rows)


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    return [
        next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter), []) for line in lines
    ]


def _iter_cells(file: File, options: ReadOptions, delimiter: str, skip_spaces: bool) -> Grid:
    lines = iter_lines(file, options)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces, strict=True)
    while True:
        line_number = reader.line_num + 1
        try:
            yield line_number, list(map(unescape_formula, next(reader)))
        except StopIteration:
            return
        except csv.Error as csv_error:
            error = AbsaError(
                f"a quoted cell is not closed properly, or is too long ({csv_error}); put the "
                'whole cell in double quotes and write each quote inside it as ""'
            )
            if reader.line_num > line_number:  # The open quote has consumed other rows.
                raise LocatedError(f"line {line_number}", error) from None
            yield line_number, error
