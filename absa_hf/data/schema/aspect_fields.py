"""Conversion of one aspect, given as cells or as an object, to the fields of the record schema."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from ...core.errors import AbsaError, quote
from .cell_parsing import as_integer, as_text, is_blank, is_null, unpack
from .column_aliases import (
    FIELD_BY_ROLE,
    STRONG_NAMES,
    WEAK_NAMES,
    filter_names,
    find_column,
    normalize_column_name,
)
from .tokens import align, decode_tags

Fields = dict[str, Any]
ObjectKeys = tuple[str | None, ...]

NO_OBJECT_KEYS: ObjectKeys = (None,) * len(FIELD_BY_ROLE)
# A blank cell means that there is no opinion, so unknown opinions need a marker.
NOT_LABELLED = "(not labelled)"
OPINION_WITH_OFFSETS = re.compile(r"(.*\S)\s*\((\d{1,9}):(\d{1,9})\)", re.DOTALL)

_NO_TERM = ("noaspectterm", "noaspectcategory", "NULL", "N/A", "n/a")
_MISSING_NUMBERS = ("", "na", "n/a", "nan", "none", "null")
_PREDICTION_FIELDS = ("label", "gold_label", "score", "scores")


def normalize_fields(cells: Mapping[str, Any]) -> Fields:
    """Return an aspect's fields. The term is "" if it is implicit, and None if it is omitted."""
    aspect: Fields = {"term": as_text(cells.get("term"))}
    for name in ("start", "end", "ordinal"):
        aspect[name] = cell = cells.get(name)
        if cell is None or type(cell) is int:
            continue
        aspect[name] = as_integer(cell)
        if aspect[name] is None and as_text(cell).strip().casefold() not in _MISSING_NUMBERS:
            raise AbsaError(f"{name} must be an integer or blank, got {quote(cell)}")
    if (aspect["start"], aspect["end"]) in ((0, 0), (-1, -1)):
        aspect["start"] = aspect["end"] = None
    category = cells.get("category")
    if isinstance(category, (list, tuple, dict)):
        aspect["category"] = category
    elif not is_null(category) and category not in _NO_TERM:
        aspect["category"] = as_text(category)
    if "opinions" in cells and (opinions := parse_opinions(cells["opinions"])) is not None:
        aspect["opinions"] = opinions
    if aspect["start"] is None and (is_blank(aspect["term"]) or aspect["term"] in _NO_TERM):
        is_implicit = aspect["term"] == "NULL" or aspect.get("category") or aspect.get("opinions")
        aspect["term"] = "" if is_implicit else None
    label = cells.get("label")
    if isinstance(label, (list, tuple)):
        if len(label) > 1:
            raise AbsaError(f"an aspect has several labels, {quote(label)}; keep one")
        label = label[0] if label else None
    if not is_blank(label):
        aspect["label"] = as_text(label)
    return aspect


def parse_aspect(item: Any, keys: ObjectKeys = NO_OBJECT_KEYS) -> Fields:
    """Parse a list item: an object, `[start, end, label]`, `[term, label]` or a term."""
    match item:
        case {}:
            return _parse_object(item if "term" in item else _normalize_dataset_keys(item), keys)
        case [int() as start, int() as end, *label] if len(label) <= 1:
            return normalize_fields({"start": start, "end": end, "label": label})
        case [str() as term, label]:
            return normalize_fields({"term": term, "label": label})
    return normalize_fields({"term": item})


@lru_cache(maxsize=1_024)
def find_object_roles(names: tuple[Any, ...], keys: ObjectKeys) -> dict[str, str]:
    """Return the key of each role in an object, or {} if the object is not an aspect."""
    candidates = [name for name in names if isinstance(name, str)]
    configured = dict(zip(FIELD_BY_ROLE, keys, strict=True))
    if {"term", "start", "end", "label"} <= set(names) and not configured["label"]:
        # This is the record schema, in which other keys are the user's.
        candidates = [name for name in candidates if name in FIELD_BY_ROLE.values()]
    excluded = filter_names(
        candidates, *STRONG_NAMES["label"], *STRONG_NAMES["opinion"], *WEAK_NAMES["opinion"]
    )
    terms = [name for name in candidates if name not in excluded]
    roles = {}
    for role, key in configured.items():
        allowed = terms if role == "aspect" else candidates
        is_disabled = key == "none" and role in ("category", "opinion")
        if not is_disabled and (
            name := find_column(role, allowed, key) or find_column(role, allowed)
        ):
            roles[role] = name
    if "text" in candidates:
        roles.setdefault("aspect", "text")  # Annotation tools name the span's text so.
    return roles if roles.keys() & {"aspect", "start", "category"} else {}


def find_opinion_offsets(names: Iterable[str], opinion_name: str) -> tuple[str, ...]:
    """Return the start and end columns of an opinion, such as `opinion_from`, or ()."""
    by_normalized = {normalize_column_name(name): name for name in names}
    for prefix in (normalize_column_name(opinion_name), "opinion"):
        for start, end in (("from", "to"), ("start", "end"), ("begin", "end")):
            if prefix + start in by_normalized and prefix + end in by_normalized:
                return by_normalized[prefix + start], by_normalized[prefix + end]
    return ()


def create_opinions(term: Any, start: Any, end: Any) -> list[Fields]:
    return [] if is_null(term) else [normalize_fields({"term": term, "start": start, "end": end})]


def parse_opinions(cell: Any) -> list[Any] | None:
    """Parse a list, or a cell such as `rich (20:24); cheap`. None means not labelled."""
    items = unpack(cell)
    if isinstance(items, Mapping):
        return [dict(items)]
    if isinstance(items, (list, tuple)):
        return [dict(i) if isinstance(i, Mapping) else i for i in items if not is_null(i)]
    if as_text(cell).strip() == NOT_LABELLED:
        return None
    return [_parse_opinion(part.strip()) for part in as_text(cell).split(";") if not is_null(part)]


def format_opinions(opinions: list[Fields]) -> str:
    """Return a cell that `parse_opinions` reads back as `opinions`."""
    cell = "; ".join(
        item["term"] if item["start"] is None else "{term} ({start}:{end})".format(**item)
        for item in opinions
    )
    with suppress(AbsaError):
        if parse_opinions(cell) == opinions:
            return cell
    return json.dumps(opinions, ensure_ascii=False)  # An opinion contains a delimiter.


def _parse_opinion(words: str) -> Fields:
    if match := OPINION_WITH_OFFSETS.fullmatch(words):
        return {"term": match[1], "start": int(match[2]), "end": int(match[3])}
    return {"term": words, "start": None, "end": None}


def _parse_object(item: Mapping[str, Any], keys: ObjectKeys) -> Fields:
    roles = find_object_roles(tuple(item), keys)
    if not roles:
        raise AbsaError(f"the aspect {quote(item)} has neither a 'term' nor offsets")
    cells = {FIELD_BY_ROLE[role]: item[name] for role, name in roles.items()}
    used_keys = list(roles.values())
    opinions = cells.pop("opinions", None)
    # Arrow fills in null for the fields that only other rows have.
    if "opinion" in roles and (opinions is not None or roles["opinion"] != "opinions"):
        is_list = isinstance(opinions, (list, tuple))
        if not is_list and (offset_keys := find_opinion_offsets(item, roles["opinion"])):
            cells["opinions"] = create_opinions(opinions, *map(item.get, offset_keys))
            used_keys += offset_keys
        else:
            cells["opinions"] = [
                parse_aspect(value) if isinstance(value, Mapping) and "term" not in value else value
                for value in (opinions if is_list else [opinions])
            ]
    if roles.get("label", "label") != "label":
        used_keys += _PREDICTION_FIELDS  # They describe another label than the one that is read.
    aspect = {name: value for name, value in item.items() if name not in used_keys}
    aspect |= normalize_fields(cells)
    is_labelled_null = item.get("term", "") is None and "label" in aspect
    if is_labelled_null and ("opinions" in aspect or not item.get("scores")):
        aspect["term"] = aspect["term"] or ""
    return aspect


def _normalize_dataset_keys(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return an aspect object of a known data set with the standard keys."""
    match item:
        case {"location": {"begin": start, "end": end}, **others}:  # TSA-MD and YASO
            return others | {"start": start, "end": end}
        case {"target_entity": term, "aspect": category, **others}:  # SentiHood
            return others | {"term": term, "category": category}
        case {"target": term, "aspects": categories, **others}:  # FiQA
            names = unpack(categories)
            category = "; ".join(map(str, names)) if isinstance(names, list) else names
            return others | {"term": term, "category": category}
        case {"Target": target, "Polar_expression": opinion, **others}:  # Structured sentiment
            return others | _join_spans(_parse_spans(target)) | {"opinions": _parse_spans(opinion)}
        case {"target_tags": str() as target, "opinion_tags": str() as opinion, **others}:  # GTS
            return others | _join_spans(_parse_tags(target)) | {"opinions": _parse_tags(opinion)}
    return item


def _join_spans(spans: list[Fields]) -> Fields:
    """Return one term. A discontinuous target includes the words between its spans."""
    if len(spans) < 2:
        return spans[0] if spans else {"term": "NULL"}
    return {"start": min(s["start"] for s in spans), "end": max(s["end"] for s in spans)}


def _parse_spans(cell: Any) -> list[Fields]:
    match cell:
        case [list() as terms, list() as ranges] if len(terms) == len(ranges):
            spans = [[as_integer(offset) for offset in str(item).split(":")] for item in ranges]
            if all(len(span) == 2 and None not in span for span in spans):
                pairs = zip(terms, spans, strict=True)
                return [{"term": term, "start": start, "end": end} for term, (start, end) in pairs]
    raise AbsaError(f'invalid span {quote(cell)}; expected [["soup"], ["4:8"]]')


def _parse_tags(cell: str) -> list[Fields]:
    pairs = [word.rpartition("\\") for word in cell.split()]
    text, spans = align([word for word, _, _ in pairs])
    return decode_tags(text, spans, [tag for _, _, tag in pairs])
