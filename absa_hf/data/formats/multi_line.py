"""Formats with several lines per record: the three-line format, VLSP and CoNLL."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from ...core.errors import AbsaError, quote
from ..options import ReadOptions
from ..schema.tokens import align, decode_tags, is_tag
from .delimited import has_header
from .file_io import (
    File,
    FileSample,
    LocatedError,
    Row,
    Rows,
    iter_lines,
    iter_nonblank_lines,
    try_parse,
)
from .json_files import is_json_start

TERM_PLACEHOLDER = "$T$"
_MAX_LABEL_LENGTH = 30

VLSP_LABEL_LINE = re.compile(r"^(?:\{[^{},]+,[^{},]+\}[\s,]*)+$")
_VLSP_PAIR = re.compile(r"\{\s*([^{},]+?)\s*,\s*([^{},]+?)\s*\}")
_VLSP_ID = re.compile(r"#\d+")

_CONLL_NULL_LABELS = ("-100", "-999", "O", "_", "-")
_MAX_CONLL_COLUMNS = 12

# The cells of each token's line.
TokenTable = list[list[str]]


def is_three_line(sample: FileSample) -> bool:
    text, label = sample.lines[0], "".join(sample.lines[2:3])
    return TERM_PLACEHOLDER in text and len(label) <= _MAX_LABEL_LENGTH and not is_json_start(text)


def read_three_line(file: File, options: ReadOptions) -> Rows:
    """Read three lines per aspect: the text with `$T$` for the term, the term, and the label."""
    lines = ((location, line.strip()) for location, line in iter_nonblank_lines(file, options))
    for location, template in lines:
        fields = [line for _, line in islice(lines, 2)]
        if [TERM_PLACEHOLDER in line for line in (template, *fields)] != [True, False, False]:
            raise LocatedError(
                location,
                "the record that starts here is incomplete; each needs three lines: the text "
                f"with {TERM_PLACEHOLDER}, the term and the label",
            )
        term, label = fields
        # A text with several placeholders has one label, which belongs to the first.
        start = template.index(TERM_PLACEHOLDER)
        span = {"term": term, "start": start, "end": start + len(term)}
        yield location, {"text": template.replace(TERM_PLACEHOLDER, term), **span, "label": label}


def is_vlsp(sample: FileSample) -> bool:
    has_id = not sample.options.column_names and _VLSP_ID.fullmatch(sample.lines[0])
    return bool(has_id) and any(map(VLSP_LABEL_LINE.match, sample.lines))


def read_vlsp(file: File, options: ReadOptions) -> Rows:
    """Read blocks of `#1`, the text, and a line of `{CATEGORY, label}` pairs."""
    block: list[str] = []
    block_location = ""
    for location, line in iter_nonblank_lines(file, options):
        if _VLSP_ID.fullmatch(line.strip()):
            if block:
                yield block_location, _parse_vlsp_block(block)
            block, block_location = [], location
        block.append(line.strip())
    yield block_location, _parse_vlsp_block(block)


def _parse_vlsp_block(lines: list[str]) -> Row | AbsaError:
    if len(lines) < 3 or not VLSP_LABEL_LINE.match(lines[-1]):
        return AbsaError(f"block {lines[0]} needs a text, then a line such as {{FOOD, positive}}")
    aspects = [{"category": name, "label": label} for name, label in _VLSP_PAIR.findall(lines[-1])]
    return {"id": lines[0][1:], "text": "\n".join(lines[1:-1]), "aspects": aspects}


def is_conll(sample: FileSample) -> bool:
    table = _split_token_lines(sample.lines)
    tagged = list(filter(_has_tag, table))
    if len(tagged) < 2 or len(tagged[0]) > _MAX_CONLL_COLUMNS or 5 * len(tagged) < 4 * len(table):
        return False
    # The first token may be a column name, such as "review".
    if sample.options.column_names or ("O" not in table[0][1:] and has_header(sample)):
        return False
    # Short reviews may all end in "T-shirt", but hardly in "O".
    return any("O" in cells[1:] for cells in tagged) and _find_tag_column(tagged) is not None


def read_conll(file: File, options: ReadOptions) -> Rows:
    """Read a tagged token per line, with a blank line between texts, as in PyABSA's `.atepc`."""
    # PyABSA repeats a text for each of its aspects, and labels one aspect per copy.
    tables = _iter_token_tables(file, options)
    for _, group in groupby(tables, lambda item: [cells[0] for cells in item[1]]):
        locations, copies = zip(*group, strict=True)
        rows = try_parse(_merge_copies, copies)
        yield from ((locations[0], row) for row in (rows if isinstance(rows, list) else [rows]))


def _iter_token_tables(file: File, options: ReadOptions) -> Iterator[tuple[str, TokenTable]]:
    numbered_lines = enumerate(iter_lines(file, options), 1)
    for _, block in groupby(numbered_lines, lambda item: item[1].isspace()):
        line_numbers, lines = zip(*block, strict=True)
        if table := _split_token_lines([line.strip() for line in lines]):
            yield f"line {line_numbers[0]}", table


def _split_token_lines(lines: list[str]) -> TokenTable:
    table = (line.split("\t" if "\t" in line else None) for line in lines if line)
    return [cells for cells in table if not _is_comment(cells)]


def _has_tag(cells: list[str]) -> bool:
    return any(map(is_tag, cells[1:]))


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "-DOCSTART-" or (cells[0].startswith("#") and not _has_tag(cells))


def _find_tag_column(table: TokenTable) -> int | None:
    """Return the last column of tags as a negative index, since a token may contain a space."""
    indices = range(-1, -min(map(len, table)), -1)
    return next((index for index in indices if all(is_tag(cells[index]) for cells in table)), None)


def _parse_token_table(table: TokenTable) -> Row:
    tag_column = _find_tag_column(table)
    if tag_column is None:
        line = " ".join(next((cells for cells in table if not _has_tag(cells)), table[0]))
        raise AbsaError(f"the line {quote(line)} needs a word and a tag such as O or B-POS")
    has_ids = all(
        cells[0] == str(token_id) and len(cells) > 1 - tag_column
        for token_id, cells in enumerate(table, 1)
    )
    text, word_spans = align([cells[1 if has_ids else 0] for cells in table])
    tags = [cells[tag_column] for cells in table]
    labels: list[str | None] = []
    if tag_column < -1:
        # Older PyABSA files use -1 for "no label", as the tokens tagged O show.
        outside_labels = {cells[-1] for cells in table if cells[tag_column] == "O"}
        null_labels = {*_CONLL_NULL_LABELS, *outside_labels & {"-1"}}
        labels = [None if cells[-1] in null_labels else cells[-1] for cells in table]
    return {"text": text, "aspects": decode_tags(text, word_spans, tags, labels)}


def _merge_copies(tables: Iterable[TokenTable]) -> list[Row]:
    copies = list(map(_parse_token_table, tables))
    aspects = [aspect for row in copies for aspect in row["aspects"]]
    labelled = {(a["start"], a["end"], a["label"]): a for a in aspects if "label" in a}
    are_identical = len(aspects) == len(labelled) * len(copies)
    if not labelled or (are_identical and all("label" in aspect for aspect in aspects)):
        return copies
    spans = {key[:2] for key in labelled}
    # An aspect that no copy labels was dropped as a conflict, and is still a term.
    dropped = {a["start"]: a for a in aspects if (a["start"], a["end"]) not in spans}
    row = {"text": copies[0]["text"], "aspects": [labelled[key] for key in sorted(labelled)]}
    return [row | {"dropped_aspects": list(dropped.values())}]
