"""Label spellings, and the label set of a model."""

import unicodedata
from collections.abc import Iterable, Mapping

from ..core.annotation_schema import NOT_MENTIONED
from ..core.errors import AbsaError, format_suggestion, quote
from .options import ReadOptions
from .schema.cell_parsing import as_integer, as_text
from .schema.column_aliases import format_names

_POLARITIES = ["very negative", "negative", "neutral", "positive", "very positive", "conflict"]
_ABBREVIATIONS = {"neg": "negative", "neu": "neutral", "neut": "neutral", "pos": "positive"}
_SIGNED_NAMES = {"-1": "negative", "0": "neutral", "1": "positive"}


def normalize_label(label: object) -> str:
    number = as_integer(label)
    if number is not None:
        return str(number)
    normalized = " ".join(unicodedata.normalize("NFKC", as_text(label)).casefold().split())
    expanded = _ABBREVIATIONS.get(normalized.rstrip("."), normalized.rstrip("."))
    return expanded if expanded in _POLARITIES else normalized


def is_polarity(label: object) -> bool:
    return isinstance(label, str) and normalize_label(label) in _POLARITIES


def sort_labels(names: Iterable[str]) -> list[str]:
    """Sort polarities from negative to positive, then numbers by value and the rest by name."""
    distinct = set(names)
    others = sorted(distinct - set(_POLARITIES), key=lambda name: (as_integer(name) or 0, name))
    return [name for name in _POLARITIES if name in distinct] + others


class LabelScheme:
    """Maps each raw label to its canonical name, and validates it against the label set.

    Args:
        locations: Each raw label, with the location where it first occurs.
        options: The source of `labels`, `label_map` and `drop_labels`.
        known: The label set, if a trained model has fixed it.
    """

    def __init__(
        self, locations: Mapping[str, str], options: ReadOptions, known: list[str] | None = None
    ) -> None:
        self._label_map = {
            normalize_label(old): normalize_label(new)
            for old, new in (options.label_map or {}).items()
        }
        declared = known or options.labels or []
        dropped = {self._map_label(label) for label in options.drop_labels or ()}
        in_use = {*map(self._map_label, locations), *map(normalize_label, declared)} - dropped
        numbers = {label for label in in_use if as_integer(label) is not None}
        self._spellings = {
            normalize_label(label): label
            for label in declared
            if isinstance(label, str)
            and normalize_label(label) == label.casefold() not in _POLARITIES
        }
        # Only a -1 shows that 0 is neutral: 0 and 1 alone, or 0 to 2, could mean anything.
        if "-1" in numbers and numbers <= set(_SIGNED_NAMES):
            self._spellings |= _SIGNED_NAMES
        self.dropped = {self.name(label) for label in options.drop_labels or ()}
        kept = {
            label: name for label in locations if (name := self.name(label)) not in self.dropped
        }
        declared_names = (
            self._spellings.get(name, name) for name in map(normalize_label, declared)
        )
        self.labels = list(dict.fromkeys(declared_names)) or _infer_label_set(kept.values())
        for label, name in kept.items():
            if name not in self.labels:
                message = self._format_unknown_label(label, is_trained=known is not None)
                raise AbsaError(f"{locations[label]}: {message}")

    def name(self, label: object) -> str:
        """Return the canonical name of a raw label."""
        mapped = self._map_label(label)
        return self._spellings.get(mapped, mapped)

    def _map_label(self, label: object) -> str:
        return self._label_map.get(normalize_label(label), normalize_label(label))

    def _format_unknown_label(self, label: str, is_trained: bool) -> str:
        name = self.name(label)
        choices = [*self.labels, *_POLARITIES[1:4]]
        suggestion = "" if name in choices else format_suggestion(name, choices, 0.75)
        declare_hint = "" if is_trained else "declare the whole set with labels, "
        return (
            f"the label {quote(label)} is not among {'the trained ' if is_trained else ''}"
            f"{format_names(self.labels)}; correct it, {declare_hint}rename it with label_map or "
            f"exclude it with drop_labels{suggestion}"
        )


def _infer_label_set(names: Iterable[str]) -> list[str]:
    distinct = set(names)
    if distinct & {"positive", "negative"}:
        # Beside these, an unknown name is far more often a typo than a class.
        distinct &= {*_POLARITIES, NOT_MENTIONED}
    return sort_labels(distinct)
