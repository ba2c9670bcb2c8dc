"""The standard names of columns, by role."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ...core.errors import AbsaError, quote
from ..options import ReadOptions, as_list

# The aspect field that the column of each role provides.
FIELD_BY_ROLE = {
    "aspect": "term",
    "label": "label",
    "start": "start",
    "end": "end",
    "ordinal": "ordinal",
    "category": "category",
    "opinion": "opinions",
}
# Groups of normalized names. An earlier group wins, and two names of one group are a tie.
STRONG_NAMES = {
    "text": (
        "text",
        "sentence rawtext reviewtext reviewbody reviewcontent sentencetext fulltext",
        "rawwords",
    ),
    "aspect": ("aspects", "targetentity", "aspect aspectterm aspectterms aspecttext aspectname"),
    "category": ("aspectcategory aspectcategories",),
    "opinion": ("opinionterm opinionterms opinionphrase opinionword opinionwords opinionspan",),
    "label": (
        "labeltext aspectsentiment aspectpolarity aspectlabel",
        "label labels polarity polarities sentiment sentiments sentimentlabel",
    ),
    "start": (
        "aspectstart",
        "start startoffset starts startchar charstart startindex",
        "aspectfrom targetfrom targetstart termfrom termstart",
    ),
    "end": (
        "aspectend",
        "end endoffset ends endchar charend endindex",
        "aspectto targetto targetend termto termend",
    ),
    "ordinal": ("ordinal",),
}
# Exports use these for other things too, so a column must also hold the right content.
WEAK_NAMES = {
    "text": (
        "review tweet comment feedback content body "
        "texts sentences reviews comments document message data",
    ),
    "aspect": ("term terms span spans", "target targets entity entities opinions"),
    "category": ("category categories",),
    "opinion": ("opinion opinions",),
    "start": ("from begin",),
    "end": ("to",),
}

_TEXT_LABEL_NAME = re.compile(
    "label|sentiment|polarit|predict|gold|annotat|rater|model|truth", re.I
)
_LABEL_HINT = re.compile(
    r"sentiment|polarit|label|(?:target|aspect|opinion|ner|bio).*tags|positive|negative", re.I
)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NEGATED_PRAISE = re.compile(
    r"\b(?:not|didn t|don t|least)(?: you| go)? (?:like|enjoy|well|good|favou?rite)\w*"
    r"|\b(?:like|enjoy)\w*(?: the)? least\b"
    r"|\b(?:nicht|weniger|wenigsten)(?: so)?(?: gut)? gefallen|\b(?:pas|moins) (?:aime|plu)\b"
    r"|\b(?:no|menos) (?:le |te )?(?:ha )?gust\w+|\bgust\w+ menos"
)
_POLARITY_WORDS = {
    "positive": re.compile(
        r"\b(?:pros?|liked?|likes|loved?|enjoy(?:ed)?|positives?|advantages?|strengths?|good|best"
        r"|went well|do well|praise|vorteile?|gefallen|positiv[oa]?s?|positifs?|avantages?|aime"
        r"|ventajas?|gust(?:o|ado))\b"
    ),
    "negative": re.compile(
        r"\b(?:cons?|disliked?|dislikes|negatives?|disadvantages?|drawbacks?|weakness(?:es)?|bad"
        r"|worst|poor|went wrong|improve\w*|(?:do|done|be|been) better|complaints?"
        r"|nachteile?|verbesser\w*|negativ[oa]?s?|negatifs?|inconvenients?|amelior\w*"
        r"|desventajas?|contras|mejorar)\b"
    ),
}
# As in "Would you like to add anything?" and "What was the room like?".
_NEUTRAL_PHRASE = re.compile(r"\b(?:would(?: you)?|d|was \w+(?: \w+)?) like\b")


class QuestionId(str):
    """A survey column's name, such as Q2, with the question from the row below the header."""

    question: str


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    return "".join(filter(str.isalnum, str(name).casefold()))


def is_score_name(name: str) -> bool:
    """Return whether `name` is one under which a sentiment is a number on a scale."""
    return normalize_column_name(name) in ("va", "valence", "sentimentscore", "polarityscore")


def is_text_label_name(name: str) -> bool:
    """Return whether `name` may stand for one annotator's or model's label of the whole text."""
    return bool(_TEXT_LABEL_NAME.search(str(name)))


def is_text_name(name: str) -> bool:
    suffixes = ("title", "headline", "summary", "text", "content", "body")
    return normalize_column_name(name).endswith(suffixes) or bool(
        find_candidate_columns("text", [name])
    )


def get_column_polarity(name: str) -> str | None:
    """Return the polarity that a name such as "pros" or "What did you dislike?" asks for."""
    return _get_title_polarity(name.question if isinstance(name, QuestionId) else name)


@lru_cache(maxsize=4096)
def _get_title_polarity(title: str) -> str | None:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", str(title)))
    words = _NEUTRAL_PHRASE.sub("", " ".join(_NAME_WORD.findall(unaccented)).lower())
    words = _NEGATED_PRAISE.sub("dislike", words)
    polarities = [label for label, pattern in _POLARITY_WORDS.items() if pattern.search(words)]
    return polarities[0] if len(polarities) == 1 else None


def get_configured_columns(role: str, options: ReadOptions) -> list[str]:
    return as_list(getattr(options, f"{role}_column", None))


def filter_names(names: Iterable[str], *groups: str) -> list[str]:
    """Return the `names` whose normalized form is in one of the space-separated `groups`."""
    aliases = " ".join(groups).split()
    return [name for name in names if normalize_column_name(name) in aliases]


def find_candidate_columns(
    role: str, names: Iterable[str], configured: str | None = None
) -> list[str]:
    """Return the `names` that match `configured` or, without it, the best group of `role`."""
    names = list(names)
    if configured in names:
        return [name for name in names if name == configured]
    if configured:
        return filter_names(names, normalize_column_name(configured))
    groups = (*STRONG_NAMES[role], *WEAK_NAMES.get(role, ()))
    return next(filter(None, (filter_names(names, group) for group in groups)), [])


def select_column(role: str, candidates: list[str]) -> str | None:
    """Return the only candidate, or None. A tie is an error."""
    if len(candidates) > 1:
        hint = f"choose with {role}_column" if len(set(candidates)) > 1 else "rename one"
        raise AbsaError(
            f"the columns {format_names(candidates)} could each hold the {role}; {hint}"
        )
    return candidates[0] if candidates else None


def find_column(role: str, names: Iterable[str], configured: str | None = None) -> str | None:
    return select_column(role, find_candidate_columns(role, names, configured))


def score_text_column_name(names: list[str], options: ReadOptions) -> int:
    """Return 2 if one of `names` is certainly the text column, 1 if one may be, and else 0."""
    if configured := get_configured_columns("text", options):
        # A name may be a comma-separated list, or select a nested field.
        parts = [p for name in configured for p in (name, *name.split(","), name.split(".")[0])]
        return 2 * any(find_candidate_columns("text", names, p) for p in parts if p.strip())
    if filter_names(names, *STRONG_NAMES["text"]):
        return 2
    has_both_polarities = {"positive", "negative"} <= set(map(get_column_polarity, names))
    return int(has_both_polarities or bool(find_candidate_columns("text", names)))


def score_header(names: list[str], options: ReadOptions) -> int:
    """Return how much `names` look like a header, which is 0 without a text column."""
    role_count = sum(
        bool(find_candidate_columns(role, names, *get_configured_columns(role, options)))
        for role in FIELD_BY_ROLE
    )
    text_score = score_text_column_name(names, options)
    return text_score + role_count if text_score else 0


def create_missing_column_error(
    role: str, names: Iterable[str], configured: str | None = None
) -> AbsaError:
    names = list(names)
    problem = f"no column {quote(configured)}" if configured else f"no {role} column"
    message = f"{problem} among {format_names(names)}; name the right one with {role}_column"
    # Under a standard name, a label is read as soon as there are aspects.
    standard_names = filter_names(names, "labeltext", STRONG_NAMES["label"][1])
    label_names = [n for n in names if _LABEL_HINT.search(str(n)) and n not in standard_names]
    if role == "aspect" and label_names and not configured:
        message += (
            f". The labels seem to be under {format_names(label_names)}, in an unsupported layout; "
            "write one row per aspect, with the columns text, aspect and label, or name the "
            "columns that are categories with wide_columns"
        )
    return AbsaError(message)


def format_names(names: Iterable[str]) -> str:
    quoted = [quote(name, 40) for name in names]
    return ", ".join(quoted[:20]) + (", ..." if len(quoted) > 20 else "")
