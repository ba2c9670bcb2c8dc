"""One run: its data, what it reports, and the directories of earlier releases."""

import json
import shutil
import subprocess
import sys
import time

import datasets
import psutil
import pytest
from helpers import FIXTURES, LABELS, needs_benchmarks, quads, read_json, sample, write_lines
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import absa_hf
from absa_hf.data.options import DataOptions
from absa_hf.data.run_data import load_splits
from absa_hf.data.splits import count_shared_texts
from absa_hf.experiments.run_manifest import RunManifest


def test_a_stopped_run_of_version_0_1_ends_as_it_would_have(tmp_path, monkeypatch):
    for name in ("inline", "stopped-run"):
        shutil.copytree(FIXTURES / "format-1" / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    released = read_json(FIXTURES / "format-1" / "stopped-run.json")
    metrics = absa_hf.train(released["recipe"])
    assert metrics["training"] == released["training"] | {"learning_rate": 0.01}
    # That version chose its temperature from steps of 2%.
    assert metrics["temperature"] == pytest.approx(released["temperature"], rel=0.02)
    assert metrics["test"]["loss"] == pytest.approx(released["test_loss"], rel=0.02)
    assert absa_hf.train(released["recipe"]) == absa_hf.train("stopped-run/recipe.json") == metrics
    with pytest.raises(absa_hf.AbsaError, match="lora_rank 0, not 2"):
        absa_hf.train(released["recipe"], lora_rank=2, learning_rate=0.01)


def test_a_run_with_other_opinions_has_other_data(quick, tmp_path):
    def create_recipe(opinion):
        aspects = [{"term": "tea", "label": "positive", "opinions": [opinion]}]
        data = write_lines(tmp_path / "d.jsonl", [{"text": "Good hot tea", "aspects": aspects}])
        return quick | {"dataset_name": None, "train_file": data, "labels": LABELS}

    absa_hf.train(create_recipe("Good"), output_dir=tmp_path / "m")
    with pytest.raises(absa_hf.AbsaError, match="other data"):
        absa_hf.train(create_recipe("hot"), output_dir=tmp_path / "m")


def test_tensorboard_keeps_its_logs_and_gets_the_test_scores(quick, tmp_path):
    metrics = absa_hf.train(
        quick, output_dir=tmp_path, report_to="tensorboard", track_test=True, max_steps=1
    )
    [logs] = (tmp_path / "runs").iterdir()
    [event] = EventAccumulator(str(logs)).Reload().Scalars("test/accuracy")
    assert event.value == pytest.approx(metrics["test"]["accuracy"])
    assert [epoch["accuracy"] for epoch in metrics["test_by_epoch"]] == [
        metrics["test"]["accuracy"]
    ]


def test_a_run_warns_if_it_is_no_better_than_the_majority_label(absa, quick, tmp_path):
    rows = [{"text": f"tea {n}", "aspects": {"tea": "neg" if n < 2 else "pos"}} for n in range(20)]
    files = {"train_file": write_lines(tmp_path / "a.jsonl", rows), "dataset_name": None}
    files["validation_file"] = write_lines(
        tmp_path / "b.jsonl", [row | {"text": row["text"] + " x"} for row in rows]
    )
    (tmp_path / "r.json").write_text(json.dumps(quick | files))
    assert (
        "no better than always"
        in absa("train", tmp_path / "r.json", "--output_dir", tmp_path / "m").err
    )


def test_a_mixture_loses_its_copies_of_validation_and_test_texts(tmp_path):
    test = absa_hf.load_records("sample", "test")
    copies = [row | {"text": row["text"].upper()} for row in (*test[:3], *sample(2))]
    options = DataOptions(
        train_file=["sample", write_lines(tmp_path / "copies.jsonl", copies)],
        validation_file=write_lines(tmp_path / "validation.jsonl", sample(1)),
    )
    splits = load_splits(options, 0)
    assert splits.corpora["train"].repair_counts == {
        "copies of validation or test texts removed": 3 + 2
    }
    assert len(splits.get_records("train")) == len(quads())


def test_a_hub_dataset_with_blank_test_labels_trains(monkeypatch):
    rows = [{"text": f"tea {n}", "span": "tea", "label": ["pos", "neg"][n % 2]} for n in range(4)]
    splits = {"train": rows, "test": [row | {"label": ""} for row in rows]}
    loaded = {name: datasets.Dataset.from_list(split) for name, split in splits.items()}
    monkeypatch.setattr(datasets, "load_dataset", lambda *key: loaded)
    assert list(load_splits(DataOptions(dataset_name="org/data"), 0).corpora) == ["train"]


@needs_benchmarks
def test_named_sets_are_pooled_with_nothing_shared():
    splits = load_splits(DataOptions(dataset_name=["semeval14-restaurant", "mams"]), 0)
    train, validation, test = map(splits.get_records, ("train", "validation", "test"))
    assert count_shared_texts(train, test) == count_shared_texts(train, validation) == 0
    assert splits.corpora["test"].aspect_count == 1120 + 1336 and len(validation) > 500 + 150


def test_a_sweeps_child_dies_with_it(quick, tmp_path):
    recipe = quick | {"num_train_epochs": 10_000, "output_dir": str(tmp_path / "out")}
    script = f"from absa_hf.cli.sweep_subprocess import *; train_in_subprocess({recipe!r})"
    parent = psutil.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL)
    try:
        while parent.poll() is None and not list(tmp_path.rglob("run.json")):
            time.sleep(0.1)
        children = parent.children()
    finally:
        parent.kill()
    psutil.wait_procs(children, timeout=5)
    alive = [c for c in children if c.is_running() and c.status() != psutil.STATUS_ZOMBIE]
    for child in alive:
        child.kill()
    assert children and not alive


def test_the_fingerprint_of_format_1_aligns_categories(tmp_path):
    (tmp_path / "d.xml").write_text(
        "<sentences><sentence><text>The Food was fine, the food cheap.</text><aspectCategories>"
        '<aspectCategory category="food" polarity="positive"/>'
        '<aspectCategory category="price" polarity="negative"/>'
        "</aspectCategories></sentence></sentences>"
    )
    splits = load_splits(DataOptions(train_file=str(tmp_path / "d.xml")), 42)
    fingerprint = RunManifest({}, format=1).compute_fingerprint(splits)
    assert fingerprint.startswith("7029fd3cfddfb057")  # As version 0.1.0 computed it.


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"anchor_weight": 0.4}, {"anchor_weight": 0.4}),
        ({"validation_fraction": 0.1}, {"anchor_weight": 0, "validation_fraction": 0.1}),
        ({"lora_rank": 2, "learning_rate": 3e-4}, {"anchor_weight": 0, "learning_rate": 3e-4}),
        ({"early_stopping_patience": 2}, {"anchor_weight": 0, "tie_margin": 0}),
    ],
)
def test_a_released_run_keeps_the_defaults_of_its_version(settings, expected):
    constant = {"keep_heads": False, "topic_head": False}
    assert RunManifest(settings, format=2).implied_settings == expected | constant
    assert RunManifest(settings).implied_settings == {"topic_head": False}


@pytest.mark.parametrize("content", ["[]", '{"name": "x"}', '{"settings": 1, "data": "x"}'])
def test_a_foreign_manifest_is_rejected(content, tmp_path):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(absa_hf.AbsaError, match="another program"):
        RunManifest.load(tmp_path)


def test_a_tilde_is_the_home_directory(quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    absa_hf.train(quick, output_dir="~/m", max_steps=1, score_test=False)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert not (tmp_path / "home" / "m" / "checkpoints").exists()
    assert absa_hf.load("~/m")("Tea.") == absa_hf.load(tmp_path / "home" / "m")("Tea.")
    assert absa_hf.train("~/m/recipe.json")["training"]["steps"] == 1


def test_test_texts_that_select_the_checkpoint_are_reported(quick, tmp_path, caplog):
    rows = [row for row in quads() if row["aspects"]]
    splits = {"train": rows[:20], "validation": rows[20:30], "test": rows[27:35]}
    files = {f"{key}_file": write_lines(tmp_path / f"{key}.jsonl", splits[key]) for key in splits}
    absa_hf.train(quick | files, output_dir=tmp_path / "m", max_steps=1)
    assert "3 text(s) of the test data" in caplog.text
