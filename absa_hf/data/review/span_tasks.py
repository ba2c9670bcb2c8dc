"""Adapters for the exports of doccano and Prodigy. Each returns None for another kind of row."""

from typing import Any

from ..options import ReadOptions
from .relations import link_spans
from .review_columns import MODEL_SAID
from .review_status import ReviewStatus, SourceRow

# In these interfaces the annotator judges the highlighted span, and not the whole text.
_SINGLE_SPAN_VIEWS = ("ner", "spans", "choice")


def adapt_doccano_task(row: dict[str, Any], _: ReadOptions) -> SourceRow | None:
    has_relations = isinstance(row.get("relations"), list)
    column = "entities" if "entities" in row and (has_relations or "Comments" in row) else "label"
    if "annotation_approver" in row:  # Before version 1.3.
        column = "labels" if "labels" in row else "annotations"
    is_export = "id" in row or has_relations or ("Comments" in row and MODEL_SAID not in row)
    if not (is_export and isinstance(row.get(column), list)) or "aspects" in row:
        return None
    cells = {name: cell for name, cell in row.items() if name != "relations"}
    match row[column]:
        case [] if not row.get("annotation_approver"):
            # Each member's file also lists the texts that the member never opened.
            return SourceRow(cells, ReviewStatus.EMPTY)
        case [{"start_offset": _}, *_] as entities:
            keys = "start_offset", "end_offset", "label"
            spans = {e.get("id", i): {key: e[key] for key in keys} for i, e in enumerate(entities)}
            relations = [(r["from_id"], r["to_id"], r["type"]) for r in row.get("relations") or ()]
            return SourceRow(cells | {column: link_spans(spans, relations)}, ReviewStatus.REVIEWED)
        case [[int(), int(), _], *_]:
            return SourceRow(cells, ReviewStatus.REVIEWED)
    return None


def adapt_prodigy_task(row: dict[str, Any], _: ReadOptions) -> SourceRow | None:
    is_answered = row.get("answer") in ("accept", "reject", "ignore")
    if not ("_task_hash" in row or (is_answered and row.keys() & {"spans", "_input_hash"})):
        return None
    cells = {
        name: cell
        for name, cell in row.items()
        if name not in ("answer", "tokens", "relations") and not name.startswith("_")
    }
    if row.get("answer") != "accept":
        status = ReviewStatus.REJECTED if is_answered else ReviewStatus.UNLABELLED
        return SourceRow(cells | {"spans": None}, status)
    if isinstance(row.get("spans"), list) or "_manual" in str(row.get("_view_id")):
        # The score of a span that a model proposed would mark it as a prediction.
        spans = {
            _get_offsets(span): {key: span.get(key) for key in ("start", "end", "label")}
            for span in row.get("spans") or ()
        }
        relations = [
            (_get_offsets(r["head_span"]), _get_offsets(r["child_span"]), r["label"])
            for r in row.get("relations") or ()
        ]
        cells["spans"] = link_spans(spans, relations)
        if row.get("_view_id") == "choice" and "accept" in row:
            cells["spans"] = [span | {"label": row["accept"]} for span in cells["spans"]]
    is_partial = row.get("_view_id") in _SINGLE_SPAN_VIEWS
    return SourceRow(cells, ReviewStatus.PARTIAL if is_partial else ReviewStatus.REVIEWED)


def _get_offsets(span: dict[str, Any]) -> tuple[int, int]:
    return span["start"], span["end"]
