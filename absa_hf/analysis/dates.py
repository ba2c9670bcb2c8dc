"""Parsing of dates, and the ranking of date columns by name."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from typing import Any

import regex

from ..core.errors import AbsaError, quote
from .date_locales import get_month_numbers, get_weekday_names, normalize_name

DATE_ORDERS = ("dmy", "mdy", "ymd")

_NAME = r"\p{L}[\p{L}\p{M}]{1,14}\.?"
_MONTH = rf"(?P<month>{_NAME})"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|[.º°])?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_OF = r"(?:(?:of|del?) )?"
_DATE_FORMS = (
    r"(?P<year>\d{4})(?P<separator>[-/.])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)(?P<separator>[-/.])(?P<second>\d\d?)(?P=separator){_ANY_YEAR}",
    rf"{_YEAR}[-/](?P<month>\d\d)",
    rf"(?P<month>\d\d?)[-/]{_YEAR}",
    rf"{_DAY}[-/ ]?{_OF}{_MONTH},?[-/ ]?{_OF}{_ANY_YEAR}",
    rf"{_MONTH}(?: {_DAY},?)?[-/ ]{_OF}{_YEAR}",
    rf"{_MONTH}(?:-| ['’])(?P<year>\d\d)",  # A spreadsheet's "Mar-24".
    rf"{_YEAR}\.?[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
)
_DATE = regex.compile(
    rf"(?:(?P<prefix>\p{{L}}[^\d]{{1,80}}?):? )??(?P<date>{'|'.join(_DATE_FORMS)})"
    r"(?: ?[грr])?\.?(?: ?$|(?:T|,? \D{0,8})\d\d?(?:[:.h]\d\d| ?[ap]m).*)",
    regex.IGNORECASE,
)
# Patterns of other forms, with their replacements in one of the forms above.
_REWRITES: list[tuple[str, Any]] = [
    (r"^\D{0,20}(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일] ?(?:\D+$)?", r"\1-\2-\3 "),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$", r"\1-\2-1"),
    (r"^(\d+)\. (\d\d?)\. (?=\d)", r"\1.\2."),
    (rf"^[a-z]{{3}} ({_NAME} \d\d?) \d\d:.* (\d{{4}})$", r"\1 \2"),  # C's ctime, and Twitter.
    (r"^Q([1-4])[-/ ]?(\d{4})$", r"\2 Q\1"),
    (r"^(\d{4})[-/ ]?Q([1-4])$", lambda match: f"{match[1]}-{3 * int(match[2]) - 2}-1"),
]
_REWRITERS = [partial(regex.compile(old, regex.IGNORECASE).sub, new) for old, new in _REWRITES]
_VERSION_NUMBER = regex.compile(r"\d\d?\.\d\d?\.\d\d")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_PLACEHOLDER_DATES = {date(1970, 1, 1), date(1900, 1, 1), _SPREADSHEET_EPOCH, date.min, date.max}
_CENTURY_PIVOT = 69  # As in strptime.
_MAX_PLAUSIBLE_SPAN = timedelta(10 * 365)
_YEAR_FIRST_SPAN_RATIO = 3

_NAME_WORD = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})|\p{Lo}+")
_DATE_NAME = regex.compile(
    r"(?<!up|candi|man|vali|accommo)date|datum|fecha|^data\b|дата|日期|日付|created(?! version)"
    r"|stempel|stämpel|marca temporal|carimbo|cronologiche|tarih|tanggal|время|时间|日時|날짜"
    r"|posted|published|submitted|(time|timestamp|year|\bmonth|\bat|\bday)$"
)
_UNRELATED_DATE_NAME = regex.compile(
    r"birth|geburt|nacimiento|scrap|crawl|retriev|fetch|collect|extract|download|export|import"
    r"|\bseen|join|regist|sign ?up|expir|\brepl|owner|releas|launch|(user|account|member) creat"
)
# In order of preference. Dates of a stay, an order or an edit match neither.
_REVIEW_DATE_NAMES = (
    regex.compile(
        r"(?!.*(update|edit|modif|year$|month$)).*"
        r"(review|\bpost|publi|submi|creat|writ|comment|feedback|survey|recorded|bewert|avalia)"
    ),
    regex.compile(r"(date|datum|fecha|data|date ?time|time|time ?stamp|at|day)$"),
)


def has_date_name(column: str) -> bool:
    return bool(_DATE_NAME.search(_split_name(column)))


def is_unrelated_date_name(column: str) -> bool:
    """Return whether `column` dates something other than the review, such as its scraping."""
    return bool(_UNRELATED_DATE_NAME.search(_split_name(column)))


def rank_date_name(column: str) -> list[bool]:
    """Return a sort key that puts the date on which the review was written first."""
    return [not pattern.match(_split_name(column)) for pattern in _REVIEW_DATE_NAMES]


def parse_dates(column: str, cells: Iterable[str], order: str | None) -> dict[str, date]:
    """Return the date of each cell that is one. The field order is inferred once per column."""
    is_date_column = has_date_name(column)
    matches = {cell: _match_date(cell, is_date_column) for cell in cells}
    # Without the time of day, few distinct dates remain.
    unique = {match["date"]: match for match in matches.values() if match}
    numeric = [match for match in unique.values() if match["first"]]
    order = order or _infer_order(column, numeric)
    words = {normalize_name(match["month"] or "") for match in unique.values()}
    month_numbers = get_month_numbers(words) if any(map(str.isalpha, words)) else {}
    parsed = {text: _convert_match(match, order, month_numbers) for text, match in unique.items()}
    dates = {}
    for cell, match in matches.items():
        day = parsed[match["date"]] if match else is_date_column and _parse_number(cell)
        if day and day not in _PLACEHOLDER_DATES:
            dates[cell] = day
    return dates


def _split_name(column: str) -> str:
    return " ".join(_NAME_WORD.findall(column)).lower()


def _match_date(cell: str, is_date_column: bool) -> regex.Match[str] | None:
    if not is_date_column and _VERSION_NUMBER.fullmatch(cell):
        return None
    if not (match := _DATE.fullmatch(cell)):
        for rewrite in _REWRITERS:
            cell = rewrite(cell)
        match = _DATE.fullmatch(cell)
    if is_date_column or not (match and match["prefix"]):
        return match
    # In other columns, "Tablet Air March 2020" is a name.
    prefix = normalize_name(match["prefix"].rstrip(","))
    has_day = match["day"] or match["first"]
    return match if has_day and (prefix.endswith(" on") or prefix in get_weekday_names()) else None


def _create_date(year: str, month: str | int, day: str | int) -> date | None:
    century = 0 if len(year) > 2 else 1900 if int(year) >= _CENTURY_PIVOT else 2000
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


def _convert_match(match: regex.Match[str], order: str, months: Mapping[str, int]) -> date | None:
    if match["first"]:
        # A date such as 3/15/2024 is unambiguous in any column.
        swapped_order = {"dmy": "mdy", "mdy": "dmy"}.get(order, order)
        return _convert_numeric(match, order) or _convert_numeric(match, swapped_order)
    month = months.get(normalize_name(match["month"]), match["month"])
    return _create_date(match["year"], month, match["day"] or 1)


def _convert_numeric(match: regex.Match[str], order: str) -> date | None:
    fields = dict(zip(order, (match["first"], match["second"], match["year"]), strict=True))
    return _create_date(fields["y"], fields["m"], fields["d"])


def _infer_order(column: str, matches: list[regex.Match[str]]) -> str:
    dmy, mdy, ymd = ([_convert_numeric(m, order) for m in matches] for order in DATE_ORDERS)
    year_last = list(filter(None, max(dmy, mdy, key=lambda dates: sum(map(bool, dates)))))
    year_first = list(filter(None, ymd))
    # Read as years, the days of 24/01/05 and 24/02/28 would be decades apart.
    if len(year_first) >= max(len(year_last), 1):
        span = _measure_span(year_last)
        if not year_last or span > _YEAR_FIRST_SPAN_RATIO * _measure_span(year_first):
            if not year_last or span > _MAX_PLAUSIBLE_SPAN or max(year_last) > date.today():
                return "ymd"
            raise _create_order_error(column, matches[0]["date"], "year", "ymd, dmy or mdy")
    is_day_first = is_month_first = False
    ambiguous = []
    for match, as_dmy, as_mdy in zip(matches, dmy, mdy, strict=True):
        is_day_first |= bool(as_dmy) and (not as_mdy or match["separator"] == ".")
        is_month_first |= bool(as_mdy) and not as_dmy
        if as_dmy and as_mdy and as_dmy != as_mdy:
            ambiguous.append(match["date"])
    if is_day_first == is_month_first and ambiguous:
        raise _create_order_error(column, ambiguous[0], "month", "dmy or mdy")
    return "dmy" if is_day_first else "mdy"


def _measure_span(dates: Collection[date]) -> timedelta:
    return max(dates) - min(dates) if dates else timedelta()


def _create_order_error(column: str, example: str, field: str, orders: str) -> AbsaError:
    return AbsaError(
        f"in the column {quote(column)}, {quote(example)} could start with the day or the "
        f"{field}; set --date_order to {orders}"
    )


def _parse_number(cell: str) -> date | None:
    """Parse a year, 20240304, a spreadsheet's serial day number, or Unix time."""
    digits = regex.sub(r"\.0+$|(?<=\d{5})[.,]\d+$", "", cell)
    with suppress(ValueError):
        if regex.fullmatch(r"(19|20)\d\d(\d{4})?", digits):
            return date(int(digits[:4]), int(digits[4:6] or 1), int(digits[6:] or 1))
        if regex.fullmatch(r"[34]\d{4}", digits):
            return _SPREADSHEET_EPOCH + timedelta(int(digits))
        if regex.fullmatch(r"(9\d{8}|[12]\d{9})(\d{3})?", digits):
            seconds = int(digits[:-3] if len(digits) > 10 else digits)
            return date(1970, 1, 1) + timedelta(seconds=seconds)
    return None
