"""The `datasets` map functions: from a dataset of records to rows that a Trainer can batch."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow
from datasets import Dataset, Features, List, Value

from ..core.configuration_absa import AbsaConfig
from ..core.errors import AbsaError
from ..core.processing_absa import AbsaProcessor
from ..core.record_validation import make_record
from ..core.records import Aspect, Opinion, Record, collect_aspects
from ..data.corpus import Corpus, load_corpora
from ..data.options import ReadOptions
from ..data.schema.row_converter import ReadMode
from ..data.sources import open_source
from ..evaluation.evaluator import get_scorable_labels

Columns = Mapping[str, list[Any]]

_PHRASE = {"term": Value("string"), "start": Value("int32"), "end": Value("int32")}
_ASPECT = _PHRASE | {"label": Value("string"), "soft_target": List(Value("float32"))}
_ASPECT |= {"category": Value("string"), "opinions": List(_PHRASE), "topics": List(Value("string"))}
_FEATURES = Features(
    {"text": Value("string"), "aspects": List(_ASPECT), "dropped_aspects": List(_ASPECT)}
)
_SOURCE_COLUMN, _TOPICS_COLUMN = "source_annotation", "topics"
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def to_dataset(data: Any, split: str | None = None, **options: Any) -> Dataset:
    """Read labelled data as a `Dataset` of records, with only their texts and aspects.

    Args:
        data: Anything that `load_records` takes.
        split: The split of a named data set. By default it is the test split.
        options: A recipe's keys for reading, such as `text_column` and `drop_labels`.

    Example:
        >>> to_dataset("sample", "train").column_names
        ['text', 'aspects', 'dropped_aspects']
    """
    settings = ReadOptions(**options)
    [corpus], _ = load_corpora([open_source(data, settings, split)], settings)
    return create_dataset(corpus.records)


def add_bm25_prefix(batch: Columns, processor: AbsaProcessor) -> dict[str, list[str]]:
    """Add the column `prefix`: the most similar training text, or "" if there is none.

    Args:
        batch: Records, as `Dataset.map` passes them with `batched=True`.
        processor: A processor that `fit_processor` has seen. Without retrieval all are "".

    Example:
        >>> from absa_hf import create_model, fit_processor, to_dataset
        >>> labels, dataset = ["negative", "neutral", "positive"], to_dataset("sample", "train")
        >>> model, processor = create_model("general", labels, retrieval=True)
        >>> fit_processor(processor, dataset, model)
        >>> options = {"batched": True, "fn_kwargs": {"processor": processor}}
        >>> dataset.map(add_bm25_prefix, **options).column_names[-1]
        'prefix'
    """
    # A topic's name is embedded without a prefix.
    prefixes = (
        (aspects or text not in processor.topic_ids)
        and processor.retrieve_training_prefix(text, bool(aspects))
        for text, aspects in zip(batch["text"], batch["aspects"], strict=True)
    )
    return {"prefix": [prefix or "" for prefix in prefixes]}


def encode_records(
    batch: Columns, indices: list[int] | None = None, *, processor: AbsaProcessor
) -> pyarrow.Table:
    """Apply the layout, such as a template or inline masks, put `prefix` in front, and tokenize.

    A record may yield several rows or none, so remove the old columns. `processor.collate` batches
    the rows.

    Args:
        batch: Labelled records, as `Dataset.map` passes them with `batched=True`. Without a
            `prefix` column, the processor retrieves the prefixes itself.
        indices: With `with_indices=True`, these fill the column `record`.
        processor: The processor from `create_model`.

    Example:
        >>> from absa_hf import create_model, to_dataset
        >>> _, processor = create_model("general", ["negative", "neutral", "positive"])
        >>> dataset = to_dataset("sample", "train")
        >>> options = {"batched": True, "fn_kwargs": {"processor": processor}}
        >>> rows = dataset.map(encode_records, remove_columns=dataset.column_names, **options)
        >>> rows.column_names[0]
        'input_ids'
    """
    names = [name for name in (*_FEATURES, _TOPICS_COLUMN) if name in batch]
    columns = zip(*(batch[name] for name in names), strict=True)
    records = [make_record(dict(zip(names, cells, strict=True))) for cells in columns]
    for record, annotation in zip(records, batch.get(_SOURCE_COLUMN, ()), strict=False):
        record.source_annotation = annotation
    if "aspects" not in batch or any(aspect.gold is None for aspect in collect_aspects(records)):
        raise AbsaError(
            "encode_records needs a 'label' on each of 'aspects'; read the data with to_dataset"
        )
    indexed_rows = list(processor.encode_training_rows(records, batch.get("prefix")))
    rows = [row for _, row in indexed_rows]
    fields: dict[str, Any] = {"input_ids": 0, "token_type_ids": 0}
    for task in processor.active_tasks:
        fields |= task.fields
    integers = pyarrow.list_(pyarrow.int32())
    table = {
        name: pyarrow.array(
            [row[name] for row in rows],
            pyarrow.list_(integers) if isinstance(pad_value, tuple) else integers,
        )
        for name, pad_value in fields.items()
    }
    if any(aspect.soft_target for aspect in collect_aspects(records)):
        vectors = pyarrow.list_(pyarrow.list_(pyarrow.float32()))
        table["soft_targets"] = pyarrow.array(
            [row.get("soft_targets", []) for row in rows], vectors
        )
    if indices is not None:
        table["record"] = pyarrow.array(
            [indices[index] for index, _ in indexed_rows], pyarrow.int32()
        )
    return pyarrow.table(table)


def is_encoded(data: Any) -> bool:
    return isinstance(data, Dataset) and "input_ids" in data.column_names


def read_records(data: Any, config: AbsaConfig, need_labels: bool = True) -> list[Record]:
    """Read data under a model's label set."""
    if isinstance(data, Corpus):
        return data.records
    if is_encoded(data):
        raise AbsaError("evaluation needs records, got encoded rows with 'input_ids'")
    options, labels = ReadOptions(), get_scorable_labels(config)
    mode = ReadMode(labelled=need_labels, keeps_text_column=not need_labels)
    [corpus], _ = load_corpora([open_source(data, options)], options, labels, need_labels, mode)
    return corpus.records


def create_dataset(records: list[Record]) -> Dataset:
    """Return the fields that training reads. Other columns may have types that Arrow rejects."""
    rows = [
        {
            "text": _replace_surrogates(record.text),
            "aspects": list(map(_serialize_aspect, record.aspects_or_empty)),
            "dropped_aspects": list(map(_serialize_aspect, record.dropped)),
        }
        for record in records
    ]
    table = pyarrow.Table.from_pylist(rows, _FEATURES.arrow_schema)
    if any(sources := [record.source_annotation for record in records]):
        table = table.append_column(_SOURCE_COLUMN, pyarrow.array(sources))
    if any(topics := [list(map(_replace_surrogates, record.topics)) for record in records]):
        table = table.append_column(_TOPICS_COLUMN, pyarrow.array(topics))
    return Dataset(table, fingerprint=None)


def _serialize_aspect(aspect: Aspect) -> dict[str, Any]:
    opinions = None if aspect.opinions is None else list(map(_serialize_phrase, aspect.opinions))
    category = aspect.category and _replace_surrogates(aspect.category)
    topics = list(map(_replace_surrogates, aspect.topics))
    labels = {"label": aspect.gold, "soft_target": aspect.soft_target, "topics": topics}
    return _serialize_phrase(aspect) | labels | {"category": category, "opinions": opinions}


def _serialize_phrase(phrase: Aspect | Opinion) -> dict[str, Any]:
    start, end = phrase.span or (None, None)
    return {"term": _replace_surrogates(phrase.term), "start": start, "end": end}


def _replace_surrogates(text: str) -> str:
    return _LONE_SURROGATE.sub("\ufffd", text)
