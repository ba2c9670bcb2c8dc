"""The columns that record what a model predicted and what a person has checked."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...core.records import Aspect
from ..schema.cell_parsing import is_blank
from ..schema.column_aliases import normalize_column_name

CHECKED = "checked"
MODEL_SAID = "model_said"
SOURCE_ROW = "source_row"
# A sheet of topics repeats its list in every row, where it survives sorting, deletion and CSV.
TOPIC, EVIDENCE, ALL_TOPICS = "topic", "evidence", "all_topics"
# In a table of predictions, it reveals an edit to the cells that have no scores.
PREDICTION_HASH = "prediction_hash"
PREDICTION_HASH_VALUE = re.compile(r"h[0-9a-f]{8}/(h[0-9a-f]{8})?|/h[0-9a-f]{8}")

_TRUE_VALUES = {"yes", "y", "x", "ok", "done", "checked", "1", "1.0", "✓", "✔", "☑", "✅", "√", "v"}
# A spreadsheet program saves TRUE in its locale's language.
_TRUE_VALUES |= {"true", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"}
_TRUE_VALUES |= {"ja", "oui", "sí", "si"}


def is_checked(cell: object) -> bool:
    return not is_blank(cell) and str(cell).casefold().strip(" \t\r\n\xa0.!\ufe0f") in _TRUE_VALUES


def find_check_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if normalize_column_name(name) == CHECKED]


def hash_prediction(aspect: Mapping[str, Any]) -> str:
    """Return "category hash/opinions hash". A part is empty if the aspect lacks that field."""
    category, opinions = aspect.get("category"), aspect.get("opinions")
    terms = (" ".join(opinion["term"].split()) for opinion in opinions or ())
    parts = category and _hash_lines([str(category)]), opinions is not None and _hash_lines(terms)
    return "/".join(part or "" for part in parts)


def is_changed(aspect: Mapping[str, Any], stored_hash: str) -> bool:
    """Return whether the category or the opinions were edited. A deleted column is not an edit."""
    pairs = zip(hash_prediction(aspect).split("/"), stored_hash.strip().split("/"), strict=False)
    return any(current and stored and current != stored.casefold() for current, stored in pairs)


def hash_spans(aspects: Iterable[Aspect]) -> str:
    """Return a hash of the offsets and labels of `aspects`, independent of their order."""
    lines = ["{} {} {}".format(*(aspect.span or (None, None)), aspect.label) for aspect in aspects]
    return _hash_lines(sorted(lines))


def _hash_lines(lines: Iterable[str]) -> str:
    content = "\n".join(lines).casefold().encode("utf-8", "replace")
    return "h" + hashlib.sha256(content).hexdigest()[:8]  # The letter prevents numeric parsing.
