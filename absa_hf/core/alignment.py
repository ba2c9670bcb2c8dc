"""Alignment of terms and opinions to spans, from offsets, an ordinal or their words."""

import re
from collections import defaultdict

from .errors import AbsaError, quote
from .records import Aspect
from .segmentation import Span, find_term

MOVED_OFFSETS = "offsets moved onto their term"
MAX_OCCURRENCES = 32

_CLAUSE_BOUNDARY = re.compile("[,;.!?，；。！？]")


def align_terms(text: str, aspects: list[Aspect]) -> None:
    """Align terms that came without offsets.

    A term listed as often as it occurs takes the occurrences in order. Any other refers to all of
    its occurrences, and its span is the first. A term that is not in the text gets no span.
    """
    for same_term in _group_by_term(aspects):
        spans = find_term(text, same_term[0].term)
        if len(spans) == len(same_term):
            for aspect, span in zip(same_term, spans, strict=True):
                _set_spans(text, aspect, [span])
        elif spans:
            for aspect in same_term:
                _set_spans(text, aspect, _sample_evenly(spans))


def align_tuples(text: str, same_term: list[Aspect]) -> None:
    """Align the tuples of one term to the occurrence nearest their opinions.

    They share it, unless their labels differ or an opinion's clause has another occurrence.
    """
    spans = _sample_evenly(find_term(text, same_term[0].term))
    if len(spans) < 2:
        for aspect in same_term if spans else ():
            _set_spans(text, aspect, spans)
        return
    by_label = defaultdict(list)
    for aspect in same_term:
        by_label[aspect.gold].append((aspect, _measure_opinion_gaps(text, aspect, spans)))
    for index, tuples in enumerate(by_label.values()):
        # Without opinions, as many labels as occurrences take them in order.
        default = spans[index if len(by_label) == len(spans) else 0]
        totals = {s: (sum(gaps[s][1] for _, gaps in tuples if gaps), s != default) for s in spans}
        shared = min(spans, key=totals.__getitem__)
        for aspect, gaps in tuples:
            nearest = min(gaps, key=gaps.__getitem__, default=shared)
            is_separate = gaps and gaps[nearest][0] == 0 < gaps[shared][0]
            _set_spans(text, aspect, [nearest if is_separate else shared])


def align_by_opinions(text: str, aspects: list[Aspect]) -> None:
    """Align terms that came with opinions and without offsets."""
    for same_term in _group_by_term(aspects):
        align_tuples(text, same_term)


def align_opinions(text: str, aspect: Aspect) -> None:
    """Align each opinion without offsets to the free occurrence that is nearest its aspect."""
    opinions = aspect.opinions or []
    for opinion in (opinion for opinion in opinions if opinion.span is None):
        spans = _sample_evenly(find_term(text, opinion.term))
        spans = [span for span in spans if text[slice(*span)] == opinion.term] or spans
        taken = {aspect.span, *(other.span for other in opinions)}
        if free := [span for span in spans if span not in taken] or spans:
            opinion.span = min(
                free, key=lambda span: _measure_gap(text, span, aspect.span or (0, 0))
            )
            opinion.term = text[slice(*opinion.span)]


def align_by_ordinal(text: str, aspect: Aspect, ordinal: int) -> None:
    """Align by SetFit's `ordinal`, which counts exact substrings, including overlapping ones."""
    start = -1
    for _ in range(ordinal + 1):
        start = text.find(aspect.term, start + 1)
        if start < 0:
            break
    if start >= 0:
        _set_spans(text, aspect, [(start, start + len(aspect.term))])
        return
    spans = find_term(text, aspect.term)
    if 0 <= ordinal < len(spans):
        _set_spans(text, aspect, [spans[ordinal]])
    elif ordinal != 0:
        raise AbsaError(
            f"{quote(aspect.term)} has ordinal {ordinal} but occurs {len(spans)} time(s) in the "
            "text; ordinals count from 0"
        )


def validate_span(text: str, term: str, span: Span) -> Span:
    """Return `span` if it covers `term`, or else the only span that it can mean."""
    start, end = span
    if _is_match(text, span, term):
        return span
    if not term.strip():
        raise AbsaError(f"the offsets {start}:{end} mark no term in a text of length {len(text)}")
    converted = from_utf16(text, span)
    if converted and _is_match(text, converted, term):
        return converted
    if _is_match(text, (start, end + 1), term):  # Some files have inclusive ends.
        return start, end + 1
    spans = find_term(text, term)
    if len(spans) != 1:
        raise AbsaError(
            f"the offsets {start}:{end} cover {quote(text[max(start, 0) : max(end, 0)])}, not "
            f"{quote(term)}, which occurs {len(spans)} times in the text; correct the offsets or "
            "leave them out"
        )
    return spans[0]


def from_utf16(text: str, span: Span) -> Span | None:
    """Convert UTF-16 offsets to code points, or return None if they are invalid."""
    units = text.encode("utf-16-le", "surrogatepass")
    if not 0 <= span[0] < span[1] <= len(units) // 2:
        return None
    try:
        start, end = (len(units[: 2 * offset].decode("utf-16-le")) for offset in span)
    except UnicodeDecodeError:
        return None
    return start, end


def _group_by_term(aspects: list[Aspect]) -> list[list[Aspect]]:
    by_term = defaultdict(list)
    for aspect in aspects:
        if not aspect.is_implicit:
            by_term[aspect.term.casefold()].append(aspect)
    return list(by_term.values())


def _measure_opinion_gaps(
    text: str, aspect: Aspect, spans: list[Span]
) -> dict[Span, tuple[int, int]]:
    targets: list[Span] = []
    for opinion in aspect.opinions or ():
        targets += [opinion.span] if opinion.span else find_term(text, opinion.term)
    targets = _sample_evenly(targets)
    return {s: min(_measure_gap(text, s, target) for target in targets) for s in spans if targets}


def _measure_gap(text: str, first: Span, second: Span) -> tuple[int, int]:
    """Return whether a clause ends between two spans, and their distance in characters."""
    start, end = min(first[1], second[1]), max(first[0], second[0])
    return bool(_CLAUSE_BOUNDARY.search(text, start, end)), max(0, end - start)


def _is_match(text: str, span: Span, term: str) -> bool:
    start, end = span
    is_inside = 0 <= start < end <= len(text)
    return is_inside and (not term or text[start:end].casefold() == term.casefold())


def _set_spans(text: str, aspect: Aspect, spans: list[Span]) -> None:
    aspect.term, aspect.span = text[slice(*spans[0])], spans[0]
    aspect.was_looked_up = True
    aspect.occurrences = tuple(spans) if len(spans) > 1 else ()


def _sample_evenly(spans: list[Span]) -> list[Span]:
    if len(spans) <= MAX_OCCURRENCES:
        return spans
    return [spans[n * (len(spans) - 1) // (MAX_OCCURRENCES - 1)] for n in range(MAX_OCCURRENCES)]
