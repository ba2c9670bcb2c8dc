"""Excel workbooks."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from openpyxl import Workbook, load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape

from ...core.errors import AbsaError, quote
from ..options import ReadOptions
from ..schema.cell_parsing import UnsavedFormula, is_blank
from ..schema.column_aliases import format_names
from .file_io import File, Rows
from .header_detection import HEADER_SEARCH_ROWS, find_header
from .tables import Grid, read_grid

_CORRUPTION_ERRORS = (BadZipFile, zlib.error, KeyError, ParseError, ValueError, TypeError, OSError)


def read_workbook(file: File, options: ReadOptions) -> Rows:
    # openpyxl warns about each style and extension that it skips.
    warnings.filterwarnings("ignore", module="openpyxl")
    with ExitStack() as stack:

        @cache
        def get_workbook(data_only: bool) -> Workbook:
            stream = stack.enter_context(file.open())
            file.check_decompressed_size(sum(item.file_size for item in ZipFile(stream).infolist()))
            workbook = load_workbook(stream, read_only=True, data_only=data_only)
            return stack.enter_context(closing(workbook))

        try:
            title = _select_sheet(get_workbook, options)
            if len(get_workbook(False).sheetnames) > 1:
                file.log_once(f"reading only the sheet {quote(title)}")
            yield from read_grid(_iter_cells(get_workbook, title), file, options, "row")
        except AbsaError:
            raise
        except _CORRUPTION_ERRORS as error:
            raise AbsaError(
                f"not a readable xlsx workbook ({error}); save it again, without a password"
            ) from None


def _select_sheet(get_workbook: Callable[[bool], Workbook], options: ReadOptions) -> str:
    sheets = get_workbook(False).worksheets
    titles = [sheet.title for sheet in sheets]
    if options.sheet is not None:
        if options.sheet not in titles:
            raise AbsaError(f"sheet={options.sheet!r} is not among {format_names(titles)}")
        return options.sheet
    visible = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"] or titles[:1]
    candidates = []
    for title in visible:
        head = [cells for _, cells in islice(_iter_cells(get_workbook, title), HEADER_SEARCH_ROWS)]
        header = find_header(head, options)
        if any(head[header.row_index + 1 :]) and (header.score or options.column_names):
            candidates.append(title)
    if len(candidates) > 1:
        raise AbsaError(f"the sheets {format_names(candidates)} each hold texts; set sheet to one")
    return str((candidates or visible)[0])


def _iter_cells(get_workbook: Callable[[bool], Workbook], title: str) -> Grid:
    """Read a sheet. Formula results require a second pass, which starts at the first formula."""
    result_rows: Iterator[Any] | None = None
    for index, cells in enumerate(_iter_sheet_rows(get_workbook(False), title)):
        if result_rows is None and cells and any(cell.data_type == "f" for cell in cells):
            result_rows = islice(_iter_sheet_rows(get_workbook(True), title), index, None)
        results = cells if result_rows is None else next(result_rows)
        values = list(map(_get_value, cells, results)) if cells else []
        yield index + 1, [] if all(map(is_blank, values)) else values


def _iter_sheet_rows(workbook: Workbook, title: str) -> Iterator[Any]:
    workbook[title].reset_dimensions()  # Some writers declare dimensions that exclude rows.
    return iter(workbook[title].iter_rows())


def _get_value(cell: ReadOnlyCell, result: ReadOnlyCell) -> Any:
    # A formula that evaluates to an empty string has a string type.
    if cell.data_type == "f" and result.value is None and result.data_type == "n":
        return UnsavedFormula(getattr(cell.value, "text", cell.value))
    return unescape(result.value) if isinstance(result.value, str) else result.value
