"""Results that render as HTML in a notebook. To json, pickle and == they are dicts and lists."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from ..core.record_validation import make_record
from ..core.records import Record
from ..utils.html import get_label_colors, render

_MAX_RECORDS = 20
_MAX_CHARACTERS = 3_000


class _HtmlContainer:
    def __init__(self, content: Any, renderer: Callable[[list[Any]], str] | None = None) -> None:
        super().__init__(content)  # type: ignore[call-arg]
        self._renderer = renderer or _render_predictions

    def _repr_html_(self: Any) -> str | None:
        try:
            return self._renderer(self if isinstance(self, list) else [self]) if self else None
        except (ValueError, TypeError, KeyError):  # A modified result falls back to plain text.
            return None


class HtmlDict(_HtmlContainer, dict):
    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class HtmlList(_HtmlContainer, list):
    def __reduce__(self) -> Any:
        return list, (list(self),)


def _render_predictions(predictions: list[dict[str, Any]]) -> str:
    records = [make_record(row) for row in predictions[:_MAX_RECORDS]]
    labels = {str(aspect.label) for record in records for aspect in record.aspects_or_empty}
    return render(
        "notebook_predictions.html",
        records=[(record, _split_segments(record)) for record in records],
        omitted_count=len(predictions) - len(records),
        colors=get_label_colors(sorted(labels)),
    )


def _split_segments(record: Record) -> list[tuple[str, str | None, bool]]:
    """Return the text split at span boundaries, as (segment, label, is_term) tuples."""
    aspects = record.aspects_or_empty
    highlights = [(aspect.span, aspect.label, True) for aspect in aspects if aspect.span]
    for aspect in aspects:
        opinions = aspect.opinions or ()
        highlights += [(opinion.span, aspect.label, False) for opinion in opinions if opinion.span]
    length = min(len(record.text), _MAX_CHARACTERS)
    offsets = {min(offset, length) for span, *_ in highlights for offset in span}
    segments = []
    for start, end in pairwise(sorted({0, length, *offsets})):
        styles = ((label, is_term) for span, label, is_term in highlights if start in range(*span))
        segments.append((record.text[start:end], *next(styles, (None, False))))
    return segments + [("…", None, False)] * (length < len(record.text))
