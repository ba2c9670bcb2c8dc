"""Word attributions for a prediction, by attention and by occlusion."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..core.annotation_schema import normalize_category
from ..core.backend import TorchBackend
from ..core.context_selection import Passage
from ..core.errors import AbsaError
from ..core.language_detection import has_unreadable_flag
from ..core.layouts import Row, Segment
from ..core.modeling_absa import AbsaModel
from ..core.normalization import NormalizedText
from ..core.polarity_tasks import get_aspect_probes, get_opinion_probes
from ..core.predictor import Predictor
from ..core.processing_absa import AbsaProcessor
from ..core.records import Aspect, Prediction, Record
from ..core.segmentation import Span
from ..core.strategies import MASK_STRATEGY, SPAN_STRATEGY
from ..core.tokenization import Tokens, find_words
from ..core.windowing import Window
from ..utils.progress import create_progress_bar
from .batch_prediction import warn_unreadable
from .occlusion import measure_words

MAX_WORDS = 2_000
_CONTEXT_WORDS = 30


@dataclass
class WordAttributions:
    """A text's words, each with its attention and its occlusion score for one aspect.

    Attention is the last layer's, from the aspect's mask or words, averaged over heads. Occlusion
    is the drop in the log-odds of the aspect's label when the word is hidden from the encoder.
    """

    text: str
    words: list[Span]
    attention: np.ndarray
    occlusion: np.ndarray

    @property
    def word_texts(self) -> list[str]:
        return [self.text[start:end] for start, end in self.words]

    def crop_around(self, span: Span | None) -> "WordAttributions":
        """Return only the words around `span`, which bounds the output for a long text."""
        if span is None:
            return self
        center = sum(end <= span[0] for _, end in self.words)
        kept = slice(max(0, center - _CONTEXT_WORDS), center + _CONTEXT_WORDS)
        return WordAttributions(
            self.text, self.words[kept], self.attention[kept], self.occlusion[kept]
        )

    def iter_pieces(self, values: np.ndarray) -> Iterator[tuple[str, float]]:
        """Yield the words with their `values`, the gaps between them, and "…" for omitted text."""
        if not self.words:
            return
        position = self.words[0][0]
        yield "… " * bool(self.text[:position].strip()), 0.0
        for (start, end), value in zip(self.words, values.tolist(), strict=True):
            yield self.text[position:start], 0.0
            yield self.text[max(start, position) : end], value
            position = end
        yield " …" * bool(self.text[position:].strip()), 0.0


@dataclass
class Explanation:
    """One aspect's prediction, with attributions for the text and for the retrieved prefix."""

    aspect: Aspect
    prediction: Prediction
    words: WordAttributions
    retrieved: WordAttributions


class _PassageRows(NamedTuple):
    """The rows that classify some aspects from `token_span` of a passage.

    Each row has placeholder ids and aspect indices as `mentions`, with (aspects, queries) weights.
    If the aspects are classified as topics, `name_vectors` has their embeddings.
    """

    passage: Passage
    token_span: Span
    rows: list[tuple[Row, Tensor]]
    name_vectors: Tensor | None = None


@torch.no_grad()
def explain(model: AbsaModel, processor: AbsaProcessor, record: Record) -> list[Explanation]:
    """Explain each occurrence of each aspect. This switches `model` to eager attention."""
    if (word_count := len(_find_text_words(processor, record.text))) > MAX_WORDS:
        raise AbsaError(f"the text has {word_count:,} words; explain takes up to {MAX_WORDS:,}")
    if record.aspects:
        record = record.with_aspects(
            [replace(a, span=s, occurrences=()) for a in record.aspects for s in a.mention_spans]
        )
    predictor = Predictor(TorchBackend(model), processor)
    [record] = predictor.predict([record])
    warn_unreadable(has_unreadable_flag(record))
    if not record.aspects:
        raise AbsaError("the model finds no aspect in this text; name one with --aspect")
    model.set_attn_implementation("eager")  # Faster kernels do not return their weights.
    attributions: dict[int, tuple[WordAttributions, WordAttributions]] = {}
    for passage_rows in _ROW_BUILDERS[predictor.strategy](predictor, record):
        attributions |= _attribute_passage(model, processor, record.aspects, passage_rows)
    empty = WordAttributions("", [], np.zeros(0), np.zeros(0))  # For aspects that are absent.
    return [
        Explanation(aspect, aspect.prediction, *attributions.get(index, (empty, empty)))
        for index, aspect in enumerate(record.aspects)
        if aspect.prediction
    ]


def _create_mask_rows(predictor: Predictor, record: Record) -> Iterator[_PassageRows]:
    for passage in MASK_STRATEGY.create_query_passages(predictor.processor, [record]):
        rows = predictor.processor.input_builder.encode_passage(_with_placeholders(passage))
        weighted_rows = [(row, torch.eye(len(row["mentions"]))) for row in rows]
        yield _PassageRows(passage, (0, len(passage.tokens.ids)), weighted_rows)


def _create_span_rows(predictor: Predictor, record: Record) -> Iterator[_PassageRows]:
    aggregator = SPAN_STRATEGY.decode_texts(predictor, [record])[record.text]
    probes_by_window: dict[int, dict[int, list]] = defaultdict(dict)
    for index, aspect in enumerate(record.aspects_or_empty):
        if aspect.label == predictor.config.absent_label:
            continue
        window_index = aggregator.get_window_index(aspect)
        window = aggregator.windows[window_index]
        name = normalize_category(aspect.category or aspect.term)
        if aspect.span is None and name in aggregator.topic_rows:
            rows = [(_create_window_row(predictor, window) | {"mentions": [index]}, torch.eye(1))]
            name_vectors = predictor.embed_names([name])
            yield _PassageRows(window.passage, window.token_span, rows, name_vectors)
        else:
            probes = get_aspect_probes(window, aspect, aggregator.schema)
            opinions = get_opinion_probes(window, aspect)
            # As in prediction, the term and the opinions each have half of the weight.
            term = probes * len(opinions) if aspect.span else []
            probes_by_window[window_index][index] = term + opinions or probes
    for window_index, groups in probes_by_window.items():
        window = aggregator.windows[window_index]
        row = _create_window_row(predictor, window)
        row |= {"probes": list(chain.from_iterable(groups.values())), "mentions": list(groups)}
        weights = torch.block_diag(*(torch.full([len(g)], 1 / len(g)) for g in groups.values()))
        yield _PassageRows(window.passage, window.token_span, [(row, weights)])


def _create_window_row(predictor: Predictor, window: Window) -> Row:
    passage = _with_placeholders(window.passage)
    segment = Segment(passage.tokens.ids[slice(*window.token_span)])
    return predictor.processor.input_builder.build_row([segment], passage.prefix_ids)


_ROW_BUILDERS = {MASK_STRATEGY: _create_mask_rows, SPAN_STRATEGY: _create_span_rows}


def _with_placeholders(passage: Passage) -> Passage:
    """Replace the n-th id of the prefix and text by ~n, which shows where a layout puts it."""
    prefix_length, tokens = len(passage.prefix_ids), passage.tokens
    ids = [~index for index in range(prefix_length + len(tokens.ids))]
    text_tokens = Tokens(ids[prefix_length:], tokens.starts, tokens.ends)
    return replace(passage, tokens=text_tokens, prefix_ids=ids[:prefix_length])


def _attribute_passage(
    model: AbsaModel, processor: AbsaProcessor, aspects: list[Aspect], passage_rows: _PassageRows
) -> dict[int, tuple[WordAttributions, WordAttributions]]:
    """Return the attributions for the text and for the prefix, by aspect index."""
    passage, token_span, rows, name_vectors = passage_rows
    [words] = find_words([passage.text], [passage.tokens])
    words = words[slice(*words[:, 2].searchsorted(token_span))]
    prefix_words = _find_text_words(processor, passage.prefix or "")
    ids = passage.prefix_ids + passage.tokens.ids
    token_words = np.full(len(ids), -1)
    token_spans = np.concatenate([words[:, 2:4] + len(passage.prefix_ids), prefix_words[:, 2:4]])
    for word_index, (first, last) in enumerate(token_spans):
        token_words[first:last] = word_index

    attention, occlusion = np.zeros((2, len(aspects), len(token_spans)))
    row_counts = np.zeros(len(aspects))
    for row, weights in rows:
        indices, placeholders = row["mentions"], row["input_ids"]
        word_indices = np.array([token_words[~i] if i < 0 else -1 for i in placeholders])
        row["input_ids"] = [ids[~i] if i < 0 else i for i in placeholders]
        label_ids = [model.config.labels.index(str(aspects[index].label)) for index in indices]
        scores = measure_words(
            model, processor, row, word_indices, label_ids, weights, name_vectors
        )
        with create_progress_bar("Occluding words", " words") as progress_bar:
            for word_index, word_attention, word_occlusion in scores:
                attention[indices, word_index] += word_attention
                occlusion[indices, word_index] += word_occlusion
                progress_bar.update()
        row_counts[indices] += 1

    def create_attributions(
        index: int, text: NormalizedText, spans: np.ndarray, columns: slice
    ) -> WordAttributions:
        original_spans = [text.to_original_span((start, end)) for start, end in spans.tolist()]
        means = (totals[index, columns] / row_counts[index] for totals in (attention, occlusion))
        return WordAttributions(text.original, original_spans, *means)

    text_part = passage.normalized_text, words[:, :2] + passage.span[0], slice(len(words))
    prefix_part = NormalizedText(passage.prefix or ""), prefix_words[:, :2], slice(len(words), None)
    return {
        index: (create_attributions(index, *text_part), create_attributions(index, *prefix_part))
        for index in np.flatnonzero(row_counts).tolist()
    }


def _find_text_words(processor: AbsaProcessor, text: str) -> np.ndarray:
    texts = [NormalizedText(text).text]
    return find_words(texts, processor.text_encoder.tokenize(texts))[0]
