"""The finished rows of a prediction job, saved so that the same command can resume."""

import glob
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from ..core.errors import AbsaError
from ..core.language_detection import has_unreadable_flag, set_unreadable_flag
from ..core.record_validation import make_record
from ..core.records import Aspect, Record
from ..core.serialization import get_model_file
from ..data.writers.json_lines import dump_json_lines
from ..hub.download import add_offline_option
from ..hub.pretrained import resolve_model_path
from ..utils.atomic_io import PARTIAL_SUFFIX, create_with_permissions
from ..utils.version import __version__

_INPUT_HASH = "input_hash"
_MODEL_FILES = ("config.json", "processor_config.json", "model.safetensors", "model.onnx")


@dataclass
class Journal:
    """JSON Lines of predictions, each with a hash of its input."""

    path: Path
    file: IO[bytes]
    row_count: int = 0

    def replay(self, records: list[Record]) -> list[Record]:
        """Return saved predictions for a prefix of `records`, and truncate at a mismatch."""
        predictions = []
        for record in records:
            position = self.file.tell()
            prediction = _restore_prediction(self.file.readline(), record)
            if prediction is None:
                self.file.truncate(self.file.seek(position))
                break
            predictions.append(prediction)
        self.row_count += len(predictions)
        return predictions

    def append(self, records: list[Record], predictions: list[dict[str, Any]]) -> None:
        pairs = zip(records, predictions, strict=True)
        rows = (row | {_INPUT_HASH: _hash_record(record)} for record, row in pairs)
        dump_json_lines(rows, self.file)
        self.file.flush()
        self.row_count += len(records)


@contextmanager
def open_journal(output: Path, job_id: str) -> Iterator[Journal]:
    """Yield a journal beside `output`, and remove it if the block raises no exception."""
    path = output.with_name(f"{output.name}.{job_id}{PARTIAL_SUFFIX}.jsonl")
    if output.exists():
        create_with_permissions(path, output)
    path.touch()
    journal = Journal(path, path.open("r+b"))
    try:
        with journal.file:
            yield journal
    except AbsaError as error:
        if not journal.row_count:
            raise
        raise AbsaError(
            f"{error}; the {journal.row_count:,} finished row(s) are kept in {path}, and the same "
            "command resumes from there"
        ) from error
    finally:
        with suppress(FileNotFoundError):  # Another rank may have finished and removed it.
            if not path.stat().st_size:
                path.unlink()
    # The journals of other models, and the temporary files of killed jobs, are obsolete too.
    for pattern in ("?" * 8 + f"{PARTIAL_SUFFIX}.jsonl", f"[0-9]*{PARTIAL_SUFFIX}"):
        for obsolete_path in output.parent.glob(f"{glob.escape(output.name)}.{pattern}"):
            with suppress(PermissionError):  # On Windows, another rank may still have it open.
                obsolete_path.unlink(missing_ok=True)


def hash_job(model: str | Path, *settings: object) -> str:
    """Return an id that changes with the model's files, `settings` and the package version."""
    name = resolve_model_path(model)
    directory = get_model_file(name, "config.json", add_offline_option(name, {})).parent
    statuses = [(directory / file).stat() for file in _MODEL_FILES if (directory / file).exists()]
    file_versions = [(status.st_size, status.st_mtime_ns) for status in statuses]
    return _hash_json([__version__, *settings, file_versions])[:8]


def _hash_record(record: Record) -> str:
    queries = [
        (aspect.term, aspect.span, aspect.occurrences, aspect.category, repr(aspect.opinions))
        for aspect in record.aspects_or_empty
    ]
    # A saved topic is either predicted or the input's, so it holds while the input's is the same.
    topics = [repr(aspect.extras.get("topic")) for aspect in record.aspects_or_empty]
    return _hash_json([record.text, record.aspects is None, queries, topics])[:16]


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _restore_prediction(line: bytes, record: Record) -> Record | None:
    """Return `record` with the prediction in `line`, or None if that is partial or for another."""
    try:
        row = json.loads(line)
        if not line.endswith(b"\n") or row[_INPUT_HASH] != _hash_record(record):
            return None
        saved = make_record(row)
        record = set_unreadable_flag(record, has_unreadable_flag(saved))
        if record.aspects is None:
            return record.with_aspects(saved.aspects_or_empty)
        # The other columns and the gold labels come from the current input.
        pairs = zip(record.aspects, saved.aspects_or_empty, strict=True)
        return record.with_aspects([_restore_aspect(*pair) for pair in pairs])
    except (ValueError, KeyError, TypeError):
        return None


def _restore_aspect(query: Aspect, saved: Aspect) -> Aspect:
    topic = {"topic": saved.extras["topic"]} if "topic" in saved.extras else {}
    return replace(saved, gold=query.gold, extras=query.extras | topic)
