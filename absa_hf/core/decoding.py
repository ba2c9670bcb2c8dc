"""Batched decoding of head logits into (term, opinion, category) tuples, on the model's device."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .annotation_schema import AnnotationSchema
from .extraction_tasks import AS_OPINION, AS_TERM, compute_category_attention
from .layers import create_span_mask
from .segmentation import Span, clip_to_line
from .windowing import IMPLICIT_SPAN, Window

# A pair's probability is the product of those of its term, its opinion and its link.
_MIN_PAIR_PROBABILITY = 0.6
# Above this, a term is kept even if no pair with it is probable.
_CONFIDENT_TERM_PROBABILITY = 0.98
# A term without a probable pair takes its best opinion, if that exceeds this.
_MIN_FALLBACK_PROBABILITY = 0.02
_MIN_SECOND_CATEGORY_PROBABILITY = 0.4


class Thresholds(NamedTuple):
    """The minimum probability of a term that needs no opinion, an implicit aspect and a topic."""

    term: float = 0.0
    implicit: float = _MIN_PAIR_PROBABILITY
    topic: float = 0.5


class Query(NamedTuple):
    """Row positions to classify. Only a query that `is_term` is linked to opinions."""

    start: int
    end: int
    is_term: bool


_IMPLICIT_QUERY = Query(*IMPLICIT_SPAN, is_term=True)


class TupleCandidate(NamedTuple):
    """Spans in the original text and a category id, each optional, with the label logits."""

    term: Span | None
    opinion: Span | None
    category_id: int | None
    logits: np.ndarray


@dataclass(slots=True)
class WindowOutput:
    """A window's extracted tuples, and the tuples for each of its queries.

    Each category also has a `presence` probability and a row of `category_label_logits`.
    """

    presence: np.ndarray
    category_label_logits: np.ndarray
    extracted: list[TupleCandidate] = field(default_factory=list)
    queried: dict[Query, list[TupleCandidate]] = field(default_factory=lambda: defaultdict(list))


class Spans(NamedTuple):
    """(batch, spans, 2) characters and positions, and (batch, spans) values, 0 at padding."""

    characters: Tensor
    positions: Tensor
    probability: Tensor
    is_owned: Tensor


def decode_terms(windows: list[Window], tag_logits: Tensor) -> list[dict[Span, float]]:
    """Return each window's term spans in the original text, with their probabilities."""
    terms = _decode_spans(tag_logits, *_collate_words(windows, tag_logits.device))
    results: list[dict[Span, float]] = [{} for _ in windows]
    rows, columns = terms.is_owned.nonzero(as_tuple=True)
    table = [rows, terms.characters[rows, columns], terms.probability[rows, columns]]
    for row, start, end, probability in torch.column_stack(table).tolist():
        if span := to_original_span(windows[int(row)], start, end):
            results[int(row)][span] = probability
    return results


def decode_tuples(
    windows: list[Window],
    queries: list[list[Query]],
    outputs: Mapping[str, Tensor],
    attention_mask: Tensor,
    schema: AnnotationSchema,
    thresholds: Thresholds,
    extracts: bool = True,
) -> list[WindowOutput]:
    """Decode each window's `queries` and, if `extracts`, its tagged terms and implicit aspects."""
    logits = outputs["logits"].float()
    words = _collate_words(windows, logits.device)
    terms = _decode_spans(outputs.get("tag_logits") if extracts else None, *words)
    opinions = _decode_spans(outputs.get("opinion_tag_logits"), *words)
    opinions = _prepend_implicit(opinions, schema.implicit_opinions)

    # The term slots are the extracted terms, the implicit term, and the queries.
    implicit_slot = terms.positions.shape[1]
    values = [value for group in queries for query in (_IMPLICIT_QUERY, *group) for value in query]
    slot_counts = [1 + len(group) for group in queries]
    fixed = _stack_padded(np.reshape(values, (-1, 3)), slot_counts, logits.device)
    term_positions = torch.cat([terms.positions, fixed[..., :2]], 1)
    pair_probability = torch.zeros_like(opinions.probability).unsqueeze(1)
    if "link_logits" in outputs:
        links = _pool(opinions.positions, _pool(term_positions, outputs["link_logits"]).mT).mT
        pair_probability = links.sigmoid() * opinions.probability.unsqueeze(1)
    pair_probability = pair_probability * _pad_left(fixed[..., 2], implicit_slot, 1).unsqueeze(2)
    is_selected = _select_pairs(pair_probability, terms, fixed[..., 1] > 0, schema, thresholds)
    is_implicit_pair = opinions.is_owned & (
        pair_probability[:, implicit_slot] > thresholds.implicit
    )
    is_selected[:, implicit_slot] = is_implicit_pair & (schema.implicit_aspects and extracts)
    rows, slots, opinion_slots = is_selected.nonzero(as_tuple=True)

    category_ids = torch.full_like(rows, -1)
    if schema.term_categories:
        by_term = _pool(term_positions, outputs["category_logits"][..., AS_TERM])
        by_opinion = _pool(opinions.positions, outputs["category_logits"][..., AS_OPINION])
        pair_logits = by_term[rows, slots] + by_opinion[rows, opinion_slots]
        pairs, category_ids = _select_categories(pair_logits).nonzero(as_tuple=True)
        rows, slots, opinion_slots = rows[pairs], slots[pairs], opinion_slots[pairs]

    # Label logits are the mean over the explicit halves of a pair. Without any, they are pooled
    # over the category's evidence or else over the text.
    presence, category_label_logits = _pool_categories(outputs, attention_mask)
    text_positions = [window.text_positions for window in windows]
    term_positions[:, implicit_slot] = torch.from_numpy(np.array(text_positions)).to(logits.device)
    term_logits = _pool(term_positions, logits)[rows, slots]
    opinion_logits = _pool(opinions.positions, logits)[rows, opinion_slots]
    has_term, has_opinion = (slots != implicit_slot).unsqueeze(1), (opinion_slots > 0).unsqueeze(1)
    if schema.term_categories:
        term_logits = term_logits.where(has_term, category_label_logits[rows, category_ids])
    opinion_logits = ((term_logits + opinion_logits) / 2).where(has_term, opinion_logits)
    label_logits = opinion_logits.where(has_opinion, term_logits)

    term_spans = functional.pad(terms.characters, (0, 0, 0, fixed.shape[1]))[rows, slots]
    opinion_spans = opinions.characters[rows, opinion_slots]
    columns = [rows, slots - implicit_slot - 1, category_ids, term_spans, opinion_spans]
    table = torch.column_stack([*columns, label_logits.float()]).cpu().numpy()
    results = list(map(WindowOutput, presence.cpu().numpy(), category_label_logits.cpu().numpy()))
    _distribute_rows(table, windows, queries, results)
    return results


def to_original_span(window: Window, start: float, end: float) -> Span | None:
    """Map decoded offsets to the original text, within one line. An empty span becomes None."""
    if not end:
        return None
    text = window.normalized_text
    start, end = clip_to_line(text.original, text.to_original_span((int(start), int(end))))
    return (start, end) if start < end else None


def _collate_words(windows: list[Window], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the (batch, words, 5) word tables, and whether each word is in its owned span."""
    tables = [window.word_table for window in windows]
    words = _stack_padded(np.concatenate(tables), list(map(len, tables)), device)
    bounds = torch.from_numpy(np.array([window.owned_span for window in windows])).to(device)
    return words, (words[..., 0] >= bounds[:, :1]) & (words[..., 0] < bounds[:, 1:])


def _stack_padded(rows: np.ndarray, counts: list[int], device: torch.device) -> Tensor:
    """Split `rows` into groups of `counts`, and pad them with zeros to (groups, rows, columns)."""
    is_row = np.arange(max(1, *counts)) < np.array(counts)[:, None]
    stacked = np.zeros((*is_row.shape, rows.shape[1]), np.int64)
    stacked[is_row] = rows
    return torch.from_numpy(stacked).to(device)


def _decode_spans(tag_logits: Tensor | None, words: Tensor, is_word_owned: Tensor) -> Spans:
    """Decode (batch, tokens, tags) logits into spans, with the probability that each is exact."""
    if tag_logits is None:
        empty = words[:, :0, :2]
        return Spans(empty, empty, _to_high_precision(empty[..., 0]), is_word_owned[:, :0])
    word_logits = _to_high_precision(tag_logits.take_along_dim(words[..., 2:3], 1))
    outside, begins, continues = word_logits.softmax(-1).unbind(-1)
    is_word = words[..., 3] > 0
    can_continue = is_word & (words[..., 4] == 0)  # No span continues into a new line.
    is_inside = is_word & (outside < 0.5)
    is_continuation = is_inside & can_continue & (continues > begins) & _shift(is_inside, 1)
    is_first, is_last = is_inside & ~is_continuation, is_inside & ~_shift(is_continuation, -1)

    # A continuation tag after an outside word also starts a span.
    start_probability = begins + continues * (1 - _shift(1 - outside, 1) * can_continue)
    end_probability = 1 - _shift(continues * can_continue, -1)
    log_totals = continues.where(is_continuation, 1).log().cumsum(1)

    span_counts = is_first.sum(1, keepdim=True)
    slots = torch.arange(int(span_counts.max()), device=words.device)
    firsts, lasts = (
        flags.byte().argsort(dim=1, descending=True, stable=True)[:, : len(slots)]
        for flags in (is_first, is_last)
    )
    is_span = slots < span_counts
    probability = (log_totals.gather(1, lasts) - log_totals.gather(1, firsts)).exp()
    probability *= start_probability.gather(1, firsts) * end_probability.gather(1, lasts)
    starts = words[..., 0:4:2].take_along_dim(firsts.unsqueeze(2), 1)
    ends = words[..., 1:4:2].take_along_dim(lasts.unsqueeze(2), 1)
    characters, positions = torch.stack([starts, ends], 3).unbind(2)
    is_owned = is_word_owned.gather(1, firsts) & is_span
    return Spans(characters, positions, probability.where(is_span, 0), is_owned)


def _prepend_implicit(opinions: Spans, is_allowed: bool) -> Spans:
    """Add slot 0 for the implicit opinion, with an empty character span."""
    characters, positions = (functional.pad(spans, (0, 0, 1, 0)) for spans in opinions[:2])
    positions[:, 0, 1] = IMPLICIT_SPAN[1]
    probability = _pad_left(opinions.probability, 1, is_allowed)
    return Spans(characters, positions, probability, _pad_left(opinions.is_owned, 1, True))


def _select_pairs(
    pair_probability: Tensor,
    terms: Spans,
    is_fixed_slot: Tensor,
    schema: AnnotationSchema,
    thresholds: Thresholds,
) -> Tensor:
    """Return which (batch, term slots, opinion slots) pairs to output."""
    best_probability, best_slots = pair_probability.max(2, keepdim=True)
    best_pair = terms.probability * best_probability[:, : terms.probability.shape[1], 0]
    is_kept = (terms.probability > _CONFIDENT_TERM_PROBABILITY) | (
        best_pair > _MIN_PAIR_PROBABILITY
    )
    if schema.plain_terms or not schema.opinions:
        is_kept |= terms.probability >= thresholds.term
    is_linked = pair_probability > _MIN_PAIR_PROBABILITY
    is_linked[..., 0] = False
    fallback_slots = best_slots * (best_probability > _MIN_FALLBACK_PROBABILITY)
    is_fallback = torch.zeros_like(is_linked).scatter(2, fallback_slots, True)
    is_active = torch.cat([is_kept & terms.is_owned, is_fixed_slot], 1)
    return is_linked.where(is_linked.any(2, keepdim=True), is_fallback) & is_active.unsqueeze(2)


def _select_categories(logits: Tensor) -> Tensor:
    """Return a (pairs, categories) mask of the best category, and of a probable second one."""
    probabilities = logits.softmax(1)
    minimum = probabilities.amax(1, keepdim=True).clamp(max=_MIN_SECOND_CATEGORY_PROBABILITY)
    is_selected = probabilities >= minimum
    return is_selected & (is_selected.cumsum(1) <= 2)


def _pool_categories(
    outputs: Mapping[str, Tensor], attention_mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Return (batch, categories) presence probabilities and (batch, categories, labels) logits."""
    logits = outputs["logits"].float()
    if "category_logits" not in outputs:
        return logits[:, :0, 0], logits[:, :0]
    weights, presence = compute_category_attention(outputs["category_logits"], attention_mask)
    return presence.sigmoid(), weights @ logits


def _distribute_rows(
    table: np.ndarray,
    windows: list[Window],
    queries: list[list[Query]],
    results: list[WindowOutput],
) -> None:
    """Add each row of the decoded table to its window's output. Absent spans are (0, 0)."""
    for indices, logits in zip(table[:, :7].astype(int).tolist(), table[:, 7:], strict=True):
        row, query_index, category_id, term_start, term_end, opinion_start, opinion_end = indices
        term = to_original_span(windows[row], term_start, term_end)
        opinion = to_original_span(windows[row], opinion_start, opinion_end)
        candidate = TupleCandidate(term, opinion, category_id if category_id >= 0 else None, logits)
        if query_index >= 0:
            results[row].queried[queries[row][query_index]].append(candidate)
        elif term or query_index == -1:  # The implicit slot precedes the first query.
            results[row].extracted.append(candidate)


def _pool(positions: Tensor, values: Tensor) -> Tensor:
    """Average (batch, tokens, width) `values` over (batch, spans, 2) `positions`."""
    values = _to_high_precision(values)
    mask = create_span_mask(positions, values.shape[1]).to(values.dtype)
    return mask @ values / mask.sum(2, keepdim=True).clamp(min=1)


def _to_high_precision(values: Tensor) -> Tensor:
    # In float32, a score's last digit would depend on the other spans in the batch.
    return values.float() if values.is_mps else values.double()


def _shift(values: Tensor, step: int) -> Tensor:
    """Shift (batch, words) `values` to the right by `step` words, filling with zeros."""
    return functional.pad(values, (step, -step))


def _pad_left(values: Tensor, count: int, value: float) -> Tensor:
    return functional.pad(values, (count, 0), value=value)
