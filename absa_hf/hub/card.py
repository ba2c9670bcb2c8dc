"""The model card. It is built from settings and metrics only, and contains no training text."""

from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..core.publishing import CARD_METADATA, MIN_REMOTE_CODE_VERSIONS
from ..data.benchmarks import BENCHMARKS
from ..data.options import as_list
from ..utils.atomic_io import read_json
from ..utils.metric_names import (
    EXTRACTION_METRICS,
    HEADLINE_METRICS,
    describe_validation_model,
    format_metric,
)

_GENERAL_DATASETS = ("dmaste", "mams", "tsa-md")
_TOPIC_CREDIT = (
    "Amazon reviews from DMASTE's repository (MIT), quankiquanki/skytrax-reviews-dataset (CC0), "
    "NHS England's pxtextmining (MIT), RiTUAL-UH's ROAST (Apache-2.0) and Banking77 "
    "(Casanueva et al., 2020; CC BY 4.0)"
)

# Recipes also contain paths, which are private. These keys are safe to publish.
_PUBLIC_SETTINGS = (
    "num_train_epochs",
    "max_steps",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "learning_rate",
    "head_learning_rate",
    "freeze_word_embeddings",
    "join_share",
    "reverse_share",
    "warmup_steps",
    "weight_decay",
    "fgm_epsilon",
    "focal_gamma",
    "focal_alpha",
    "early_stopping_patience",
    "lr_scheduler_type",
    "lora_rank",
    "refit",
    "seed",
)


def render_model_card(directory: Path, repo_id: str | None = None) -> str:
    """Return the README.md of the model in `directory`, with usage examples for `repo_id`."""
    names = "config", "processor_config", "recipe", "metrics"
    config, processor, recipe, metrics = (_read_optional(directory / f"{n}.json") for n in names)
    scores = {split: metrics[split] for split in ("validation", "test") if split in metrics}
    results = [
        EvalResult(
            task_type="text-classification",
            task_name="Aspect-based sentiment analysis",
            dataset_type="+".join(_get_dataset_names(recipe, split)) or "custom",
            dataset_name=" + ".join(_get_dataset_names(recipe, split)) or "The author's own data",
            dataset_split=split,
            metric_type=metric,
            metric_name=name,
            metric_value=round(values[metric], 4),
        )
        for split, values in scores.items()
        for metric, name in HEADLINE_METRICS.items()
        if metric in values
    ]
    recipe["refit"] = "trial" in metrics or None
    if recipe["refit"]:  # These keys applied to the validation run, which chose the epoch count.
        recipe |= dict.fromkeys(("num_train_epochs", "max_steps", "early_stopping_patience"))
    if "training" in metrics and not recipe.get("num_train_epochs"):
        recipe["num_train_epochs"] = round(metrics["training"]["epochs"], 2)
    if recipe.get("learning_rate") is None:
        recipe["learning_rate"] = metrics.get("training", {}).get("learning_rate")
    general = config.get("general_model")
    is_general = bool(general) and recipe.get("model_name_or_path") == config.get("base_model")
    title = repo_id.rpartition("/")[2] if repo_id else general if is_general else "absa-model"
    datasets = _get_dataset_names(recipe, "train")
    sources = as_list(recipe.get("train_file") or recipe.get("dataset_name"))
    uses_only_benchmarks = sources and all(name in BENCHMARKS for name in sources)
    header = ModelCardData(
        **CARD_METADATA,
        datasets=datasets or None,
        # The benchmark datasets are all in English.
        language=recipe.get("language") or ("en" if uses_only_benchmarks else None),
        model_name=title,
        base_model=config.get("base_model"),
        eval_results=results or None,
    )
    environment = Environment(
        loader=PackageLoader("absa_hf", "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["code"] = _format_code
    environment.filters["metric"] = format_metric
    return environment.get_template("model_card.md").render(
        header=header.to_yaml(),
        title=title,
        model_id=repo_id or "path/to/this/directory",
        config=config,
        processor=processor,
        datasets={
            name: BENCHMARKS[name].license_notice if name in BENCHMARKS else None
            for name in datasets
        },
        has_custom_data=len(datasets) < max(1, len(sources)) and not is_general,
        general=general,
        is_general=is_general,
        general_credits=[BENCHMARKS[name].license_notice for name in _GENERAL_DATASETS],
        topic_credit=_TOPIC_CREDIT,
        min_versions=MIN_REMOTE_CODE_VERSIONS,
        sizes=metrics.get("data", {}),
        scores=scores,
        validation_model=describe_validation_model(metrics, "validation"),
        folds=metrics.get("cross_validation"),
        extraction_scores={
            f"{split.capitalize()} {HEADLINE_METRICS[key]}": format_metric(values, key)
            for split, values in scores.items()
            for key in EXTRACTION_METRICS
            if key in values
        },
        settings={
            key: recipe[key] for key in _PUBLIC_SETTINGS if recipe.get(key) not in (None, -1)
        },
    )


def _read_optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def _get_dataset_names(recipe: dict[str, Any], split: str) -> list[str]:
    """Return the names of the public datasets that `split` was read from."""
    if files := as_list(recipe.get(f"{split}_file")):
        return [name for name in files if name in BENCHMARKS]
    if split == "validation" and recipe.get("train_file"):
        return _get_dataset_names(recipe, "train")
    return as_list(recipe.get("dataset_name"))


def _format_code(value: object) -> str:
    """Return `value` as inline code, in which Markdown and HTML are not interpreted."""
    return "`" + " ".join(str(value).replace("`", "'").split()) + "`"
