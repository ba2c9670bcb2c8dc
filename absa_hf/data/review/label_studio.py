"""Label Studio's exports: JSON has a row per task, and JSON-MIN and CSV a row per annotation."""

from itertools import groupby
from typing import Any

from ...core.errors import AbsaError
from ..formats.file_io import Rows, peek_rows
from ..labels import is_polarity
from ..options import ReadOptions
from ..schema.cell_parsing import is_blank, unpack
from ..schema.column_aliases import find_candidate_columns
from .relations import SpanFields, link_spans
from .review_status import ReviewStatus, SourceRow

_ANNOTATION_COLUMNS = {"annotation_id", "annotator", "lead_time"}
_DETECTION_ROW_COUNT = 1_000


def is_task(row: dict[str, Any]) -> bool:
    is_import = "predictions" in row or row.keys() <= {"id", "data", "meta"}
    has_annotations = isinstance(row.get("annotations", row.get("completions")), list)
    return isinstance(row.get("data"), dict) and (has_annotations or is_import)


def adapt_label_studio_task(task: dict[str, Any], _: ReadOptions) -> SourceRow | None:
    """Return a task's data and spans. Its annotations must agree, or one be the ground truth."""
    if not is_task(task):
        return None
    submitted = list(filter(_is_submitted, task.get("annotations", task.get("completions", []))))
    annotations = [a for a in submitted if a.get("ground_truth")] or submitted
    results = [annotation.get("result") or [] for annotation in annotations]
    row = {"id": task["id"], **task["data"]} if "id" in task else task["data"]
    span_lists = list(map(_read_spans, results))
    choices = [
        [choice for item in result for choice in item.get("value", {}).get("choices", ())]
        for result in results
    ]
    if any(choices) and not any(span_lists) and find_candidate_columns("aspect", row):
        # Each task names one aspect, and its annotation chooses the sentiment.
        _validate_agreement(choices)
        return SourceRow(row | {"aspect_label": _unwrap_label(choices[0])}, ReviewStatus.REVIEWED)
    return _create_row(row, span_lists)


def merge_annotations(rows: Rows) -> Rows:
    """Merge the rows of each task in a JSON-MIN or CSV export. Other rows pass through."""
    head, rows = peek_rows(rows, _DETECTION_ROW_COUNT)
    return _merge_tasks(rows) if any(row.keys() >= _ANNOTATION_COLUMNS for row in head) else rows


def _merge_tasks(rows: Rows) -> Rows:
    def get_task_key(item: tuple[str, Any]) -> list[Any] | None:
        location, row = item
        is_annotation = isinstance(row, dict) and row.keys() >= _ANNOTATION_COLUMNS
        return [row.get("id", location)] if is_annotation else None

    for task_key, group in groupby(rows, get_task_key):
        if task_key is None:
            yield from group
        else:
            locations, task_rows = zip(*group, strict=True)
            yield locations[0], _merge_task_rows(task_rows)


def _is_submitted(annotation: dict[str, Any]) -> bool:
    # The bulk action "Create annotations from predictions" records no time spent.
    is_copied = annotation.get("parent_prediction") and annotation.get("lead_time", 0) is None
    return not (is_copied or annotation.get("was_cancelled") or annotation.get("skipped"))


def _merge_task_rows(rows: tuple[Any, ...]) -> SourceRow | AbsaError:
    try:
        span_lists = [
            _read_spans([{"value": region} for region in _read_flat_regions(row)])
            for row in rows
            if not is_blank(row["annotation_id"])
        ]
        # Without lead_time, a file written from these rows is not read as an export again.
        cells = {k: v for k, v in rows[0].items() if k != "lead_time" and not _parse_regions(v)}
        return _create_row(cells, span_lists)
    except AbsaError as error:
        return error
    except KeyError as error:
        return AbsaError(f"a span lacks the key {error}; export the project again")


def _read_flat_regions(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a row's regions. Sentiments chosen per region are in a parallel list."""
    regions = [region for cell in row.values() for region in _parse_regions(cell)]
    if any(is_polarity(label) for region in regions for label in region.get("labels", ())):
        return regions
    for cell in row.values():
        cell = unpack(cell) if isinstance(cell, str) and cell.startswith('["') else cell
        choices = cell if isinstance(cell, list) else [cell]
        if len(choices) == len(regions) and all(map(is_polarity, choices)):
            return [r | {"choices": choice} for r, choice in zip(regions, choices, strict=True)]
    return regions


def _parse_regions(cell: Any) -> list[dict[str, Any]]:
    items = unpack(cell) if isinstance(cell, str) and cell.startswith("[{") else cell
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict) and "start" in item]


def _create_row(row: dict[str, Any], span_lists: list[list[SpanFields]]) -> SourceRow:
    _validate_agreement(span_lists)
    labels = [row[name] for name in find_candidate_columns("label", row)]
    has_label = any(map(is_polarity, row.values())) or not all(map(is_blank, labels))
    # Aspects that were imported with the task are read only in a project that classifies them.
    if any(span_lists) or not (span_lists and has_label):
        row = {
            f"input_{k}" if find_candidate_columns("aspect", [k]) else k: v for k, v in row.items()
        }
    if not span_lists:
        return SourceRow(row | {"spans": None}, ReviewStatus.UNLABELLED)
    return SourceRow(row | {"spans": span_lists[0]}, ReviewStatus.REVIEWED)


def _validate_agreement(annotations: list[Any]) -> None:
    if any(annotation != annotations[0] for annotation in annotations):
        raise AbsaError(
            f"the {len(annotations)} annotations disagree; mark one as the ground truth, and "
            "export as JSON"
        )


def _read_spans(result: list[dict[str, Any]]) -> list[SpanFields]:
    spans: dict[Any, SpanFields] = {}
    offsets_by_id = {}
    for item in result:
        if "start" not in (region := item.get("value", {})):
            continue
        start, end = offsets_by_id[item.get("id")] = region["start"], region["end"]
        # A line break inside a region is written as a backslash and an n.
        term = region["text"].replace("\\n", "\n") if isinstance(region.get("text"), str) else None
        span = spans.setdefault((start, end), {"term": term, "start": start, "end": end})
        # A choice made for a region is its sentiment, and overrides the region's label.
        if "choices" in region or "label" not in span:
            span["label"] = _unwrap_label(region.get("choices", region.get("labels")))
    relations = [
        (offsets_by_id[r["from_id"]], offsets_by_id[r["to_id"]], _unwrap_label(r.get("labels")))
        for r in result
        if r.get("type") == "relation"
    ]
    return link_spans(dict(sorted(spans.items())), sorted(relations, key=lambda item: item[:2]))


def _unwrap_label(labels: Any) -> Any:
    return labels[0] if isinstance(labels, list) and len(labels) == 1 else labels or None
