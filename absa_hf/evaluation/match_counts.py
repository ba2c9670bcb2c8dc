"""Per-text match counts, from which every metric, interval and comparison is computed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ..core.records import Record
from ..core.segmentation import get_text_key
from .intervals import MatchCount, compute_f1, compute_interval, run_paired_test

# Keyed by metric name.
MatchCounts = dict[str, list[MatchCount]]


def get_resampling_unit(record: Record) -> str:
    """Return the key shared by the copies of a text or, in ARTS, by its variants."""
    return get_text_key(record.text) if record.group_id is None else record.group_id


def count_label_matches(
    rows: Iterable[tuple[str, str, str]], absent_label: str | None
) -> MatchCounts:
    """Count (unit, gold label, predicted label) rows for `accuracy` and `macro_f1`."""
    accuracy, by_class = [], []
    for unit, gold, predicted in rows:
        accuracy.append(MatchCount(unit, gold == predicted, 1, 1))
        by_class.append(MatchCount(unit, gold == predicted, 1, 0, gold))
        by_class.append(MatchCount(unit, 0, 0, 1, predicted))
    # `absent_label` is a class only if the gold data has it.
    if not any(count.gold_count and count.label == absent_label for count in by_class):
        by_class = [count for count in by_class if count.label != absent_label]
    return {"accuracy": accuracy, "macro_f1": by_class}


def count_robustness_matches(predictions: list[Record]) -> list[MatchCount]:
    """Count for ARS, the fraction of ARTS's groups in which every variant is correct."""
    groups: dict[str, bool] = {}
    for record in predictions:
        unit = get_resampling_unit(record)
        is_correct = all(aspect.label == aspect.gold for aspect in record.aspects_or_empty)
        groups[unit] = groups.get(unit, True) and is_correct
    return [MatchCount(unit, is_correct, 1, 1) for unit, is_correct in groups.items()]


def pool_match_counts(folds: list[MatchCounts]) -> MatchCounts:
    """Concatenate the folds' counts. A metric that only some folds have covers their texts."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    return {name: [count for fold in folds for count in fold.get(name, ())] for name in names}


def summarize_match_counts(match_counts: MatchCounts) -> dict[str, Any]:
    """Return the metrics, their `intervals` and the aspect `count`."""
    metrics: dict[str, Any] = {name: compute_f1(counts) for name, counts in match_counts.items()}
    return metrics | {
        "count": len(match_counts["accuracy"]),
        "intervals": compute_intervals(match_counts),
    }


def compute_intervals(match_counts: MatchCounts) -> dict[str, list[float]]:
    return {name: compute_interval(counts) for name, counts in match_counts.items()}


def compute_class_intervals(
    match_counts: MatchCounts, labels: Iterable[str]
) -> dict[str, list[float]]:
    by_label = defaultdict(list)
    for count in match_counts["macro_f1"]:
        by_label[count.label].append(count)
    return {label: compute_interval(by_label[label]) for label in labels}


def compare_with_baseline(match_counts: MatchCounts, baseline: MatchCounts) -> dict[str, Any]:
    """Return the baseline's metrics and, under `lead`, the paired test of each."""
    tests = {
        name: run_paired_test(counts, baseline[name])
        for name, counts in match_counts.items()
        if name in baseline
    }
    return summarize_match_counts(baseline) | {"lead": tests}
