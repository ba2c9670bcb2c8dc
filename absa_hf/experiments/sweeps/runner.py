"""Running a sweep. A failed run does not stop the others."""

import logging
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...core.errors import AbsaError
from ..run import is_finished
from .plan import Sweep
from .results import collect_results
from .table import write_results

logger = logging.getLogger(__name__)


def run_sweep(sweep: Sweep, train: Callable[[dict[str, Any]], int]) -> dict[str, Any]:
    """Run the unfinished recipes through `train`, which returns an exit status."""
    _warn_about_shared_members(sweep)
    # Ordered by seed, so that an interrupted sweep has a result in every row.
    runs = [(trial, seed) for seed in sweep.config.seeds for trial in sweep.trials]
    failures: dict[Path, str] = {}
    finished: set[Path] = set()
    for trial, seed in runs:
        try:
            if is_finished(trial.recipes[seed]):
                finished.add(trial.get_run_directory(seed))
        except AbsaError as error:
            failures[trial.get_run_directory(seed)] = str(error)
    logger.info("%d of %d runs are finished.", len(finished), len(runs))

    for position, (trial, seed) in enumerate(runs, 1):
        directory = trial.get_run_directory(seed)
        if directory not in finished and directory not in failures:
            description = f"{trial.name} on {trial.data}, seed {seed}"
            logger.info("Run %d of %d: %s", position, len(runs), description)
            if status := train(trial.recipes[seed].overrides):
                failures[directory] = f"training ended with status {status}"
            else:
                finished.add(directory)
            write_results(sweep, collect_results(sweep, finished, failures))
        if directory in finished and not sweep.config.keep_weights:
            (directory / "model.safetensors").unlink(missing_ok=True)
    results = collect_results(sweep, finished, failures)
    write_results(sweep, results)
    if finished and not any(row["selected"] for row in results["rows"]):
        logger.warning(
            "No row is selected: no run has select_by=%r on validation data.", results["select_by"]
        )
    return results


def _warn_about_shared_members(sweep: Sweep) -> None:
    seeds = sorted(sweep.config.seeds)
    ensemble_size = max(trial.recipes[seeds[0]].run.ensemble_size for trial in sweep.trials)
    if any(second - first < ensemble_size for first, second in pairwise(seeds)):
        logger.warning(
            "An ensemble's members use consecutive seeds, so the runs with seeds=%s share members "
            "and vary less than independent runs. Choose seeds that are %d or more apart.",
            seeds,
            ensemble_size,
        )
