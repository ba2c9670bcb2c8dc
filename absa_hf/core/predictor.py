"""The predictor behind the command line, the pipeline, evaluation and ONNX."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from numbers import Real
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from .aggregation import AspectPrediction
from .configuration_absa import AbsaConfig
from .decoding import Thresholds, decode_terms
from .errors import AbsaError, BrokenModelError, quote
from .extraction_tasks import CATEGORIES, EVIDENCE, OUTSIDE, TERMS
from .language_detection import detect_unsupported_language, set_unreadable_flag
from .layouts import Row
from .postprocessing import attach_predictions, mark_absent
from .processing_absa import AbsaProcessor
from .records import Record, collect_aspects
from .segmentation import Span
from .strategies import SPAN_STRATEGY, BatchDecoder, Result, get_strategy, get_tasks
from .topic_list import Topic, TopicsArgument, parse_topics
from .topic_task import TOPICS
from .windowing import Window

CHUNK_RECORDS = 1_024
# Apple's GPUs share the system memory, of which there may be only 8 GB.
BATCH_TOKENS = {"cpu": 768, "mps": 4_096}
ACCELERATOR_BATCH_TOKENS = 32_768
_MAX_CACHED_NAMES = 5_000
_MIN_PROBABILITY = 1e-4  # Keeps the log-odds of a threshold of 0 or 1 finite.
# Below this, terms would absorb their neighbours, which lowers the recall.
_MIN_TAG_SHIFT = -1.0
NO_EXTRACTOR_MESSAGE = (
    "this model has no extractor and cannot find aspects: name them (under 'aspects', with "
    "aspect_column or with --aspect), or train a model with extract_aspects"
)


class Backend(Protocol):
    """Maps a batch to each task's logits. With masks, only those at the masks must be valid."""

    config: AbsaConfig

    @property
    def device(self) -> torch.device: ...

    def __call__(self, batch: dict[str, Tensor]) -> Any: ...


class PredictionOutput(NamedTuple):
    """(mentions, labels) logits, each aspect's presence probability, and the extracted records.

    `with_topics` has the extracted records after assignment to their topic lists.
    """

    mention_logits: Tensor
    presence: Tensor
    extracted: list[Record]
    with_topics: list[Record]


class Predictor:
    """Runs a model's tasks over records. Threads may share one."""

    def __init__(
        self, backend: Backend, processor: AbsaProcessor, batch_size: int | None = None
    ) -> None:
        processor.validate_config(backend.config)
        self.backend = backend
        self.processor = processor
        self.batch_size = batch_size
        self.config = backend.config
        self.strategy = get_strategy(self.config)
        self.can_extract = bool(self.config.extract_aspects)
        self.topics: list[Topic] = []
        self.threshold_shift = 0.0
        self._name_cache: dict[str, Tensor] = {}
        self._output_names = [task.output for task in get_tasks(self.config)]

    @property
    def thresholds(self) -> Thresholds:
        """The processor's thresholds, moved by `threshold_shift` in log-odds."""
        saved, shift = self.processor.thresholds, self.threshold_shift
        if not shift:
            return saved
        return saved._replace(
            # The rest of the shift is applied to the tag logits.
            term=_shift_probability(saved.term, min(shift - _MIN_TAG_SHIFT, 0)),
            implicit=_shift_probability(saved.implicit, shift),
            topic=_shift_probability(saved.topic, shift),
        )

    def with_options(
        self,
        batch_size: int | None = None,
        topics: TopicsArgument | None = None,
        threshold: float | None = None,
    ) -> "Predictor":
        """Return a shallow copy with the options of one call, which the strategy reads from it."""
        predictor = copy.copy(self)
        predictor.batch_size = batch_size or self.batch_size
        if threshold is not None:
            predictor.threshold_shift = _to_log_odds(validate_threshold(threshold))
        if topics is not None:
            predictor.topics = parse_topics(topics)
            if not self.config.topic_head:
                raise AbsaError(
                    "topics needs a model with a topic head, and this one has topic_head=False; "
                    "use general, or train with topic_head"
                )
        return predictor

    def predict(self, records: list[Record]) -> list[Record]:
        """Classify every aspect, after extracting those of records whose `aspects` is None."""
        records = list(map(set_unreadable_flag, records, self.detect_unreadable(records)))
        return self._attach_predictions(records, self._predict_aspects(records))

    def extract_aspects(self, records: list[Record]) -> list[Record]:
        """Extract aspects, without labels, for the records whose `aspects` is None."""
        records = self._validate_records(records)
        unannotated = [record for record in records if record.aspects is None]
        extracted = iter(_attach_aspects(unannotated, self._predict_aspects(unannotated)))
        return [next(extracted) if record.aspects is None else record for record in records]

    def compute_logits(
        self,
        records: list[Record],
        run_extraction: bool = False,
        topic_lists: list[list[Topic]] | None = None,
    ) -> PredictionOutput:
        """Return logits for the listed aspects and, with `run_extraction`, extracted ones too.

        With one of `topic_lists` per record, the same pass also assigns those to topics.
        """
        unannotated = self._validate_records([Record(r.text) for r in records if run_extraction])
        inputs = records + unannotated
        if topic_lists:
            lists = [list[Topic]() for _ in inputs] + topic_lists
            predictions = SPAN_STRATEGY.predict_with_topics(self, inputs + unannotated, lists)
        else:
            predictions = self.strategy.predict_aspects(self, inputs)
        queried = list(chain.from_iterable(predictions[: len(records)]))
        return PredictionOutput(
            self._stack_logits([row for prediction in queried for row in prediction.logits]),
            torch.tensor([prediction.presence for prediction in queried]),
            self._attach_predictions(unannotated, predictions[len(records) : len(inputs)]),
            self._attach_predictions(
                unannotated if topic_lists else [], predictions[len(inputs) :]
            ),
        )

    def can_predict(self, record: Record) -> bool:
        return self.can_extract or record.aspects is not None or not record.text.strip()

    def detect_unreadable(self, records: list[Record]) -> list[bool]:
        """Flag the texts in a language that the model neither supports nor was trained on."""
        if self.processor.trained_on_foreign:
            return [False] * len(records)
        return detect_unsupported_language(self.processor.text_encoder, [r.text for r in records])

    def predict_term_probabilities(self, texts: list[str]) -> list[dict[Span, float]]:
        """Return the span of each tagged term, with the probability that it is exact."""
        results = self.map_windows(texts, lambda w, _, out: decode_terms(w, out[TERMS.output]))
        return [dict(chain.from_iterable(map(dict.items, windows))) for windows in results]

    def embed_names(self, names: list[str]) -> Tensor:
        """Return the (names, width) embeddings of topic names, through a cache."""
        # Another thread may clear the cache at any time.
        vectors = {name: self._name_cache.get(name) for name in names}
        if missing := [name for name, vector in vectors.items() if vector is None]:
            windows = self.strategy.create_windows(self.processor, missing, [None] * len(missing))
            embedded = self.map_rows(
                [name_windows[0].row for name_windows in windows],
                lambda _, __, outputs: list(outputs[TOPICS.output][:, 0].clone()),
            )
            if len(self._name_cache) > _MAX_CACHED_NAMES:
                self._name_cache.clear()
            vectors.update(zip(missing, embedded, strict=True))
            self._name_cache.update(zip(missing, embedded, strict=True))
        return torch.stack([cast(Tensor, vectors[name]) for name in names])

    def map_windows(
        self,
        texts: list[str],
        decode: Callable[[list[Window], Tensor, dict[str, Tensor]], list[Result]],
    ) -> list[list[Result]]:
        """Return one result per window of each text. `decode` is as in `map_rows`, with windows."""
        windows_by_text = self.strategy.create_windows(self.processor, texts)
        windows = list(chain.from_iterable(windows_by_text))

        def decode_batch(indices: list[int], mask: Tensor, outputs: dict) -> list[Result]:
            outputs = {name: logits.float() for name, logits in outputs.items()}
            return decode([windows[index] for index in indices], mask, outputs)

        results = iter(self.map_rows([window.row for window in windows], decode_batch))
        return [list(islice(results, len(text_windows))) for text_windows in windows_by_text]

    @torch.no_grad()
    def map_rows(self, rows: list[Row], decode: BatchDecoder[Result]) -> list[Result]:
        """Run `rows` in batches and return one result per row. `decode` runs on the device."""
        results: dict[int, Result] = {}
        lengths, device = [len(row["input_ids"]) for row in rows], self.backend.device
        for indices in batch_by_length(lengths, device, self.batch_size):
            batch = self.processor.collate([rows[index] for index in indices])
            batch = {name: tensor.to(device) for name, tensor in batch.items()}
            output = self.backend(batch)
            logits = {name: output[name] for name in self._output_names if name in output}
            totals = [tensor.sum(dtype=torch.float32) for tensor in logits.values()]
            if not torch.stack(totals).isfinite().all():
                raise BrokenModelError(
                    "the model's logits are not finite; its training diverged or overflowed"
                )
            if self.threshold_shift:
                logits = _shift_extraction_logits(logits, self.threshold_shift)
            results.update(
                zip(indices, decode(indices, batch["attention_mask"], logits), strict=True)
            )
        return [results[index] for index in range(len(rows))]

    def _validate_records(self, records: list[Record]) -> list[Record]:
        """Return `records` without aspects on blank texts, or raise if one needs an extractor."""
        if not all(map(self.can_predict, records)):
            raise AbsaError(NO_EXTRACTOR_MESSAGE)
        return [record if record.text.strip() else record.with_aspects([]) for record in records]

    def _predict_aspects(self, records: list[Record]) -> list[list[AspectPrediction]]:
        return self.strategy.predict_aspects(self, self._validate_records(records))

    def _attach_predictions(
        self, records: list[Record], predictions: list[list[AspectPrediction]]
    ) -> list[Record]:
        flat = list(chain.from_iterable(predictions))
        # An aspect that was resolved to a category has one mention left.
        rows = [row for aspect, logits, _ in flat for row in logits[: len(aspect.mention_spans)]]
        records = _attach_aspects(records, predictions)
        records = attach_predictions(records, self._stack_logits(rows), self.config)
        presence = [prediction.presence for prediction in flat]
        mark_absent(collect_aspects(records), presence, self.config.absent_label)
        return records

    def _stack_logits(self, rows: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.array(rows, np.float32)).view(-1, len(self.config.labels))


def validate_threshold(threshold: Any) -> float:
    is_number = isinstance(threshold, Real) and not isinstance(threshold, bool)
    if not (is_number and 0 <= threshold <= 1):
        raise AbsaError(f"threshold must be a number from 0 to 1, got {quote(threshold)}")
    return float(threshold)


def _to_log_odds(probability: float) -> float:
    probability = min(max(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY)
    return math.log(probability / (1 - probability))


def _shift_probability(probability: float, shift: float) -> float:
    return 1 / (1 + math.exp(-_to_log_odds(probability) - shift))


def _shift_extraction_logits(logits: dict[str, Tensor], shift: float) -> dict[str, Tensor]:
    """Lower the log-odds of terms and categories by `shift`.

    `Thresholds.term` only filters tagged terms, so lowering it could not raise their recall.
    """
    shifted = dict(logits)
    outside_tag = TERMS, OUTSIDE, max(shift, _MIN_TAG_SHIFT)
    for task, index, offset in (outside_tag, (CATEGORIES, EVIDENCE, -shift)):
        if task.output in logits:
            shifted[task.output] = logits[task.output].to(torch.float32, copy=True)
            shifted[task.output][..., index] += offset
    return shifted


def _attach_aspects(
    records: list[Record], predictions: list[list[AspectPrediction]]
) -> list[Record]:
    pairs = zip(records, predictions, strict=True)
    return [record.with_aspects([item.aspect for item in items]) for record, items in pairs]


def batch_by_length(
    lengths: list[int], device: torch.device, batch_size: int | None = None
) -> Iterator[list[int]]:
    """Group indices by length, into batches of `batch_size` or else by a token budget."""
    budget = BATCH_TOKENS.get(device.type, ACCELERATOR_BATCH_TOKENS)
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        max_length = lengths[order[start]]
        indices = order[start : start + (batch_size or max(1, budget // max_length))]
        if batch_size is None and device.type == "cpu":
            # On a CPU, padding costs more than another small batch.
            indices = [index for index in indices if lengths[index] >= 0.8 * max_length - 2]
        yield indices
        start += len(indices)
