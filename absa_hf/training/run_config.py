"""The settings that depend on the data, resolved alike for `absa train` and `AbsaTrainer`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

DEFAULT_LEARNING_RATE, TUPLE_LEARNING_RATE, LORA_LEARNING_RATE = 3e-5, 5e-5, 3e-4
FROZEN_LEARNING_RATE = 1e-3
# For few topic labels the heads suffice, and a frozen encoder needs no backward pass.
_MAX_FROZEN_TEXTS = 999
MIN_EPOCHS, MAX_EPOCHS, MAX_TUPLE_EPOCHS = 3, 10, 20
# An encoder needs some hundreds of updates to adapt, so small data sets get more epochs.
_TARGET_TEXT_COUNT = 5_500
# Exact spans and pairs take longer to learn than labels: 12 epochs for 900 texts.
_TUPLE_EPOCH_SCALE = 360
_MIN_TIE_PREDICTIONS = 5
_METRIC_PRIORITY = ("quad_f1", "triplet_f1", "end_to_end_f1")
# The median of the temperatures fitted after training on hard labels.
_HARD_LABEL_TEMPERATURE = 2.0
_SOFTENING_KEYS = ("teacher", "focal_gamma", "label_smoothing_factor")


@dataclass(frozen=True)
class DataStatistics:
    """The properties of the data that the defaults depend on.

    Attributes:
        text_count: The number of training texts with aspects.
        has_tuples: Whether they pair terms with opinions or categories.
        extraction_metrics: The extraction metrics that the validation data supports.
        holdout_aspect_count: The number of validation aspects, if all are held out from training.
        adapts_topics: Whether the data labels only topics, and the topic head is trained.
    """

    text_count: int
    has_tuples: bool = False
    extraction_metrics: Collection[str] = ()
    holdout_aspect_count: int = 0
    adapts_topics: bool = False


@dataclass(frozen=True)
class RunConfig:
    """Resolved recipe keys, and the `temperature` to use if no validation data can fit one."""

    num_train_epochs: float
    learning_rate: float
    metric_for_best_model: str
    tie_margin: float
    freeze_encoder: bool
    temperature: float

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "temperature"}


def resolve_run_config(settings: Mapping[str, Any], statistics: DataStatistics) -> RunConfig:
    """Return `settings`' values, with a default for each recipe key that is missing or None.

    Example:
        >>> config = resolve_run_config({"lora_rank": 8}, DataStatistics(text_count=1_400))
        >>> config.num_train_epochs, config.learning_rate, config.metric_for_best_model
        (4, 0.0003, 'accuracy')
    """
    learning_rate = TUPLE_LEARNING_RATE if statistics.has_tuples else DEFAULT_LEARNING_RATE
    if is_frozen := should_freeze_encoder(settings, statistics):
        learning_rate = FROZEN_LEARNING_RATE
    priority = ("topic_sentiment_f1", "topic_f1") if statistics.adapts_topics else _METRIC_PRIORITY
    metrics = (name for name in priority if name in statistics.extraction_metrics)
    has_ties = statistics.holdout_aspect_count and not settings.get("metric_for_best_model")
    defaults: dict[str, Any] = {
        "num_train_epochs": _compute_epoch_count(statistics),
        "learning_rate": LORA_LEARNING_RATE if settings.get("lora_rank") else learning_rate,
        "metric_for_best_model": next(metrics, "accuracy"),
        "tie_margin": _compute_tie_margin(statistics.holdout_aspect_count) if has_ties else 0.0,
        "freeze_encoder": is_frozen,
    }
    explicit = {key: settings[key] for key in defaults if settings.get(key) is not None}
    is_softened = any(map(settings.get, _SOFTENING_KEYS))
    temperature = 1.0 if is_softened else _HARD_LABEL_TEMPERATURE
    return RunConfig(**defaults | explicit, temperature=temperature)


def should_freeze_encoder(settings: Mapping[str, Any], statistics: DataStatistics) -> bool:
    if settings.get("freeze_encoder") is not None:
        return bool(settings["freeze_encoder"])
    # These keys are chosen for training an encoder.
    trains_encoder = settings.get("lora_rank") or settings.get("learning_rate") is not None
    is_small = statistics.text_count <= _MAX_FROZEN_TEXTS
    return statistics.adapts_topics and is_small and not trains_encoder


def _compute_epoch_count(statistics: DataStatistics) -> int:
    text_count = max(statistics.text_count, 1)
    if statistics.has_tuples:
        epochs, limit = _TUPLE_EPOCH_SCALE / math.sqrt(text_count), MAX_TUPLE_EPOCHS
    else:
        epochs, limit = _TARGET_TEXT_COUNT / text_count, MAX_EPOCHS
    return min(max(round(epochs), MIN_EPOCHS), limit)


def _compute_tie_margin(aspect_count: int) -> float:
    """Return the accuracy difference that sampling error explains."""
    return max(0.5 / math.sqrt(aspect_count), _MIN_TIE_PREDICTIONS / aspect_count)
