"""Combining the results of a run's jobs into one model with its metrics."""

import logging
import shutil
from itertools import compress
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..core.backend import TorchBackend
from ..core.errors import quote
from ..core.modeling_absa import AbsaEnsemble
from ..core.predictor import Predictor
from ..core.records import Record, collect_aspects
from ..data.holdout import subtract_records
from ..data.splits import EXCLUDED_TEXTS
from ..data.text_hashes import hash_texts, save_text_hashes
from ..evaluation.calibration import fit_temperature
from ..evaluation.evaluator import Evaluation, find_unknown_label
from ..evaluation.match_counts import (
    MatchCounts,
    compare_with_baseline,
    pool_match_counts,
    summarize_match_counts,
)
from ..hub.card import render_model_card
from ..hub.loading import load_model
from ..inference.distributed import wait_for_all_processes
from ..inference.loading import load_predictor
from ..utils.atomic_io import PARTIAL_SUFFIX, read_json, write_json
from .base_model import load_base_predictor
from .resolved_run import ResolvedRun
from .run_directory import METRICS_FILE
from .training_job import (
    LOG_FILE,
    MATCH_COUNTS_FILE,
    get_job_directory,
    read_match_counts,
    save_predictions,
)
from .training_plan import TrainingJob

logger = logging.getLogger(__name__)

# By split, the scored records and the model's match counts on them.
ScoredSplits = dict[str, tuple[list[Record], MatchCounts]]


def publish_results(jobs: list[TrainingJob], run: ResolvedRun) -> None:
    """Write the model, metrics, predictions and card of the finished jobs to `output_dir`."""
    members = [job for job in jobs if job.role in ("model", "member")]
    first_directory = get_job_directory(members[0], run)
    metrics, log = (read_json(first_directory / name) for name in (METRICS_FILE, LOG_FILE))
    scored: ScoredSplits = {}
    if is_single := members[0].role == "model":
        for split, counts in read_match_counts(members[0], run).items():
            scored[split] = run.splits.get_records(split), counts
    else:
        model, processor = load_model(first_directory)
        if len(members) > 1:
            others = (load_model(get_job_directory(job, run))[0] for job in members[1:])
            model = AbsaEnsemble.from_members(model, others, len(members))
        predictor = Predictor(TorchBackend(model).to(PartialState().device), processor)
        metrics, log = _collect_member_results(members, run)
        evaluations = _evaluate_members(predictor, members, run, metrics)
        scored = {key: (value.records, value.count_matches()) for key, value in evaluations.items()}
    if folds := [job for job in jobs if job.role == "fold"]:
        counts = pool_match_counts([read_match_counts(job, run)["test"] for job in folds])
        records = [record for job in folds for record in job.splits.get_records("test")]
        scored["cross_validation"] = records, counts
        metrics["cross_validation"] = summarize_match_counts(counts) | {"folds": len(folds)}
        if count := len(members[0].splits.get_records("train")) - len(records):
            metrics["data"]["cross_validation"] = {
                "texts": len(records),
                "aspects": len(collect_aspects(records)),
                EXCLUDED_TEXTS: count,
            }
    _add_baseline_metrics(metrics, scored, run)

    if PartialState().is_main_process:
        with run.directory.publish() as staging:
            if is_single:
                _copy_model_files(first_directory, staging)
            else:
                model.save_pretrained(staging)
                processor.save_pretrained(staging)
                save_predictions(evaluations, staging)
            texts = (record.text for job in members for record in job.splits.get_records("train"))
            save_text_hashes(staging, run.inherited_hashes | hash_texts(texts))
            write_json(staging / LOG_FILE, log)
            write_json(staging / METRICS_FILE, metrics)
            (staging / "README.md").write_text(render_model_card(staging), encoding="utf-8")
    wait_for_all_processes()


def _copy_model_files(source: Path, destination: Path) -> None:
    ignore = shutil.ignore_patterns(MATCH_COUNTS_FILE, f"*{PARTIAL_SUFFIX}", ".*")
    shutil.copytree(source, destination, ignore=ignore, dirs_exist_ok=True)


def _collect_member_results(
    members: list[TrainingJob], run: ResolvedRun
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the run's metrics and log, with those of each member and of the trial."""
    trial = members[0].trial
    directories = [get_job_directory(job, run) for job in (*members, trial) if job]
    job_metrics = [read_json(directory / METRICS_FILE) for directory in directories]
    logs = [read_json(directory / LOG_FILE) for directory in directories]
    metrics = {key: job_metrics[0][key] for key in ("labels", "training")}
    log = {"seconds": sum(entry["seconds"] for entry in logs), "steps": logs[0]["steps"]}
    if len(members) > 1:
        metrics["members"], log["members"] = job_metrics[: len(members)], logs[: len(members)]
    if trial:
        metrics["trial"], log["trial"] = job_metrics[-1], logs[-1]
    return metrics, log


def _evaluate_members(
    predictor: Predictor, members: list[TrainingJob], run: ResolvedRun, metrics: dict[str, Any]
) -> dict[str, Evaluation]:
    """Calibrate and score an ensemble or a refitted model, and add the results to `metrics`."""
    state, config, trial = PartialState(), predictor.config, members[0].trial
    evaluations = {}
    # If the model was trained on the hold-out, the jobs that were not predict it instead.
    is_out_of_fold = members[0].splits is not run.splits
    if is_out_of_fold:
        jobs, seen, folds = [trial] if trial else members, list[Record](), []
        for job in jobs:
            folds.append(subtract_records(job.splits.get_records("validation"), seen))
            seen += folds[-1]
        paths = (get_job_directory(job, run) for job in compress(jobs, folds))
        predictors = (load_predictor(path, state.device, "float32") for path in paths)
        folds = list(filter(None, folds))
        evaluations["validation"] = Evaluation.from_folds(config, predictors, folds, state)
        metrics["data"] = run.data.split(0).remove_split("validation").get_sizes()
        metrics["data"]["validation"] = {"texts": len(seen), "aspects": len(collect_aspects(seen))}
    else:
        metrics["data"] = run.splits.get_sizes()
        if records := run.splits.get_records("validation"):
            evaluations["validation"] = Evaluation.from_predictor(predictor, records, state)
    if validation := evaluations.get("validation"):
        config.temperature = fit_temperature(validation.logits, validation.gold)
    metrics["temperature"] = config.temperature
    if records := run.splits.get_records("test"):
        evaluations["test"] = Evaluation.from_predictor(predictor, records, state)
    for split, evaluation in evaluations.items():
        metrics[split] = evaluation.compute_metrics_with_intervals()
    if is_out_of_fold:
        metrics["validation"]["is_stand_in"] = True
    return evaluations


def _add_baseline_metrics(metrics: dict[str, Any], scored: ScoredSplits, run: ResolvedRun) -> None:
    """Add the starting model's scores on the same records, as each split's `baseline`."""
    predictor = load_base_predictor(run.recipe) if scored else None
    if predictor is None:
        return
    for split, (records, counts) in scored.items():
        if label := find_unknown_label(predictor.config, collect_aspects(records)):
            logger.info("The starting model lacks the label %s, and is not scored.", quote(label))
            return
        baseline = Evaluation.from_predictor(predictor, records, PartialState())
        metrics[split]["baseline"] = compare_with_baseline(counts, baseline.count_matches())
