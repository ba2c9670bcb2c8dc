"""Conversion of rows that list a text's words, with word indices or tags, to character offsets."""

from collections.abc import Mapping
from typing import Any

from ...core.errors import AbsaError, quote
from ...core.segmentation import Span
from .cell_parsing import as_integer
from .column_aliases import STRONG_NAMES, filter_names, find_candidate_columns, find_column
from .tokens import align, decode_tags, get_term_from_words, get_word_spans, is_tag

Row = dict[str, Any]


def convert_token_row(row: Row) -> Row:
    """Return a tokenized row as a text with character offsets, and any other row unchanged."""
    for name in ("token", "tokens", "words", "Tokens"):
        words = row.get(name)
        if words and isinstance(words, list) and all(isinstance(word, str) for word in words):
            return _convert_tokens(row, name)
    text = row.get("raw_words")
    return _convert_nested_spans(row, text) if isinstance(text, str) else row


def _convert_tokens(row: Row, token_column: str) -> Row:
    names = [*filter_names(row, *STRONG_NAMES["text"]), *find_candidate_columns("text", row)]
    text_column = next((name for name in names if isinstance(row[name], str)), None)
    raw_text = row.get(text_column or "")
    text, spans = align(row[token_column], raw_text)
    per_word = [n for n, cell in row.items() if isinstance(cell, list) and len(cell) == len(spans)]
    tag_columns = [n for n in per_word if n != token_column and all(map(is_tag, row[n]))]
    aspect_column = next(iter(find_candidate_columns("aspect", row)), None)
    if "relations" in row and not text_column:
        raise AbsaError("the column 'relations' between word spans is not read; write triplets")
    fields: Row = {text_column or "text": text}
    used_columns: list[str] = []
    if aspect_column and _has_word_indices(row[aspect_column], raw_text):
        fields["aspects"] = [_convert_span(item, text, spans) for item in row[aspect_column]]
        used_columns = [aspect_column]
        if aspect_column != "opinions" and _has_word_indices(row.get("opinions")):
            used_columns.append("opinions")
            groups = _group_opinions(row[aspect_column], row["opinions"])
            for aspect, opinions in zip(fields["aspects"], groups, strict=True):
                aspect["opinions"] = _convert_opinions(opinions, text, spans)
    elif tag_columns and not aspect_column:
        if len(tag_columns) > 1:
            raise AbsaError(f"the columns {quote(tag_columns)} all hold tags; keep the aspects'")
        label_columns = find_candidate_columns("label", per_word)
        label_columns = [name for name in label_columns if name not in tag_columns][:1]
        cells = row[label_columns[0]] if label_columns else ()
        labels = [None if label in (-100, "-100", "O") else label for label in cells]
        fields["aspects"] = decode_tags(text, spans, row[tag_columns[0]], labels)
        used_columns = [*tag_columns, *label_columns]
    elif text_column:
        return row
    elif names := [name for name in per_word if "tag" in name or "label" in name]:
        raise AbsaError(f"the column {quote(names[0])} must hold tag names such as O and B-POS")
    others = {name: cell for name, cell in row.items() if name not in used_columns}
    if text_column:
        return others | fields
    return fields | {name: cell for name, cell in others.items() if name != token_column}


def _has_word_indices(items: Any, raw_text: str | None = None) -> bool:
    """Return whether `items` count words. Beside `raw_text`, their terms must show that."""
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        return False
    values = [_split_span(item)[:3] for item in items]
    if not all(type(start) is type(end) is int for _, start, end in values):
        return False
    if raw_text is None or any(isinstance(term, list) for term, _, _ in values):
        return True
    words = raw_text.split()
    return any(
        term and raw_text[start:end] != term and str(term) in " ".join(words[start : end + 1])
        for term, start, end in values
    )


def _split_span(item: Mapping[str, Any]) -> tuple[Any, Any, Any, Row]:
    """Return an object's term, start, end and remaining fields."""
    others = {name: value for name, value in item.items() if name != "index"}
    keys = (find_column(role, item) or "" for role in ("aspect", "start", "end"))
    term, start, end = (others.pop(key, None) for key in keys)
    return term, as_integer(start), as_integer(end), others


def _convert_span(item: Mapping[str, Any], text: str, spans: list[Span]) -> Row:
    term, start, end, others = _split_span(item)
    if start == -1:
        return others | {"term": "NULL"}
    expected = "".join(map(str, term)) if isinstance(term, list) else str(term or "")
    expected = "".join(expected.casefold().split())
    # The end is exclusive, unless the term shows otherwise.
    for last in (end - 1, end):
        if 0 <= start <= last < len(spans):
            fields = get_term_from_words(text, spans, start, last)
            if expected in ("", "".join(fields["term"].casefold().split())):
                return others | fields
    raise AbsaError(f"the words {start} to {end} are not {quote(term)}; correct the word indices")


def _convert_opinions(items: list[Row], text: str, spans: list[Span]) -> list[Row]:
    opinions = (_convert_span(item, text, spans) for item in items)
    return [opinion for opinion in opinions if "start" in opinion]


def _group_opinions(aspects: list[Row], opinions: list[Row]) -> list[list[Row]]:
    """Return each aspect's opinions, paired by `index` if both lists have it and else in order."""
    aspect_ids = [aspect.get("index") for aspect in aspects]
    opinion_ids = [opinion.get("index") for opinion in opinions]
    if opinions and aspect_ids != opinion_ids and None not in (*aspect_ids, *opinion_ids):
        if unknown := [index for index in opinion_ids if index not in aspect_ids]:
            raise AbsaError(f"no aspect has the opinion's index {quote(unknown[0])}; correct it")
        return [[item for item in opinions if item["index"] == index] for index in aspect_ids]
    if len(opinions) != len(aspects):
        raise AbsaError(
            f"the row has {len(aspects)} aspects and {len(opinions)} opinions; list one opinion "
            "per aspect, in the same order"
        )
    return [[opinion] for opinion in opinions]


def _convert_nested_spans(row: Row, text: str) -> Row:
    """Convert tuples whose `aspect` and `opinion` are each an object with word indices."""
    spans = get_word_spans(text)

    def flatten_tuple(item: Any) -> Any:
        if not isinstance(item, dict) or not _has_word_indices([item.get("aspect")]):
            return item
        others = dict(item)
        aspect = _convert_span(others.pop("aspect"), text, spans)
        if _has_word_indices([others.get("opinion")]):
            aspect["opinions"] = _convert_opinions([others.pop("opinion")], text, spans)
        return others | aspect

    return {
        name: list(map(flatten_tuple, cell)) if isinstance(cell, list) else cell
        for name, cell in row.items()
    }
