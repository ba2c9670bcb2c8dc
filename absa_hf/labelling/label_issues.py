"""Disagreements between a text's labels and a model's predictions, scored as likely errors."""

from collections.abc import Iterator
from typing import Any

from ..core.annotation_schema import normalize_category
from ..core.records import Aspect, Record
from ..core.segmentation import Span, overlaps

# Annotators disagree far more on what is an aspect, and on its boundaries, than on its sentiment.
_WEIGHTS = {"label": 1.0, "missed": 0.6, "span": 0.5}
# An extracted category comes without a probability.
_CATEGORY_PROBABILITY = 0.7

LabelIssue = dict[str, Any]


def find_label_issues(
    record: Record, extracted: list[Aspect], term_probabilities: dict[Span, float]
) -> list[LabelIssue]:
    """Return the label issues of `record`, the most probable error first.

    `record` has a prediction beside each gold label, and `extracted` holds the aspects that the
    model predicts from the raw text.
    """
    issues = [
        _create_issue("label", compute_error_probability(aspect), aspect, aspect)
        for aspect in record.aspects_or_empty
        if aspect.label != aspect.gold
    ]
    labelled = [*record.aspects_or_empty, *record.dropped]
    issues += _find_term_issues(labelled, extracted, term_probabilities)
    issues += _find_missed_categories(labelled, extracted)
    return sorted(issues, key=lambda issue: -issue["suspicion"])


def compute_error_probability(aspect: Aspect) -> float:
    scores = aspect.prediction.scores if aspect.prediction else {}
    # The model has a score for "not mentioned" only where that is its prediction.
    return 1 - scores.get(str(aspect.gold), 0)


def _find_term_issues(
    labelled: list[Aspect], extracted: list[Aspect], probabilities: dict[Span, float]
) -> Iterator[LabelIssue]:
    # A term that was labelled without offsets covers all its occurrences.
    labelled_spans = {span for aspect in labelled for span in (aspect.span, *aspect.occurrences)}
    for span, aspect in {aspect.span: aspect for aspect in extracted if aspect.span}.items():
        if span not in labelled_spans:
            gold = next((a for a in labelled if a.span and overlaps(span, [a.span])), None)
            kind = "span" if gold else "missed"
            yield _create_issue(kind, probabilities.get(span, 0), gold, aspect)


def _find_missed_categories(
    labelled: list[Aspect], extracted: list[Aspect]
) -> Iterator[LabelIssue]:
    categories = {normalize_category(aspect.category or aspect.term) for aspect in labelled}
    for aspect in extracted:
        category = normalize_category(aspect.category or "")
        if category and not aspect.span and category not in categories:
            categories.add(category)
            yield _create_issue("missed", _CATEGORY_PROBABILITY, None, aspect)


def _create_issue(
    kind: str, probability: float, gold: Aspect | None, predicted: Aspect
) -> LabelIssue:
    return {
        "kind": kind,
        "suspicion": round(_WEIGHTS[kind] * probability, 4),
        "given": gold and _format_aspect(gold, gold.gold),
        "alternative": _format_aspect(predicted, predicted.label),
    }


def _format_aspect(aspect: Aspect, label: str | None) -> dict[str, Any]:
    start, end = aspect.span or (None, None)
    return {"term": aspect.term or None, "start": start, "end": end, "label": label}
