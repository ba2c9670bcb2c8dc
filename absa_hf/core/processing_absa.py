"""The processor: records to tensors, for both training and prediction."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import BatchFeature, PreTrainedTokenizerBase, ProcessorMixin

from .annotation_schema import NOT_MENTIONED, AnnotationSchema
from .configuration_absa import AbsaConfig
from .context_selection import Context
from .decoding import Thresholds
from .errors import AbsaError, quote
from .layouts import Row, create_layout, resolve_template
from .polarity_tasks import POLARITY, SPAN_POLARITY
from .publishing import push_component, save_and_push
from .record_validation import make_record
from .records import Record, collect_aspects
from .retrieval import RETRIEVAL_FILE, Retriever
from .serialization import (
    DOWNLOAD_HINT,
    get_model_file,
    migrate_processor_config,
    read_model_json,
)
from .strategies import MASK_STRATEGY, OPTIONAL_TASKS, SPAN_STRATEGY, get_strategy
from .task import Task, TrainingExample
from .tokenization import TextEncoder

_REQUIRED_KEYS = ("layout", "template", "max_length", "retrieval")
_PAD_VALUES: dict[str, Any] = {"token_type_ids": 0, "soft_targets": 0.0}
for _task in (POLARITY, SPAN_POLARITY, *OPTIONAL_TASKS):
    _PAD_VALUES.update(_task.fields)


class AbsaProcessor(ProcessorMixin):
    """A tokenizer with the input settings of a model, saved beside it.

    Args:
        tokenizer: The encoder's fast tokenizer.
        layout: "span" (the unmodified text), "inline" (a mask after each aspect), "inline-each"
            (the same, one sequence per aspect), "template" (a cloze sentence per aspect) or "pair".
        template: 1 to 4, or a string with {sentence}, {aspect} and [MASK].
        max_length: The maximum number of tokens in a sequence.
        retrieval: Whether the most similar training text is prepended.
        labels: The model's labels, in order.
        tasks: The names of the model's tasks.
        context: The lengths of the training texts, which `fit_processor` measures.
        trained_on_foreign: Whether those texts were in a language that the tokenizer does not
            support, or None if that is unknown.
        thresholds: The minimum probability of an extracted `term`, an `implicit` aspect and a
            `topic`.
        annotation, absent_label: As in `AbsaConfig`.

    Example:
        >>> import absa_hf
        >>> processor = absa_hf.load("general").processor
        >>> processor({"text": "Great pizza.", "aspects": ["pizza"]}).aspect_numbers
        tensor([[0]])
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        layout: str = "span",
        template: int | str = 1,
        max_length: int = 512,
        retrieval: bool = False,
        labels: list[str] | None = None,
        tasks: list[str] | None = None,
        context: dict[str, int] | None = None,
        annotation: dict[str, Any] | None = None,
        absent_label: str = NOT_MENTIONED,
        trained_on_foreign: bool | None = None,
        thresholds: dict[str, float] | None = None,
    ) -> None:
        super().__init__(tokenizer)
        self.layout = layout
        self.strategy = SPAN_STRATEGY if layout == "span" else MASK_STRATEGY
        self.template = resolve_template(template)
        self.max_length = max_length
        self.retrieval = retrieval
        self.labels = labels or []
        self.tasks = tasks or [POLARITY.name]
        self.context = Context(**context) if context else None
        self.annotation_schema = AnnotationSchema.from_dict(annotation)
        self.absent_label = absent_label
        self.trained_on_foreign = trained_on_foreign
        self.thresholds = Thresholds(**thresholds or {})
        self.retriever: Retriever | None = None
        self.text_hashes: frozenset[str] = frozenset()  # Of the training texts; not saved here.
        self.topic_ids: dict[str, int] = {}  # Rows of `TopicHead.name_vectors`; not saved.
        self.text_encoder = TextEncoder(tokenizer)
        self.input_builder = create_layout(layout, self.text_encoder, max_length, self.template)

    @property
    def active_tasks(self) -> list[Task]:
        optional_tasks = [task for task in OPTIONAL_TASKS if task.name in self.tasks]
        return [self.strategy.polarity_task, *optional_tasks]

    def __call__(self, records: Any, return_tensors: str = "pt") -> BatchFeature:
        """Return one batch for a record, a list of records or a slice of a `Dataset`.

        With gold labels it is a training batch, for which the model returns its loss.
        `aspect_numbers` maps each row of `logits` to an index into the aspects of all records. It
        is -1 at padding, and at the auxiliary positions where training pools a label again.
        """
        if isinstance(records, Mapping) and isinstance(records.get("text"), list):
            values = zip(*records.values(), strict=True)
            records = [dict(zip(records, row, strict=True)) for row in values]
        records = list(
            map(make_record, [records] if isinstance(records, str | Mapping) else records)
        )
        if all(record.aspects is None for record in records):
            raise AbsaError("the records have no 'aspects' to encode")
        aspects = collect_aspects(records)
        if any(aspect.gold is not None for aspect in aspects) or not aspects:
            offsets = [0, *accumulate(len(record.aspects_or_empty) for record in records)]
            rows, indices = [], []
            for record_index, row in self.encode_training_rows(records):
                rows.append(row)
                indices.append([offsets[record_index] + i for i in row.get("mentions", ())])
        else:
            rows = self.strategy.encode_query_rows(self, records)
            owners = [index for index, aspect in enumerate(aspects) for _ in aspect.mention_spans]
            indices = [[owners[mention_id] for mention_id in row["mentions"]] for row in rows]
        # A batch of texts without aspects has a loss of 0.
        batch = self.collate(rows or [self._create_padding_row()])
        width = batch["labels"].shape[1] if "labels" in batch else 1
        batch["aspect_numbers"] = _pad_rows(indices or [[]], -1, width)
        return BatchFeature(batch, return_tensors)

    def encode_training_rows(
        self, records: list[Record], prefixes: list[str | None] | None = None
    ) -> Iterator[tuple[int, Row]]:
        """Yield each task's rows with their record's index. `prefixes` replace retrieval."""
        if prefixes is None:
            prefixes = [self.retrieve_training_prefix(r.text, bool(r.aspects)) for r in records]
        padding, tasks = self._create_padding_row(), self.active_tasks
        for index, row in self.strategy.encode_label_rows(self, records, prefixes):
            yield index, padding | row
        if tasks == [POLARITY]:
            return
        windows = self.strategy.create_windows(self, [record.text for record in records], prefixes)
        for index, record in enumerate(records):
            source = schema = self.annotation_schema
            if record.source_annotation:
                source = AnnotationSchema.from_dict(record.source_annotation)
            for window in windows[index] if record.aspects is not None else ():
                example = TrainingExample(
                    window, record, source, schema, self.labels, self.absent_label, self.topic_ids
                )
                if targets := {k: v for t in tasks for k, v in t.create_targets(example).items()}:
                    yield index, padding | window.row | targets

    def collate(self, rows: list[Row]) -> dict[str, torch.Tensor]:
        """Pad encoded rows into one batch. This is the `data_collator` for encoded data."""
        batch = {
            name: _pad_rows([row.get(name, ()) for row in rows], pad_value)
            for name, pad_value in {"input_ids": self.text_encoder.pad_id, **_PAD_VALUES}.items()
            if any(name in row for row in rows)
        }
        # A scalar column may be the target of a subclass's head.
        scalar_names = [name for name, value in rows[0].items() if type(value) in (int, float)]
        batch |= {name: torch.tensor([row[name] for row in rows]) for name in scalar_names}
        lengths = torch.tensor([len(row["input_ids"]) for row in rows])
        is_token = torch.arange(batch["input_ids"].shape[1]) < lengths.unsqueeze(1)
        return batch | {"attention_mask": is_token.long()}

    def retrieve(self, text: str, source: str | None = None) -> str | None:
        """Return the training text to prepend to `text`, which may be a part of `source`."""
        return self._get_retriever().find_nearest(text, source) if self.retrieval else None

    def retrieve_training_prefix(self, text: str, has_aspects: bool) -> str | None:
        # If labels are per token, a text without aspects has a row that must look like the others.
        return self.retrieve(text) if has_aspects or self.strategy.has_token_labels else None

    def validate_config(self, config: AbsaConfig) -> None:
        """Raise `AbsaError` if `config` belongs to another model."""
        size, encoder = len(self.text_encoder.tokenizer), config.encoder_config
        if config.tokenizer_hash:
            is_match = config.tokenizer_hash == self.text_encoder.compute_fingerprint()
        else:  # Some encoders round their number of embeddings up.
            has_same_padding = encoder.pad_token_id in (None, self.text_encoder.pad_id)
            is_match = size > 0.98 * encoder.vocab_size and has_same_padding
        if not is_match or size > encoder.vocab_size:
            raise AbsaError(
                f"the tokenizer is not the one that this model was trained with ({size} tokens, "
                f"vocab_size={encoder.vocab_size}); {DOWNLOAD_HINT}"
            )
        # As remote code, the two may come from separate copies of these modules, so classes differ.
        for key, actual, expected in (
            ("labels", self.labels, config.labels),
            ("layouts", type(self.strategy).__name__, type(get_strategy(config)).__name__),
            ("annotations", self.annotation_schema.to_dict(), config.annotation_schema.to_dict()),
        ):
            if actual != expected:
                raise AbsaError(
                    f"processor_config.json and config.json have different {key}: "
                    f"{quote(actual, 200)} and {quote(expected, 200)}; {DOWNLOAD_HINT}"
                )

    def to_dict(self) -> dict[str, Any]:
        keys = (*_REQUIRED_KEYS, "labels", "tasks", "absent_label")
        return {
            "processor_class": type(self).__name__,
            "auto_map": {"AutoProcessor": "processing_absa.AbsaProcessor"},
            **{key: getattr(self, key) for key in keys},
            "annotation": self.annotation_schema.to_dict(),
            "context": asdict(self.context) if self.context else None,
            "trained_on_foreign": self.trained_on_foreign,
            "thresholds": self.thresholds._asdict(),
        }

    def save_pretrained(
        self, save_directory: str | os.PathLike, push_to_hub: bool = False, **kwargs: Any
    ) -> list[str]:
        if push_to_hub:
            return save_and_push(self, save_directory, **kwargs)
        files = super().save_pretrained(save_directory, **kwargs)
        if self.retrieval:
            self._get_retriever().save(Path(save_directory) / RETRIEVAL_FILE)
        return files

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        name = pretrained_model_name_or_path
        saved = read_model_json(name, "processor_config.json", kwargs, _REQUIRED_KEYS)
        read_model_json(name, "tokenizer_config.json", kwargs, ("tokenizer_class",))
        get_model_file(name, "tokenizer.json", kwargs)
        try:
            processor = super().from_pretrained(name, **kwargs)
        except Exception:
            # Raises a clearer error if this file is the cause.
            read_model_json(name, "tokenizer.json", kwargs, ("model", "added_tokens"))
            raise
        if processor.retrieval:
            keys = tuple(Retriever.__dataclass_fields__)
            processor.retriever = Retriever(**read_model_json(name, RETRIEVAL_FILE, kwargs, keys))
        vars(processor).update(migrate_processor_config(name, saved, kwargs))
        return processor

    push_to_hub = push_component  # type: ignore[assignment]

    def _create_padding_row(self) -> Row:
        ids = self.text_encoder.start_ids + self.text_encoder.end_ids
        # Every head takes part in every batch, or ranks would wait for each other's gradients.
        fields: Row = {name: [] for task in self.active_tasks for name in task.fields}
        return fields | {"input_ids": ids, "token_type_ids": [0] * len(ids)}

    def _get_retriever(self) -> Retriever:
        if self.retriever is None:
            raise AbsaError("retrieval=True, but there is no index; call absa_hf.fit_processor")
        return self.retriever


def _pad_rows(rows: list[Any], pad_value: Any, min_length: int = 1) -> torch.Tensor:
    """Stack lists of scalars, or of vectors of one length."""
    item_shape, dtype = (
        np.shape(pad_value),
        np.float32 if isinstance(pad_value, float) else np.int64,
    )
    if isinstance(pad_value, float):  # If no row has a vector, a width of 1 broadcasts.
        item_shape = next((np.shape(row[0]) for row in rows if len(row)), (1,))
    padded = np.full((len(rows), max(min_length, *map(len, rows)), *item_shape), pad_value, dtype)
    for target, row in zip(padded, rows, strict=True):
        if len(row):
            target[: len(row)] = row
    return torch.from_numpy(padded)
