"""A sweep's results: means over seeds, selection on validation, and paired tests."""

from collections.abc import Collection
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from scipy import stats

from ...evaluation.prediction_files import read_saved_predictions
from ...utils.atomic_io import read_json
from ...utils.metric_names import HEADLINE_METRICS
from .plan import Sweep, Trial

# A row of results.json.
ResultRow = dict[str, Any]


def collect_results(
    sweep: Sweep, finished: Collection[Path], failures: dict[Path, str]
) -> dict[str, Any]:
    """Return the content of results.json. `finished` and `failures` hold run directories."""
    metric, baseline_name = sweep.config.select_by, sweep.config.baseline
    rows = [_summarize_trial(trial, finished, failures) for trial in sweep.trials]
    for data in {trial.data for trial in sweep.trials}:
        peers = [pair for pair in zip(sweep.trials, rows, strict=True) if pair[0].data == data]
        if scored := [row for _, row in peers if metric in row["validation"]]:
            max(scored, key=lambda row: row["validation"][metric]["mean"])["selected"] = True
        baseline = next((pair for pair in peers if pair[0].name == baseline_name), None)
        for trial, row in peers:
            if baseline and trial.name != baseline_name:
                row["against_baseline"] = _compare_trials([(trial, row), baseline], metric)
    _adjust_p_values([row["against_baseline"] for row in rows if row.get("against_baseline")])
    return {"select_by": metric, "baseline": baseline_name, "rows": rows}


def _summarize_trial(
    trial: Trial, finished: Collection[Path], failures: dict[Path, str]
) -> ResultRow:
    paths = {seed: trial.get_run_directory(seed) for seed in trial.recipes}
    seeds = [seed for seed, path in paths.items() if path in finished]
    runs = [read_json(paths[seed] / "metrics.json") for seed in seeds]
    return {
        "name": trial.name,
        "data": trial.data,
        "variant": trial.variant,
        "point": trial.point,
        "seeds": seeds,
        "failures": {seed: failures[path] for seed, path in paths.items() if path in failures},
        "selected": False,
        "is_stand_in": any(run.get("validation", {}).get("is_stand_in") for run in runs),
        "validation": _aggregate_metrics([run.get("validation", {}) for run in runs]),
        "test": _aggregate_metrics([run.get("test", {}) for run in runs]),
    }


def _aggregate_metrics(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Return each metric's mean, sample standard deviation and values by seed."""
    summary = {}
    for metric in HEADLINE_METRICS:
        if values := [run[metric] for run in runs if metric in run]:
            deviation = stdev(values) if len(values) > 1 else None
            summary[metric] = {"mean": mean(values), "std": deviation, "values": values}
    return summary


def _compare_trials(pair: list[tuple[Trial, ResultRow]], metric: str) -> dict[str, Any] | None:
    """Test a trial against the baseline: over seeds if there are several, else over aspects."""
    trials, rows = zip(*pair, strict=True)
    split = "test" if all(metric in row["test"] for row in rows) else "validation"
    seeds = [seed for seed in rows[0]["seeds"] if seed in rows[1]["seeds"]]
    if not seeds or not all(metric in row[split] for row in rows):
        return None
    # Validation metrics of single members, or from before a refit, do not describe the saved model.
    if split == "validation" and len({_get_validation_setup(*item) for item in pair}) > 1:
        return None
    values, baseline_values = (
        [row[split][metric]["values"][row["seeds"].index(seed)] for seed in seeds] for row in rows
    )
    result = {"split": split, "difference": mean(values) - mean(baseline_values)}
    if len(seeds) > 1:
        is_equal = values == baseline_values
        p_value = 1 if is_equal else stats.ttest_rel(values, baseline_values).pvalue
        return result | {"test": "paired t-test over seeds", "p": float(p_value)}
    correct, baseline_correct = (_read_correctness(trial, seeds[0], split) for trial in trials)
    if metric != "accuracy" or correct.keys() != baseline_correct.keys():
        return result | {"test": None, "p": None}
    discordant = [correct[key] for key in correct if correct[key] != baseline_correct[key]]
    p_value = stats.binomtest(sum(discordant), len(discordant)).pvalue if discordant else 1
    return result | {"test": "McNemar's exact test, blind to seed noise", "p": float(p_value)}


def _adjust_p_values(comparisons: list[dict[str, Any]]) -> None:
    """Add Benjamini-Hochberg p-values: among many rows, some have p < 0.05 by chance."""
    tested = [comparison for comparison in comparisons if comparison["p"] is not None]
    adjusted = stats.false_discovery_control([comparison["p"] for comparison in tested])
    for comparison, p_value in zip(tested, adjusted.reshape(-1), strict=True):
        comparison["p_adjusted"] = float(p_value)


def _get_validation_setup(trial: Trial, row: ResultRow) -> tuple[int, bool] | None:
    run = next(iter(trial.recipes.values())).run
    return (run.ensemble_size, run.refit) if row["is_stand_in"] else None


def _read_correctness(trial: Trial, seed: int, split: str) -> dict[tuple[int, str, int], bool]:
    records = read_saved_predictions(trial.get_run_directory(seed), split)
    return {
        (record_index, record.text, aspect_index): aspect.label == aspect.gold
        for record_index, record in enumerate(records)
        for aspect_index, aspect in enumerate(record.aspects_or_empty)
    }
