"""The output directory of an analysis: its files, its state and its accumulated rows."""

import json
import logging
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError
from ..core.record_validation import make_record
from ..core.records import OTHER, Record
from ..data.record_reader import ParsedRow
from ..data.writers.dispatch import check_output_path, write_records
from ..utils.atomic_io import read_json, write_json
from ..utils.locking import acquire_lock
from .pages.formatting import format_count
from .reviews import ISSUE, MODEL_TOPIC, Reviews
from .stored_rows import StoredRow, compute_digest, parse_prediction, wrap_record

logger = logging.getLogger(__name__)

_STATE_FILE = "analysis.json"


def is_analysis_directory(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and (Path(data).expanduser() / _STATE_FILE).is_file()


class AnalysisDirectory:
    """analysis.json records the inputs of the other files and their generated content."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path).expanduser()
        self.predictions_file, self.topics_file = path / "predictions.jsonl", path / "topics.csv"
        self.report_file, self.summary_file = path / "report.html", path / "summary.csv"
        self.new_terms_file, self._state_file = path / "new_terms.csv", path / _STATE_FILE
        self.pending_file = path / "analysis_pending.jsonl"
        self.vectors_file = path / "analysis_vectors.npz"
        self._inputs_file = path / "analysis_inputs.jsonl"
        self._unmerged_file = path / "analysis_unmerged.jsonl"
        self._superseded_file = path / "superseded_rows.jsonl"
        self.state = self._read_state()

    @property
    def uses_topic_head(self) -> bool:
        """Whether predictions.jsonl has topics per statement, rather than per term."""
        return bool(self.state.get("uses_topic_head"))

    def check_writable(self, inputs: list[str]) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise AbsaError(f"output={str(self.path)!r} is a file; expected a directory")
        files = self.predictions_file, self.report_file, self.summary_file, self.new_terms_file
        for file in (*files, self._inputs_file, self._superseded_file):
            check_output_path(str(file), inputs, [file.suffix])
            if file.exists() and not self.state:
                raise AbsaError(f"{file} is not from absa analyze; choose another --output")
        for file in (self.topics_file, self.pending_file):
            check_output_path(str(file), inputs)

    @contextmanager
    def lock(self) -> Iterator[None]:
        message = f"another absa analyze is writing to {self.path}; wait, or change --output"
        with acquire_lock(self.path / "analysis.lock", message):
            self.state = self._read_state()
            yield

    def update_state(self, **values: Any) -> None:
        self.state |= values
        write_json(self._state_file, self.state)

    def load_rows(self) -> tuple[list[StoredRow], list[dict[str, Any]]]:
        """Return the rows of earlier runs, and the predictions that belong to none of them."""
        predictions = [pair for _, pair in self._iter_unmerged_rows(_parse_row)]
        if not self._inputs_file.exists():
            return [StoredRow(None, record, row) for row, record in predictions], []
        inputs = _iter_json_lines(self._inputs_file, StoredRow.from_dict, "restore it from a copy")
        rows = [row for _, row in inputs]
        queues: dict[str, deque] = defaultdict(deque)
        for prediction, record in predictions:
            queues[record.text].append(prediction)
        text_counts = Counter(row.record.text for row in rows)
        # If the user deleted one of several rows with the same text, their pairing is unknown.
        intact = {text for text, queue in queues.items() if len(queue) == text_counts[text]}
        for row in rows:
            if row.record.text in intact:
                row.prediction = queues[row.record.text].popleft()
        return rows, list(chain.from_iterable(queues.values()))

    def read_pending_predictions(self) -> list[dict[str, Any]]:
        predictions = [row for _, row in _iter_json_lines(self.pending_file)]
        self.pending_file.unlink()
        return predictions

    def is_predicted_by(self, job_id: str) -> bool:
        return self.state.get("predicted") == job_id

    def save_rows(
        self,
        rows: list[StoredRow],
        superseded: list[dict[str, Any]],
        job_id: str,
        **state: Any,
    ) -> None:
        self.update_state(predicted=None)
        if superseded:
            path = self._superseded_file
            earlier = _iter_json_lines(path, dict, "move the file") if path.exists() else ()
            write_records([*(row for _, row in earlier), *superseded], path)
            count = format_count(len(superseded), "changed or removed row")
            logger.info("%s keeps the earlier content of %s.", path, count)
        write_records((row.get_output() for row in rows), self.predictions_file)
        write_records((row.to_dict() for row in rows), self._inputs_file)
        self.update_state(predicted=job_id, **state)

    def iter_predictions(self) -> Iterator[ParsedRow]:
        lines = self._iter_unmerged_rows(parse_prediction)
        return (wrap_record(location, record) for location, record in lines)

    def iter_prediction_rows(self) -> Iterator[dict[str, Any]]:
        return (row for _, row in self._iter_unmerged_rows(dict))

    def add_topics_to_predictions(
        self, reviews: Reviews, merge_targets: dict[tuple[int, int], tuple[int, int]]
    ) -> None:
        """Set the aspects' topics, and merge each position in `merge_targets` into its target."""
        mentions = reviews.mentions[["position", "topic", MODEL_TOPIC, ISSUE]].to_numpy()
        fields = {position: values for position, *values in mentions}

        unmerged: list[dict[str, Any]] = []

        def iter_rows() -> Iterator[dict[str, Any]]:
            for row_index, row in enumerate(self.iter_prediction_rows()):
                aspects, merged = row.get("aspects") or [], dict[int, dict[str, Any]]()
                for index, aspect in enumerate(aspects):
                    position = row_index, index
                    default = aspect.pop(MODEL_TOPIC, None) or aspect.get("topic") or OTHER
                    topic, model_topic, issue = fields.get(position, [default, default, None])
                    aspect |= {"topic": topic, ISSUE: issue}
                    if self.uses_topic_head and topic != model_topic:
                        aspect[MODEL_TOPIC] = model_topic
                    target = merged.setdefault(merge_targets.get(position, position)[1], {**aspect})
                    opinions = target.get("opinions") or []
                    if added := [o for o in aspect.get("opinions") or () if o not in opinions]:
                        target["opinions"] = opinions + added
                if len(merged) < len(aspects):
                    row["aspects"] = list(merged.values())
                    unmerged.append({"key": _hash_aspects(row), "aspects": aspects})
                yield row
            # This precedes the replacement of predictions.jsonl, which depends on it.
            if unmerged:
                write_records(unmerged, self._unmerged_file)
            else:
                self._unmerged_file.unlink(missing_ok=True)

        write_records(iter_rows(), self.predictions_file)

    def _iter_unmerged_rows(
        self, convert: Callable[[dict[str, Any]], Any]
    ) -> Iterator[tuple[str, Any]]:
        """Yield the converted predictions. Merged aspects are restored, unless they were edited."""
        path = self._unmerged_file
        lines = _iter_json_lines(path, itemgetter("key", "aspects")) if path.exists() else ()
        originals = dict(pair for _, pair in lines)

        def restore_aspects(row: Any) -> Any:
            if originals and (aspects := originals.get(_hash_aspects(row))):
                row["aspects"] = deepcopy(aspects)
            return convert(row)

        if self.predictions_file.exists():
            yield from _iter_json_lines(self.predictions_file, restore_aspects)

    def _read_state(self) -> dict[str, Any]:
        state = read_json(self._state_file) if self._state_file.is_file() else {}
        if not isinstance(state, dict) or (state and "predicted" not in state):
            raise AbsaError(f"{self._state_file} is not from absa analyze; choose another --output")
        return state


def _iter_json_lines(
    path: Path, convert: Callable[[Any], Any] = dict, hint: str = "repair or delete the line"
) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            location = f"{path}, line {line_number}"
            try:
                if line.strip():
                    yield location, convert(json.loads(line))
            except (KeyError, TypeError, ValueError) as error:
                raise AbsaError(f"{location}: {error}; {hint}") from None


def _hash_aspects(row: Any) -> str:
    return compute_digest([dict(row).get(key) for key in ("text", "aspects")])


def _parse_row(row: Any) -> tuple[dict[str, Any], Record]:
    return dict(row), make_record(row)
