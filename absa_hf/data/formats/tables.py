"""From the cells of a CSV file or a worksheet to rows with named columns."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any

from ...core.errors import AbsaError, quote
from ..cell_escaping import RepeatedCellDecoder
from ..options import ReadOptions
from ..schema.cell_parsing import as_text, is_blank
from ..schema.column_aliases import (
    QuestionId,
    create_missing_column_error,
    find_candidate_columns,
    get_configured_columns,
    score_header,
    select_column,
)
from .file_io import File, LocatedError, Row, Rows, try_parse
from .header_detection import (
    HEADER_SEARCH_ROWS,
    QUESTION_ID,
    Cells,
    count_subheader_rows,
    find_header,
)

# (line or row number, cells) pairs. An empty line or row has no cells.
Grid = Iterator[tuple[int, Cells]]


def read_grid(grid: Grid, file: File, options: ReadOptions, unit: str) -> Rows:
    """Yield the rows below the header. `unit` is "line" or "row", as locations name them."""
    head = list(islice(grid, HEADER_SEARCH_ROWS))
    if options.column_names:
        header, subheaders = list(options.column_names), []
    else:
        index = find_header([cells for _, cells in head], options).row_index
        (row_number, cells), *head = head[index:] or [(0, [])]
        if isinstance(cells, AbsaError):
            raise LocatedError(f"{unit} {row_number}", cells)
        if all(map(is_blank, cells)):
            return
        header = [as_text(cell).strip() for cell in cells]
        # A worksheet omits the blank header cells above the last question's options.
        next_cells = head[0][1] if head else []
        width = max(len(header), len(next_cells) if isinstance(next_cells, list) else 0)
        sample = list(filter(any, (_format_cells(cells, width) for _, cells in head)))
        subheaders = sample[: count_subheader_rows(_format_cells(header, width), sample)]
        if subheaders:
            header = _format_cells(header, width)
            file.log_once(f"skipped {len(subheaders)} extra header row(s)")
        _check_text_column(_name_columns(header, subheaders), options, f"{unit} {row_number}")
    for role in ("text", "aspect", "label"):
        names = find_candidate_columns(role, header, *get_configured_columns(role, options)[:1])
        select_column(role, [name for name in names if names.count(name) > 1])
    yield from _iter_rows(_drop_trailing_empty_rows(chain(head, grid)), header, subheaders, unit)


def _check_text_column(header: list[str], options: ReadOptions, location: str) -> None:
    if not score_header(names := list(filter(None, header)), options):
        configured = get_configured_columns("text", options)[:1]
        hint = "or, if the file has no header row, name all its columns with column_names"
        error = create_missing_column_error("text", names, *configured)
        raise LocatedError(location, f"{error} {hint}")


def _name_columns(header: list[str], subheaders: list[list[str]]) -> list[str]:
    """Return `header`, with "question - option" for each further column of a survey question."""
    names, question = [], ""
    for name, option in zip_longest(header, subheaders[0] if subheaders else (), fillvalue=""):
        question = name or question
        if option and QUESTION_ID.fullmatch(name):
            name = QuestionId(name)
            name.question = option
        names.append(f"{question} - {option}" if option and not name else name)
    return names


def _drop_trailing_empty_rows(grid: Grid) -> Grid:
    """A formatted cell in a worksheet's last row adds a million empty rows."""
    empty_count = 0
    for row_number, cells in grid:
        if cells == []:
            empty_count += 1
            continue
        for empty_row_number in range(row_number - empty_count, row_number):
            yield empty_row_number, []
        empty_count = 0
        yield row_number, cells


def _iter_rows(grid: Grid, header: list[str], subheaders: list[list[str]], unit: str) -> Rows:
    titles, decoder = _name_columns(header, subheaders), RepeatedCellDecoder()
    names: list[str] = []
    for position, title in enumerate(titles, 1):
        names.append(title if title and title not in names else f"{title or 'column'}_{position}")
    width, untitled = len(names), [n for n, title in zip(names, titles, strict=True) if not title]

    def create_row(cells: Sequence[Any]) -> Row:
        if len(cells) > width and (surplus := [c for c in cells[width:] if not is_blank(c)]):
            raise AbsaError(
                f"the cell {quote(surplus[0])} lies beyond the header's {width} columns; "
                "put a text that contains the delimiter in double quotes, or name the column"
            )
        row = dict(zip_longest(names, decoder.decode(cells[:width])))
        for name in untitled:
            if is_blank(row[name]):
                del row[name]
        if row.get("aspects", "") is None:
            row["aspects"] = ""  # A blank cell means no aspects; None would mean unknown.
        return row

    # Concatenated files repeat their header rows. With one column, a blank row is a blank text.
    skipped_rows = [header, [""] * len(header)] * (len(header) > 1) + subheaders
    first_cells = {"", *(row[0] for row in skipped_rows)}
    for row_number, cells in grid:
        if isinstance(cells, AbsaError):
            yield f"{unit} {row_number}", cells
            continue
        may_skip = not cells or str(cells[0] or "").removeprefix("\ufeff").strip() in first_cells
        if not (may_skip and _format_cells(cells, len(header)) in skipped_rows):
            yield f"{unit} {row_number}", try_parse(create_row, cells)


def _format_cells(cells: Cells, width: int) -> list[str]:
    """Return stripped strings, padded to `width`, without the blank cells beyond it."""
    cells = [] if isinstance(cells, AbsaError) else cells
    texts = ["" if cell is None else str(cell).removeprefix("\ufeff").strip() for cell in cells]
    return texts[:width] + [""] * (width - len(texts)) + list(filter(None, texts[width:]))
