"""Running one training job, from its start or from its last checkpoint."""

import gc
import logging
import shutil
import time
from pathlib import Path
from typing import Any

from accelerate import PartialState
from pydantic import TypeAdapter
from transformers import set_seed

from ..core.errors import AbsaError
from ..core.modeling_absa import AbsaModel
from ..core.record_validation import make_record
from ..data.corpus import Corpus
from ..data.holdout import count_labelled_texts
from ..data.writers.dispatch import write_records
from ..evaluation.evaluator import Evaluation
from ..evaluation.match_counts import MatchCounts
from ..evaluation.prediction_files import get_predictions_path
from ..inference.distributed import wait_for_all_processes
from ..training.checkpointing import find_last_complete_checkpoint
from ..training.model_factory import build_model
from ..training.trainer import AbsaTrainer
from ..utils.atomic_io import read_json, wrap_save_errors, write_json
from .distillation import add_soft_targets
from .evaluation_callback import FinalEvaluation
from .recipe import Recipe
from .resolved_run import ResolvedRun
from .run_directory import METRICS_FILE, move_tracker_logs
from .training_plan import TrainingJob

logger = logging.getLogger(__name__)

LOG_FILE, MATCH_COUNTS_FILE = "training_log.json", "match_counts.json"
_MATCH_COUNTS_BY_SPLIT = TypeAdapter(dict[str, MatchCounts])
_MAX_ANCHORED_TEXTS = 299


def get_job_directory(job: TrainingJob, run: ResolvedRun) -> Path:
    """Return the directory that has a job's results until the run ends."""
    return run.directory.checkpoints.absolute() / f"checkpoint-{job.name}"


def read_match_counts(job: TrainingJob, run: ResolvedRun) -> dict[str, MatchCounts]:
    path = get_job_directory(job, run) / MATCH_COUNTS_FILE
    return _MATCH_COUNTS_BY_SPLIT.validate_python(read_json(path))


def run_job(job: TrainingJob, run: ResolvedRun) -> None:
    """Train or resume a job and save its results, unless it is finished."""
    directory = get_job_directory(job, run)
    is_finished = (directory / METRICS_FILE).exists()
    wait_for_all_processes()
    if is_finished:
        logger.info("Job %s finished before the run stopped.", job.name)
        run.directory.acquire()
    else:
        _train_job(job, run, directory)
        if job.role != "model":
            gc.collect()  # A trainer and its callbacks form a cycle that holds the model.
    if PartialState().is_main_process and job.role != "model":
        move_tracker_logs(directory / "checkpoints", directory)
        if (directory / "runs").is_dir():  # TensorBoard's logs outlive the job's directory.
            destination = run.directory.checkpoints / "runs" / job.name
            shutil.copytree(directory / "runs", destination, dirs_exist_ok=True)
    wait_for_all_processes()


def create_trainer(
    recipe: Recipe,
    settings: dict[str, Any],
    labels: list[str],
    train: Corpus,
    validation: Corpus | None = None,
) -> AbsaTrainer:
    """Return a trainer for a new model. `settings` override the recipe's training arguments."""
    args = recipe.create_arguments(**settings, push_to_hub=False)
    set_seed(args.seed)
    model, processor = build_model(
        recipe.model, labels, args.hub_token, absent_label=train.absent_label
    )
    return AbsaTrainer(model, args, train, validation, processor)


def save_predictions(evaluations: dict[str, Evaluation], directory: Path) -> None:
    for split, evaluation in evaluations.items():
        rows = (record.to_dict() for record in evaluation.predictions)
        write_records(rows, get_predictions_path(directory, split))


def _train_job(job: TrainingJob, run: ResolvedRun, directory: Path) -> None:
    recipe, splits = run.recipe, job.splits
    checkpoints = run.directory.checkpoints if job.role == "model" else directory / "checkpoints"
    settings = _get_job_settings(job, run) | {"output_dir": str(checkpoints)}
    train, anchor_weight = add_soft_targets(recipe, splits, _is_anchored(run))
    validation = splits.corpora.get("validation")
    trainer = create_trainer(recipe, settings, splits.labels, train, validation)
    trainer.prepare()
    _check_model(trainer.model, recipe)
    # Soft targets already lower the confidence.
    temperature = round(max(1.0, run.config.temperature - anchor_weight), 4)
    final = FinalEvaluation(trainer, splits, recipe.run.track_test, temperature)

    run.directory.acquire()  # Only now, so that an invalid setting does not reserve it.
    if checkpoint := find_last_complete_checkpoint(checkpoints, trainer.args.world_size):
        logger.info("Resuming from %s.", checkpoint)
    start_time = time.monotonic()
    trainer.train(checkpoint)
    log = {"seconds": round(time.monotonic() - start_time), "steps": trainer.state.log_history}
    if anchor_weight:
        final.metrics["training"]["anchor_weight"] = anchor_weight
    if not trainer.is_world_process_zero():
        return
    with wrap_save_errors(run.directory.path):
        if job.role != "fold":
            trainer.model.save_pretrained(directory)
            trainer.processing_class.save_pretrained(directory)
            save_predictions(final.evaluations, directory)
        counts = {split: result.count_matches() for split, result in final.evaluations.items()}
        write_json(directory / MATCH_COUNTS_FILE, counts)
        write_json(directory / LOG_FILE, log)
        header = {"labels": splits.labels, "data": splits.get_sizes()}
        write_json(directory / METRICS_FILE, header | final.metrics)


def _get_job_settings(job: TrainingJob, run: ResolvedRun) -> dict[str, Any]:
    settings = run.config.settings | job.settings
    if job.role != "fold" and not job.trial:
        # By default each job selects by the most complete metric that its validation data has.
        settings["metric_for_best_model"] = run.recipe.overrides.get("metric_for_best_model")
    if job.trial:
        trial = read_json(get_job_directory(job.trial, run) / METRICS_FILE)["training"]
        settings["num_train_epochs"] = trial["epochs"] * trial["kept_step"] / trial["steps"]
        logger.info("Training on all texts for %.3g epoch(s).", settings["num_train_epochs"])
    return settings


def _is_anchored(run: ResolvedRun) -> bool:
    # A flipped text would keep the soft targets of the original.
    if not run.recipe.run.anchor_weight or run.recipe.overrides.get("reverse_share"):
        return False
    return count_labelled_texts(run.data.corpora["train"].records) <= _MAX_ANCHORED_TEXTS


def _check_model(model: AbsaModel, recipe: Recipe) -> None:
    if (size := recipe.run.ensemble_size) > 1 and type(model) is not AbsaModel:
        raise AbsaError(f"ensemble_size={size} does not support the class {type(model).__name__}")
    examples = map(make_record, recipe.run.show_predictions or ())
    if not model.config.extract_aspects and any(example.aspects is None for example in examples):
        raise AbsaError("show_predictions has a text without aspects; set extract_aspects")
