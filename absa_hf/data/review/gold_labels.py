"""Deciding which predictions become gold labels, which takes all the rows of a file."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from ...core.errors import AbsaError
from ...core.records import Aspect, collect_aspects
from ...utils.formatting import to_printable
from ..record_reader import ParsedRow
from .review_columns import find_check_columns, is_checked
from .review_status import ReviewStatus

logger = logging.getLogger(__name__)

_MAX_LOGGED_LOCATIONS = 5
_CHECK_HINT = "put yes (in JSON, true) under 'checked' for every aspect of each reviewed text"
_APPROVAL_HINT = "edit some spans or, if all texts are approved as they are, set trust_predictions"
_HINTS = {
    ReviewStatus.UNCHECKED: _CHECK_HINT,
    ReviewStatus.PARTLY_CHECKED: _CHECK_HINT,
    ReviewStatus.UNCHANGED: _APPROVAL_HINT,
    ReviewStatus.EMPTY: _APPROVAL_HINT,
    ReviewStatus.MISSING_CHECK_COLUMN: (
        "it is a labelling sheet that has lost its column 'checked', so its labels may be a "
        f"model's; add the column and {_CHECK_HINT}, or set trust_predictions if all are correct"
    ),
}


def resolve_predictions(
    rows: list[ParsedRow], trust_predictions: bool, counts: Counter[str]
) -> None:
    """Make the checked or trusted predictions of one file gold, and set each `review_status`."""
    aspects = _collect_aspects(rows)
    unreviewed = list(filter(_is_unreviewed, aspects))
    corrected_count = sum(aspect.is_corrected for aspect in aspects)
    counts.update(+Counter({"predictions corrected": corrected_count}))
    statuses = {row.review_status for row in rows}
    if unreviewed or corrected_count or statuses & {ReviewStatus.EDITED, ReviewStatus.UNCHANGED}:
        if columns := find_check_columns({name for row in rows for name in row.record.columns}):
            _apply_checks(rows, columns)
        elif trust_predictions:
            _accept_predictions(rows, unreviewed, counts)
        elif corrected_count or not any(map(_has_single_score, unreviewed)):
            _apply_corrections([row for row in rows if not row.review_status.is_excluded])
    if locations := [r.location for r in rows if r.review_status is ReviewStatus.PARTLY_CHECKED]:
        logger.warning(
            "A text is used once all its aspects are marked as checked. These are not: %s%s",
            to_printable("; ".join(locations[:_MAX_LOGGED_LOCATIONS])),
            "; ..." * (len(locations) > _MAX_LOGGED_LOCATIONS),
        )


def resolve_empty_tasks(rows: list[ParsedRow], trust_predictions: bool) -> list[ParsedRow]:
    """Return `rows` without the empty doccano tasks whose text another member has labelled."""
    labelled_texts = {row.record.text for row in rows if not row.review_status.is_excluded}
    kept = []
    for row in rows:
        if row.review_status is ReviewStatus.EMPTY:
            if row.record.text in labelled_texts:
                continue
            if trust_predictions:
                row.record.aspects, row.review_status = [], ReviewStatus.REVIEWED
        kept.append(row)
    return kept


def select_reviewed_rows(
    name: str, rows: list[ParsedRow], need_labels: bool, counts: Counter[str]
) -> list[ParsedRow]:
    """Return the rows that are not excluded, and count the others.

    Without `need_labels`, predictions with scores are kept, since they cannot be read as gold.
    """
    for row in () if need_labels else rows:
        if any(map(_lacks_scores, row.record.aspects_or_empty)):
            row.record.aspects = None
        elif row.review_status is ReviewStatus.PREDICTED:
            row.review_status = ReviewStatus.UNTRACKED
    excluded = {
        (row.review_status.value, row.record.text) for row in rows if row.review_status.is_excluded
    }
    reviewed = [row for row in rows if not row.review_status.is_excluded]
    if not reviewed and need_labels:
        hint = _HINTS.get(rows[0].review_status, "submit some annotations, and export them again")
        raise AbsaError(f"{name} has no labelled tasks; {hint}")
    if reviewed:
        counts.update(sorted(reason for reason, _ in excluded))
    return _remove_unreviewed_aspects(reviewed, counts) if need_labels else reviewed or rows


def _remove_unreviewed_aspects(rows: list[ParsedRow], counts: Counter[str]) -> list[ParsedRow]:
    for row in rows:
        if row.review_status is ReviewStatus.PARTIAL:
            aspects = row.record.aspects_or_empty
            row.record.aspects = [aspect for aspect in aspects if not _is_unreviewed(aspect)]
            if removed_count := len(aspects) - len(row.record.aspects):
                counts["unchecked predictions left out of corrected texts"] += removed_count
    return [r for r in rows if r.record.aspects or r.review_status is not ReviewStatus.PARTIAL]


def _apply_checks(rows: list[ParsedRow], columns: list[str]) -> None:
    for text_rows in _group_by_text(rows):
        checks = [any(is_checked(r.record.columns.get(n)) for n in columns) for r in text_rows]
        aspects = _collect_aspects(text_rows)
        pairs = zip(text_rows, checks, strict=True)
        if any(checks) and all(check or not row.record.aspects for row, check in pairs):
            status = ReviewStatus.REVIEWED
            for aspect in filter(_is_unreviewed, aspects):
                aspect.gold, aspect.prediction = aspect.label, None
        elif any(checks) or any(aspect.is_corrected for aspect in aspects):
            status = ReviewStatus.PARTLY_CHECKED
        else:
            status = ReviewStatus.UNCHECKED
        for row in text_rows:
            row.review_status = status
            for name in () if status.is_excluded else columns:
                row.record.columns.pop(name, None)


def _accept_predictions(rows: list[ParsedRow], aspects: list[Aspect], counts: Counter[str]) -> None:
    for aspect in aspects:
        aspect.gold = aspect.label
        counts["unchanged predictions taken as gold"] += 1
        if aspect.opinions:
            counts["of their opinions taken as gold too"] += len(aspect.opinions)
    for row in rows:
        if row.review_status is ReviewStatus.UNCHANGED:
            row.review_status = ReviewStatus.REVIEWED


def _apply_corrections(rows: list[ParsedRow]) -> None:
    """Set the status in a file of predictions without checks, where only gold aspects count."""
    has_gold_labels = any(aspect.gold for aspect in _collect_aspects(rows))
    has_lost_scores = any(map(_lacks_scores, _collect_aspects(rows)))
    for text_rows in _group_by_text(rows):
        aspects = _collect_aspects(text_rows)
        if any(map(_lacks_scores, aspects)):
            status = ReviewStatus.UNCHECKED
        elif any(aspect.gold for aspect in aspects):
            is_partial = any(map(_is_unreviewed, aspects))
            status = ReviewStatus.PARTIAL if is_partial else ReviewStatus.REVIEWED
        elif not aspects and text_rows[0].review_status is ReviewStatus.EDITED:
            continue
        elif not aspects and has_lost_scores:
            status = ReviewStatus.UNCHECKED
            for row in text_rows:
                row.record.aspects = None  # That the text has none is a prediction too.
        elif has_gold_labels:
            status = ReviewStatus.PREDICTED
        else:
            continue
        for row in text_rows:
            row.review_status = status


def _group_by_text(rows: list[ParsedRow]) -> Iterable[list[ParsedRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.record.text].append(row)
    return groups.values()


def _collect_aspects(rows: list[ParsedRow]) -> list[Aspect]:
    return collect_aspects([row.record for row in rows])


def _is_unreviewed(aspect: Aspect) -> bool:
    return aspect.prediction is not None and aspect.gold is None


def _lacks_scores(aspect: Aspect) -> bool:
    return aspect.gold is None and aspect.prediction is not None and not aspect.prediction.scores


def _has_single_score(aspect: Aspect) -> bool:
    """Return whether only `score` marks it as predicted. Then a score of 1 would read as gold."""
    return aspect.prediction is not None and len(aspect.prediction.scores) == 1
