"""What a run holds out and reports when it has few labels."""

import random
import re

import pytest
import torch
from accelerate import PartialState
from helpers import quads, read_json, sample, scores_of, typed, write_lines

import absa_hf
from absa_hf.core.records import collect_aspects
from absa_hf.data.holdout import split_folds, subtract_records
from absa_hf.data.run_data import load_splits
from absa_hf.experiments.distillation import add_soft_targets
from absa_hf.experiments.recipe import make_recipe


@pytest.mark.parametrize(
    ("texts", "keys", "held"),
    [
        (299, {}, 0),
        (300, {}, 30),
        (50, {"validation_fraction": 0.1}, 5),
        (50, {"early_stopping_patience": 2}, 5),
    ],
)
def test_a_small_holdout_is_made_only_on_request(texts, keys, held, tmp_path):
    rows = [{"text": f"tea {n}", "aspects": {"tea": ["pos", "neg"][n % 2]}} for n in range(texts)]
    data = write_lines(tmp_path / "a.jsonl", rows)
    recipe = make_recipe({"train_file": data, "output_dir": "m", **keys})
    assert len(load_splits(recipe.data, 0).get_records("validation")) == held


def test_folds_hold_each_text_once_with_its_copies():
    records = typed([*quads(), *({"text": r["text"].upper(), "aspects": []} for r in quads()[:50])])
    folds = split_folds(records, 5)
    assert sorted(id(r) for held in folds for r in held) == sorted(map(id, records))
    random.Random(0).shuffle(records)
    for held, again in zip(folds, split_folds(records, 5), strict=True):
        rest = subtract_records(records, held)
        assert {r.text.upper() for r in rest}.isdisjoint(r.text.upper() for r in held)
        assert {r.text for r in held} == {r.text for r in again}


def test_a_run_of_one_step_learns_and_its_epoch_has_an_interval(absa, span_model, tmp_path):
    data = write_lines(tmp_path / "a.jsonl", quads()[50:58])
    validation = write_lines(tmp_path / "b.jsonl", quads()[60:68])
    keys = "--train_file", data, "--validation_file", validation, "--model_name_or_path", span_model
    log = absa("train", *keys, "--num_train_epochs", 1, "--output_dir", tmp_path / "m").err
    assert re.search(r"Epoch 1: validation accuracy [\d.]+% \[[\d.]+, [\d.]+\]", log)
    before, after = (absa_hf.load(name).model.head.weight for name in (span_model, tmp_path / "m"))
    assert not before.equal(after)


def test_anchored_labels_are_mixed_with_the_starting_models_scores(span_model, tmp_path):
    rows = [
        {"text": "Hot tea, cold soup", "aspects": {"tea": "positive", "soup": "negative"}},
        {"text": "Slow", "aspects": {"zither": "negative"}},
    ]
    keys = {"model_name_or_path": str(span_model), "anchor_weight": 0.4, "output_dir": "m"}
    recipe = make_recipe(keys | {"train_file": write_lines(tmp_path / "a.jsonl", rows)})
    PartialState(cpu=True)
    corpus, weight = add_soft_targets(recipe, load_splits(recipe.data, 0), is_anchored=True)
    tea, soup, unseen = collect_aspects(corpus.records)
    # The model's third label, neutral, is not among the data's.
    scores = scores_of(absa_hf.load(span_model, dtype="float32")(rows[:1]))[:, [0, 2]]
    expected = 0.4 * scores / scores.sum(1, keepdim=True) + 0.6 * torch.tensor([[0, 1], [1, 0]])
    actual = torch.tensor([tea.soft_target, soup.soft_target])
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    assert unseen.soft_target == [1, 0] and weight == round(0.4 * 2 / 3, 2)


@pytest.mark.parametrize(
    ("is_anchored", "keys", "temperature"),
    [
        (False, {}, 2),
        (True, {"anchor_weight": 0.4, "ensemble_size": 2}, 1.6),
    ],
)
def test_without_validation_data_a_model_gets_the_default_temperature(
    is_anchored, keys, temperature, span_model, tmp_path
):
    rows = [{"text": f"tea {n}", "aspects": {"tea": ["pos", "neg"][n % 2]}} for n in range(4)]
    data, directory = write_lines(tmp_path / "a.jsonl", rows), tmp_path / "m"
    keys = keys | {"model_name_or_path": span_model, "max_steps": 1}
    test = write_lines(tmp_path / "b.jsonl", sample(60)[50:])
    metrics = absa_hf.train(train_file=data, test_file=test, output_dir=directory, **keys)
    assert metrics["training"].get("anchor_weight") == (0.4 if is_anchored else None)
    assert (
        read_json(directory / "config.json")["temperature"] == metrics["temperature"] == temperature
    )
    assert metrics["test"]["loss"] == pytest.approx(
        absa_hf.evaluate(directory, test)["loss"], abs=1e-2
    )
