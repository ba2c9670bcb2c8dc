"""The encoded rows that each epoch trains on."""

import math
import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset, concatenate_datasets
from pyarrow import compute

from ..core.errors import AbsaError
from ..core.processing_absa import AbsaProcessor
from ..core.records import Record
from .arguments import AbsaTrainingArguments
from .augmentation.concatenation import concatenate_records
from .augmentation.polarity_flip import flip_records
from .preprocessing import add_bm25_prefix, create_dataset, encode_records
from .run_config import MAX_EPOCHS

# By layout, the fraction of concatenated texts that also have the second text's labels.
_BOTH_LABELS_FRACTION = {"span": 1.0, "inline": 0.5}


@dataclass
class EpochRows:
    """Encoded rows, and (epochs, rows per epoch) indices into them, which epochs cycle through.

    The last row has no labels, and pads short batches.
    """

    rows: Dataset
    epoch_indices: np.ndarray
    label_counts: list[int]

    @classmethod
    def from_rows(
        cls, rows: Dataset, label_count: int, epoch_indices: np.ndarray | None = None
    ) -> "EpochRows":
        first = rows[0]
        padding_row: dict[str, Any]
        padding_row = {key: [] if isinstance(cell, list) else cell for key, cell in first.items()}
        padding_row["input_ids"] = [first["input_ids"][0], first["input_ids"][-1]]
        padded = rows.add_item(padding_row, new_fingerprint="padded")
        if epoch_indices is None:
            epoch_indices = np.arange(len(rows))[None]
        # Augmented rows follow the original ones, and are not counted.
        original_rows = rows.with_format("arrow")[: epoch_indices.shape[1]]
        labels = compute.list_flatten(original_rows["labels"]).to_numpy()
        label_counts = np.bincount(labels[labels >= 0], minlength=label_count).tolist()
        return cls(padded, epoch_indices, label_counts)

    @property
    def lengths(self) -> list[int]:
        input_ids = self.rows.with_format("arrow")["input_ids"]
        return list(compute.list_value_length(input_ids).to_pylist())


def encode_epoch_rows(
    data: list[Record] | Dataset,
    processor: AbsaProcessor,
    args: AbsaTrainingArguments,
    add_targets: Callable[[Dataset], Dataset],
) -> EpochRows:
    """Encode records, with each epoch's augmentations. A `Dataset` is encoded already.

    `add_targets` completes the rows of the records without augmentation.
    """
    key = "reverse_share" if args.reverse_share else "join_share"
    fraction, label_count = getattr(args, key), len(processor.labels)
    if isinstance(data, Dataset):
        if fraction:
            raise AbsaError(f"{key}={fraction} needs records, and train_dataset has encoded rows")
        return EpochRows.from_rows(data.with_format(None), label_count)
    if args.reverse_share and not {"positive", "negative"} <= set(processor.labels):
        raise AbsaError(
            f"{key}={fraction} needs the labels positive and negative, got {processor.labels}; "
            "see label_map"
        )
    dataset = _map_dataset(create_dataset(data), add_bm25_prefix, processor)
    rows = add_targets(_encode_dataset(dataset, processor))
    if not fraction:
        return EpochRows.from_rows(rows, label_count)

    original_indices, prefixes = _group_rows_by_record(rows), dataset["prefix"][:]
    epoch_count = min(math.ceil(args.num_train_epochs or 1), MAX_EPOCHS)
    epoch_indices = np.tile(np.arange(len(rows)), (epoch_count, 1))
    datasets, generator = [rows], random.Random(args.order_seed)
    both_fraction = _BOTH_LABELS_FRACTION.get(processor.layout, 0.0)
    for indices in epoch_indices:
        augmented = dict(flip_records(data, args.reverse_share, generator))
        flipped = [augmented.get(index, record) for index, record in enumerate(data)]
        augmented.update(concatenate_records(flipped, args.join_share, both_fraction, generator))
        if not augmented:
            continue
        record_indices, dataset = list(augmented), create_dataset(list(augmented.values()))
        # By its full text, a concatenated record would retrieve one of its halves.
        dataset = dataset.add_column("prefix", [prefixes[index] for index in record_indices])
        offset = sum(map(len, datasets))
        datasets.append(_encode_dataset(dataset, processor))
        for index, new_indices in _group_rows_by_record(datasets[-1]).items():
            replaced = original_indices[record_indices[index]]
            if len(new_indices) == len(replaced):  # `Trainer` needs epochs of equal length.
                indices[replaced] = np.add(new_indices, offset)
    return EpochRows.from_rows(concatenate_datasets(datasets), label_count, epoch_indices)


def _encode_dataset(dataset: Dataset, processor: AbsaProcessor) -> Dataset:
    options = {"with_indices": True, "remove_columns": dataset.column_names}
    return _map_dataset(dataset, encode_records, processor, **options)


def _map_dataset(
    dataset: Dataset, function: Callable[..., Any], processor: AbsaProcessor, **options: Any
) -> Dataset:
    # In memory no cache can go stale, and a fixed fingerprint avoids hashing the BM25 index.
    return dataset.map(
        function,
        batched=True,
        fn_kwargs={"processor": processor},
        keep_in_memory=True,
        new_fingerprint=function.__name__,
        desc="Encoding",
        **options,
    )


def _group_rows_by_record(rows: Dataset) -> dict[int, list[int]]:
    """Return the indices of the rows with polarity labels, by record index."""
    groups = defaultdict(list)
    for index, (record, labels) in enumerate(
        zip(rows["record"][:], rows["labels"][:], strict=True)
    ):
        if labels:
            groups[record].append(index)
    return groups
