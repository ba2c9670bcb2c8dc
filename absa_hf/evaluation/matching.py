"""Exact matching of the aspects extracted from raw texts against gold aspects."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from ..core.annotation_schema import normalize_category
from ..core.records import Aspect, Record
from ..data.review.review_status import POLARITY_ONLY
from .intervals import MatchCount
from .match_counts import get_resampling_unit


def count_extraction_matches(
    gold: list[Record], predicted: list[Record], name: str, absent_label: str
) -> list[MatchCount]:
    """Count each text's matches for the metric `name`.

    Terms and opinions match by offsets, so an unaligned gold one is a false negative. A span whose
    label is dropped counts for `extraction_f1` only. A text is skipped if one of its aspects lacks
    what the metric scores, as in a mixture of sources, or if only some of them were reviewed.
    """
    get_items, is_scorable = _METRICS[name]
    counts = []
    for gold_record, prediction in zip(gold, predicted, strict=True):
        aspects = [a for a in gold_record.aspects_or_empty if a.gold != absent_label]
        if gold_record.source_annotation == POLARITY_ONLY or not all(map(is_scorable, aspects)):
            continue
        expected = {item for aspect in aspects for item in get_items(aspect, aspect.gold)}
        extracted = {item for a in prediction.aspects_or_empty for item in get_items(a, a.label)}
        labels = {None, *(aspect.label for aspect in prediction.aspects_or_empty)}
        dropped = {i for a in gold_record.dropped for label in labels for i in get_items(a, label)}
        if name == "extraction_f1":
            expected |= dropped
        else:
            extracted -= dropped - expected
        unit = get_resampling_unit(gold_record)
        counts.append(MatchCount(unit, len(expected & extracted), len(expected), len(extracted)))
    return counts


def _get_triplets(aspect: Aspect, label: str | None) -> list[Hashable]:
    term = aspect.span or (None if aspect.is_implicit else aspect.term)
    opinions: list[Hashable] = [opinion.span or opinion.term for opinion in aspect.opinions or ()]
    return [(term, opinion, label) for opinion in opinions or [None]]


def _get_quads(aspect: Aspect, label: str | None) -> list[Hashable]:
    category = normalize_category(aspect.category or "")
    return [(triplet, category) for triplet in _get_triplets(aspect, label)]


def _get_categories(aspect: Aspect, label: str | None) -> list[Hashable]:
    name = aspect.category or (aspect.span is None and aspect.term)
    return [(normalize_category(name), label)] if name else []


class _Metric(NamedTuple):
    get_items: Callable[[Aspect, str | None], list[Hashable]]
    is_scorable: Callable[[Aspect], bool] = lambda _: True


_METRICS = {
    "extraction_f1": _Metric(lambda a, _: [a.span] if a.span else []),
    "end_to_end_f1": _Metric(lambda a, label: [(a.span, label)] if a.span else []),
    "category_f1": _Metric(_get_categories, lambda a: bool(a.category or (a.term and not a.span))),
    "triplet_f1": _Metric(_get_triplets, lambda a: a.opinions is not None),
    "quad_f1": _Metric(_get_quads, lambda a: a.opinions is not None and bool(a.category)),
}
