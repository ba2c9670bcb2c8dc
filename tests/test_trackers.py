"""Trackers and extras: the how-to runs, and a missing package is reported first."""

import json
import re
import shlex
import sys

import pytest
from helpers import ROOT, read_json


def test_the_mlflow_how_to_logs_a_run(absa, quick, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "how-to" / "track-runs.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    recipe = quick | {"max_steps": 1, "max_train_texts": 20, "hub_token": "hf_secret"}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    for command, *argv in map(shlex.split, blocks["sh"].splitlines()):
        if command == "export":
            monkeypatch.setenv(*argv[0].split("="))
        else:
            absa(*argv)
    namespace = {}
    exec(blocks["python"], namespace)

    [run] = namespace["runs"].to_dict("records")
    metrics = read_json(tmp_path / "my-model" / "metrics.json")
    assert (run["tags.mlflow.runName"], run["status"]) == ("baseline", "FINISHED")
    assert run["metrics.test_accuracy"] == pytest.approx(metrics["test"]["accuracy"])
    assert run["params.max_steps"] == "1" and "hf_secret" not in str(run)


@pytest.mark.parametrize(
    ("module", "command", "message"),
    [
        (
            "mlflow",
            "train --model_name_or_path ./absent --dataset_name sample --output_dir out "
            "--report_to mlflow",
            "report_to='mlflow' is not an installed tracker",
        ),
        ("uvicorn", "serve ./absent", "install the serve extra"),
        ("onnxscript", "export ./absent --output out --data sample", "install the onnx extra"),
    ],
    ids=["train", "serve", "export"],
)
def test_a_missing_package_is_reported_before_the_model_loads(
    module, command, message, absa, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    assert message in absa(*command.split(), status=2).error
    assert not list(tmp_path.iterdir())
