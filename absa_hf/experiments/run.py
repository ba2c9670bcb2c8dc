"""One run, from a recipe to a saved and scored model."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.label_conflicts import warn_label_conflicts
from ..data.splits import count_shared_texts
from ..evaluation.metrics import get_majority_accuracy
from ..hub.pretrained import resolve_model_path
from ..hub.upload import check_push, push
from ..inference.distributed import wait_for_all_processes
from ..training.model_factory import load_base_config, warn_removed_outputs
from ..utils.atomic_io import read_json
from ..utils.metric_names import format_metric
from .recipe import Recipe, make_recipe, read_recipe
from .resolved_run import ResolvedRun, resolve_run
from .run_directory import METRICS_FILE
from .run_results import publish_results
from .training_job import run_job
from .training_plan import plan_training

logger = logging.getLogger(__name__)


def train(recipe: str | Path | Mapping[str, Any] | None = None, **changes: Any) -> dict[str, Any]:
    """Run a recipe as `absa train` does, and return the contents of its `metrics.json`.

    Args:
        recipe: The path of a JSON recipe, or its keys as a dict.
        changes: Keys that override the recipe's.

    Example:
        >>> recipe = {"model_name_or_path": "general", "dataset_name": "sample", "max_steps": 1}
        >>> metrics = train(recipe, max_train_texts=8, score_test=False, output_dir="my-run")
        >>> metrics["labels"]
        ['negative', 'neutral', 'positive']
    """
    settings = read_recipe(recipe) if isinstance(recipe, str | Path) else dict(recipe or {})
    settings = {key: _convert_paths(value) for key, value in (settings | changes).items()}
    return run_recipe(make_recipe(settings))


def run_recipe(recipe: Recipe) -> dict[str, Any]:
    """Train or resume a run, unless it is finished. Then push it, with `push_to_hub`."""
    args = recipe.create_arguments()
    is_main = args.process_index == 0
    with args.main_process_first(desc="reading data"):
        run = resolve_run(recipe, args.world_size)
    if args.push_to_hub and is_main:
        check_push(has_index=run.recipe.model.retrieval, **args.get_push_options())
    directory = run.directory
    was_finished = directory.is_finished
    wait_for_all_processes()

    if was_finished:
        logger.info("The run in %s is finished already, and is left as it is.", directory.path)
    else:
        try:
            _run_jobs(run)
        finally:
            directory.release()
    metrics: dict[str, Any] = read_json(directory.path / METRICS_FILE)
    if is_main:
        directory.remove_checkpoints()
        _warn_if_no_better_than_majority(metrics)
    if args.push_to_hub and is_main:
        url = push(directory.path, revision=args.hub_revision, **args.get_push_options())
        logger.info("Uploaded to %s", url)
    return metrics


def is_finished(recipe: Recipe) -> bool:
    """Return whether this run is finished. Raise if `output_dir` has another finished run."""
    has_metrics = (recipe.output_directory / METRICS_FILE).exists()
    return has_metrics and resolve_run(recipe, process_count=1).directory.is_finished


def _convert_paths(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_convert_paths, value))
    # `str(Path("general"))` would name a packaged model.
    return resolve_model_path(value) if isinstance(value, Path) else value


def _run_jobs(run: ResolvedRun) -> None:
    options = run.recipe.model
    for split, counts in run.splits.get_sizes().items():
        summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        logger.info("%s: %s", split.capitalize(), summary)
    if "validation" not in run.splits.corpora:
        logger.info("No validation data, so the last weights are kept.")
    _warn_if_test_overlaps_validation(run)
    warn_label_conflicts(run.data.corpora["train"].records)
    logger.info("Starting from %s.", options.model_name_or_path)
    base_config = load_base_config(options.model_name_or_path, run.recipe.hub_token)
    warn_removed_outputs(base_config, options, run.splits.labels)
    jobs = plan_training(run)
    for index, job in enumerate(jobs, 1):
        if len(jobs) > 1:
            logger.info("Job %d of %d: %s.", index, len(jobs), job.name)
        run_job(job, run)
    publish_results(jobs, run)


def _warn_if_test_overlaps_validation(run: ResolvedRun) -> None:
    validation, test = map(run.splits.get_records, ("validation", "test"))
    if "test" not in run.data.official_splits and (count := count_shared_texts(validation, test)):
        logger.warning(
            "%d text(s) of the test data %s are also validation texts, which select the "
            "checkpoint, so the test scores may be too high.",
            *(count, run.splits.corpora["test"].name),
        )


def _warn_if_no_better_than_majority(metrics: dict[str, Any]) -> None:
    scores = metrics.get("validation")
    if scores and scores["accuracy"] <= (majority := get_majority_accuracy(scores)) < 1:
        logger.warning(
            "This model is no better than always predicting the majority label: its validation "
            "accuracy is %s, against %.1f%%. Check that the encoder supports the texts' language, "
            "then try more data, more epochs or a higher learning_rate.",
            format_metric(scores, "accuracy", "%"),
            100 * majority,
        )
