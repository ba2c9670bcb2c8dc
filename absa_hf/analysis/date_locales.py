"""Month names, weekday names and relative dates in many languages, from Babel's CLDR data."""

import re
import unicodedata
from collections import ChainMap
from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import cache
from itertools import product
from typing import Literal, NamedTuple

from babel.dates import format_timedelta, get_day_names, get_month_names

_LOCALES = (
    *("en", "de", "de_AT", "fr", "es", "es_MX", "pt", "it", "nl", "sv", "da", "nb", "fi", "pl"),
    *("cs", "sk", "hu", "ro", "hr", "sl", "tr", "ru", "uk", "bg", "el", "ca", "id", "ms", "et"),
    *("lv", "lt", "he", "ar", "hi", "ja", "ko", "zh"),
)
_WIDTHS: tuple[Literal["wide", "abbreviated"], ...] = ("wide", "abbreviated")
_CONTEXTS: tuple[Literal["format", "stand-alone"], ...] = ("format", "stand-alone")
_UNIT_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
_PLURAL_SAMPLES = (1, 2, 5)
_COUNT = re.compile(r"\d{1,3}|\b(?:an?|one|eine[mr]|un[ae]?|uma?|een|en|ett)\b")
_DAY_WORDS = {"today": 0, "just now": 0, "yesterday": 1}


class RelativeDate(NamedTuple):
    days: float
    label: str


def normalize_name(word: str) -> str:
    """Return `word` without case, accents and a final period."""
    characters = unicodedata.normalize("NFKD", word.casefold().replace("ı", "i").rstrip("."))
    return "".join(character for character in characters if not unicodedata.combining(character))


def get_month_numbers(words: Collection[str]) -> Mapping[str, int]:
    """Return the month per normalized name, preferring the languages that cover most `words`.

    "listopad" is November in Polish and October in Croatian.
    """
    tables = map(_load_month_names, _LOCALES)
    return ChainMap(*sorted(tables, key=lambda table: -sum(word in table for word in words)))


@cache
def get_weekday_names() -> frozenset[str]:
    tables = (get_day_names(width, locale=locale) for width, locale in product(_WIDTHS, _LOCALES))
    return frozenset(normalize_name(name) for table in tables for name in table.values())


def parse_relative_date(cell: str) -> RelativeDate | None:
    """Parse a cell such as "a month ago", "Edited 2 years ago" or "vor 3 Tagen"."""
    text = cell.casefold()
    if text in _DAY_WORDS:
        return _create_relative_date(_DAY_WORDS[text], "day")
    for phrase in (text, text.partition(" ")[2]):
        if (count := _COUNT.search(phrase)) and (
            unit := _load_relative_patterns().get(_to_pattern(phrase))
        ):
            return _create_relative_date(int(count[0]) if count[0].isdecimal() else 1, unit)
    return None


def _create_relative_date(count: int, unit: str) -> RelativeDate:
    days = count * _UNIT_DAYS[unit]
    if days < 1:
        return RelativeDate(0, "under a day ago")
    return RelativeDate(days, f"{count} {unit}{'s' * (count != 1)} ago")


def _to_pattern(phrase: str) -> str:
    return "".join(_COUNT.sub("#", phrase, count=1).split())


@cache
def _load_month_names(locale: str) -> dict[str, int]:
    names = [
        (normalize_name(name), number)
        for width, context in product(_WIDTHS, _CONTEXTS)
        for number, name in get_month_names(width, context, locale).items()
    ]
    # Programs also cut names to three or four letters, where that is unambiguous.
    prefixes = {(name[:length], number) for name, number in names for length in (3, 4)}
    keys = [prefix for prefix, _ in prefixes]
    return {prefix: number for prefix, number in prefixes if keys.count(prefix) == 1} | dict(names)


@cache
def _load_relative_patterns() -> dict[str, str]:
    patterns = {}
    for locale, (unit, days), count in product(_LOCALES, _UNIT_DAYS.items(), _PLURAL_SAMPLES):
        phrase = format_timedelta(
            -timedelta(days * count), threshold=1, add_direction=True, locale=locale
        )
        # Babel writes five weeks as a month.
        if (unit, count) != ("week", 5):
            patterns[_to_pattern(phrase.casefold())] = unit
    return patterns
