"""Polarity metrics, as an `evaluate` module."""

from typing import Any

import datasets
import evaluate
import numpy as np
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support
from torch import Tensor
from torch.nn import functional

from .intervals import compute_f1
from .match_counts import count_label_matches

_CALIBRATION_BIN_COUNT = 15


class AspectSentiment(evaluate.Metric):
    """Accuracy, macro-F1, per-class metrics and the confusion matrix. It needs no network."""

    def _info(self) -> evaluate.MetricInfo:
        label = datasets.Value("int32")
        return evaluate.MetricInfo(
            description="Metrics for aspect-level sentiment labels.",
            citation="",
            features=datasets.Features({"predictions": label, "references": label}),
        )

    def _compute(
        self, predictions: Any, references: Any, labels: list[str], absent_label: str | None
    ) -> dict[str, Any]:
        gold, predicted, label_ids = list(references), list(predictions), range(len(labels))
        rows = (("", labels[g], labels[p]) for g, p in zip(gold, predicted, strict=True))
        match_counts = count_label_matches(rows, absent_label)
        columns = precision_recall_fscore_support(
            gold, predicted, labels=label_ids, average=None, zero_division=0
        )
        return {
            **{name: compute_f1(counts) for name, counts in match_counts.items()},
            "count": len(gold),
            "per_class": {
                label: {"precision": float(p), "recall": float(r), "f1": float(f1), "count": int(n)}
                for label, p, r, f1, n in zip(labels, *columns, strict=True)
            },
            "confusion_matrix": confusion_matrix(gold, predicted, labels=label_ids).tolist(),
        }


def compute_polarity_metrics(
    logits: Tensor, gold: Tensor, labels: list[str], absent_label: str | None = None
) -> dict[str, Any]:
    """Score calibrated (aspects, labels) logits. The confusion matrix has a row per gold label."""
    confidence, predicted = logits.double().softmax(-1).max(-1)
    metrics = AspectSentiment(keep_in_memory=True).compute(
        predictions=predicted.tolist(),
        references=gold.tolist(),
        labels=labels,
        absent_label=absent_label,
    )
    errors = (confidence - (predicted == gold).double()).numpy()
    by_bin, _ = np.histogram(confidence.numpy(), _CALIBRATION_BIN_COUNT, (0, 1), weights=errors)
    return dict(metrics) | {
        "loss": functional.cross_entropy(logits.double(), gold).item(),
        "calibration_error": float(np.abs(by_bin).sum() / len(gold)),
    }


def get_majority_accuracy(metrics: dict[str, Any]) -> float:
    """Return the accuracy of always predicting the most frequent gold label."""
    return float(max(row["count"] for row in metrics["per_class"].values()) / metrics["count"])
