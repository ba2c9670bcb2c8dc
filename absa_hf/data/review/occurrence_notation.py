"""A span written without offsets: `pizza`, or `pizza (2nd)` if the term occurs more than once."""

import re

from ...core.errors import AbsaError, quote
from ...core.segmentation import Span, find_term

_WITH_ORDINAL = re.compile(r"(.*\S)\s*(?:\((\d{1,5})(?:st|nd|rd|th)?\)|#(\d{1,5}))", re.S | re.I)
_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def format_occurrence(text: str, span: Span) -> str:
    term = text[slice(*span)]
    if find_occurrences(text, term) == [span]:
        return term
    ordinal = _enumerate_occurrences(text, term).index(span) + 1
    suffix = "th" if ordinal % 100 in (11, 12, 13) else _ORDINAL_SUFFIXES.get(ordinal % 10, "th")
    return f"{term} ({ordinal}{suffix})"


def parse_occurrence_spans(text: str, cell: str) -> list[Span]:
    """Return the spans that `cell` can refer to: several if it is ambiguous."""
    cell = cell.strip()
    if spans := find_occurrences(text, cell):
        return spans
    match = _WITH_ORDINAL.fullmatch(cell)
    if not (match and (spans := _enumerate_occurrences(text, match[1]))):
        raise AbsaError(f"{quote(cell)} does not occur in the text; copy its words exactly")
    if not 0 < (ordinal := int(match[2] or match[3])) <= len(spans):
        raise AbsaError(
            f"{quote(cell)} is out of range: {quote(match[1])} occurs {len(spans)} time(s) in the "
            "text; count from 1"
        )
    return [spans[ordinal - 1]]


def find_occurrences(text: str, term: str) -> list[Span]:
    """Return the case-insensitive whole-word matches or, if there are none, the substrings."""
    return find_term(text, term) or _find_substrings(text, term)


def _enumerate_occurrences(text: str, term: str) -> list[Span]:
    """Return whole-word matches, then other substrings, so that every span has an ordinal."""
    return list(dict.fromkeys([*find_term(text, term), *_find_substrings(text, term)]))


def _find_substrings(text: str, term: str) -> list[Span]:
    return [match.span(1) for match in re.finditer(f"(?=({re.escape(term)}))", text, re.I)]
