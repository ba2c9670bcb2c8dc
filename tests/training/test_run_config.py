"""The settings that depend on the data, and the selection of a checkpoint."""

import pytest
from helpers import LABELS, read_json, sample, write_lines
from transformers import TrainerControl, TrainerState

import absa_hf
from absa_hf.training.checkpoint_selection import CheckpointSelection
from absa_hf.training.run_config import DataStatistics, resolve_run_config


@pytest.mark.parametrize(
    ("settings", "statistics", "key", "expected"),
    [
        ({}, DataStatistics(20), "num_train_epochs", 10),
        ({}, DataStatistics(1_400), "num_train_epochs", 4),
        ({}, DataStatistics(5_000), "num_train_epochs", 3),
        ({}, DataStatistics(900, has_tuples=True), "num_train_epochs", 12),
        ({}, DataStatistics(9), "learning_rate", 3e-5),
        ({}, DataStatistics(9, has_tuples=True), "learning_rate", 5e-5),
        ({"lora_rank": 2}, DataStatistics(9, has_tuples=True), "learning_rate", 3e-4),
        ({"learning_rate": 0}, DataStatistics(9), "learning_rate", 0),
        ({}, DataStatistics(9, adapts_topics=True), "learning_rate", 1e-3),
        ({}, DataStatistics(1_000, adapts_topics=True), "freeze_encoder", False),
        ({"learning_rate": 1e-5}, DataStatistics(9, adapts_topics=True), "freeze_encoder", False),
        ({}, DataStatistics(9), "tie_margin", 0),
        ({}, DataStatistics(9, holdout_aspect_count=10), "tie_margin", 0.5),
        ({}, DataStatistics(9, holdout_aspect_count=400), "tie_margin", 0.025),
        ({"metric_for_best_model": "loss"}, DataStatistics(9, False, (), 400), "tie_margin", 0),
        ({}, DataStatistics(9, True, ["triplet_f1"]), "metric_for_best_model", "triplet_f1"),
        ({}, DataStatistics(9), "temperature", 2),
        ({"focal_gamma": 2}, DataStatistics(9), "temperature", 1),
    ],
)
def test_defaults_depend_on_the_data(settings, statistics, key, expected):
    assert getattr(resolve_run_config(settings, statistics), key) == expected


@pytest.mark.parametrize(
    ("scores", "tie_margin", "expected"),
    [([0.5, 0.2, 0], 0.5, 3), ([0.6, 0, 0], 0.5, 1), ([0.7, 0.4, 0], 0.5, 2), ([0.4, 0.2], 0, 1)],
)
def test_the_latest_checkpoint_within_the_margin_is_selected(scores, tie_margin, expected):
    args = absa_hf.AbsaTrainingArguments("unused", tie_margin=tie_margin)
    callback, state = CheckpointSelection(), TrainerState()
    callback.on_train_begin()
    for state.global_step, score in enumerate(scores, 1):
        callback.on_evaluate(args, state, TrainerControl(), metrics={"eval_accuracy": score})
        state.best_metric = max(scores[: state.global_step])
    assert state.best_global_step == expected


@pytest.mark.parametrize("has_validation", [False, True])
def test_the_trainer_and_a_recipe_resolve_the_same_settings(has_validation, encoder, tmp_path):
    train = write_lines(tmp_path / "train.jsonl", sample(8))
    validation = write_lines(tmp_path / "b.jsonl", sample(16)[8:]) if has_validation else None
    keys = {"model_name_or_path": encoder, "labels": LABELS, "lora_rank": 2}
    arguments = {"max_steps": 1, "bf16": False}
    run = tmp_path / "run"
    metrics = absa_hf.train(
        keys | arguments, train_file=train, validation_file=validation, output_dir=run
    )
    model, processor = absa_hf.create_model(**keys)
    args = absa_hf.AbsaTrainingArguments(str(tmp_path / "trainer"), **arguments)
    trainer = absa_hf.AbsaTrainer(model, args, train, validation, processor)
    trainer.train()
    recipe = read_json(run / "recipe.json")
    for key, expected in {"learning_rate": 3e-4, "num_train_epochs": 10, "tie_margin": 0}.items():
        assert recipe[key] == getattr(trainer.args, key) == expected
    assert model.config.temperature == pytest.approx(metrics["temperature"], rel=0.05)
    assert (metrics["temperature"] == 2) != has_validation
    for key in ("metric_for_best_model", "validation_fraction", "extract_aspects", "eval_strategy"):
        assert recipe[key] is not None
    assert absa_hf.train(run / "recipe.json") == metrics
