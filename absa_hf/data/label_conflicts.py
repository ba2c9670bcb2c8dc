"""Aspects that have different gold labels in copies of one text."""

import logging
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from ..core.annotation_schema import normalize_category
from ..core.errors import quote
from ..core.records import Record
from ..core.segmentation import get_text_key

logger = logging.getLogger(__name__)


class LabelConflict(NamedTuple):
    text: str
    term: str
    labels: list[str]


class _Annotation(NamedTuple):
    label: str
    category: str | None
    opinions: frozenset[str] | None

    def is_conflicting(self, other: "_Annotation") -> bool:
        """Return whether only the label differs. A field that one source lacks matches any."""
        pairs = (self.category, other.category), (self.opinions, other.opinions)
        is_same_aspect = all(None in pair or pair[0] == pair[1] for pair in pairs)
        return is_same_aspect and self.label != other.label


def find_label_conflicts(records: list[Record]) -> list[LabelConflict]:
    """Return each occurrence of an aspect that has several labels."""
    annotations = defaultdict(set)
    examples: dict[object, tuple[str, str]] = {}
    for record in records:
        text_key = get_text_key(record.text)
        for aspect in filter(lambda aspect: aspect.gold, record.aspects_or_empty):
            # Unlike an offset, the normalized prefix is equal in copies with other spacing.
            prefix = aspect.span and hash(get_text_key(f"0{record.text[: aspect.span[0]]}"))
            name = aspect.term or ", ".join(aspect.topics)
            key = text_key, prefix, normalize_category(name)
            opinions = frozenset(opinion.term.casefold() for opinion in aspect.opinions or ())
            category = aspect.category and normalize_category(aspect.category)
            annotations[key].add(_Annotation(str(aspect.gold), category, opinions or None))
            examples.setdefault(key, (record.text, name))
    return [
        LabelConflict(*examples[key], sorted({annotation.label for annotation in group}))
        for key, group in annotations.items()
        if any(first.is_conflicting(second) for first, second in combinations(group, 2))
    ]


def warn_label_conflicts(records: list[Record]) -> None:
    if conflicts := find_label_conflicts(records):
        text, term, labels = conflicts[0]
        logger.warning(
            "%d aspect(s) have conflicting labels, and each label is trained on. For example, %s "
            "is %s in %s. Correct them, or remove the outdated copies.",
            *(len(conflicts), quote(term), " and ".join(labels), quote(text)),
        )
