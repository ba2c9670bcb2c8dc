"""Selection of passages: parts of a text that are about as long as the training texts."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from .normalization import NormalizedText
from .segmentation import Span, is_word_edge, split_sentences
from .tokenization import TextEncoder, Tokens

_MAX_WORD_LENGTH = 30
_MAX_SENTENCE_LENGTH = 300
_PRONOUN = re.compile(r"(?:it|they|this|these|that|he|she)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Context:
    """The median (`usual`) and 95th percentile (`long`) of training text lengths, in characters."""

    usual: int
    long: int

    @classmethod
    def measure(cls, texts: Iterable[str]) -> "Context":
        median, long = np.percentile([len(text) for text in texts], [50, 95], method="higher")
        return cls(int(median), int(long))

    @property
    def max_length(self) -> int:
        """The length above which even a single sentence is split."""
        return max(2 * self.long, _MAX_SENTENCE_LENGTH)

    def split_text(self, text: str) -> list[Span]:
        """Split a long normalized text into runs of sentences of about the median length."""
        if len(text) <= self.long:
            return [(0, len(text))]
        runs: list[Span] = []
        for start, end in split_sentences(text):
            limit = self.long if _PRONOUN.match(text, start) else self.usual
            extends_run = runs and end - runs[-1][0] <= limit
            runs.append((runs.pop()[0] if extends_run else start, end))
        return runs


class Mention(NamedTuple):
    """An occurrence of an aspect to classify. `span` is None if the term is not in the text."""

    mention_id: int
    term: str
    span: Span | None


@dataclass(slots=True)
class Passage:
    """A span of a normalized text, with its retrieved prefix. `tokenize_passages` adds tokens."""

    normalized_text: NormalizedText
    span: Span
    mentions: list[Mention] = field(default_factory=list)
    prefix: str | None = None
    tokens: Tokens = field(default_factory=Tokens)
    prefix_ids: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.normalized_text.text[slice(*self.span)]

    @property
    def original_text(self) -> str:
        return self.normalized_text.original[
            slice(*self.normalized_text.to_original_span(self.span))
        ]


def tokenize_passages(
    passages: list[Passage], text_encoder: TextEncoder, add_prefix_space: bool
) -> None:
    """Set `tokens` and `prefix_ids` on each passage."""
    tokenized = text_encoder.tokenize([passage.text for passage in passages], add_prefix_space)
    prefixes = [NormalizedText(passage.prefix).text for passage in passages if passage.prefix]
    prefix_tokens = iter(text_encoder.tokenize(prefixes))
    for passage, tokens in zip(passages, tokenized, strict=True):
        passage.tokens = tokens
        passage.prefix_ids = next(prefix_tokens).ids if passage.prefix else []


def select_passages(
    original: str, mentions: list[Mention], context: Context | None
) -> list[Passage]:
    """Group mentions by the passage around each, and make their spans relative to it."""
    normalized = NormalizedText(original)
    text = normalized.text
    sentences = list(split_sentences(text)) if context and len(text) > context.long else []
    groups = defaultdict(list)
    for mention in mentions:
        first, last = 0, len(text)
        if mention.span:
            start, end = span = normalized.from_original_span(mention.span)
            if context and sentences:
                first, last = _expand_span(text, span, sentences, context)
            mention = Mention(mention.mention_id, text[start:end], (start - first, end - first))
        groups[first, last].append(mention)
    return [Passage(normalized, span, group) for span, group in groups.items()]


def _expand_span(text: str, span: Span, sentences: list[Span], context: Context) -> Span:
    """Return the sentence of `span`, with as many neighbours as fit in the median length."""
    first = max(0, bisect_right(sentences, span[0], key=itemgetter(0)) - 1)
    last = min(len(sentences) - 1, max(first, bisect_left(sentences, span[1], key=itemgetter(1))))

    def get_length(first: int, last: int) -> int:
        return sentences[last][1] - sentences[first][0]

    previous = None
    while previous != (first, last):
        previous = first, last
        # An opinion follows its term more often than it precedes it.
        if last + 1 < len(sentences) and get_length(first, last + 1) <= context.usual:
            last += 1
        if first > 0 and get_length(first - 1, last) <= context.usual:
            first -= 1
    # "We had the soup of the day. It was cold."
    for start, _ in sentences[last + 1 : last + 3]:
        if not _PRONOUN.match(text, start) or get_length(first, last + 1) > context.long:
            break
        last += 1
    start, end = min(sentences[first][0], span[0]), max(sentences[last][1], span[1])
    if end - start <= context.max_length:
        return start, end
    # Some reviews have no sentence punctuation.
    radius = max(context.long // 2, _MAX_SENTENCE_LENGTH // 4)
    start = _find_word_edge(text, max(start, span[0] - radius), -1)
    end = _find_word_edge(text, min(end, span[1] + radius), 1)
    return start + (text[start] == " " and start < span[0]), end


def _find_word_edge(text: str, position: int, step: int) -> int:
    candidates = range(position, position + step * _MAX_WORD_LENGTH, step)
    return next((edge for edge in candidates if is_word_edge(text, edge)), position)
