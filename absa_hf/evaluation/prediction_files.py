"""The prediction files in a run directory."""

import json
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import AbsaError
from ..core.record_validation import make_record
from ..core.records import Record


def get_predictions_path(directory: Path, split: str) -> Path:
    return directory / f"{split}_predictions.jsonl"


def read_saved_predictions(directory: Path, split: str) -> Iterator[Record]:
    path = get_predictions_path(directory, split)
    try:
        with path.open(encoding="utf-8") as file:
            yield from (make_record(json.loads(line)) for line in file)
    except ValueError as error:
        raise AbsaError(f"{path} is corrupt ({error}); restore it from a copy") from None
