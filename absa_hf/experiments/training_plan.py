"""A run as a list of jobs, each of which trains one model."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..data.holdout import split_folds, subtract_records
from ..data.splits import Splits
from ..data.text_hashes import exclude_trained_texts
from .resolved_run import ResolvedRun

logger = logging.getLogger(__name__)

FOLD_SETTINGS = {
    "report_to": "none",
    "eval_strategy": "no",
    "save_strategy": "no",
    "metric_for_best_model": None,
}
_REFIT_SETTINGS = {"early_stopping_patience": None, "metric_for_best_model": None, "max_steps": -1}


@dataclass
class TrainingJob:
    """One model to train.

    Attributes:
        role: "model" is the run's only model, and a "member" is part of an ensemble or is refitted.
            A "trial" finds the epochs for a refit, and a "fold" is tested on a part of the data.
        settings: Training arguments that override the recipe's.
        trial: The job whose selected checkpoint determines this job's epochs.
    """

    role: Literal["model", "member", "trial", "fold"]
    splits: Splits
    index: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    trial: "TrainingJob | None" = None

    @property
    def name(self) -> str:
        return self.role if self.index is None else f"{self.role}-{self.index + 1}"


def plan_training(run: ResolvedRun) -> list[TrainingJob]:
    """Return the run's jobs, in order."""
    options, splits = run.recipe.run, run.splits
    jobs, trial = [], None
    if options.refit and splits.holdout:
        trial = TrainingJob("trial", splits if options.track_test else splits.remove_split("test"))
        splits = run.data.split(0).remove_split("validation")
        jobs.append(trial)
    elif options.refit:
        logger.info("No training text is held out, so refit has nothing to add.")
    if trial or options.ensemble_size > 1:
        seed = run.recipe.to_dict()["seed"]
        for index, member_splits in enumerate(_split_members(run, splits)):
            settings = (_REFIT_SETTINGS if trial else {}) | {"seed": (seed + index) % 2**32}
            jobs.append(TrainingJob("member", member_splits, index, settings, trial))
    else:
        jobs.append(TrainingJob("model", splits))
    return jobs + _plan_folds(run, splits)


def _split_members(run: ResolvedRun, splits: Splits) -> list[Splits]:
    """Return each member's splits: different hold-outs if possible, or else `splits` for all."""
    size = run.recipe.run.ensemble_size
    if run.recipe.run.ensemble_over == "folds" and splits.holdout:
        fraction = run.data.resolve_holdout_fraction(run.recipe.data.validation_fraction)
        folds = [run.data.split(fraction, index) for index in range(size)]
        # A fraction above 0.5 has only one fold, and trained texts may leave a fold empty.
        if all(fold.holdout for fold in folds) and folds[0].holdout != folds[1].holdout:
            return folds
    return [splits] * size


def _plan_folds(run: ResolvedRun, splits: Splits) -> list[TrainingJob]:
    if not (fold_count := run.recipe.data.cross_validation_folds):
        return []
    train = splits.corpora["train"]
    unseen = exclude_trained_texts(train.records, run.inherited_hashes)
    jobs = []
    for index, fold in enumerate(split_folds(unseen, fold_count, "cross_validation_folds")):
        corpora = {
            "train": replace(train, records=subtract_records(train.records, fold)),
            "test": replace(train, records=fold),
        }
        jobs.append(TrainingJob("fold", Splits(corpora, splits.labels, []), index, FOLD_SETTINGS))
    if count := len(train.records) - len(unseen):
        logger.warning(
            "Cross-validation scores %d text(s), and not the %d that the starting model was "
            "already trained on.",
            *(len(unseen), count),
        )
    return jobs
