import json
import statistics

import pytest
from helpers import ROOT, read_json, write_lines
from scipy import stats

import absa_hf
from absa_hf.cli.commands import sweep as command
from absa_hf.experiments.sweeps.plan import read_sweep
from absa_hf.experiments.sweeps.results import collect_results
from absa_hf.utils.metric_names import HEADLINE_METRICS


def save_sweep(directory, **sweep):
    (directory / "sweep.json").write_text(
        json.dumps({"output_dir": str(directory / "out"), **sweep})
    )
    return directory / "sweep.json"


@pytest.mark.parametrize("path", sorted(ROOT.glob("recipes/sweeps/*.json")), ids=lambda p: p.stem)
def test_shipped_sweeps_are_valid(path):
    sweep = read_sweep(path)
    directories = [
        recipe.run.output_dir for trial in sweep.trials for recipe in trial.recipes.values()
    ]
    assert len(set(directories)) == len(directories) > 1


def test_a_sweep_survives_a_failure_and_skips_what_is_finished(absa, quick, tmp_path, monkeypatch):
    rates, train_in_subprocess = [1e30, 0.0, 0.01], command.train_in_subprocess

    def train(recipe):  # A subprocess takes seconds to start, so only the failing run gets one.
        is_failing = recipe["learning_rate"] == 1e30
        return train_in_subprocess(recipe) if is_failing else not absa_hf.train(recipe)

    monkeypatch.setattr(command, "train_in_subprocess", train)
    path = save_sweep(
        tmp_path,
        recipe=quick | {"num_train_epochs": 2},
        grid={"learning_rate": rates},
        baseline="learning_rate=0.0",
        keep_weights=False,
    )
    result = absa("sweep", path, status=2)
    assert "1 run(s) failed" in result.error and "42 failed" in result.out
    out = tmp_path / "out"
    diverged, *rows = read_json(out / "results.json")["rows"]
    assert not diverged["seeds"] and "McNemar" in rows[1]["against_baseline"]["test"]
    [selected] = [row for row in rows if row["selected"]]
    assert selected is max(rows, key=lambda row: row["validation"]["accuracy"]["mean"])
    assert (out / "learning_rate.png").exists() and not list(out.rglob("*.safetensors"))
    assert result.out == (out / "results.md").read_text(encoding="utf-8")

    retried = []
    monkeypatch.setattr(command, "train_in_subprocess", lambda recipe: retried.append(recipe) or 1)
    assert absa("sweep", path, status=2).out == result.out
    assert [recipe["learning_rate"] for recipe in retried] == [1e30]


def test_results_of_changed_settings_are_not_reused(absa, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "train_in_subprocess", lambda recipe: not absa_hf.train(recipe))
    absa("sweep", save_sweep(tmp_path, recipe=quick | {"score_test": False}))
    assert not list(tmp_path.rglob("test_predictions.jsonl"))
    result = absa("sweep", save_sweep(tmp_path, recipe=quick | {"focal_gamma": 1}), status=2)
    assert "focal_gamma" in result.error and "42 failed" in result.out


def collect_mock_results(tmp_path, quick, scores, metric="accuracy"):
    """Write the files of finished runs: for each variant, each prediction's correctness by seed."""
    seeds = list(range(len(scores["a"])))
    variants = {name: {} for name in scores}
    config = {"variants": variants, "seeds": seeds, "baseline": "a", "select_by": metric}
    sweep = read_sweep(save_sweep(tmp_path, recipe=quick, **config))
    directories = []
    for trial in sweep.trials:
        for seed, correctness in enumerate(scores[trial.name]):
            directory = trial.get_run_directory(seed)
            directory.mkdir(parents=True)
            accuracy = statistics.mean(correctness)
            metrics = {"validation": {metric: 1 - accuracy}, "test": {metric: accuracy}}
            (directory / "metrics.json").write_text(json.dumps(metrics))
            aspects = [
                {"term": "t", "label": is_correct, "gold_label": 1} for is_correct in correctness
            ]
            write_lines(directory / "test_predictions.jsonl", [{"text": "t", "aspects": aspects}])
            directories.append(directory)
    return collect_results(sweep, directories, {})["rows"]


def test_means_selection_and_the_t_test_by_hand(quick, tmp_path):
    a, b = collect_mock_results(
        tmp_path, quick, {"a": [[0, 0], [0, 0], [1, 0]], "b": [[1, 0], [1, 1], [1, 1]]}
    )
    assert a["selected"] and not b["selected"]  # Although b is better on test.
    assert (b["test"]["accuracy"]["mean"], b["test"]["accuracy"]["std"]) == pytest.approx(
        (5 / 6, (1 / 12) ** 0.5)
    )
    # The differences 0.5, 1 and 0.5 have mean 2/3 and standard error 1/6.
    assert b["against_baseline"]["p"] == pytest.approx(2 * stats.t.sf(4, df=2))


@pytest.mark.parametrize("metric", HEADLINE_METRICS)
def test_selection_by_any_headline_metric(metric, quick, tmp_path):
    rows = collect_mock_results(tmp_path, quick, {"a": [[1, 1]], "b": [[1, 0]]}, metric)
    assert [row["selected"] for row in rows] == [False, True]


def test_p_values_are_adjusted_for_the_number_of_rows(quick, tmp_path):
    scores = {"a": [[0] * 6], "b": [[1] * 6], "c": [[0] * 6]}
    _, b, c = (row.get("against_baseline") for row in collect_mock_results(tmp_path, quick, scores))
    assert (b["p"], b["p_adjusted"], c["p_adjusted"]) == pytest.approx((2 / 64, 4 / 64, 1))


def test_mcnemar_by_hand(quick, tmp_path):
    _, b = collect_mock_results(
        tmp_path, quick, {"a": [[0, 0, 0, 0, 1, 1, 0]], "b": [[1, 1, 1, 1, 0, 1, 0]]}
    )
    assert b["against_baseline"]["p"] == pytest.approx(2 * (1 + 5) / 2**5)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"seed": [1]}, "'seeds'"),
        ({"grid": {"fgm_epsilom": [1]}}, "'fgm_epsilon'"),
        ({"grid": {"fgm_epsilon": 1}}, "list"),
        ({"grid": {"fgm_epsilon": [1, 1]}}, "twice"),
        ({"grid": {"fgm_epsilon": []}}, "0 runs"),
        ({"select_by": "f1"}, "triplet_f1"),
        ({"baseline": "other"}, "'base'"),
    ],
)
def test_a_bad_sweep_fails_before_any_run(sweep, message, absa, quick, tmp_path):
    assert message in absa("sweep", save_sweep(tmp_path, recipe=quick, **sweep), status=2).error
    assert not (tmp_path / "out").exists()
