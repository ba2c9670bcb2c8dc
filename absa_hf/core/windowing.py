"""Splitting of passages into encoder rows that depend only on the text, not on the queries."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import chain

import numpy as np

from .context_selection import Passage, tokenize_passages
from .layouts import MIN_WINDOW_TOKENS, Layout, Row, Segment, split_overlapping_spans
from .normalization import NormalizedText
from .segmentation import Span
from .tokenization import find_words

# A row's first token represents an implicit term or opinion.
IMPLICIT_SPAN: Span = (0, 1)


@dataclass(slots=True)
class Window:
    """One encoder row with a passage or, if the passage is too long, a span of its tokens.

    Attributes:
        token_span: The passage's tokens that are in the row.
        shift: What to add to a passage token's index to get its position in the row.
        owned_span: Windows overlap. Each predicts the spans that start in this character range of
            the normalized text.
        word_table: The rows of `find_words`, with offsets in the normalized text and in the row.
    """

    passage: Passage
    row: Row
    token_span: Span
    shift: int
    owned_span: Span
    word_table: np.ndarray

    @property
    def normalized_text(self) -> NormalizedText:
        return self.passage.normalized_text

    @property
    def words(self) -> list[tuple[Span, Span]]:
        """Each word's characters in the normalized text, and its positions in the row."""
        rows = self.word_table.tolist()
        return [((start, end), (first, last)) for start, end, first, last, _ in rows]

    @property
    def text_positions(self) -> Span:
        """The row's positions without special tokens and prefix. An empty text has one."""
        first, last = self.token_span
        return first + self.shift, max(first + 1, last) + self.shift

    def is_owner(self, span: Span) -> bool:
        """Return whether this window predicts `span` of the original text."""
        start, _ = self.normalized_text.from_original_span(span)
        return self.owned_span[0] <= start < self.owned_span[1]

    def get_positions(self, span: Span) -> Span | None:
        """Return the positions of `span` of the original text, or None if it starts elsewhere."""
        offset, (window_start, window_end) = self.passage.span[0], self.token_span
        start, end = self.normalized_text.from_original_span(span)
        first, last = self.passage.tokens.get_token_span(start - offset, end - offset)
        if not ((start >= offset and window_start <= first < window_end) or self.is_owner(span)):
            return None
        first = max(window_start, min(first, window_end - 1))
        return first + self.shift, max(first + 1, min(last, window_end)) + self.shift


def find_owner_index(windows: list[Window], span: Span) -> int:
    """Return the index of the window that predicts `span` of the original text."""
    if len(windows) == 1:
        return 0
    start, _ = windows[0].normalized_text.from_original_span(span)
    return bisect_right(windows, start, key=lambda window: window.owned_span[0]) - 1


def create_windows(
    passages_by_text: list[list[Passage]],
    layout: Layout,
    add_prefix_space: bool,
    max_characters: int | None = None,
) -> list[list[Window]]:
    """Return each text's windows, whose owned spans partition it.

    A passage longer than `max_characters` is split into windows of about that length.
    """
    passages = list(chain.from_iterable(passages_by_text))
    tokenize_passages(passages, layout.text_encoder, add_prefix_space)
    word_tables = iter(find_words([p.text for p in passages], [p.tokens for p in passages]))
    windows_by_text: list[list[Window]] = [[] for _ in passages_by_text]
    for windows, text_passages in zip(windows_by_text, passages_by_text, strict=True):
        for passage in text_passages:
            size, length = layout.token_budget, len(passage.text)
            if max_characters and length > max_characters:
                token_count = len(passage.tokens.ids) * max_characters // length
                size = min(size, max(token_count, MIN_WINDOW_TOKENS))
            _append_windows(windows, passage, next(word_tables), layout, size)
    return windows_by_text


def _append_windows(
    windows: list[Window], passage: Passage, words: np.ndarray, layout: Layout, size: int
) -> None:
    tokens, offset = passage.tokens, passage.span[0]
    owned_start = offset if windows else 0
    for first, last in split_overlapping_spans(len(tokens.ids), size):
        # The placeholder mask reports where the text starts in the row.
        row = layout.build_row([Segment(tokens.ids[first:last], {0: 0})], passage.prefix_ids)
        shift = row.pop("mask_positions")[0] - first
        del row["mentions"]
        table = words
        if len(tokens.ids) > size:
            table = words[slice(*words[:, 2].searchsorted((first, last)))].copy()
            table[:, 3] = table[:, 3].clip(max=last)
        table = table + np.array((offset, offset, shift, shift, 0))
        if windows:
            windows[-1].owned_span = windows[-1].owned_span[0], owned_start
        owned_span = owned_start, len(passage.normalized_text.text) + 1
        windows.append(Window(passage, row, (first, last), shift, owned_span, table))
        if last < len(tokens.ids):
            # Words near the end belong to the next window, which sees what follows them.
            owned_start = offset + tokens.starts[last - size // 8]
