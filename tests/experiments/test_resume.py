"""A run that is interrupted anywhere ends as an uninterrupted one does."""

import errno
import json
import pathlib
import signal

import pytest
import torch
import transformers.trainer
from filelock import FileLock
from helpers import read_json, run_python, sample, write_lines
from transformers import TrainerState

import absa_hf.experiments.training_job
from absa_hf import AbsaError, AbsaTrainer
from absa_hf.experiments.run_directory import RunDirectory


class Interrupt(BaseException):
    """Simulates a kill: nothing in the product catches it."""


@pytest.fixture(scope="module")
def recipe(quick):
    # Dropout is on, saves fall inside epochs, and the run stops early on its validation loss.
    return quick | {
        "max_train_texts": 40,
        "score_test": False,
        "extract_aspects": False,
        "validation_fraction": 0.3,
        "num_train_epochs": 20,
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "eval_steps": 3,
        "learning_rate": 3e-2,
        "fgm_epsilon": 0.01,
        "join_share": 0.5,
        "metric_for_best_model": "loss",
        "early_stopping_patience": 3,
    }


@pytest.fixture(scope="module")
def reference_run(recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reference_run") / "model"
    training = absa_hf.train(recipe, output_dir=directory)["training"]
    assert training["steps"] == training["kept_step"] + 9 and training["epochs"] < 20
    return directory


def assert_same_run(directory, reference_run):
    assert {path.name for path in directory.iterdir()} == {
        path.name for path in reference_run.iterdir()
    }
    for name in (
        "model.safetensors",
        "config.json",
        "metrics.json",
        "validation_predictions.jsonl",
    ):
        assert (directory / name).read_bytes() == (reference_run / name).read_bytes()


def fail_on_call(monkeypatch, owner, name, call, error=Interrupt):
    original, calls = getattr(owner, name), []

    def fail(*args, **kwargs):
        calls.append(None)
        if len(calls) == call:
            raise error
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, fail)


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (pathlib.Path, "replace", 1),
        (AbsaTrainer, "training_step", 15),
        (TrainerState, "save_to_json", 4),
        (transformers.trainer, "rotate_checkpoints", 5),
        (AbsaTrainer, "calibrate", 1),
        (pathlib.Path, "replace", 25),
        (RunDirectory, "remove_checkpoints", 1),
    ],
)
def test_an_interrupted_run_resumes(
    owner, name, call, recipe, reference_run, tmp_path, monkeypatch
):
    fail_on_call(monkeypatch, owner, name, call)
    with pytest.raises(Interrupt):
        absa_hf.train(recipe, output_dir=tmp_path)
    assert len(list(tmp_path.glob("checkpoints/checkpoint-*"))) <= 3
    absa_hf.train(recipe, output_dir=tmp_path)
    assert_same_run(tmp_path, reference_run)


KILLED_IN_MID_SAVE = """
import os, pathlib, signal, sys
from transformers import TrainerState
from absa_hf.cli.main import main

save = TrainerState.save_to_json
def save_half(state, path):
    save(state, path)
    if state.global_step == 9:
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)
TrainerState.save_to_json = save_half
main(sys.argv[1:])
"""


def test_sigkill_in_mid_save(absa, recipe, reference_run, tmp_path):
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    command = ["train", tmp_path / "recipe.json", "--output_dir", tmp_path / "model"]
    killed = run_python("-c", KILLED_IN_MID_SAVE, *command, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert "not finished" in absa("evaluate", tmp_path / "model", "sample", status=2).error
    assert "checkpoint-6" in absa(*command).err
    assert_same_run(tmp_path / "model", reference_run)


def test_a_finished_run_is_unchanged(recipe, reference_run):
    def get_timestamps():
        return {path: path.stat().st_mtime_ns for path in reference_run.iterdir()}

    before = get_timestamps()
    assert absa_hf.train(recipe, output_dir=reference_run) == read_json(
        reference_run / "metrics.json"
    )
    absa_hf.train(reference_run / "recipe.json")
    with pytest.raises(AbsaError, match="seed 42, not 1"):
        absa_hf.train(recipe, output_dir=reference_run, seed=1)
    assert get_timestamps() == before


def test_a_changed_recipe_or_data_set_is_not_resumed(recipe, tmp_path, monkeypatch):
    records = sample(30)
    recipe = recipe | {"train_file": write_lines(tmp_path / "data.jsonl", records)}
    fail_on_call(monkeypatch, AbsaTrainer, "training_step", 9)
    with pytest.raises(Interrupt):
        absa_hf.train(recipe, output_dir=tmp_path / "model")
    with pytest.raises(AbsaError, match="focal_gamma"):
        absa_hf.train(recipe, output_dir=tmp_path / "model", focal_gamma=1)
    with (
        FileLock(tmp_path / "model/checkpoints/lock"),
        pytest.raises(AbsaError, match="another proc"),
    ):
        absa_hf.train(recipe, output_dir=tmp_path / "model")
    records[0]["aspects"][0]["label"] = "neutral"
    write_lines(tmp_path / "data.jsonl", records)
    with pytest.raises(AbsaError, match="other data"):
        absa_hf.train(recipe, output_dir=tmp_path / "model")


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [(torch, "save", 4), (absa_hf.experiments.training_job, "write_records", 1)],
)
def test_a_full_disk_is_a_clear_error(
    owner, name, call, recipe, reference_run, tmp_path, monkeypatch
):
    fail_on_call(monkeypatch, owner, name, call, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(AbsaError, match=r"No space left.*resumes"):
        absa_hf.train(recipe, output_dir=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"run.json", "recipe.json", "checkpoints"}
    absa_hf.train(recipe, output_dir=tmp_path)
    assert_same_run(tmp_path, reference_run)


def test_a_diverged_run_leaves_no_model(recipe, tmp_path):
    with pytest.raises(AbsaError, match="not finite"):
        absa_hf.train(recipe, output_dir=tmp_path, learning_rate=1e30, warmup_steps=0)
    assert not (tmp_path / "config.json").exists() and not (tmp_path / "metrics.json").exists()


def test_an_interrupted_lora_run_resumes(recipe, tmp_path, monkeypatch):
    recipe = recipe | {"lora_rank": 2, "num_train_epochs": 1}
    absa_hf.train(recipe, output_dir=tmp_path / "reference_run")
    fail_on_call(monkeypatch, AbsaTrainer, "training_step", 7)
    with pytest.raises(Interrupt):
        absa_hf.train(recipe, output_dir=tmp_path / "cut")
    absa_hf.train(recipe, output_dir=tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "reference_run")
