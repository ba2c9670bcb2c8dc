"""Parsing of software versions, and the detection of version columns by name."""

import re

from ..data.schema.column_aliases import normalize_column_name
from .dates import has_date_name

_PRODUCT_VERSION_NAME = re.compile(
    "(app|application|review(created)?|software|firmware|product|client|game|build|release)?"
    "(versi[oó]n|vers[aã]o|versione|versie|release|build|firmware)(name|number|code|string)?"
)
_VERSION_WORD = re.compile("versi[oóe]|vers[aã]o|release|build(?!ing)|firmware")
_VERSION = re.compile(
    r"(?:(?:v|ver|version|build|release|ios|android)[ .:]*)?(?!\d{4}-\d\d)"
    r"(?P<release>\d{1,18}(?:\.\d{1,18})*)"
    r"(?:[-_. ]?(?P<stage>dev|alpha|beta|preview|rc|[ab](?=\d)))?(?P<suffix>[-+_. (\d].*|[a-z])?",
    re.IGNORECASE,
)
_STAGES = ("dev", "a", "alpha", "b", "beta", "preview", "rc", "")

type VersionKey = tuple[tuple[int, ...], int, str]


def has_version_name(column: str) -> bool:
    return bool(_VERSION_WORD.search(normalize_column_name(column))) and not has_date_name(column)


def has_product_version_name(column: str) -> bool:
    """Return whether `column` is the version of the reviewed product, unlike "os_version"."""
    return bool(_PRODUCT_VERSION_NAME.fullmatch(normalize_column_name(column)))


def parse_version(cell: str) -> VersionKey | None:
    """Return a sort key: "2.9" < "2.10-beta" < "2.10" == "v2.10.0" < "2.10 (345)"."""
    if not (match := _VERSION.fullmatch(cell)):
        return None
    release = re.sub(r"(\.0+)+$", "", match["release"])
    stage = _STAGES.index((match["stage"] or "").lower())
    padded_suffix = re.sub(r"\d+", lambda digits: digits[0].zfill(18), match["suffix"] or "")
    return tuple(map(int, release.split("."))), stage, padded_suffix
