import io
import json
from pathlib import Path

import pytest
import torch
from helpers import (
    ALL_PARTS,
    PIZZA,
    quads,
    read_json,
    read_lines,
    run_python,
    sample,
    scores_of,
    write_lines,
)

import absa_hf
from absa_hf.cli.commands import sweep
from absa_hf.data.options import DataOptions
from absa_hf.data.run_data import read_run_data
from absa_hf.data.text_hashes import hash_texts, load_text_hashes
from absa_hf.experiments import training_job
from absa_hf.hub.loading import load_model


@pytest.fixture(scope="module")
def terms(quick, tmp_path_factory):
    file = write_lines(tmp_path_factory.mktemp("terms") / "terms.jsonl", sample(40))
    return quick | {"train_file": file, "max_steps": 2}


@pytest.fixture(scope="module")
def ensemble_recipe(quick):
    return quick | {"ensemble_size": 2, "lora_rank": 2, "max_train_texts": 40}


@pytest.fixture(scope="module")
def ensemble(ensemble_recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ensemble") / "model"
    absa_hf.train(ensemble_recipe, output_dir=directory)
    return directory


def test_an_ensemble_is_the_mean_of_runs_with_its_seeds(terms, tmp_path):
    recipe = terms | ALL_PARTS | {"lora_rank": 2, "layout": "inline"}
    combined = absa_hf.train(
        recipe, output_dir=tmp_path / "0", ensemble_size=2, ensemble_over="seeds"
    )
    singles = [absa_hf.train(recipe, output_dir=tmp_path / f"{s}", seed=s) for s in (42, 43)]
    assert [member["test"] for member in combined["members"]] == [run["test"] for run in singles]
    loaded = [load_model(str(tmp_path / name)) for name in ("0", "42", "43")]
    batch = loaded[0][1](PIZZA)
    together, first, second = (model(**batch).logits for model, _ in loaded)
    assert (first - second).abs().max() > 0.01
    torch.testing.assert_close(together, (first + second) / 2, atol=1e-4, rtol=0)
    assert "is_stand_in" not in combined["validation"]


def test_folds_hold_out_other_texts_and_have_the_same_categories(quick, tmp_path, monkeypatch):
    rows = [row for row in quads() if row["aspects"]][:60]
    for index, row in enumerate(rows):
        row["aspects"][0]["category"] = f"rare {index}"
    file = write_lines(tmp_path / "rare.jsonl", rows)
    options = DataOptions(train_file=file, validation_fraction=0.25)
    folds = [read_run_data(options, 0).split(0.25, fold) for fold in range(4)]
    held = [[record.text for record in fold.get_records("validation")] for fold in folds]
    texts = sorted(row["text"] for row in rows)
    assert sorted(text for fold_texts in held for text in fold_texts) == texts
    for fold, fold_texts in zip(folds, held, strict=True):
        assert {record.text for record in fold.get_records("train")} == set(texts) - set(fold_texts)

    recipe = quick | {"train_file": file, "validation_fraction": 0.4, "ensemble_size": 3}
    # The third fold repeats the first, and the data can be read only once.
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(file).read_bytes())))
    recipe |= {"train_file": "-", "score_test": False, "max_steps": 1}
    metrics = absa_hf.train(recipe, output_dir=tmp_path / "m")
    assert "rare 0" in read_json(tmp_path / "m" / "config.json")["annotation"]["categories"]
    assert metrics["data"]["train"]["texts"] == 60
    predictions = read_lines((tmp_path / "m" / "validation_predictions.jsonl").read_text())
    assert len({row["text"] for row in predictions}) == len(predictions) == 48
    assert metrics["validation"]["is_stand_in"]
    assert load_text_hashes(tmp_path / "m") == hash_texts(texts)
    assert not any("source_annotation" in row for row in predictions)
    parts = [member["validation"] for member in metrics["members"][:2]]
    correct_count = sum(part["accuracy"] * part["count"] for part in parts)
    assert metrics["validation"]["accuracy"] * metrics["validation"]["count"] == pytest.approx(
        correct_count
    )


def test_refit_trains_on_every_text_with_the_trials_temperature(terms, tmp_path, absa):
    recipe = terms | {"num_train_epochs": 2, "max_steps": -1, "score_test": False}
    trial = absa_hf.train(recipe, output_dir=tmp_path / "trial")
    refit = absa_hf.train(recipe, output_dir=tmp_path / "refit", refit=True)
    epochs = 2 * trial["training"]["kept_step"] / trial["training"]["steps"]
    absa_hf.train(
        recipe, output_dir=tmp_path / "all", validation_fraction=0, num_train_epochs=epochs
    )
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("refit", "all")]
    assert weights[0] == weights[1]
    assert refit["data"]["train"]["texts"] == 40
    assert refit["validation"]["accuracy"] == trial["validation"]["accuracy"]
    assert read_json(tmp_path / "refit" / "config.json")["temperature"] == trial["temperature"] != 1
    assert "scores of the trial" in absa("train", tmp_path / "refit" / "recipe.json").out


def test_a_refit_is_described_as_it_was_trained(terms, tmp_path, absa):
    keys = {"max_steps": 3, "track_test": True, "cross_validation_folds": 2}
    directory = tmp_path / "m"
    metrics = absa_hf.train(terms | keys, output_dir=directory, refit=True, report_to="tensorboard")
    assert metrics["trial"]["test_by_epoch"]
    assert metrics["cross_validation"]["count"] == metrics["data"]["train"]["aspects"]
    assert {path.name for path in (directory / "runs").iterdir()} == {"trial", "member-1"}
    card = (directory / "README.md").read_text()
    assert f"`num_train_epochs` | `{round(metrics['training']['epochs'], 2)}`" in card
    assert "max_steps" not in card and "come from the trial" in card
    absa("report", directory, "--output", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert "predictions of the trial" in page and "selected the number of epochs" in page


def test_an_unscored_ensemble_gets_an_applicable_hint(terms, tmp_path, absa):
    recipe = terms | {"validation_fraction": None, "ensemble_size": 2, "refit": True}
    (tmp_path / "r.json").write_text(json.dumps(recipe | {"dataset_name": None}))
    result = absa("train", tmp_path / "r.json", "--output_dir", tmp_path / "m")
    assert "2 members" in result.out and "Set validation_fraction" in result.out
    assert "refit has nothing to add" in result.err


def test_a_sweep_does_not_compare_out_of_fold_scores(terms, tmp_path, absa, monkeypatch):
    monkeypatch.setattr(sweep, "train_in_subprocess", lambda recipe: not absa_hf.train(recipe))
    plan = {
        "recipe": terms | {"score_test": False},
        "grid": {"ensemble_size": [1, 2]},
        "seeds": [1, 2],
        "baseline": "ensemble_size=1",
    }
    (tmp_path / "sweep.json").write_text(json.dumps(plan))
    result = absa("sweep", tmp_path / "sweep.json", "--output_dir", tmp_path / "out")
    single, ensemble = (line for line in result.out.splitlines() if "| 1, 2 |" in line)
    assert "†" in ensemble and "†" not in single and "p =" not in ensemble
    assert "2 or more apart" in result.err


def test_a_stopped_ensemble_resumes_to_the_same_weights(
    ensemble_recipe, ensemble, tmp_path, monkeypatch
):
    recipe, trained, create_trainer = ensemble_recipe, [], training_job.create_trainer

    def stop_once(recipe, settings, *others):
        trained.append(settings["seed"])
        if trained == [42, 43]:
            raise KeyboardInterrupt
        return create_trainer(recipe, settings, *others)

    monkeypatch.setattr(training_job, "create_trainer", stop_once)
    with pytest.raises(KeyboardInterrupt):
        absa_hf.train(recipe, output_dir=tmp_path)
    with pytest.raises(absa_hf.AbsaError, match="ensemble_size 2, not 3"):
        absa_hf.train(recipe, output_dir=tmp_path, ensemble_size=3)
    absa_hf.train(tmp_path / "recipe.json")
    assert trained == [42, 43, 43]
    assert not (tmp_path / "checkpoints").exists()
    weights = [(directory / "model.safetensors").read_bytes() for directory in (tmp_path, ensemble)]
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cross_validation_folds": 2}, "combined with cross_validation_folds"),
        ({"teacher": "m"}, "combined with teacher"),
        ({"refit": True, "lr_scheduler_type": "reduce_lr_on_plateau"}, "a refit has no validation"),
        ({"lora_rank": 2, "lora_target_modules": ["nothing"]}, "lora_target_modules"),
    ],
)
def test_a_rejected_ensemble_leaves_no_directory(keys, cause, terms, tmp_path):
    with pytest.raises(absa_hf.AbsaError, match=cause):
        absa_hf.train(terms | keys, output_dir=tmp_path / "m", ensemble_size=2)
    assert not (tmp_path / "m").exists()


def test_an_ensemble_works_wherever_a_model_does(ensemble, terms, absa, tmp_path):
    saved = read_json(ensemble / "metrics.json")["test"]
    assert absa_hf.evaluate(ensemble, "sample")["loss"] == pytest.approx(saved["loss"], abs=1e-5)
    assert "It averages 2 models" in (ensemble / "README.md").read_text()
    assert "pizza" in absa("explain", ensemble, "--text", PIZZA["text"], "--aspect", "pizza").out
    absa("report", ensemble, "--output", tmp_path / "run.html")
    absa("export", ensemble, "--output", tmp_path / "int8", "--int8")
    assert read_json(tmp_path / "int8" / "export.json")["largest_score_gap"] < 0.1
    exact = scores_of([absa_hf.load(ensemble)(PIZZA)])
    rounded = scores_of([absa_hf.load(ensemble, dtype="bfloat16")(PIZZA)])
    assert 0 < (exact - rounded).abs().max() < 0.05
    absa_hf.train(terms, output_dir=tmp_path / "student", teacher=ensemble)
    absa_hf.train(terms, output_dir=tmp_path / "next", model_name_or_path=ensemble)
    assert read_json(tmp_path / "next" / "config.json")["architectures"] == ["AbsaModel"]


def test_an_ensemble_loads_without_the_package(ensemble, tmp_path):
    script = f"""
import sys; sys.modules["absa_hf"] = None
from transformers import pipeline
absa = pipeline("absa", model={str(ensemble)!r}, trust_remote_code=True)
print(absa({PIZZA!r})["aspects"][0]["score"])
"""
    printed = run_python("-c", script, env={"HF_MODULES_CACHE": str(tmp_path)}, cwd=tmp_path).stdout
    assert float(printed) == pytest.approx(absa_hf.load(ensemble)(PIZZA)["aspects"][0]["score"])
