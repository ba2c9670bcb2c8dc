"""The behaviour that differs between the span layout and the mask layouts."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count, islice, repeat
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from .aggregation import AspectPrediction, TextAggregator
from .annotation_schema import AnnotationSchema
from .configuration_absa import AbsaConfig
from .context_selection import Context, Mention, Passage, select_passages, tokenize_passages
from .decoding import Thresholds, WindowOutput, decode_tuples
from .extraction_tasks import CATEGORIES, LINKS, OPINIONS, TERMS
from .layouts import Layout, Row
from .normalization import NormalizedText
from .polarity_tasks import (
    POLARITY,
    SPAN_POLARITY,
    compute_probe_weights,
    encode_labels,
    get_aspect_probes,
)
from .records import Aspect, Record
from .segmentation import Span, split_sentences
from .task import Batch, OptionalTask, Task
from .topic_assignment import TopicAssigner
from .topic_decoding import TopicOutput, decode_topics
from .topic_list import Topic
from .topic_task import TOPICS
from .windowing import Window, create_windows

Result = TypeVar("Result")
# Maps a batch's row indices, attention mask and head outputs to one result per row.
BatchDecoder = Callable[[list[int], Tensor, dict[str, Tensor]], list[Result]]
# Maps (batch, masks) positions, or None for all tokens, to the label logits there.
Classifier = Callable[[Tensor | None], Tensor]

# In the order of the heads' weights in a checkpoint.
OPTIONAL_TASKS: list[OptionalTask] = [TERMS, OPINIONS, LINKS, CATEGORIES, TOPICS]


class Processor(Protocol):
    """The part of `AbsaProcessor` that a strategy uses."""

    input_builder: Layout
    context: Context | None
    labels: list[str]
    annotation_schema: AnnotationSchema
    retrieval: bool

    def retrieve(self, text: str, source: str | None = None) -> str | None: ...


class Runner(Protocol):
    """The part of `Predictor` that a strategy uses, which also carries any per-call options."""

    config: AbsaConfig
    topics: list[Topic]

    @property
    def processor(self) -> Processor: ...

    @property
    def thresholds(self) -> Thresholds: ...

    def map_rows(self, rows: list[Row], decode: BatchDecoder[Result]) -> list[Result]: ...

    def predict_term_probabilities(self, texts: list[str]) -> list[dict[Span, float]]: ...

    def embed_names(self, names: list[str]) -> Tensor: ...


class LayoutStrategy(ABC):
    """How one family of layouts encodes records, computes label logits and predicts aspects.

    Attributes:
        has_token_labels: Whether one pass over the unmodified text gives label logits per token.
        predicts_absence: Whether `absent_label` is predicted without a row in the polarity head.
        supports_tuples: Whether the model can have heads for opinions and categories.
        input_names: The model's inputs for prediction.
    """

    polarity_task: Task
    has_token_labels: bool
    predicts_absence: bool
    supports_tuples: bool
    input_names: tuple[str, ...]

    @abstractmethod
    def create_windows(
        self, processor: Processor, texts: list[str], prefixes: list[str | None] | None = None
    ) -> list[list[Window]]:
        """Return each text's windows for prediction or, with `prefixes`, for training."""

    def encode_label_rows(
        self, processor: Processor, records: list[Record], prefixes: list[str | None]
    ) -> Iterator[tuple[int, Row]]:
        """Yield the training rows that are not windows, each with the index of its record."""
        yield from ()

    @abstractmethod
    def encode_query_rows(self, processor: Processor, records: list[Record]) -> list[Row]:
        """Encode records without labels. A row's `mentions` index the mentions of all records."""

    @abstractmethod
    def compute_label_logits(
        self, classify: Classifier, batch: Batch, categorize: Callable[[], Tensor | None]
    ) -> Tensor | None:
        """Return the `logits` of `AbsaOutput`. `categorize` runs the category head, if any."""

    @abstractmethod
    def predict_aspects(
        self, runner: Runner, records: list[Record]
    ) -> list[list[AspectPrediction]]:
        """Classify each record's aspects, extracting them first if `aspects` is None."""


class SpanStrategy(LayoutStrategy):
    """One pass over the unmodified text serves every head and every query."""

    polarity_task = SPAN_POLARITY
    has_token_labels = predicts_absence = supports_tuples = True
    input_names = ("input_ids", "attention_mask", "token_type_ids")

    def create_windows(
        self, processor: Processor, texts: list[str], prefixes: list[str | None] | None = None
    ) -> list[list[Window]]:
        # Training uses whole texts, so that no term is separated from its opinion.
        context = processor.context if prefixes is None else None
        passages = []
        for index, normalized in enumerate(map(NormalizedText, texts)):
            spans = context.split_text(normalized.text) if context else [(0, len(normalized.text))]
            passages.append([Passage(normalized, span) for span in spans])
            for passage in passages[-1]:
                passage.prefix = prefixes[index] if prefixes else _retrieve(processor, passage)
        # The prefix space makes a first word tokenize like any other.
        max_characters = context.max_length if context else None
        return create_windows(passages, processor.input_builder, True, max_characters)

    def encode_query_rows(self, processor: Processor, records: list[Record]) -> list[Row]:
        rows, mention_ids = [], count()
        windows_by_text = self.create_windows(processor, [record.text for record in records])
        for record, windows in zip(records, windows_by_text, strict=True):
            mentions = {
                next(mention_ids): replace(aspect, span=span)
                for aspect in record.aspects_or_empty
                for span in aspect.mention_spans
            }
            for window in windows:
                probes = {
                    mention_id: matches[0]
                    for mention_id, aspect in mentions.items()
                    if (matches := get_aspect_probes(window, aspect, processor.annotation_schema))
                }
                if probes:
                    rows.append(window.row | {"probes": [*probes.values()], "mentions": [*probes]})
        return rows

    def compute_label_logits(
        self, classify: Classifier, batch: Batch, categorize: Callable[[], Tensor | None]
    ) -> Tensor:
        token_logits = classify(None)
        if batch["probes"] is None:
            return token_logits
        weights = compute_probe_weights(batch, categorize())
        return (weights.unsqueeze(-1) * token_logits.unsqueeze(1)).sum(2)

    def predict_aspects(
        self, runner: Runner, records: list[Record]
    ) -> list[list[AspectPrediction]]:
        return self.predict_with_topics(runner, records, [runner.topics] * len(records))

    def predict_with_topics(
        self, runner: Runner, records: list[Record], topic_lists: list[list[Topic]]
    ) -> list[list[AspectPrediction]]:
        """Predict each record against its own topic list, which may be empty."""
        aggregators = self.decode_texts(runner, records, topic_lists)
        return [
            _predict_record(record, aggregators[record.text], topics)
            if record.aspects != []
            else []
            for record, topics in zip(records, topic_lists, strict=True)
        ]

    def decode_texts(
        self, runner: Runner, records: list[Record], topic_lists: list[list[Topic]] | None = None
    ) -> dict[str, TextAggregator]:
        """Run the model once per distinct text, and decode the queries of all its records.

        `topic_lists` has one list per record, and by default the runner's for each.
        """
        processor, schema = runner.processor, runner.processor.annotation_schema
        texts = list(dict.fromkeys(record.text for record in records if record.aspects != []))
        aggregators = {
            text: TextAggregator(text, windows, schema, runner.config.topic_head)
            for text, windows in zip(texts, self.create_windows(processor, texts), strict=True)
        }
        for record, topics in zip(records, topic_lists or repeat(runner.topics), strict=False):
            for topic in topics if record.text in aggregators else ():
                aggregators[record.text].add_topic(topic.text)
            for aspect in record.aspects_or_empty:
                aggregators[record.text].add_queries(aspect)
        windows = [window for aggregator in aggregators.values() for window in aggregator.windows]
        queries = [
            list(group) for aggregator in aggregators.values() for group in aggregator.queries
        ]
        # A queried category is classified from the tuples that are extracted for it.
        extracts = bool(schema.categories) or any(record.aspects is None for record in records)
        name_lists = [list(item.topic_rows) for item in aggregators.values() for _ in item.windows]
        thresholds = runner.thresholds

        def decode(
            indices: list[int], mask: Tensor, outputs: Batch
        ) -> list[tuple[WindowOutput, TopicOutput | None]]:
            batch = [windows[index] for index in indices], [queries[index] for index in indices]
            tuples = decode_tuples(*batch, outputs, mask, schema, thresholds, extracts)
            if not any(names := [name_lists[index] for index in indices]):
                return [(output, None) for output in tuples]
            name_vectors = _stack_name_vectors(runner, names)
            topics = decode_topics(outputs, mask, name_vectors, thresholds.topic)
            return list(zip(tuples, topics, strict=True))

        results = iter(runner.map_rows([window.row for window in windows], decode))
        for aggregator in aggregators.values():
            pairs = list(islice(results, len(aggregator.windows)))
            aggregator.outputs = [output for output, _ in pairs]
            aggregator.topic_outputs = [output for _, output in pairs if output]
        return aggregators


class MaskStrategy(LayoutStrategy):
    """Labels are predicted at mask tokens, and terms are extracted in a separate pass."""

    polarity_task = POLARITY
    has_token_labels = predicts_absence = supports_tuples = False
    input_names = ("input_ids", "attention_mask", "mask_positions", "token_type_ids")

    def create_windows(
        self, processor: Processor, texts: list[str], prefixes: list[str | None] | None = None
    ) -> list[list[Window]]:
        # Most training texts are single sentences, so terms are tagged per sentence.
        passages = [
            [Passage(normalized, span) for span in split_sentences(normalized.text)]
            for normalized in map(NormalizedText, texts)
        ]
        return create_windows(passages, processor.input_builder, False)

    def encode_label_rows(
        self, processor: Processor, records: list[Record], prefixes: list[str | None]
    ) -> Iterator[tuple[int, Row]]:
        # Training uses whole texts, and one mention per aspect.
        passages = {}
        for index, record in enumerate(records):
            mentions = [Mention(i, a.term, a.span) for i, a in enumerate(record.aspects_or_empty)]
            for passage in select_passages(record.text, mentions, None):
                passages[index] = replace(passage, prefix=prefixes[index])
        layout = processor.input_builder
        tokenize_passages(list(passages.values()), layout.text_encoder, layout.add_prefix_space)
        for index, passage in passages.items():
            for row in layout.encode_passage(passage):
                aspects = [records[index].aspects_or_empty[i] for i in row["mentions"]]
                yield index, row | encode_labels(aspects, processor.labels)

    def create_query_passages(self, processor: Processor, records: list[Record]) -> list[Passage]:
        """Return the tokenized passages around the mentions, whose ids count over all records."""
        passages, mention_ids, layout = [], count(), processor.input_builder
        for record in records:
            mentions = [
                Mention(next(mention_ids), aspect.term, span)
                for aspect in record.aspects_or_empty
                for span in aspect.mention_spans
            ]
            passages += select_passages(record.text, mentions, processor.context)
        for passage in passages:
            passage.prefix = _retrieve(processor, passage)
        tokenize_passages(passages, layout.text_encoder, layout.add_prefix_space)
        return passages

    def encode_query_rows(self, processor: Processor, records: list[Record]) -> list[Row]:
        passages = self.create_query_passages(processor, records)
        return list(chain.from_iterable(map(processor.input_builder.encode_passage, passages)))

    def compute_label_logits(
        self, classify: Classifier, batch: Batch, categorize: Callable[[], Tensor | None]
    ) -> Tensor | None:
        return None if batch["mask_positions"] is None else classify(batch["mask_positions"])

    def predict_aspects(
        self, runner: Runner, records: list[Record]
    ) -> list[list[AspectPrediction]]:
        texts = [record.text for record in records if record.aspects is None]
        terms = iter(runner.predict_term_probabilities(texts))
        records = [
            record.with_aspects([Aspect(record.text[slice(*span)], span) for span in next(terms)])
            if record.aspects is None
            else record
            for record in records
        ]
        rows = self.encode_query_rows(runner.processor, records)
        row_logits = runner.map_rows(
            rows, lambda _, __, outputs: list(outputs["logits"].float().cpu().numpy())
        )
        # A category is queried in every window of a long text, and gets their mean.
        window_logits = defaultdict(list)
        for row, logits in zip(rows, row_logits, strict=True):
            for mention_id, mask_logits in zip(row["mentions"], logits, strict=False):
                window_logits[mention_id].append(mask_logits)
        means = (np.add.reduce(group) / len(group) for _, group in sorted(window_logits.items()))
        return [
            [
                AspectPrediction(a, list(islice(means, len(a.mention_spans))))
                for a in r.aspects_or_empty
            ]
            for r in records
        ]


SPAN_STRATEGY, MASK_STRATEGY = SpanStrategy(), MaskStrategy()


def get_strategy(config: AbsaConfig) -> LayoutStrategy:
    return SPAN_STRATEGY if config.one_pass else MASK_STRATEGY


def get_tasks(config: AbsaConfig) -> list[Task]:
    optional_tasks = (task for task in OPTIONAL_TASKS if task.is_enabled(config))
    return [get_strategy(config).polarity_task, *optional_tasks]


def _stack_name_vectors(runner: Runner, name_lists: list[list[str]]) -> Tensor:
    """Return (lists, names, width) embeddings. A shorter list is padded with arbitrary ones."""
    ids = {name: index for index, name in enumerate(dict.fromkeys(chain(*name_lists)))}
    width = max(map(len, name_lists))
    rows = [[ids[name] for name in names] + [0] * (width - len(names)) for names in name_lists]
    return runner.embed_names(list(ids))[torch.tensor(rows)]


def _predict_record(
    record: Record, aggregator: TextAggregator, topics: list[Topic]
) -> list[AspectPrediction]:
    if record.aspects is None:
        extracted = aggregator.extract_aspects()
        return (
            TopicAssigner(aggregator, topics).assign_extracted(extracted) if topics else extracted
        )
    classified = list(map(aggregator.classify_aspect, record.aspects))
    return TopicAssigner(aggregator, topics).assign_given(classified) if topics else classified


def _retrieve(processor: Processor, passage: Passage) -> str | None:
    if not processor.retrieval:
        return None
    return processor.retrieve(passage.original_text, passage.normalized_text.original)
