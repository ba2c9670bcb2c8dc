"""Display names and formatting of the metrics in summaries, model cards and pages."""

from typing import Any

HEADLINE_METRICS = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "ars": "ARS",
    "extraction_f1": "extraction F1",
    "end_to_end_f1": "end-to-end F1",
    "category_f1": "category F1",
    "triplet_f1": "triplet F1",
    "quad_f1": "quad F1",
    "topic_f1": "topic F1",
    "topic_sentiment_f1": "topic-sentiment F1",
    "complaint_recall": "complaint recall",
}
TOPIC_METRICS = ("topic_f1", "topic_sentiment_f1", "complaint_recall")
# Metrics of the aspects that a model extracts from raw text.
EXTRACTION_METRICS = (
    "extraction_f1",
    "end_to_end_f1",
    "category_f1",
    "triplet_f1",
    "quad_f1",
    *TOPIC_METRICS,
)
SELECTION_METRICS = ("accuracy", "macro_f1", "loss", *EXTRACTION_METRICS)


def format_metric(scores: dict[str, Any], key: str, unit: str = "") -> str:
    """Return a metric in percent, with its 95% interval if `scores` has one."""
    return f"{100 * scores[key]:.2f}{unit}{format_interval(scores.get('intervals', {}).get(key))}"


def describe_validation_model(metrics: dict[str, Any], split: str) -> str | None:
    """Return which model was scored on `split`, if the final model was trained on that split."""
    if not metrics.get(split, {}).get("is_stand_in"):
        return None
    return "the trial" if "trial" in metrics else "single members"


def format_interval(bounds: list[float] | None) -> str:
    return f" [{100 * bounds[0]:.1f}, {100 * bounds[1]:.1f}]" if bounds else ""
