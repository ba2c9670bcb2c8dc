"""Review texts and quotes for display, without HTML tags and entities."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ...core.normalization import NormalizedText
from ...core.records import Aspect
from ...core.segmentation import Span

_MARKUP = re.compile(r"</?(?:br|p|div|li|span|a|b|i|u|em|strong)\b[^<>]{0,300}>|&#?\w{2,10};", re.I)
_SENTENCE_END = re.compile(r"[.!?]+\s+|[。！？\n]+")
_CONTEXT_LENGTH, _MAX_HIGHLIGHT_LENGTH = 110, 80


class Quote(NamedTuple):
    before: str
    highlight: str
    after: str


def strip_markup(text: str) -> tuple[str, Callable[[Span], Span]]:
    """Return the text to display, and a function that maps a span of `text` into it."""
    if not _MARKUP.search(text):  # Normalization would also change spacing and capitals.
        return text, lambda span: span
    normalized = NormalizedText(text)
    return normalized.text, normalized.from_original_span


def select_evidence_span(aspect: Aspect) -> Span | None:
    """Return the first occurrence of the term whose predicted label is the aspect's label."""
    predictions = aspect.prediction.by_occurrence if aspect.prediction else ()
    pairs = zip(aspect.occurrences, predictions, strict=False)
    return next((span for span, (label, _) in pairs if label == aspect.label), aspect.span)


def extract_quote(text: str, spans: list[Span | None], single_sentence: bool = False) -> Quote:
    """Return the context of the first span that is not None, or else the start of `text`."""
    text, map_span = strip_markup(text)
    start, end = next(map(map_span, filter(None, spans)), (0, 0))
    left, right = max(0, start - _CONTEXT_LENGTH), end + _CONTEXT_LENGTH * (1 if end else 2)
    before, after = text[left:start], text[end:right]
    if left:
        before = "…" + re.sub(r"^\S{0,20}\s", "", before)
    if right < len(text):
        after = re.sub(r"\s\S{0,20}$", "", after) + "…"
    if single_sentence:
        before = _SENTENCE_END.split(before)[-1]
        after = after[: match.end()].rstrip() if (match := _SENTENCE_END.search(after)) else after
    return Quote(before, text[start:end][:_MAX_HIGHLIGHT_LENGTH], after)
