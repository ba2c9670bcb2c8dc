"""Conventions for counting offsets, and their conversion to Python's slice indices."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from ...core.errors import AbsaError, quote
from ...core.segmentation import Span, is_word_edge
from ..options import ReadOptions, split_choices

UTF16, CRLF, ONE_BASED, INCLUSIVE_END = "utf-16", "crlf-as-one", "one-based", "inclusive-end"
# These rules change an offset only after a match of their pattern.
UNIT_RULES = {UTF16: re.compile("[\U00010000-\U0010ffff]"), CRLF: re.compile("\r\n")}

_STANDARD = "standard"
_SHIFTS = ((ONE_BASED,), (INCLUSIVE_END,), (ONE_BASED, INCLUSIVE_END))
# A span that equals its term is stronger evidence than one that only covers whole words.
_TERM_WEIGHT = 3
_MIN_SHIFT_GAIN = 0.2


@dataclass(frozen=True)
class OffsetConvention:
    """`rules` apply to the file. `open_rules` would have changed no offset of its sample."""

    rules: frozenset[str] = frozenset()
    open_rules: frozenset[str] = frozenset(UNIT_RULES)

    def to_options(self) -> dict[str, str]:
        options = {}
        if UTF16 not in self.open_rules:
            options["offset_unit"] = UTF16 if UTF16 in self.rules else "characters"
        if self.rules - {UTF16} or CRLF not in self.open_rules:
            options["offset_convention"] = ",".join(sorted(self.rules - {UTF16})) or _STANDARD
        return options


class WrittenSpan(NamedTuple):
    """Offsets as a file has them. `term` is empty if the file does not state it."""

    text: str
    term: str
    start: int
    end: int

    @property
    def weight(self) -> int:
        return _TERM_WEIGHT if self.term else 1

    def convert(self, rules: Collection[str]) -> Span | None:
        """Return the slice indices under `rules`, or None if there are none."""
        shift = ONE_BASED in rules
        start, end = self.start - shift, self.end - shift + (INCLUSIVE_END in rules)
        indices = _get_character_indices(self.text, UTF16 in rules, CRLF in rules)
        if not 0 <= start < end < len(indices):
            return None
        first, last = indices[start], indices[end]
        return None if first is None or last is None else (first, last)

    def is_changed_by(self, rule: str) -> bool:
        return self.convert([rule]) != self.convert([])

    def is_valid(self, rules: Collection[str]) -> bool:
        """Return whether the span covers its term or, if it has none, whole words."""
        if (span := self.convert(rules)) is None:
            return False
        words = self.text[slice(*span)]
        if self.term:
            return words.casefold() == self.term.casefold()
        is_trimmed = words == words.strip() and any(map(str.isalnum, words))
        return is_trimmed and all(is_word_edge(self.text, index) for index in span)


def find_spans(
    text: str, aspects: list[dict[str, Any]]
) -> list[tuple[dict[str, Any], WrittenSpan]]:
    """Return each aspect and opinion that has offsets, with its span."""
    opinions = [opinion for aspect in aspects for opinion in aspect.get("opinions") or ()]
    return [
        (item, WrittenSpan(text, str(item.get("term") or ""), item["start"], item["end"]))
        for item in (*aspects, *opinions)
        if isinstance(item, dict) and type(item.get("start")) is type(item.get("end")) is int
    ]


def infer_offset_convention(
    spans: Sequence[WrittenSpan], options: ReadOptions, tie_rules: Iterable[str] | None
) -> OffsetConvention:
    """Return the convention under which most `spans` are valid, within what `options` allow.

    Of equally good conventions, the one closest to `tie_rules` is chosen. If that is None, a tie
    is an error.
    """
    choices = (_STANDARD, CRLF, ONE_BASED, INCLUSIVE_END)
    names = split_choices("offset_convention", options.offset_convention, choices)
    configured = frozenset([*names, options.offset_unit or ""]) & {UTF16, *choices[1:]}
    settings = {UTF16: options.offset_unit, CRLF: options.offset_convention}
    free_rules = [rule for rule, setting in settings.items() if not setting]
    tested_rules = [rule for rule in free_rules if any(s.is_changed_by(rule) for s in spans)]

    def score_rules(rules: frozenset[str]) -> int:
        return sum(span.weight for span in spans if span.is_valid(rules))

    units = product(*([(), (rule,)] for rule in tested_rules))
    scores = {rules: score_rules(rules) for rules in (configured.union(*unit) for unit in units)}
    # Annotators also miss a word boundary by one character, so a shift must be clearly better.
    max_score = sum(span.weight for span in spans)
    required_score = max(scores.values()) + max(_TERM_WEIGHT, _MIN_SHIFT_GAIN * max_score)
    if not options.offset_convention and max_score >= required_score:
        shifted = (rules.union(shift) for shift in _SHIFTS for rules in scores)
        shifted_scores = {rules: score_rules(rules) for rules in shifted}
        if max(shifted_scores.values()) >= required_score:
            scores = shifted_scores
    tied = [rules for rules, score in scores.items() if score == max(scores.values())]
    if tie_rules is None:
        _reject_tie(spans, tied)
    best = min(tied, key=lambda rules: len(rules.symmetric_difference(tie_rules or ())))
    return OffsetConvention(best, frozenset(free_rules).difference(tested_rules))


def _reject_tie(spans: Sequence[WrittenSpan], tied: list[frozenset[str]]) -> None:
    for span in spans if len(tied) > 1 else ():
        if len({span.convert(rules) for rules in tied}) > 1:
            candidates = " or ".join("+".join(sorted(rules)) or _STANDARD for rules in tied)
            raise AbsaError(
                f"the offsets {span.start}:{span.end} in {quote(span.text)} fit several "
                f"conventions ({candidates}); set offset_unit (characters, or {UTF16} as in "
                f"doccano) or offset_convention ({_STANDARD}, {CRLF}, {ONE_BASED}, {INCLUSIVE_END})"
            )


@lru_cache(maxsize=4)
def _get_character_indices(text: str, is_utf16: bool, is_crlf_one: bool) -> Sequence[int | None]:
    """Return the character index of each offset, and None for the middle of a surrogate pair."""
    if not ((is_utf16 and UNIT_RULES[UTF16].search(text)) or (is_crlf_one and "\r\n" in text)):
        return range(len(text) + 1)
    indices: list[int | None] = []
    for index, character in enumerate(text):
        if not (is_crlf_one and character == "\n" and text[index - 1 : index] == "\r"):
            indices += [index, None] if is_utf16 and character > "\uffff" else [index]
    return [*indices, len(text)]
