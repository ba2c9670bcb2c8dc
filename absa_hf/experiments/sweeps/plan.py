"""Validating a sweep file and expanding it into runs."""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pydantic

from ...core.errors import AbsaError, format_suggestion
from ...data.schema.column_aliases import format_names
from ...utils.metric_names import HEADLINE_METRICS
from ..recipe import Recipe, make_recipe, read_recipe

MAX_RUNS = 10_000
DATA_KEYS = ("dataset_name", "dataset_config_name", "train_file", "validation_file", "test_file")


class SweepConfig(pydantic.BaseModel, strict=True):
    """A sweep file. `recipe` is a recipe, or its path relative to the sweep file."""

    output_dir: str
    recipe: str | dict[str, Any] = {}
    settings: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    grid: dict[str, list[Any]] = {}
    seeds: list[int] = [42]
    baseline: str | None = None
    select_by: str = "accuracy"
    keep_weights: bool = True


@dataclass
class Trial:
    """A variant at a grid point, with a recipe per seed. Trials with equal `data` are compared."""

    name: str
    data: str
    point: dict[str, Any]
    variant: str
    recipes: dict[int, Recipe]

    def get_run_directory(self, seed: int) -> Path:
        return self.recipes[seed].output_directory


@dataclass
class Sweep:
    config: SweepConfig
    trials: list[Trial]


def read_sweep(path: Path, output_dir: str | None = None) -> Sweep:
    values = read_recipe(path) | ({"output_dir": output_dir} if output_dir else {})
    try:
        config = _validate_config(values)
        trials = [
            _create_trial(config, path.parent, variant, dict(zip(config.grid, point, strict=True)))
            for variant, *point in product(config.variants or [""], *config.grid.values())
        ]
        if len({(trial.name, trial.data) for trial in trials}) < len(trials):
            raise AbsaError(f"grid={config.grid} lists a value twice")
        names = dict.fromkeys(trial.name for trial in trials)
        if config.baseline is not None and config.baseline not in names:
            raise AbsaError(f"baseline={config.baseline!r} is not among {format_names(names)}")
    except AbsaError as error:
        raise AbsaError(f"{path}: {error}") from None
    return Sweep(config, trials)


def _validate_config(values: dict[str, Any]) -> SweepConfig:
    for key in values.keys() - SweepConfig.model_fields.keys():
        raise AbsaError(f"unknown key {key!r}{format_suggestion(key, SweepConfig.model_fields)}")
    try:
        config = SweepConfig(**values)
    except pydantic.ValidationError as error:
        detail = error.errors()[0]
        key = str(detail["loc"][0])
        raise AbsaError(f"{key}={values.get(key)!r}: {detail['msg']}") from None
    if not config.seeds or len(set(config.seeds)) < len(config.seeds):
        raise AbsaError(f"seeds={config.seeds} must list at least one seed, and none twice")
    if "seed" in config.grid:
        raise AbsaError(f"grid has seed={config.grid['seed']}; move that list to 'seeds'")
    run_count = prod(map(len, [config.seeds, config.variants or [""], *config.grid.values()]))
    if not 0 < run_count <= MAX_RUNS:
        raise AbsaError(f"grid gives {run_count:,} runs; it must give 1 to {MAX_RUNS:,}")
    if config.select_by not in HEADLINE_METRICS:
        raise AbsaError(f"select_by={config.select_by!r} is not in {', '.join(HEADLINE_METRICS)}")
    return config


def _create_trial(config: SweepConfig, root: Path, variant: str, point: dict[str, Any]) -> Trial:
    overrides = config.settings | config.variants.get(variant, {}) | point
    base = overrides.pop("recipe", config.recipe)
    settings = (read_recipe(root / base) if isinstance(base, str) else base) | overrides
    assignments = [
        f"{key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, value in point.items()
        if key not in DATA_KEYS
    ]
    name = ", ".join(filter(None, [variant, *assignments])) or "base"
    data = ", ".join(str(settings[key]) for key in DATA_KEYS if settings.get(key))
    # The digest separates names that differ only in characters that a file name cannot contain.
    digest = hashlib.sha256(json.dumps([name, data]).encode()).hexdigest()[:6]
    slug = re.sub(r"[^\w.=-]+", "_", name)[:80]
    directory = Path(config.output_dir) / f"{slug}-{digest}"
    recipes = {}
    for seed in config.seeds:
        run_settings = settings | {"seed": seed, "output_dir": str(directory / f"seed-{seed}")}
        try:
            recipes[seed] = make_recipe(run_settings)
        except AbsaError as error:
            raise AbsaError(f"{name}: {error}") from None
    if settings.get("push_to_hub"):
        raise AbsaError(
            "push_to_hub=true would push each run to one repo; push the best afterwards"
        )
    return Trial(name, data, point, variant, recipes)
