"""The input rows that an analysis directory accumulates, and their prediction."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from ..core.language_detection import UNREADABLE
from ..core.record_validation import make_record
from ..core.records import Record, collect_aspects
from ..core.segmentation import Span
from ..data.options import ReadOptions
from ..data.record_reader import ParsedRow, RecordReader, log_repair_counts
from ..data.review.review_status import ReviewStatus
from ..data.schema.row_converter import ReadMode
from ..data.sources import Shard, Source
from ..data.writers.json_lines import to_json, to_utf8
from ..inference.batch_prediction import (
    PredictionJob,
    check_language,
    split_chunks,
    validate_rows,
)
from .reviews import MODEL_TOPIC


def compute_digest(value: Any) -> str:
    return hashlib.sha256(to_utf8(to_json(value))).hexdigest()[:16]


@dataclass
class StoredRow:
    """An input record, the name of its file, and its row of predictions.jsonl if it has one.

    `source_name` is None for a row of version 0.2, which stored only the prediction.
    `label_digest` identifies the labels as the model predicted them, before any user edit.
    `earlier_source_names` has the other files that supplied the row in the past.
    """

    source_name: str | None
    record: Record
    prediction: dict[str, Any] | None = None
    label_digest: str | None = None
    earlier_source_names: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, row: dict[str, Any]) -> Self:
        record = make_record(row["record"])
        record.text_spans = {name: (start, end) for name, (start, end) in row["text_spans"].items()}
        earlier_names = tuple(row.get("earlier_sources", ()))
        return cls(row["source"], record, None, row["label_digest"], earlier_names)

    def to_dict(self) -> dict[str, Any]:
        return {
            "source": self.source_name,
            "record": self.record.to_dict(),
            "text_spans": self._get_text_spans(),
            "label_digest": self.label_digest,
            "earlier_sources": self.earlier_source_names,
        }

    def get_output(self) -> dict[str, Any]:
        return self.prediction or self.record.to_dict()

    def needs_prediction(self, is_same_job: bool) -> bool:
        """Return whether to predict the row. Another model replaces only unedited labels."""
        if self.source_name is None:
            return False
        if not self.prediction:
            return True
        return not is_same_job and _hash_labels(self.prediction) == self.label_digest

    def set_prediction(self, prediction: dict[str, Any]) -> None:
        """Replace the model's output, and keep any fields that the user added to the row."""
        fields = {key: value for key, value in (self.prediction or {}).items() if key != UNREADABLE}
        self.prediction, self.label_digest = fields | prediction, _hash_labels(prediction)

    def needs_topics(self, is_same_job: bool) -> bool:
        """Return whether the row keeps its labels, but lacks topics from the current job."""
        aspects = self.get_output().get("aspects") or ()
        is_current = is_same_job and all(aspect.get("topic") for aspect in aspects)
        return bool(aspects) and not is_current and not self.needs_prediction(is_same_job)

    def set_topics(self, topics: list[str]) -> None:
        for aspect, topic in zip(self.get_output().get("aspects") or (), topics, strict=True):
            aspect.pop(MODEL_TOPIC, None)
            aspect["topic"] = topic

    def inherit_prediction(self, previous: "StoredRow") -> bool:
        """Reuse the prediction of `previous` if it applies. Return whether the rows are equal."""
        is_equal = to_json(self.record.to_dict()) == to_json(previous.record.to_dict())
        if previous.prediction and self._hash_model_input() == previous._hash_model_input():
            output = {k: v for k, v in previous.prediction.items() if k in ("aspects", UNREADABLE)}
            self.prediction = previous.prediction if is_equal else self.record.to_dict() | output
            self.label_digest = previous.label_digest
        return is_equal

    def _hash_model_input(self) -> str:
        aspects = self.record.to_dict().get("aspects")
        return compute_digest([self.record.text, aspects, self._get_text_spans()])

    def _get_text_spans(self) -> dict[str, Span]:
        """Key the spans by a survey's questions, which determine the polarity of the cells."""
        spans = self.record.text_spans
        return {getattr(name, "question", name): span for name, span in spans.items()}


def _hash_labels(prediction: dict[str, Any]) -> str:
    aspects = prediction.get("aspects") or ()
    return compute_digest([[a.get(key) for key in ("term", "label", "category")] for a in aspects])


@dataclass
class StoredRowJob(PredictionJob):
    """Predicts `rows`, which may come from earlier runs, instead of reading the source."""

    rows: list[StoredRow] = field(default_factory=list)

    def read_chunks(
        self, shards: list[Shard], repair_counts: Counter[str]
    ) -> Iterator[list[Record]]:
        rows = (wrap_record(str(row.source_name), row.record) for row in self.rows)
        for index, chunk in enumerate(split_chunks(validate_rows(self.predictor, rows))):
            if not index:
                check_language(self.predictor, chunk, self.source.name)
            yield chunk


def parse_prediction(row: dict[str, Any]) -> Record:
    """Return a record with one aspect per item of `row`. `make_record` merges some edited ones."""
    record, items = make_record(row), row.get("aspects") or ()
    if len(record.aspects_or_empty) != len(items):
        record.aspects = collect_aspects([make_record(row | {"aspects": [a]}) for a in items])
    return record


def wrap_record(location: str, record: Record) -> ParsedRow:
    return ParsedRow(location, record, True, False, ReviewStatus.UNTRACKED)


def read_exports(source: Source, options: ReadOptions) -> list[list[StoredRow]]:
    """Return the rows of each file of `source` that has any."""
    reader = RecordReader(options, ReadMode(keeps_text_column=True))
    exports = []
    for shard in source.shards:
        chunks = split_chunks(reader.iter_shard_rows(shard))
        exports.append([StoredRow(shard.name, record) for chunk in chunks for record in chunk])
    log_repair_counts(reader.repair_counts)
    return list(filter(None, exports))
