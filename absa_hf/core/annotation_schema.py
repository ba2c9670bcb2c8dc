"""What a data source annotates, and therefore which heads a model can train on it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

from .errors import AbsaError
from .records import OTHER, Aspect, Record, collect_aspects

NOT_MENTIONED = "not mentioned"
MAX_CATEGORIES = 1_000

# Below this fraction, terms that are not in their text are typos rather than categories.
_MIN_CATEGORY_FRACTION = 0.05
_NAME_FIELDS = ("categories", "topics")


@dataclass(frozen=True)
class AnnotationSchema:
    """`plain_terms` and `plain_categories` are aspects without opinion annotation.

    `implicit_aspects` and `implicit_opinions` mean that a (term, opinion) pair may lack that half.
    `topics` are those of the records that have no topic list of their own.
    """

    terms: bool = False
    plain_terms: bool = False
    opinions: bool = False
    implicit_aspects: bool = False
    implicit_opinions: bool = False
    categories: tuple[str, ...] = ()
    term_categories: bool = False
    plain_categories: bool = False
    topics: tuple[str, ...] = ()

    @classmethod
    def from_records(cls, records: list[Record], absent_label: str = NOT_MENTIONED) -> Self:
        """Infer the schema of one source's records."""
        names = [aspect.category for aspect in collect_aspects(records) if aspect.category]
        aspects = [aspect for aspect in collect_aspects(records) if aspect.gold != absent_label]
        term_only = [a for a in aspects if a.term and not a.category and a.opinions is None]
        unaligned = [aspect.term for aspect in term_only if aspect.span is None]
        if len(unaligned) >= _MIN_CATEGORY_FRACTION * len(term_only):
            names += unaligned
        known = cls(categories=_deduplicate(names))
        terms = [a for a in aspects if a.span and (a.category or known.get_category_id(a) is None)]
        paired = [aspect for aspect in aspects if aspect.opinions is not None]
        has_opinions = any(opinion.span for a in paired for opinion in a.opinions or ())
        plain = [aspect for aspect in aspects if aspect.opinions is None or not has_opinions]
        unlisted = collect_aspects([record for record in records if not record.topics])
        topics = [name for aspect in unlisted for name in aspect.topics if name != OTHER]
        return cls(
            terms=bool(terms),
            plain_terms=bool(terms) and any(aspect.span for aspect in plain),
            opinions=has_opinions,
            implicit_aspects=has_opinions and any(aspect.is_implicit for aspect in paired),
            implicit_opinions=has_opinions and not all(aspect.opinions for aspect in paired),
            categories=known.categories,
            term_categories=any(a.category and (a.span or a.opinions) for a in aspects),
            plain_categories=any(
                aspect.span is None and known.get_category_id(aspect) is not None
                for aspect in plain
            ),
            topics=_deduplicate(topics),
        )

    @classmethod
    def union(cls, parts: Iterable["AnnotationSchema"]) -> Self:
        distinct = list(dict.fromkeys(parts))
        flags: dict[str, Any] = {
            field.name: any(getattr(part, field.name) for part in distinct) for field in fields(cls)
        }
        for key in _NAME_FIELDS:
            flags[key] = _deduplicate([name for part in distinct for name in getattr(part, key)])
        return cls(**flags)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any] | None) -> Self:
        """Invert `to_dict`. A model that has seen no data treats its aspects as terms."""
        if saved is None:
            return cls(terms=True, plain_terms=True)
        return cls(**{**saved, **{key: tuple(saved.get(key, ())) for key in _NAME_FIELDS}})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {key: list(getattr(self, key)) for key in _NAME_FIELDS}

    @property
    def has_tuples(self) -> bool:
        """Whether terms come with opinions or categories, which takes more training."""
        return self.opinions or self.term_categories

    def get_category_id(self, aspect: Aspect) -> int | None:
        """Return the id of the aspect's category or, if it has none, of the one its term names."""
        if not self.categories:
            return None
        return self._category_ids.get(normalize_category(aspect.category or aspect.term))

    def get_category_ids(self, names: Iterable[str]) -> set[int | None]:
        return {self._category_ids.get(normalize_category(name)) for name in names}

    def is_term_query(self, aspect: Aspect) -> bool:
        """Return whether `aspect` is classified at its span rather than as a category."""
        return aspect.span is not None and (self.terms or self.get_category_id(aspect) is None)

    @cached_property
    def _category_ids(self) -> dict[str, int]:
        return {normalize_category(name): index for index, name in enumerate(self.categories)}


def normalize_category(name: str) -> str:
    """Return the key that "FOOD#QUALITY" and "food quality" share."""
    return " ".join(name.casefold().replace("#", " ").replace("_", " ").split())


def _deduplicate(names: list[str]) -> tuple[str, ...]:
    """Return each category once, in its most frequent spelling."""
    spellings: dict[str, str] = {}
    for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(normalize_category(name), name)
    if len(spellings) > MAX_CATEGORIES:
        raise AbsaError(
            f"the data has {len(spellings):,} categories, or aspects that are not in their text, "
            f"above the limit of {MAX_CATEGORIES:,}; check aspect_column or, for aspects in free "
            "wording, set layout to inline-each"
        )
    return tuple(spellings[key] for key in sorted(spellings))
