"""The adapter for Argilla's exports, in which only submitted responses are gold."""

import re
from typing import Any

from ...core.errors import AbsaError, quote
from ..labels import is_polarity
from ..options import ReadOptions
from ..schema.cell_parsing import is_blank, unpack
from .review_status import ReviewStatus, SourceRow

# Such as "aspects.responses" and "aspects.suggestion.score". Version 1 writes "aspects-suggestion".
_QUESTION_COLUMN = re.compile(
    r"(.+?)(?:\.responses|[.-]suggestion)([.-](?:users|status|agent|score|metadata))?"
)


def adapt_argilla_record(row: dict[str, Any], options: ReadOptions) -> SourceRow | None:
    """Return the record's fields and a column per question, or None for another kind of row."""
    is_nested = isinstance(row.get("fields"), dict) and row.keys() >= {"responses", "suggestions"}
    row = _flatten_record(row) if is_nested else row
    matches = {name: match for name in row if (match := _QUESTION_COLUMN.fullmatch(str(name)))}
    # The name alone is not enough: a survey may have a column "product-suggestion".
    if not (is_nested or any(m[2] or isinstance(row[n], list) for n, m in matches.items())):
        return None
    values = {match[1]: _get_submitted_values(row, match[1]) for match in matches.values()}
    if options.trust_predictions and not any(values.values()) and row.get("status") != "discarded":
        values = {question: _get_suggested_values(row, question) for question in values}
    cells = {name: cell for name, cell in row.items() if name not in matches}
    for question, responses in values.items():
        cells[question] = responses[0] if responses else None
        is_annotation = isinstance(cells[question], list) or is_polarity(cells[question])
        if is_annotation and len(set(map(_get_comparison_key, responses))) > 1:
            raise AbsaError(f"the responses to {quote(question)} disagree; discard all but one")
    status = ReviewStatus.REVIEWED if any(values.values()) else ReviewStatus.UNLABELLED
    return SourceRow(cells, status)


def _flatten_record(row: dict[str, Any]) -> dict[str, Any]:
    """Convert the nested form that `to_json` writes to a column per field and question."""
    cells = {"id": row.get("id"), "status": row.get("status"), **row["fields"]}
    for question, suggestion in (row["suggestions"] or {}).items():
        cells[f"{question}.suggestion"] = suggestion["value"]
    for question, responses in (row["responses"] or {}).items():
        cells |= {question: responses, f"{question}.responses": None}
    return cells


def _get_submitted_values(row: dict[str, Any], question: str) -> list[Any]:
    # Without a status per response, only the record's status distinguishes a draft.
    default = "submitted" if row.get("status") in (None, "completed") else "draft"
    values = unpack(row.get(f"{question}.responses"))
    statuses = unpack(row.get(f"{question}.responses.status"))
    if not values:
        responses = unpack(row.get(question)) or []
        values = [response["value"] for response in responses]
        statuses = [response.get("status", default) for response in responses]
    pairs = zip(values, statuses or [default] * len(values), strict=False)
    return [
        value.tolist() if hasattr(value, "tolist") else value  # An array, in a DataFrame.
        for value, status in pairs
        if status == "submitted" and value is not None
    ]


def _get_suggested_values(row: dict[str, Any], question: str) -> list[Any]:
    value = row.get(f"{question}.suggestion", row.get(f"{question}-suggestion"))
    return [] if is_blank(value) else [unpack(value)]


def _get_comparison_key(value: Any) -> str:
    return repr(sorted(map(repr, value)) if isinstance(value, list) else value)
