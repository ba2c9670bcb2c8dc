"""A row of a labelling sheet, and the conversion of a text's rows to aspects."""

from dataclasses import dataclass
from typing import Any

from ...core.errors import AbsaError, quote
from ...core.segmentation import Span, find_term
from ..formats.file_io import LocatedError
from ..labels import normalize_label
from ..schema.aspect_fields import NOT_LABELLED
from .occurrence_notation import find_occurrences, parse_occurrence_spans
from .review_columns import is_checked

IMPLICIT, NO_OPINION, REMOVE = "(implicit)", "(none)", "(remove)"
_FALSE_VALUES = {"", "no", "n", "0", "☐", "nein", "non"}
# An empty check box is saved as FALSE, in the spreadsheet program's language.
_FALSE_VALUES |= {"false", "falsch", "faux", "falso", "onwaar"}


@dataclass
class SheetRow:
    """An optional cell is None if the sheet lacks its column.

    In a sheet of topics, `aspect` is the topic, and `evidence` is not read.
    """

    location: str
    user_columns: dict[str, Any]
    text: str = ""
    text_id: str = ""
    aspect: str = ""
    label: str = ""
    checked: str = ""
    category: str | None = None
    opinions: str | None = None
    model_said: str | None = None
    evidence: str | None = None
    all_topics: str | None = None

    @property
    def has_aspect(self) -> bool:
        """Whether the row is neither blank nor removed."""
        is_cleared = self.model_said and not self.aspect
        if is_cleared or self.label.casefold() in (REMOVE, "remove", "delete"):
            return False
        return bool(self.aspect or self.label or self.category or self.opinions)

    @property
    def is_pending_review(self) -> bool:
        """Whether its aspect lacks a check. A user-added row needs none if `checked` is empty."""
        requires_check = self.model_said != "" or self.checked != ""
        return self.has_aspect and requires_check and not is_checked(self.checked)

    @property
    def has_check_value(self) -> bool:
        return self.checked.casefold() not in _FALSE_VALUES

    @property
    def is_edited(self) -> bool:
        current = format_model_said(self.aspect, self.label) if self.aspect or self.label else ""
        return self.has_check_value or self.model_said not in (None, current)

    @property
    def search_term(self) -> str:
        """A term that must occur in the row's text."""
        is_explicit = self.all_topics is None and self.aspect.casefold() not in ("", IMPLICIT)
        return self.aspect if is_explicit else (self.opinions or "").partition(";")[0]

    def is_partial_word(self, text: str) -> bool:
        """Return whether the user typed part of a word of `text`, in a script with letter case."""
        term = self.aspect if self.all_topics is None else ""
        is_predicted = (self.model_said or "").startswith(format_model_said(term, ""))
        if not self.has_aspect or is_predicted or term.lower() == term.upper():
            return False
        return not find_term(text, term) and bool(find_occurrences(text, term))


def format_model_said(aspect: object, label: object) -> str:
    return f"{aspect}: {label}"


def read_sheet_aspects(text: str, rows: list[SheetRow]) -> list[dict[str, Any]]:
    """Return the aspects of `text`, in an order that is independent of the order of `rows`."""
    parsed_rows = []
    for row in filter(lambda row: row.has_aspect, rows):
        try:
            parsed_rows.append((row, _parse_fields(text, row), _parse_spans(text, row)))
        except AbsaError as error:
            raise LocatedError(row.location, error) from None
    used_spans = {spans[0] for _, _, spans in parsed_rows if len(spans) == 1}
    aspects: dict[str, dict[str, Any]] = {}
    first_rows: dict[Span, SheetRow] = {}
    for row, fields, spans in parsed_rows:
        # An ambiguous term with opinions is aligned later, to the occurrence nearest to them.
        if spans and not (len(spans) > 1 and fields.get("opinions")):
            spans = [next((span for span in spans if span not in used_spans), spans[0])]
            used_spans.add(spans[0])
            if _is_duplicate(row, first_rows.setdefault(spans[0], row)):
                continue
        aspect = _create_term_fields(text, spans) | fields
        aspects[repr(aspect).casefold()] = aspect
    order = sorted(aspects, key=lambda key: (aspects[key].get("start", len(text)), key))
    return [aspects[key] for key in order]


def _is_duplicate(row: SheetRow, first: SheetRow) -> bool:
    """Compare two rows for one span. Their labels may differ only with opinions or categories."""
    if row is first or row.category is not None or row.opinions is not None:
        return False
    if normalize_label(row.label) != normalize_label(first.label):
        raise LocatedError(
            row.location,
            f"aspect {quote(row.aspect)} has label {quote(row.label)} here and "
            f"{quote(first.label)} in {first.location}; keep one of the two rows",
        )
    return True


def _parse_spans(text: str, row: SheetRow) -> list[Span]:
    if row.aspect.casefold() not in ("", IMPLICIT):
        return parse_occurrence_spans(text, row.aspect)
    if not (row.model_said or row.category or row.opinions):
        raise AbsaError(
            f"label {quote(row.label)} has no aspect; type the words that it refers to under "
            "'aspect', or clear it"
        )
    return []


def _parse_fields(text: str, row: SheetRow) -> dict[str, Any]:
    if not row.label:
        raise AbsaError(f"aspect {quote(row.aspect)} has no label; choose a label, or {REMOVE}")
    fields: dict[str, Any] = {"label": row.label}
    if row.category:
        fields["category"] = row.category
    # On a user-added row, a blank cell means that opinions are not labelled.
    if row.opinions not in (None, NOT_LABELLED) and (row.opinions or row.model_said):
        fields["opinions"] = _parse_opinions(text, row.opinions or NO_OPINION)
    return fields


def _parse_opinions(text: str, cell: str) -> list[dict[str, Any]]:
    if cell.casefold() == NO_OPINION:
        return []
    terms = [cell] if find_occurrences(text, cell) else filter(str.strip, cell.split(";"))
    return [_create_term_fields(text, parse_occurrence_spans(text, term)) for term in terms]


def _create_term_fields(text: str, spans: list[Span]) -> dict[str, Any]:
    """Return the term, with offsets if there is exactly one candidate span."""
    offsets = {"start": spans[0][0], "end": spans[0][1]} if len(spans) == 1 else {}
    return {"term": text[slice(*spans[0])] if spans else None, **offsets}
