"""Flipping the polarity of an aspect in an English text, so that its context is no shortcut."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ...core.records import Aspect, Opinion, Record
from ...core.segmentation import Span, overlaps
from .antonyms import ANTONYMS, SENTIMENT

_OPPOSITE_LABEL = {"positive": "negative", "negative": "positive"}
_CLAUSE_END = re.compile(r"[,;:.!?()]| - |\b(?:and|but|though|although|while|yet)\b", re.I)
_OPINION_WORD = re.compile(rf"(?<![\w-])(?ai:{'|'.join(SENTIMENT)})(?![\w-])")
# After these, swapping a word may not flip the polarity.
_UNSAFE = re.compile(
    r"\b(?:not?|never|nothing|without|if|than|too|[cw]ould|should)\b|n['’]?t\b", re.I
)
_AFTER_VERB = re.compile(r"\b(?:is|are|was|were) ((?:very |really |so |that )?)$", re.I)
_ARTICLE = re.compile(r"\b[Aa](n? )$")
# A longer clause is likely to hold opinions in words that the list lacks.
_MAX_CLAUSE_WORDS = 10

Edit = tuple[Span, str]


@dataclass
class _Statement:
    """A clause that names aspects, with the clauses after it that name none."""

    aspects: list[Aspect] = field(default_factory=list)
    clauses: list[Span] = field(default_factory=list)


def flip_records(
    records: list[Record], fraction: float, generator: random.Random
) -> Iterator[tuple[int, Record]]:
    """Yield the index and a flipped copy, for a `fraction` of the records that can be flipped."""
    for index, record in enumerate(records) if fraction else ():
        if generator.random() < fraction and (changed := flip_record(record, generator)):
            yield index, changed


def flip_record(record: Record, generator: random.Random) -> Record | None:
    """Return the record with one statement flipped, or None if none can be flipped safely."""
    if not record.aspects_or_empty or not all(aspect.span for aspect in record.aspects_or_empty):
        return None
    statements = _split_statements(record)
    reversible = [statement for statement in statements if _is_reversible(record, statement)]
    if not reversible:
        return None
    chosen = generator.choice(reversible)
    words = [word for clause in chosen.clauses for word in _find_opinion_words(record, clause)]
    edits = _create_edits(record.text, words, generator)
    text = record.text
    for (start, end), new in reversed(edits):
        text = text[:start] + new + text[end:]
    aspects, dropped = [], list(record.dropped)
    for statement in statements:
        has_opinion = any(_find_opinion_words(record, clause) for clause in statement.clauses)
        for aspect in statement.aspects:
            if statement is chosen:
                aspects.append(replace(aspect, gold=_OPPOSITE_LABEL[str(aspect.gold)]))
            # As in "the soup and the fish were great", it may have shared the opinion.
            elif aspect.gold == chosen.aspects[0].gold and not has_opinion:
                dropped.append(aspect)
            else:
                aspects.append(aspect)
    aspects = [_apply_edits(aspect, text, edits) for aspect in aspects]
    dropped = [_apply_edits(aspect, text, edits) for aspect in dropped]
    return replace(record, text=text, aspects=aspects, dropped=dropped)


def _split_statements(record: Record) -> list[_Statement]:
    text, terms = record.text, record.term_spans
    ends = [end.span() for end in _CLAUSE_END.finditer(text) if not overlaps(end.span(), terms)]
    statements = [_Statement()]
    starts = [0, *(after for _, after in ends)]
    for start, (end, _) in zip(starts, [*ends, (len(text), 0)], strict=True):
        named = [a for a in record.aspects_or_empty if a.span and start <= a.span[0] < end]
        if named and statements[-1].aspects:
            statements.append(_Statement())
        statements[-1].aspects += named
        if text[start:end].strip():
            statements[-1].clauses.append((start, end))
    return statements


def _is_reversible(record: Record, statement: _Statement) -> bool:
    labels = {aspect.gold for aspect in statement.aspects}
    return (
        all(
            {SENTIMENT[word[0].lower()] for word in _find_opinion_words(record, clause)} == labels
            and not _UNSAFE.search(record.text, *clause)
            and len(record.text[slice(*clause)].split()) <= _MAX_CLAUSE_WORDS
            for clause in statement.clauses
        )
        and len(labels) == 1
        and _has_only_known_opinions(record, statement)
    )


def _has_only_known_opinions(record: Record, statement: _Statement) -> bool:
    """Return whether every labelled opinion is edited, unlike "lags" in "lags badly"."""
    words = {
        word.span() for clause in statement.clauses for word in _find_opinion_words(record, clause)
    }
    opinions = (opinion for aspect in statement.aspects for opinion in aspect.opinions or ())
    return all(opinion.span and overlaps(opinion.span, words) for opinion in opinions)


def _find_opinion_words(record: Record, clause: Span) -> list[re.Match[str]]:
    words = _OPINION_WORD.finditer(record.text, *clause)
    return [word for word in words if not overlaps(word.span(), record.term_spans)]


def _create_edits(text: str, words: list[re.Match[str]], generator: random.Random) -> list[Edit]:
    """Negate a single opinion half of the time, or else swap each word for an antonym."""
    verb = _AFTER_VERB.search(text, 0, words[0].start())
    if len(words) == 1 and verb and generator.random() < 0.5:
        return [((verb.start(1), verb.start(1)), "not ")]
    edits = []
    for word in words:
        antonym = generator.choice(ANTONYMS[word[0].lower()])
        if article := _ARTICLE.search(text, 0, word.start()):
            edits.append((article.span(1), "n " if antonym[0] in "aeiou" else " "))
        edits.append((word.span(), antonym.capitalize() if word[0][0].isupper() else antonym))
    return edits


def _apply_edits(aspect: Aspect, text: str, edits: list[Edit]) -> Aspect:
    def shift_span(span: Span) -> Span:
        start, end = (
            offset + sum(len(new) - (right - left) for (left, right), new in edits if left < offset)
            for offset in span
        )
        return start, end

    def shift_opinion(opinion: Opinion) -> Opinion:
        span = opinion.span and shift_span(opinion.span)
        return Opinion(text[slice(*span)], span) if span else opinion

    opinions = aspect.opinions and list(map(shift_opinion, aspect.opinions))
    span = aspect.span and shift_span(aspect.span)
    return replace(aspect, span=span, opinions=opinions, occurrences=())
