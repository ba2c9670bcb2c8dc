"""Sampling texts by hash, so that copies stay together and the file order has no effect."""

import hashlib
import json

from ..core.errors import AbsaError
from ..core.records import Record
from ..core.segmentation import get_text_key

DEFAULT_HOLDOUT_FRACTION = 0.1
# On fewer texts, the sampling error of a score exceeds ten points.
MIN_SCORED_TEXTS = 30


def count_labelled_texts(records: list[Record]) -> int:
    return len({get_text_key(record.text) for record in records if record.aspects})


def split_folds(records: list[Record], fold_count: int, key: str = "folds") -> list[list[Record]]:
    """Return the records of each fold. `key` is the user's name for `fold_count`."""
    if (text_count := count_labelled_texts(records)) < fold_count:
        raise AbsaError(
            f"{key}={fold_count} needs as many labelled texts that the starting model was not "
            f"trained on, got {text_count}; use fewer folds, or start from another model"
        )
    hashes = _hash_records(records)
    labelled = {digest for digest, record in zip(hashes, records, strict=True) if record.aspects}
    ordered = [*sorted(labelled), *sorted(set(hashes) - labelled)]
    fold_indices = {digest: index % fold_count for index, digest in enumerate(ordered)}
    folds: list[list[Record]] = [[] for _ in range(fold_count)]
    for digest, record in zip(hashes, records, strict=True):
        folds[fold_indices[digest]].append(record)
    return folds


def split_holdout(
    records: list[Record], fraction: float, fold: int = 0
) -> tuple[list[Record], list[Record]]:
    """Return the remaining records, and a `fraction` of the texts. Each `fold` has other texts."""
    text_count = count_labelled_texts(records)
    count = max(0, min(int(text_count * fraction), text_count - 1))
    offset = fold % (text_count // count) * count if count else 0
    return sample_by_hash(records, count, offset=offset)


def sample_by_hash(
    records: list[Record], count: int, salt: str = "", offset: int = 0
) -> tuple[list[Record], list[Record]]:
    """Return the remaining records, and those of `count` labelled texts in hash order."""
    pairs = list(zip(_hash_records(records, salt), records, strict=True))
    ranked = sorted({digest for digest, record in pairs if record.aspects})
    lower, upper = ([b"", *ranked[:end]][-1] for end in (offset, offset + count))
    remaining = [record for digest, record in pairs if not lower < digest <= upper]
    return remaining, [record for digest, record in pairs if lower < digest <= upper]


def subtract_records(records: list[Record], removed: list[Record]) -> list[Record]:
    """Return `records` without the objects in `removed`."""
    removed_ids = set(map(id, removed))
    return [record for record in records if id(record) not in removed_ids]


def _hash_records(records: list[Record], salt: str = "") -> list[bytes]:
    keys = (json.dumps([salt, get_text_key(record.text)]) for record in records)
    return [hashlib.sha256(key.encode()).digest() for key in keys]
