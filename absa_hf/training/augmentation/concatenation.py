"""Concatenating texts of different polarity, so that a model must attend to the aspect."""

import random
from collections.abc import Iterator
from dataclasses import replace

from ...core.records import Aspect, Opinion, Record
from ...core.segmentation import Span

# A longer text is a whole review, which already mixes polarities.
_MAX_CHARACTERS = 400
_CANDIDATE_COUNT = 6


def concatenate_records(
    records: list[Record], fraction: float, both_fraction: float, generator: random.Random
) -> Iterator[tuple[int, Record]]:
    """Yield the index and a concatenation with a second text, for a `fraction` of the records.

    `both_fraction` of them also have the second text's aspects.
    """
    joinable = [index for index, record in enumerate(records) if _is_joinable(record)]
    candidates = [records[index] for index in joinable]
    for index in joinable:
        if generator.random() >= fraction:
            continue
        original = records[index]
        source = original.source_annotation
        contrasting = [
            other
            for other in generator.choices(candidates, k=_CANDIDATE_COUNT)
            if (other.source_annotation, other.topics) == (source, original.topics)
            and _get_labels(other).isdisjoint(_get_labels(original))
        ]
        if not contrasting:
            continue
        other = min(contrasting, key=lambda record: len(record.text))
        pair = [original, other]
        generator.shuffle(pair)
        keeps_both = both_fraction and generator.random() < both_fraction
        text, shift = _join_texts(pair[0], pair[1], as_one_sentence=generator.random() < 0.5)
        parts = [
            part for part in zip(pair, (0, shift), strict=True) if keeps_both or part[0] is original
        ]
        aspects = [
            _shift_aspect(aspect, offset)
            for record, offset in parts
            for aspect in record.aspects_or_empty
        ]
        dropped = [
            _shift_aspect(aspect, offset) for record, offset in parts for aspect in record.dropped
        ]
        yield index, Record(text, aspects, original.columns, dropped, source_annotation=source)


def _shift_aspect(aspect: Aspect, shift: int) -> Aspect:
    def shift_span(span: Span | None) -> Span | None:
        return span and (span[0] + shift, span[1] + shift)

    opinions = aspect.opinions and [
        Opinion(opinion.term, shift_span(opinion.span)) for opinion in aspect.opinions
    ]
    return replace(aspect, span=shift_span(aspect.span), opinions=opinions, occurrences=())


def _is_joinable(record: Record) -> bool:
    # A category has no span, so the second text could change its label.
    has_span = [aspect.span is not None for aspect in record.aspects_or_empty]
    return bool(has_span) and all(has_span) and len(record.text) <= _MAX_CHARACTERS


def _get_labels(record: Record) -> set[str | None]:
    return {aspect.gold for aspect in record.aspects_or_empty}


def _join_texts(first: Record, second: Record, *, as_one_sentence: bool) -> tuple[str, int]:
    """Return the concatenated text, and the offset of the second text in it."""
    left, right = first.text, second.text
    if as_one_sentence:
        aspects = *first.aspects_or_empty, *first.dropped
        opinions = (opinion.span for aspect in aspects for opinion in aspect.opinions or ())
        last_term = max(end for _, end in (*first.term_spans, *filter(None, opinions)))
        left = left[:last_term] + left[last_term:].rstrip(".!? ") + ","
        if right[1:2].islower():
            right = right[0].lower()[0] + right[1:]
    return f"{left} {right}", len(left) + 1
