"""Formats with a text and its annotation on one line: ASTE, E2E-ABSA, ACOS and PyABSA."""

import re
from collections import defaultdict
from itertools import chain, groupby, islice

from ...core.errors import AbsaError, quote
from ..options import ReadOptions
from ..schema.cell_parsing import unpack
from ..schema.tokens import TAG, align, decode_tags, get_term_from_words, get_word_spans
from ..schema.tuples import infer_tuple_orders, parse_tuples
from .file_io import File, Row, Rows, iter_nonblank_lines, parse_lines, try_parse

# DMASTE has the subdomain in a third field.
ASTE_LINE = re.compile(r"(?:####\s*|\t(?=\[\s*[\[(\]]))(\[(?:(?!####).)*)(?:####(.*))?$")
_ASTE_SAMPLE_SIZE = 1_000

E2E_ABSA_LINE = re.compile(rf"####\s*\S+={TAG}(?:\s|$)")

_ACOS_SPAN = r"(-?\d{1,9}),(-?\d{1,9})"
# A category of several words requires a label id after it, or prose would match too.
_ACOS_CATEGORY = r"(\S+|\S+(?: [^\s\d-]\S*){1,5}(?=\s+[012]\s))"
_ACOS_QUAD = re.compile(rf"{_ACOS_SPAN}\s+{_ACOS_CATEGORY}\s+(\S+)\s+{_ACOS_SPAN}")
_ACOS_LABELS = {"0": "negative", "1": "neutral", "2": "positive"}
ACOS_LINE = re.compile(rf'\t[ "]*{_ACOS_QUAD.pattern}')

PYABSA_ASPECT = re.compile(r"\[(?:B-)?ASP\](.+?)\[(?:E-)?ASP\]")
PYABSA_LABEL_MARKER = re.compile(r"\$LABEL\$|!sent!")
_PYABSA_NULL_LABELS = ("", "-100", "-999")


def read_aste(file: File, options: ReadOptions) -> Rows:
    """Read lines such as `Great pizza####[([1], [0], 'POS')]`, or with tuples of strings."""
    rows = parse_lines(file, options, _parse_aste_line)
    sample = list(islice(rows, _ASTE_SAMPLE_SIZE))
    valid_rows = [row for _, row in sample if isinstance(row, dict)]
    orders = infer_tuple_orders(((row["text"], row["aspects"]) for row in valid_rows), options)

    def convert_tuples(row: Row) -> Row:
        return row | {"aspects": parse_tuples(row["text"], row["aspects"], orders)}

    for location, row in chain(sample, rows):
        yield location, try_parse(convert_tuples, row) if isinstance(row, dict) else row


def _parse_aste_line(line: str) -> Row:
    match = ASTE_LINE.search(line)
    if not match or not isinstance(tuples := unpack(match[1]), list):
        raise AbsaError(f"expected text####[(...), ...], got {quote(line)}; complete the line")
    subdomain = {"subdomain": match[2].strip()} if match[2] else {}
    return {"text": line[: match.start()], "aspects": tuples, **subdomain}


def read_e2e_absa(file: File, options: ReadOptions) -> Rows:
    """Read lines such as `Great pizza####Great=O pizza=T-POS`. ASTE-V1 adds opinion tags."""
    return parse_lines(file, options, _parse_e2e_absa_line)


def _parse_e2e_absa_line(line: str) -> Row:
    match = E2E_ABSA_LINE.search(line)
    if not match:
        raise AbsaError(f"expected text####word=O word=T-POS, got {quote(line)}; complete the line")
    aspect_field, _, opinion_field = line[match.start() :].removeprefix("####").partition("####")
    words, _, tags = zip(*(item.rpartition("=") for item in aspect_field.split()), strict=True)
    text, word_spans = align(words, line[: match.start()])
    aspects = decode_tags(text, word_spans, tags)
    if opinion_tags := [item.rpartition("=")[2] for item in opinion_field.split()]:
        # ASTE-V1 pairs tags of equal length: T with S, TT with SS, and so on.
        opinions = defaultdict(list)
        for tag, run in groupby(range(len(opinion_tags)), opinion_tags.__getitem__):
            if tag != "O":
                indices = list(run)
                opinion = get_term_from_words(text, word_spans, indices[0], indices[-1])
                opinions[len(tag)].append(opinion)
        tag_by_start = {start: tag for (start, _), tag in zip(word_spans, tags, strict=True)}
        for aspect in aspects:
            aspect["opinions"] = opinions[len(tag_by_start[aspect["start"]].partition("-")[0])]
    return {"text": text, "aspects": aspects}


def read_acos(file: File, options: ReadOptions) -> Rows:
    """Read a text followed by tab-separated quads such as `1,3 FOOD#QUALITY 2 4,5`."""
    return parse_lines(file, options, _parse_acos_line)


def _parse_acos_line(line: str) -> Row:
    text, *cells = line.split("\t")
    if not cells and (match := _ACOS_QUAD.search(text)):
        raise AbsaError(f"the quad {quote(match[0])} is part of the text; put a tab before it")
    if len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1].replace('""', ""):
        text = text[1:-1].replace('""', '"')  # Quoted by a spreadsheet program.
    word_spans = get_word_spans(text)

    def get_term(start: str, end: str) -> Row:
        first, last = int(start), int(end) - 1
        return {} if first == -1 else get_term_from_words(text, word_spans, first, last)

    aspects = []
    for cell in filter(None, (cell.strip(' "') for cell in cells)):
        quad = _ACOS_QUAD.fullmatch(cell)
        if not quad:
            raise AbsaError(f"{quote(cell)} is no quad; write it as 1,3 FOOD#QUALITY 2 4,5")
        aspect, opinion = get_term(quad[1], quad[2]), get_term(quad[5], quad[6])
        aspect |= {"category": quad[3], "label": _ACOS_LABELS.get(quad[4], quad[4])}
        aspects.append(aspect | {"opinions": [opinion] if opinion else []})
    return {"text": text, "aspects": aspects}


def read_pyabsa(file: File, options: ReadOptions) -> Rows:
    """Read lines such as `The [B-ASP]soup[E-ASP] was cold. $LABEL$ Negative`, a row per aspect."""
    for location, line in iter_nonblank_lines(file, options):
        rows = try_parse(_parse_pyabsa_line, line)
        yield from ((location, row) for row in (rows if isinstance(rows, list) else [rows]))


def _parse_pyabsa_line(line: str) -> list[Row]:
    marked_text, *label_field = PYABSA_LABEL_MARKER.split(line, maxsplit=1)
    segments = PYABSA_ASPECT.split(marked_text.strip())
    text, terms = "".join(segments), segments[1::2]
    labels = label_field[0].split(",") if label_field else [""] * len(terms)
    if len(labels) != len(terms) or "ASP]" in text:
        raise AbsaError(
            f"the line has {len(terms)} marked aspect(s) and {len(labels)} label(s); put each "
            "aspect between [B-ASP] and [E-ASP], and their labels after $LABEL$, with commas"
        )
    rows: list[Row] = []
    for index, (term, label) in enumerate(zip(terms, map(str.strip, labels), strict=True)):
        start = sum(map(len, segments[: 2 * index + 1])) + len(term) - len(term.lstrip())
        span = {"aspect_term": term.strip(), "start": start, "end": start + len(term.strip())}
        polarity = None if label in _PYABSA_NULL_LABELS else label
        rows.append({"text": text, **span, "polarity": polarity})
    return rows or [{"text": text}]
