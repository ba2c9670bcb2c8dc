"""Parsing of ratings, and the ranking of rating columns by name."""

import re
from collections import Counter

import numpy as np

from ..data.schema.cell_parsing import as_number
from ..data.schema.column_aliases import normalize_column_name

_RATING_NOUN = (
    "ratings?|stars?|bewertung|sterne|puntuaci[oó]n|calificaci[oó]n|estrellas|[eé]toiles|nota"
    "|avalia[cç][aã]o|valutazione|beoordeling|betyg|ocena|puan|оценка|рейтинг|评分|評価|평점"
)
RECOMMENDATION_NAMES = ("recommend", "recommended", "recommendation", "wouldrecommend")
# These may hold something else, so a column that is not a rating gets no warning.
AMBIGUOUS_RATING_NAMES = ("score", "note", "schulnote", "grade", *RECOMMENDATION_NAMES)
_NPS_NAME = re.compile(
    "(nps|netpromoter)(score|rating|group|category)?|.*(likel(y|ihood).*recommend).*"
)
_NPS_CATEGORIES = {"detractor": -100.0, "passive": 0.0, "promoter": 100.0}
_MIN_PASSIVE_SCORE, _MIN_PROMOTER_SCORE = 7, 9
# In order of preference. Beside "review_rating", "rating" is often the business's mean, and
# "score" may be a confidence or a vote count.
_RATING_NAMES = (
    re.compile(f"(reviews?|reviewer|user|customer|guest)(overall|star)?({_RATING_NOUN}|score)"),
    re.compile(f"(overall|star)?({_RATING_NOUN})(value)?|(overall|star)score|overall"),
    _NPS_NAME,
    re.compile("|".join([*AMBIGUOUS_RATING_NAMES, "votedup"])),
)
_OTHER_RATING_NAME = re.compile(
    f"(?!.*(average|avg|mean|total|num(ber)?(of)?ratings)).+({_RATING_NOUN})|how.*yourate.*"
)
_SCALE_IN_NAME = re.compile(r"\(.*\)|(out.of|/).?\d+$|\d.?(-|–|to).?\d+$", re.IGNORECASE)
_RATING = re.compile(
    r"(?:rated |rating:? )?(?P<value>-?\d+(?:[.,]\d+)?)"
    r" ?(?:(?:stars? )?(?:/|out of|of|von|de|sur|su|van) ?(?P<scale>[1-9]\d*)(?:[.,]0)?)?"
    r"(?![-/ ](?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)$)"  # A spreadsheet's 4/5.
    r"(?:[ =:(–-]*(?:[^\W\d]|[★⭐])\D*)?",  # "4 stars", "4 - Good"
    re.IGNORECASE,
)
_SCALES = (5, 10, 100)
_NUMBER_WORDS = {"one": 1, "two": 2, "three": 3, "four": 4, "five": 5}
_BINARY_RATING = re.compile(
    r"(?P<high>yes|y|true|(would )?recommend(ed|s)?|(thumbs?.?)?up|liked?|positive|good|satisfied"
    r"|ja|oui|s[ií]m?|👍)|no|n|false|(would |does ?|do ?)?n['o]t.recommend(ed)?|(thumbs?.?)?down"
    r"|disliked?|negative|bad|(dis|un)satisfied|nein|nee|non|não|👎",
    re.IGNORECASE,
)


def find_rating_columns(names: list[str]) -> tuple[list[str], list[str]]:
    """Return the columns named like an overall rating, best first, and those of other ratings."""
    keys = {name: normalize_column_name(_SCALE_IN_NAME.sub("", name)) for name in names}
    overall = [name for pattern in _RATING_NAMES for name in names if pattern.fullmatch(keys[name])]
    others = [name for name in names if _OTHER_RATING_NAME.fullmatch(keys[name])]
    return overall, [name for name in others if name not in overall]


def is_nps(column: str, values: np.ndarray) -> bool:
    """Return whether `values` are NPS categories, or scores up to 10 under a name for NPS."""
    levels = set(values[~np.isnan(values)])
    if levels <= set(_NPS_CATEGORIES.values()) and min(levels) < 0:
        return True
    name = normalize_column_name(_SCALE_IN_NAME.sub("", column))
    return bool(_NPS_NAME.fullmatch(name)) and min(levels) >= 0 and 5 < max(levels) <= 10


def convert_to_nps(values: np.ndarray) -> np.ndarray:
    """Return -100, 0 or 100 for each score or category, so that the mean is the NPS."""
    if values.min() < 0:
        return values
    return 100.0 * (np.digitize(values, [_MIN_PASSIVE_SCORE, _MIN_PROMOTER_SCORE]) - 1)


def parse_ratings(cells: list[str]) -> dict[str, float]:
    """Return the value of each cell that is a rating, on the column's most frequent scale."""
    counts = Counter(cells)
    values: dict[str, float] = {}
    scales: dict[str, int] = {}
    for cell in counts:
        match = _RATING.fullmatch(cell)
        value = as_number(match["value"]) if match else _parse_stars(cell)
        if match and match["scale"]:
            scales[cell] = int(match["scale"])
        if value is not None and value <= scales.get(cell, value):
            values[cell] = value
    if not values:
        words = {cell: cell.lower().removesuffix("s") for cell in counts}
        categories = {c: _NPS_CATEGORIES[w] for c, w in words.items() if w in _NPS_CATEGORIES}
        return categories or _parse_binary_ratings(counts)
    maximum = max((value for cell, value in values.items() if cell not in scales), default=0)
    implied_scale = next((scale for scale in _SCALES if maximum <= scale), _SCALES[-1])
    scale_counts = Counter(scales.get(cell, implied_scale) for cell in cells if cell in values)
    scale = min(scale_counts, key=lambda scale: (-scale_counts[scale], scale))
    return {cell: value * scale / scales.get(cell, scale) for cell, value in values.items()}


def _parse_binary_ratings(cells: Counter[str]) -> dict[str, float]:
    """Return 1 or 0 for cells such as "Recommended" and "Not Recommended", if both occur."""
    matches = {cell: _BINARY_RATING.fullmatch(cell) for cell in cells}
    values = {cell: float(bool(match["high"])) for cell, match in matches.items() if match}
    return values if len(set(values.values())) == 2 else {}


def _parse_stars(cell: str) -> float | None:
    word = re.sub(" stars?$", "", cell.lower())
    star_count = cell.count("★") + cell.count("⭐")
    # NFKC normalization decomposes "½".
    return _NUMBER_WORDS.get(word) or (star_count and star_count + cell.count("1⁄2") / 2) or None
