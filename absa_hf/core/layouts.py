"""Input layouts: how a passage and its mentions become token sequences of bounded length."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .context_selection import Mention, Passage
from .errors import AbsaError, quote
from .segmentation import Span
from .tokenization import TextEncoder, Tokens

# One encoder input: `input_ids`, `token_type_ids` and the fields of its tasks.
Row = dict[str, Any]

MIN_WINDOW_TOKENS = 8
SENTENCE, ASPECT, MASK = "{sentence}", "{aspect}", "[MASK]"
# The cloze templates of Feng et al. (2023, Table 5).
TEMPLATES = {
    1: "The sentence is '{sentence}', where {aspect} means [MASK].",
    2: "The sentence is '{sentence}', where I felt the {aspect} was [MASK].",
    3: "The sentence is '{sentence}', where the {aspect} made me feel [MASK].",
    4: "The sentence is '{sentence}', where the {aspect} is [MASK].",
}
_TEMPLATE_FIELD = re.compile(r"( ?\{sentence\}| ?\{aspect\}| ?\[MASK\])")


@dataclass
class Segment:
    """Token ids, and the position of the mask for each mention id."""

    ids: list[int] = field(default_factory=list)
    masks: dict[int, int] = field(default_factory=dict)

    def add_mask(self, mask_id: int, mention_ids: list[int]) -> None:
        self.masks |= dict.fromkeys(mention_ids, len(self.ids))
        self.ids.append(mask_id)


class Layout:
    """Adds special tokens and the retrieved prefix. The span layout needs nothing more."""

    add_prefix_space = False

    def __init__(self, text_encoder: TextEncoder, max_length: int) -> None:
        self.text_encoder, self.max_length = text_encoder, max_length
        self.token_budget = max_length - len(text_encoder.start_ids) - len(text_encoder.end_ids)
        self.pair_budget = self.token_budget - len(text_encoder.separator_ids)
        self.max_term_tokens = self.token_budget // 4

    def encode_passage(self, passage: Passage) -> Iterator[Row]:
        """Yield rows in which the label of `mentions[i]` is predicted at `mask_positions[i]`."""
        raise NotImplementedError

    def build_row(self, segments: list[Segment], prefix_ids: list[int]) -> Row:
        separator = self.text_encoder.separator_ids
        remaining = self.token_budget - sum(len(part.ids) + len(separator) for part in segments)
        if prefix_ids and remaining > 0:
            segments = [Segment(prefix_ids[:remaining]), *segments]
        ids = list(self.text_encoder.start_ids)
        masks: dict[int, int] = {}
        for index, segment in enumerate(segments):
            ids += separator if index else []
            segment_start = len(ids)
            for mention_id, position in segment.masks.items():
                masks[mention_id] = segment_start + position
            ids += segment.ids
        ids += self.text_encoder.end_ids
        first_type_length = segment_start if len(segments) > 1 else len(ids)
        return {
            "input_ids": ids,
            "token_type_ids": [0] * first_type_length + [1] * (len(ids) - first_type_length),
            "mask_positions": list(masks.values()),
            "mentions": list(masks),
        }

    def _validate_window_size(self, size: int) -> None:
        if size < MIN_WINDOW_TOKENS:
            raise AbsaError(
                f"max_length={self.max_length} leaves {max(size, 0)} tokens for the text in this "
                f"layout, and at least {MIN_WINDOW_TOKENS} are required; raise max_length"
            )

    def _encode_term(self, term: str) -> list[int]:
        return self.text_encoder.encode_phrase(term)[: self.max_term_tokens]

    def _iter_text_windows(
        self, passage: Passage, mention: Mention, size: int
    ) -> Iterator[list[int]]:
        """Yield `size` tokens around the mention or, if it has no span, windows over all tokens."""
        ids = passage.tokens.ids
        if mention.span is None:
            yield from (ids[first:last] for first, last in split_overlapping_spans(len(ids), size))
            return
        left, right = [], []
        if passage.text.casefold().count(mention.term.casefold()) > 1:
            # Brackets identify the occurrence of a repeated term.
            left, right = (self.text_encoder.encode_phrase(mark)[-1:] for mark in (" [", " ]"))
        first, last = passage.tokens.get_token_span(*mention.span)
        start, end = get_centered_span((first, last), len(ids), size - len(left) - len(right))
        yield ids[start:first] + left + ids[max(start, first) : last] + right + ids[last:end]


class InlineLayout(Layout):
    """A mask after each term. Categories follow the text, each with a mask."""

    def __init__(self, text_encoder: TextEncoder, max_length: int, shares_rows: bool) -> None:
        super().__init__(text_encoder, max_length)
        self.shares_rows = shares_rows
        self._validate_window_size(self.token_budget // 2)

    def encode_passage(self, passage: Passage) -> Iterator[Row]:
        mentions = passage.mentions
        for group in [mentions] if self.shares_rows else [[mention] for mention in mentions]:
            for segments in self._split_mentions(group, passage.tokens):
                yield self.build_row(segments, passage.prefix_ids)

    def _split_mentions(self, mentions: list[Mention], tokens: Tokens) -> Iterator[list[Segment]]:
        # Mentions on the same tokens share a mask, as do duplicates of a category.
        spans: dict[Span, list[int]] = defaultdict(list)
        categories: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for mention_id, term, span in mentions:
            if span is None:
                categories[tuple(self._encode_term(" " + term))].append(mention_id)
            else:
                spans[tokens.get_token_span(*span)].append(mention_id)
        spans = {span: spans[span] for span in sorted(spans, key=lambda span: (span[1], -span[0]))}
        queries, length = list(self._encode_categories(categories)), len(tokens.ids)
        if len(queries) == 1 and length + len(spans) + len(queries[0].ids) <= self.pair_budget:
            yield [self._insert_masks(tokens, (0, length), spans), queries[0]]
            return
        for group in self._group_spans(list(spans), length):
            extent = min(first for first, _ in group), group[-1][1]
            window = get_centered_span(extent, length, self.token_budget - len(group))
            yield [self._insert_masks(tokens, window, {span: spans[span] for span in group})]
        for query in queries:
            for first, last in split_overlapping_spans(length, self.pair_budget - len(query.ids)):
                yield [Segment(tokens.ids[first:last]), query]

    def _group_spans(self, spans: list[Span], length: int) -> Iterator[list[Span]]:
        limit = self.token_budget
        if length + len(spans) > limit:
            limit = limit * 2 // 3  # The rest of each window is context.
        group: list[Span] = []
        group_start = length
        for first, last in spans:
            if group and last - min(first, group_start) + len(group) + 1 > limit:
                yield group
                group, group_start = [], length
            group.append((first, last))
            group_start = min(first, group_start)
        if group:
            yield group

    def _insert_masks(self, tokens: Tokens, window: Span, spans: dict[Span, list[int]]) -> Segment:
        segment = Segment()
        position, window_end = window
        for (_, last), mention_ids in spans.items():
            segment.ids += tokens.ids[position:last]
            segment.add_mask(self.text_encoder.mask_id, mention_ids)
            position = last
        segment.ids += tokens.ids[position:window_end]
        return segment

    def _encode_categories(self, categories: dict[tuple[int, ...], list[int]]) -> Iterator[Segment]:
        query = Segment()
        for term_ids, mention_ids in categories.items():
            if query.ids and len(query.ids) + len(term_ids) + 1 > self.token_budget // 2:
                yield query
                query = Segment()
            query.ids += term_ids
            query.add_mask(self.text_encoder.mask_id, mention_ids)
        if query.ids:
            yield query


class TemplateLayout(Layout):
    """A cloze template around the text, with one row per mention."""

    def __init__(self, text_encoder: TextEncoder, max_length: int, template: str) -> None:
        super().__init__(text_encoder, max_length)
        self.pieces = [piece for piece in _TEMPLATE_FIELD.split(template) if piece]
        self.add_prefix_space = " " + SENTENCE in self.pieces
        remaining = self.token_budget - len(self._fill_template(Mention(0, "", None), []).ids)
        self.max_term_tokens = remaining // (4 * template.count(ASPECT))
        self._validate_window_size(remaining * 3 // 4)

    def encode_passage(self, passage: Passage) -> Iterator[Row]:
        for mention in passage.mentions:
            size = self.token_budget - len(self._fill_template(mention, []).ids)
            for text_ids in self._iter_text_windows(passage, mention, size):
                yield self.build_row([self._fill_template(mention, text_ids)], passage.prefix_ids)

    def _fill_template(self, mention: Mention, text_ids: list[int]) -> Segment:
        segment = Segment()
        for piece in self.pieces:
            name = piece.removeprefix(" ")
            if name == MASK:
                segment.add_mask(self.text_encoder.mask_id, [mention.mention_id])
            elif name == SENTENCE:
                segment.ids += text_ids
            elif name == ASPECT:
                segment.ids += self._encode_term(piece.replace(ASPECT, mention.term))
            else:
                segment.ids += self.text_encoder.encode_phrase(piece)
        return segment


class PairLayout(Layout):
    """The text and the term as a sentence pair, classified at the first token."""

    def __init__(self, text_encoder: TextEncoder, max_length: int) -> None:
        super().__init__(text_encoder, max_length)
        self._validate_window_size(self.token_budget // 2)

    def encode_passage(self, passage: Passage) -> Iterator[Row]:
        for mention in passage.mentions:
            term = Segment(self._encode_term(mention.term))
            for ids in self._iter_text_windows(passage, mention, self.pair_budget - len(term.ids)):
                row = self.build_row([Segment(ids), term], passage.prefix_ids)
                yield row | {"mask_positions": [0], "mentions": [mention.mention_id]}


def create_layout(name: str, text_encoder: TextEncoder, max_length: int, template: str) -> Layout:
    match name:
        case "span":
            return Layout(text_encoder, max_length)
        case "inline" | "inline-each":
            return InlineLayout(text_encoder, max_length, shares_rows=name == "inline")
        case "template":
            return TemplateLayout(text_encoder, max_length, template)
        case "pair":
            return PairLayout(text_encoder, max_length)
    raise AbsaError(f"layout must be span, inline, inline-each, template or pair, got {name!r}")


def resolve_template(template: int | str) -> str:
    """Return the text of a numbered template, or validate a custom one."""
    if isinstance(template, int):
        if template not in TEMPLATES:
            raise AbsaError(f"template must be 1, 2, 3, 4 or a string, got {template}")
        return TEMPLATES[template]
    if template.count(SENTENCE) != 1 or template.count(MASK) != 1 or ASPECT not in template:
        raise AbsaError(
            f"template must hold {SENTENCE} once, {MASK} once and {ASPECT}, got {quote(template)}"
        )
    return template


def get_centered_span(span: Span, length: int, size: int) -> Span:
    """Return at most `size` of `length` tokens around `span`. An oversized span keeps its end."""
    first, last = span
    start = max(first - (size - (last - first)) // 2, last - size)
    start = max(0, min(start, length - size))
    return start, min(length, start + size)


def split_overlapping_spans(length: int, size: int) -> list[Span]:
    """Cover `length` tokens with windows of `size` that overlap by at least a quarter."""
    starts = [*range(0, length - size, size - size // 4), max(0, length - size)]
    return [(start, min(length, start + size)) for start in starts]
