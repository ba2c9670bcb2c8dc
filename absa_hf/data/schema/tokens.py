"""Conversion of word indices and per-word tags (BIO, BIOES, BILOU, T-POS) to character offsets."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...core.errors import AbsaError, quote
from ...core.segmentation import Span
from ..labels import is_polarity

TAG = r"(?:O|[BIESLU](?:[-_]\S+)?|T+(?:-\S+)?)"

_TAG = re.compile(TAG)
_TERM_TYPES = {"", "a", "ap", "as", "asp", "aspect", "at", "t", "targ", "target", "term"}
_NON_ASPECT_TYPES = {"o", "op", "opi", "opn", "opinion", "ot", "exp", "sentiment", "holder"}


def get_word_spans(text: str) -> list[Span]:
    return [match.span() for match in re.finditer(r"\S+", text)]


def align(tokens: Sequence[str], text: str | None = None) -> tuple[str, list[Span]]:
    """Return the text and each token's span. If `tokens` do not spell `text`, they are joined."""
    if text is None or "".join("".join(tokens).split()) != "".join(text.split()):
        text = " ".join(tokens)
    indices = [index for index, character in enumerate(text) if not character.isspace()]
    spans, position, end = [], 0, 0
    for token in tokens:
        size = len("".join(token.split()))
        start, end = (indices[position], indices[position + size - 1] + 1) if size else (end, end)
        spans.append((start, end))
        position += size
    return text, spans


def get_term_from_words(text: str, spans: Sequence[Span], first: int, last: int) -> dict[str, Any]:
    """Return the term and offsets of the words from `first` to `last`, inclusive."""
    if not 0 <= first <= last < len(spans):
        raise AbsaError(
            f"the word indices {first} to {last} are out of range for the text's {len(spans)} "
            "words; they count from 0"
        )
    start, end = spans[first][0], spans[last][1]
    return {"term": text[start:end], "start": start, "end": end}


def is_tag(value: object) -> bool:
    return isinstance(value, str) and bool(_TAG.fullmatch(value))


def decode_tags(
    text: str, spans: Sequence[Span], tags: Sequence[str], labels: Sequence[Any] = ()
) -> list[dict[str, Any]]:
    """Return the aspects that `tags` mark. `labels` has one label per word, if the tags do not."""
    aspects = []
    for first, last, tag_type in _iter_chunks(tags):
        aspect = get_term_from_words(text, spans, first, last) | _parse_tag_type(tag_type)
        if word_labels := [label for label in labels[first : last + 1] if label is not None]:
            aspect["label"] = word_labels[0]
        aspects.append(aspect)
    return aspects


def _iter_chunks(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield the first index, the last index and the type of each tagged chunk."""
    first, chunk_type, previous = 0, "", "O"
    for index, tag in enumerate([*tags, "O"]):
        if not is_tag(tag):
            raise AbsaError(f"invalid tag {quote(tag)}; expected O, B-POS, I-POS, T-NEG or similar")
        prefix, _, tag_type = tag.replace("_", "-", tag[1:2] == "_").partition("-")
        is_inside = prefix in ("I", "E", "L") and previous in ("B", "I")
        is_repeated = prefix == previous and prefix[0] == "T"
        if not ((is_inside or is_repeated) and tag_type in (chunk_type, "")):
            if previous != "O":
                yield first, index - 1, chunk_type
            first, chunk_type = index, tag_type
        previous = prefix


def _parse_tag_type(tag_type: str) -> dict[str, str]:
    """Return the label and the category that follow a tag's prefix, where present."""
    fields = {}
    head, tail = re.fullmatch(r"(?:(.*)[-_+:])?(.*)", tag_type).groups("")  # type: ignore[union-attr]
    if is_polarity(tail) or tail.lstrip("-").isdigit():
        tag_type, fields["label"] = head, "-1" if tag_type == "-1" else tail
    if tag_type.casefold() in _NON_ASPECT_TYPES:
        raise AbsaError(
            f"the tag type {quote(tag_type)} marks words without stating whose aspect they "
            "describe; tag only the aspects, or write triplets"
        )
    return fields if tag_type.casefold() in _TERM_TYPES else fields | {"category": tag_type}
