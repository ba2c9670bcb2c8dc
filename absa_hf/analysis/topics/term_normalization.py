"""Normalization of aspect terms, and the merging of their spelling variants."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from ...data.topic_files import IMPLICIT_TERM, normalize_term
from ..pages.snippets import strip_markup

_MIN_SINGULAR_LENGTH = 3
_ARTICLE = re.compile(r"^(?:the|an?|my|our|their|its|this|these) (?=\w)")
_PUNCTUATION = re.compile(r"[\s\-‐–_.,;:!?\"'’“”()]+")
_PLURAL_SUFFIXES = (("s", ""), ("es", ""), ("ies", "y"))
# These end in "s" but are not the plural of their stem.
_FALSE_PLURAL = re.compile(
    "news|goods|windows|customs|means|lens|series|arms|shorts|sweets|greens|chips|terms|grounds"
    "|savings|looks|works|times|odds|canvas|glasses|.*ss"
)


def normalize_quoted_term(term: str) -> str:
    """Normalize a substring of a review, which may contain HTML markup."""
    return normalize_term(strip_markup(term)[0])


def get_normalized_term(term: str, opinions: Iterable[str]) -> str:
    """Return a mention's key in topics.csv. An implicit aspect is keyed by its first opinion."""
    return normalize_quoted_term(term) or normalize_quoted_term(
        f"{IMPLICIT_TERM} {next(iter(opinions), '')}"
    )


def is_implicit(term: str) -> bool:
    return term.startswith(IMPLICIT_TERM)


def strip_term(term: str) -> str:
    """Return `term` without the implicit prefix, punctuation and a leading article."""
    words = _PUNCTUATION.sub(" ", term.removeprefix(IMPLICIT_TERM)).strip()
    return _ARTICLE.sub("", words) or term


def get_canonical_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map each term to its most frequent spelling, as "the leg-room" to "legroom"."""
    keys = {term: strip_term(term).replace(" ", "") for term in counts}
    vocabulary = set(keys.values())
    canonical: dict[tuple[bool, str], str] = {}
    return {
        term: canonical.setdefault((is_implicit(term), _to_singular(keys[term], vocabulary)), term)
        for term in sort_by_count(counts)
    }


def sort_by_count(counts: Counter[str]) -> list[str]:
    """Sort by descending count, with ties broken independently of the reviews' order."""
    return sorted(counts, key=lambda term: (-counts[term], len(term), term))


def _to_singular(term: str, vocabulary: Collection[str]) -> str:
    """Return the singular of `term` if `vocabulary` contains it, else `term`."""
    if not _FALSE_PLURAL.fullmatch(term):
        for suffix, replacement in _PLURAL_SUFFIXES:
            singular = term.removesuffix(suffix) + replacement
            is_long_enough = len(singular) >= _MIN_SINGULAR_LENGTH
            if term.endswith(suffix) and is_long_enough and singular in vocabulary:
                return singular
    return term
