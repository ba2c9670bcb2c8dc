"""Which column has which role. A weak name needs fitting content, and a tie is an error."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...core.errors import AbsaError, quote
from ..labels import is_polarity
from ..options import ReadOptions
from .cell_encodings import find_polarity_pairs
from .cell_parsing import as_integer, as_number, get_cell, is_blank, unpack
from .column_aliases import (
    STRONG_NAMES,
    WEAK_NAMES,
    create_missing_column_error,
    filter_names,
    find_candidate_columns,
    find_column,
    format_names,
    get_column_polarity,
    get_configured_columns,
    is_score_name,
    is_text_name,
    normalize_column_name,
    select_column,
)
from .file_schema import Schema
from .offsets import WrittenSpan
from .sample import Sample, is_majority
from .tuples import MIN_TERM_FRACTION, compute_fraction_in_text

# In an output table, a column gains this prefix if the input has a column of the same name.
OUTPUT_COLUMN_PREFIX = "aspect_"
SCORE_PREFIX = "score_"
SCORE_COLUMN = re.compile("scores?[_. -](.+)", re.DOTALL | re.IGNORECASE)

_OUTPUT_PREFIXES = re.compile("^(aspect[_ -])+", re.IGNORECASE)
_OUTPUT_FIELDS = "aspect term start end label gold_label score category opinions occurrences topic"
_OUTPUT_SPELLINGS = {normalize_column_name(name): name for name in _OUTPUT_FIELDS.split()}
_MAX_COLUMN_SETS = 20


def infer_text_columns(sample: Sample, options: ReadOptions) -> tuple[list[str], tuple[str, ...]]:
    """Return the text columns, and the most frequent set of columns that contains them."""
    column_sets = Counter(map(tuple, sample.rows)).most_common(_MAX_COLUMN_SETS)
    errors = []
    # JSON often omits a blank field, so no single row may have all the text columns.
    for names in [*(names for names, _ in column_sets), tuple(sample.names)]:
        try:
            return _find_text_columns(list(names), sample, options), names
        except AbsaError as error:
            errors.append(error)
    raise errors[0]


def find_configured_column(role: str, name: str, names: list[str], sample: Sample) -> str:
    if column := find_column(role, names, name):
        return column
    if "." in name and name.partition(".")[0] in names and sample.get_rows(name):
        return name
    raise create_missing_column_error(role, names, name)


def _find_text_columns(names: list[str], sample: Sample, options: ReadOptions) -> list[str]:
    if configured := get_configured_columns("text", options):
        if len(configured) == 1 and not find_candidate_columns("text", names, configured[0]):
            configured = [name.strip() for name in configured[0].split(",")]
        return [find_configured_column("text", name, names, sample) for name in configured]
    for group in (*STRONG_NAMES["text"], *WEAK_NAMES["text"]):
        matches = [name for name in filter_names(names, group) if _is_text(name, names, sample)]
        if not matches and group in STRONG_NAMES["text"] and filter_names(names, group):
            break  # A weak name does not replace a strong one with the wrong content.
        # A prediction has its text twice: under "text", and under the input's name.
        distinct = [
            name for name in matches[:-1] if not sample.has_equal_columns(name, matches[-1])
        ]
        if column := select_column("text", distinct + matches[-1:]):
            return [column]
    answers = [
        name for name in sample.names if get_column_polarity(name) and sample.has_words(name)
    ]
    has_both_polarities = len(set(map(get_column_polarity, answers))) == 2
    if has_both_polarities and max(map(sample.compute_mean_words, answers)) > 1:
        return answers
    error = create_missing_column_error("text", names)
    if prose := list(filter(sample.has_prose, names)):
        is_nested = any(isinstance(v, dict) for name in prose for v in sample.get_values(name))
        hint = "; name a nested one as outer.inner" if is_nested else ""
        raise AbsaError(f"{error} (there is running text under {format_names(prose)}{hint})")
    raise error


def _is_text(name: str, names: list[str], sample: Sample) -> bool:
    has_words = sample.has_words(name)
    if len(names) == 1 or (has_words and sample.has_prose(name)):
        return True
    others = [other for other in names if other != name]
    if filter_names([name], *WEAK_NAMES["text"]):
        # Short answers are accepted, unless another column has clearly longer ones.
        limit = max(2, 2 * sample.compute_mean_words(name))
        is_longer = (sample.has_prose(n) or sample.compute_mean_words(n) >= limit for n in others)
        return has_words and not any(is_longer)
    values = sample.get_values(name)
    has_strings = all(isinstance(value, str) and as_number(value) is None for value in values)
    if (values and has_words) or (name == "text" and has_strings):
        return True
    return not any(map(sample.has_prose, [name, *filter(is_text_name, others)]))


def find_output_columns(names: list[str]) -> dict[str, str]:
    """Return the columns that `--output` writes, by field, or {} for any other table.

    Unless they were moved, they are the last columns, from "aspect" on.
    """
    fields = [_OUTPUT_PREFIXES.sub("", str(name)) for name in names]
    fields = [_OUTPUT_SPELLINGS.get(normalize_column_name(field), field) for field in fields]
    fields = ["aspect" if field == "term" and "aspect" not in fields else field for field in fields]
    if "aspect" not in fields or "aspects" in names:
        return {}
    first = len(fields) - 1 - fields[::-1].index("aspect")
    pairs = list(zip(fields, names, strict=True))
    columns = dict(pairs[first:])
    has_scores = any(map(SCORE_COLUMN.match, columns))
    for field, name in reversed(pairs[:first]):
        is_score = SCORE_COLUMN.match(field) and not has_scores
        if is_score or field in ("label", "gold_label", "start", "end"):
            columns.setdefault(field, name)
    is_predicted = columns.keys() & {"gold_label", "score"} or any(map(SCORE_COLUMN.match, columns))
    is_converted = names[first] != "term" and "start" in columns
    return columns if "label" in columns and (is_predicted or is_converted) else {}


def find_predicted_topic_column(sample: Sample, output_columns: Mapping[str, str]) -> str | None:
    """Return the column of the aspects' topics in a table of predictions.

    It is between the aspect and the scores. If it was moved, it differs from a user's own column
    "topic" in being blank in exactly the rows without an aspect.
    """
    column = output_columns.get("topic")
    following = sample.names[sample.names.index(column) :] if column else []
    scores = [
        name for field, name in output_columns.items() if field.casefold().startswith("score")
    ]
    if set(scores) & set(following):
        return column
    blank_labels = [is_blank(row.get(output_columns["label"])) for row in sample.rows]
    for name in filter_names(sample.names, "topic aspecttopic") if any(blank_labels) else ():
        if [is_blank(row.get(name)) for row in sample.rows] == blank_labels:
            return name
    return None


def find_field_columns(
    names: list[str], sample: Sample, options: ReadOptions, output_columns: Mapping[str, str]
) -> dict[str, str]:
    """Return the columns of the label, the offsets and the ordinal."""
    columns = {}
    for role in ("label", "start", "end", "ordinal"):
        configured = get_configured_columns(role, options)
        matches = find_candidate_columns(role, names, *configured)
        if role in output_columns and not configured:
            matches = [output_columns[role]]
        if role == "label" and len(matches) > 1:
            continue  # The tie is an error only for a command that needs labels.
        if column := select_column(role, matches):
            is_weak = not configured and filter_names([column], *WEAK_NAMES.get(role, ()))
            if not is_weak or _has_integers(sample.get_values(column)):
                columns[role] = column
    if ("start" in columns) != ("end" in columns):
        del columns["start" if "start" in columns else "end"]
    return columns


def find_aspect_column(names: list[str], sample: Sample, schema: Schema) -> str | None:
    """Return the aspect column, or "" if offsets alone mark the aspects.

    `schema` has the columns of the text, the label and the offsets.
    """
    for group in (*STRONG_NAMES["aspect"], *WEAK_NAMES["aspect"], *STRONG_NAMES["category"]):
        matches = filter_names(names, group)
        if group in WEAK_NAMES["aspect"]:
            matches = [name for name in matches if sample.has_terms(name, schema)]
        if matches:
            return select_column("aspect", matches)
    for name in find_candidate_columns("label", names, schema.columns.get("label")):
        if sample.has_terms(name, schema, requires_offsets=True):
            return name
    matches = _find_annotation_columns(names, sample, schema)
    matches = matches or [name for name in names if infer_pair_role(name, sample, schema)]
    if not matches and "label" in schema.columns:
        if _has_word_offsets(sample, schema):
            return ""
        categories = find_category_columns(names, sample)
        matches = [name for name in categories if sample.has_several_values_per_text(name, schema)]
    return select_column("aspect", matches)


def find_category_columns(names: list[str], sample: Sample) -> list[str]:
    return list(filter(sample.has_words, filter_names(names, *WEAK_NAMES["category"])))


def _has_word_offsets(sample: Sample, schema: Schema) -> bool:
    """Return whether the offset columns mostly cover whole words, so need no aspect column."""

    def is_valid(row: Mapping[str, Any]) -> bool:
        start, end = (as_integer(row.get(schema.columns[role])) for role in ("start", "end"))
        text = str(get_cell(row, schema.text_columns[0]))
        return (
            start is not None and end is not None and WrittenSpan(text, "", start, end).is_valid(())
        )

    with suppress(AbsaError):
        rows = sample.get_rows(schema.columns["start"]) if "start" in schema.columns else []
        return is_majority(map(is_valid, rows))
    return False


def infer_pair_role(name: str, sample: Sample, schema: Schema) -> str | None:
    """Return whether a column pairs each "term" or each "category" with a polarity, or None."""
    rows = [(row, find_polarity_pairs(get_cell(row, name))) for row in sample.get_rows(name)]
    labels = defaultdict(set)
    for row, pairs in rows:
        for term, label in dict(pairs).items():
            labels[str(get_cell(row, schema.text_columns[0])), term].add(label)
    # With one row per polarity, the pairs are questions that another column answers.
    is_question = is_majority(len(group) > 1 for group in labels.values())
    if is_question or not is_majority(pairs for _, pairs in rows):
        return None
    # CAMERA is a category, even beside the word "camera".
    texts = ["" if term.isupper() and term not in text else text for text, term in labels]
    fraction = compute_fraction_in_text(texts, [term for _, term in labels])
    return "term" if fraction >= MIN_TERM_FRACTION else "category"


def _find_annotation_columns(names: list[str], sample: Sample, schema: Schema) -> list[str]:
    """Return the columns of any name whose lists give a sentiment to something."""
    readable, unreadable = [], []
    for name in names:
        items = list(map(_get_first_item, sample.get_values(name)))
        has_polarities = is_majority(map(_has_polarity, items))
        has_scores = is_majority(isinstance(i, dict) and any(map(is_score_name, i)) for i in items)
        if has_polarities or has_scores:
            aspects = (aspect for _, aspect in sample.parse_column(name, schema))
            if is_majority(aspect and not is_polarity(aspect["term"]) for aspect in aspects):
                readable.append(name)
            elif has_polarities:
                unreadable.append(name)
    if unreadable and not readable:
        raise AbsaError(
            f"the column {quote(unreadable[0])} holds labels in an unsupported encoding; write "
            'them as {"term": ..., "label": ...}, or set aspect_column to none'
        )
    return readable


def _get_first_item(value: Any) -> Any:
    with suppress(AbsaError):
        items = unpack(value)
        return items[0] if items and isinstance(items, list) else None
    return None


def _has_polarity(item: Any) -> bool:
    if not isinstance(item, Mapping | list | tuple):
        return False
    values = list(item.values() if isinstance(item, Mapping) else item)
    # A label with only its probability is about the whole text.
    has_target = any(not (is_polarity(value) or isinstance(value, float)) for value in values)
    return has_target and any(map(is_polarity, values))


def _has_integers(values: list[Any]) -> bool:
    with suppress(AbsaError):
        return any(isinstance(v, list) or as_integer(v) is not None for v in map(unpack, values))
    return False
