"""A recipe: one flat JSON object, validated before any work starts."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError
from ..core.record_validation import make_record
from ..data.holdout import DEFAULT_HOLDOUT_FRACTION
from ..data.options import DataOptions, as_list
from ..data.sources import check_dataset_name
from ..training.arguments import METRIC_SCHEDULERS, AbsaTrainingArguments
from ..training.model_factory import check_model_options
from ..training.options import ModelOptions, RunOptions, TrainingOptions
from ..training.trainer import check_selection_metric
from .recipe_schema import OPTION_GROUPS, check_settings

# Pairs of keys that exclude each other, with the reason.
_CONFLICTS = {
    ("cross_validation_folds", "early_stopping_patience"): "a fold has no validation data",
    ("cross_validation_folds", "lr_scheduler_type"): "a fold has no validation data",
    ("cross_validation_folds", "teacher"): "the teacher may have been trained on the folds",
    ("ensemble_size", "cross_validation_folds"): "a fold trains a single model",
    ("ensemble_size", "teacher"): "a student is a single model",
    ("freeze_encoder", "lora_rank"): "the adapters are part of the encoder",
    ("refit", "lr_scheduler_type"): "a refit has no validation data",
    ("reverse_share", "teacher"): "a flipped text would keep the original's soft targets",
}
_VALIDATION_KEYS = {
    "early_stopping_patience",
    "lr_scheduler_type",
    "metric_for_best_model",
    "track_test",
}


@dataclass
class Recipe:
    """Validated settings. `overrides` has only the keys that the user set or implied."""

    overrides: dict[str, Any]
    model: ModelOptions
    data: DataOptions
    run: RunOptions

    @property
    def hub_token(self) -> str | None:
        return self.overrides.get("hub_token")

    @property
    def output_directory(self) -> Path:
        return Path(str(self.run.output_dir)).expanduser()

    def create_arguments(self, **changes: Any) -> AbsaTrainingArguments:
        settings = _select_fields(self.overrides, AbsaTrainingArguments) | changes
        try:
            return AbsaTrainingArguments(**settings)
        except AbsaError:
            raise
        except (ValueError, ImportError) as error:
            raise AbsaError(f"invalid training settings: {error}") from error

    def to_dict(self) -> dict[str, Any]:
        """Return every key with its value or static default, except `hub_token`."""
        settings = asdict(self.model) | asdict(self.data) | asdict(TrainingOptions())
        settings |= _select_fields(self.overrides, AbsaTrainingArguments) | asdict(self.run)
        settings.pop("hub_token", None)
        return settings


def make_recipe(settings: Mapping[str, Any]) -> Recipe:
    check_settings(settings)
    check_selection_metric(settings.get("metric_for_best_model") or "loss")
    enabled_keys = _get_enabled_keys(settings)
    for (first, second), reason in _CONFLICTS.items():
        if {first, second} <= enabled_keys:
            raise AbsaError(
                f"{first}={settings[first]!r} cannot be combined with "
                f"{second}={settings[second]!r}: {reason}; remove one of them"
            )
    overrides = dict(settings)
    if "template" in overrides:
        overrides.setdefault("layout", "template")
    if enabled_keys & _VALIDATION_KEYS and overrides.get("validation_fraction") is None:
        overrides["validation_fraction"] = DEFAULT_HOLDOUT_FRACTION
    groups: list[Any] = [group(**_select_fields(overrides, group)) for group in OPTION_GROUPS]
    recipe = Recipe(overrides, *groups)
    _check_recipe(recipe)
    return recipe


def read_recipe(path: str | Path) -> dict[str, Any]:
    try:
        source = Path(path).expanduser().read_text(encoding="utf-8-sig")
        settings = json.loads(source, object_pairs_hook=_reject_duplicate_keys)
    except OSError as error:
        raise AbsaError(f"cannot read the recipe {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise AbsaError(f"the recipe {path} is not valid JSON in UTF-8: {error}") from None
    if not isinstance(settings, dict):
        raise AbsaError(f"the recipe {path} must be one JSON object, got {type(settings).__name__}")
    return settings


def _get_enabled_keys(settings: Mapping[str, Any]) -> set[str]:
    """Return the keys whose value enables a feature. A scheduler counts if it follows a metric."""
    keys = {key for key, value in settings.items() if value}
    if settings.get("ensemble_size") == 1:
        keys.remove("ensemble_size")
    if settings.get("lr_scheduler_type") not in METRIC_SCHEDULERS:
        keys.discard("lr_scheduler_type")
    return keys


def _check_recipe(recipe: Recipe) -> None:
    data, run = recipe.data, recipe.run
    check_model_options(recipe.model)
    if not (data.dataset_name or data.train_file):
        raise AbsaError("nothing to train on; set train_file or dataset_name (try 'sample')")
    for name in as_list(data.dataset_name):
        check_dataset_name(name)
    if run.track_test and not data.score_test:
        raise AbsaError("track_test=True scores the test split, which score_test=False disables")
    if not run.output_dir:
        raise AbsaError("output_dir is not set; set it to a new directory for the model")
    if data.unlabelled_file and not run.teacher:
        raise AbsaError(f"unlabelled_file={data.unlabelled_file!r} needs a teacher to label it")
    for example in run.show_predictions or ():
        make_record(example)


def _select_fields(settings: Mapping[str, Any], group: type) -> dict[str, Any]:
    return {field.name: settings[field.name] for field in fields(group) if field.name in settings}


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ValueError(f"the key {max(keys, key=keys.count)!r} occurs twice")
    return dict(pairs)
