"""Validation of plain dicts in the public record schema, and conversion to `Record`."""

from collections import Counter
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from .alignment import (
    MOVED_OFFSETS,
    align_by_opinions,
    align_by_ordinal,
    align_opinions,
    align_terms,
    validate_span,
)
from .errors import AbsaError, quote
from .records import Aspect, Opinion, Prediction, Record, merge_opinions
from .segmentation import Span

MAX_TEXT_CHARACTERS = 1_000_000
MAX_TERM_CHARACTERS = 10_000
MAX_ASPECTS = 5_000
MAX_OPINIONS = 100
UNALIGNED_TERMS = "terms not found in their text, kept without offsets"
UNALIGNED_OPINIONS = "opinions not found in their text, kept without offsets"


def make_record(row: str | Mapping[str, Any], notes: Counter[str] | None = None) -> Record:
    """Validate a text or a row, and align its aspects. Repairs are counted in `notes`."""
    if not isinstance(row, str | Mapping):
        raise AbsaError(f"expected a text or a record with 'text' and 'aspects', got {quote(row)}")
    columns: dict[str, Any] = {"text": row} if isinstance(row, str) else dict(row)
    text = columns.get("text")
    if not isinstance(text, str):
        raise AbsaError(f"a record needs a string under 'text', got {quote(text)}")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise AbsaError(
            f"the text has {len(text):,} characters, above the limit of {MAX_TEXT_CHARACTERS:,}; "
            "split it"
        )
    columns["text"] = None  # Only keeps the column order.
    items, dropped = columns.pop("aspects", None), columns.pop("dropped_aspects", None)
    return Record(
        text,
        None if items is None else _parse_aspects(text, items, notes),
        columns,
        _parse_aspects(text, dropped, notes) if dropped else [],
    )


def _parse_aspects(text: str, items: object, notes: Counter[str] | None) -> list[Aspect]:
    if not isinstance(items, list | tuple):
        raise AbsaError(f"'aspects' must be a list, got {quote(items)}")
    if len(items) > MAX_ASPECTS:
        raise AbsaError(
            f"the text has {len(items):,} aspects, above the limit of {MAX_ASPECTS:,}; split it"
        )
    aspects, unaligned = [], []
    for item in items:
        aspect, ordinal = _parse_aspect(item)
        aspects.append(aspect)
        for opinion in aspect.opinions or ():
            _validate_offsets(text, opinion, notes)
        if aspect.span:
            _validate_offsets(text, aspect, notes)
            _read_occurrences(text, aspect)
            continue
        aspect.term = aspect.term.strip()
        aspect.extras.pop("occurrences", None)
        if ordinal is None or not aspect.term:
            unaligned.append(aspect)
        else:
            align_by_ordinal(text, aspect, ordinal)
    if unaligned:
        align_terms(text, [aspect for aspect in unaligned if aspect.opinions is None])
    if any(aspect.opinions is not None for aspect in aspects):
        align_by_opinions(text, [aspect for aspect in unaligned if aspect.opinions is not None])
        for aspect in aspects:
            align_opinions(text, aspect)
        aspects = merge_opinions(aspects)
    if notes is not None:
        _count_unaligned(aspects, notes)
    return aspects


def _validate_offsets(text: str, target: Aspect | Opinion, notes: Counter[str] | None) -> None:
    if target.span:
        span = validate_span(text, target.term, target.span)
        if span != target.span and notes is not None:
            notes[MOVED_OFFSETS] += 1
        target.term, target.span = text[slice(*span)], span


def _count_unaligned(aspects: list[Aspect], notes: Counter[str]) -> None:
    for aspect in aspects:
        # A term without an opinion that is not in the text may be a category.
        if (aspect.opinions is None and not aspect.category) or aspect.prediction:
            continue
        if aspect.span is None and not aspect.is_implicit:
            notes[UNALIGNED_TERMS] += 1
        if unaligned_count := sum(opinion.span is None for opinion in aspect.opinions or ()):
            notes[UNALIGNED_OPINIONS] += unaligned_count


def _parse_aspect(item: object) -> tuple[Aspect, int | None]:
    if not isinstance(item, str | Mapping):
        raise AbsaError(f"an aspect must be a term or an object with 'term', got {quote(item)}")
    fields: dict[str, Any] = {"term": item} if isinstance(item, str) else dict(item)
    has_term_key = "term" in fields
    term = _pop_term(fields)
    aspect = Aspect(term, _pop_span(term, fields), extras=fields)
    if "category" in fields and isinstance(fields["category"], str | None):
        aspect.category = (fields.pop("category") or "").strip() or None
    if "opinions" in fields and isinstance(fields["opinions"], str | list | tuple | None):
        aspect.opinions = _parse_opinions(fields.pop("opinions"))
    aspect.soft_target = fields.pop("soft_target", None)
    _read_labels(aspect, fields)
    if not aspect.span and not term.strip():
        if not (aspect.category or aspect.opinions or (has_term_key and aspect.label)):
            raise AbsaError(
                f"the aspect {quote(item)} has neither a term nor offsets; an implicit one needs "
                "a category or an opinion"
            )
        aspect.term = aspect.category or ""
    return aspect, _pop_integer("ordinal", fields)


def _pop_term(fields: dict[str, Any]) -> str:
    term = fields.pop("term", None)
    if term is not None and not isinstance(term, str):
        raise AbsaError(f"a term must be a string, got {quote(term)}")
    if term and len(term) > MAX_TERM_CHARACTERS:
        raise AbsaError(f"the term {quote(term)} has more than {MAX_TERM_CHARACTERS:,} characters")
    return term or ""


def _parse_opinions(items: str | list[Any] | tuple[Any, ...] | None) -> list[Opinion] | None:
    if isinstance(items, str):
        items = [items] if items.strip() else []
    if items and len(items) > MAX_OPINIONS:
        raise AbsaError(f"an aspect has {len(items):,} opinions, above the limit of {MAX_OPINIONS}")
    return None if items is None else list(map(_parse_opinion, items))


def _parse_opinion(item: object) -> Opinion:
    if not isinstance(item, str | Mapping):
        raise AbsaError(f"an opinion must be its words or an object with 'term', got {quote(item)}")
    fields: dict[str, Any] = {"term": item} if isinstance(item, str) else dict(item)
    term = _pop_term(fields)
    span = _pop_span(term, fields)
    if not span and not term.strip():
        raise AbsaError(f"the opinion {quote(item)} has neither a term nor offsets; write []")
    return Opinion(term if span else term.strip(), span)


def _pop_span(term: str | None, fields: dict[str, Any]) -> Span | None:
    start, end = _pop_integer("start", fields), _pop_integer("end", fields)
    if start is not None and end is not None:
        return start, end
    if start is None and end is None:
        return None
    raise AbsaError(
        f"the term {quote(term)} has one offset (start={start}, end={end}); set both or neither"
    )


def _pop_integer(key: str, fields: dict[str, Any]) -> int | None:
    value = fields.pop(key, None)
    if value is None or type(value) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise AbsaError(f"an aspect's {key} must be an integer, got {quote(value)}")
    return int(value)


def _read_labels(aspect: Aspect, fields: dict[str, Any]) -> None:
    """Set gold and predicted labels. `label` is a prediction only if it has the highest score."""
    label, gold = (_parse_label(fields.pop(key, None)) for key in ("label", "gold_label"))
    scores = _pop_scores(fields)
    aspect.gold = gold
    if label is None:
        return
    if not scores and isinstance(score := fields.get("score"), float) and 0 < score < 1:
        scores = {label: fields.pop("score")}
    if not scores:
        if gold is None:
            aspect.gold = label
        else:
            aspect.prediction = Prediction(label, {})
        return
    best = max(scores.values())
    for name, score in scores.items():
        if score == best and _is_same_label(name, label):
            scores = {label.strip() if key == name else key: s for key, s in scores.items()}
            aspect.prediction = Prediction(label.strip(), scores)
            return
    if gold is not None and not _is_same_label(gold, label):
        raise AbsaError(
            f"the label of {quote(aspect.term)} was changed to {quote(label)}, but its gold_label "
            f"is {quote(gold)}; make the two agree, or clear gold_label"
        )
    aspect.gold, aspect.is_corrected = label, True


def _pop_scores(fields: dict[str, Any]) -> dict[str, float]:
    scores = fields.get("scores")
    if isinstance(scores, Mapping):
        scores = {name: score for name, score in scores.items() if score is not None}
        if scores and all(isinstance(score, Real) for score in scores.values()):
            del fields["scores"]
            fields.pop("score", None)
            return scores
    for key in ("score", "scores"):  # Arrow fills in the fields that only other rows have.
        if fields.get(key) is None:
            fields.pop(key, None)
    return {}


def _parse_label(value: object) -> str | None:
    return None if value is None or not str(value).strip() else str(value)


def _is_same_label(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def _read_occurrences(text: str, aspect: Aspect) -> None:
    items = aspect.extras.pop("occurrences", None)
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        aspect.extras |= {} if items is None else {"occurrences": items}
        return
    spans = [span for item in items if (span := _pop_span(aspect.term, dict(item)))]
    terms = {text[start:end].casefold() for start, end in spans}
    # Once a person has changed the term or its offsets, the list no longer holds.
    if len(spans) != len(items) or spans[:1] != [aspect.span] or "" in terms:
        return
    aspect.occurrences = tuple(spans)
    if aspect.prediction and all(item.get("label") is not None for item in items):
        aspect.prediction.by_occurrence = [(item["label"], item.get("score")) for item in items]
