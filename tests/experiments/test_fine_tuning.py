"""A run that starts from a trained model keeps its heads, and never scores its training texts."""

import json
import shutil

import pytest
from helpers import LABELS, ROOT, make_trainer, quads, read_json, sample, write_lines

import absa_hf
from absa_hf.core.configuration_absa import AbsaConfig
from absa_hf.data.options import DataOptions
from absa_hf.data.splits import EXCLUDED_TEXTS
from absa_hf.data.text_hashes import TEXT_HASHES_FILE, hash_texts, load_text_hashes
from absa_hf.experiments.base_model import inherit_labels
from absa_hf.experiments.recipe import make_recipe
from absa_hf.experiments.resolved_run import resolve_run
from absa_hf.experiments.training_plan import plan_training
from absa_hf.hub.pretrained import ENCODERS, PACKAGED

TRAINED_COUNT = 48


def get_texts(rows):
    return {row["text"] if isinstance(row, dict) else row.text for row in rows}


def resolve_with_rows(base_model, directory, **keys):
    for key in keys.keys() & {"train_file", "validation_file", "test_file"}:
        keys[key] = write_lines(directory / f"{key}.jsonl", keys[key])
    keys |= {"model_name_or_path": str(base_model), "output_dir": str(directory / "m")}
    return resolve_run(make_recipe(keys), 1)


def test_trained_texts_are_in_no_holdout_fold_or_test_split(span_model, tmp_path):
    rows = quads()
    run = resolve_with_rows(
        span_model,
        tmp_path,
        train_file=rows[4:100],
        test_file=[*rows[:4], *rows[98:110]],
        validation_fraction=0.3,
        cross_validation_folds=3,
    )
    new_texts = get_texts(rows[TRAINED_COUNT:100])
    assert run.splits.holdout and get_texts(run.splits.holdout) < new_texts
    assert get_texts(run.splits.get_records("test")) == get_texts(rows[100:110])
    assert run.splits.get_sizes()["test"][EXCLUDED_TEXTS] == 6
    _, *folds = plan_training(run)
    scored = [record for job in folds for record in job.splits.get_records("test")]
    assert get_texts(scored) == new_texts - get_texts(run.splits.holdout)
    for job in folds:
        assert get_texts(rows[4:TRAINED_COUNT]) < get_texts(job.splits.get_records("train"))


def test_data_without_a_new_text_cannot_be_scored(span_model, tmp_path):
    rows = quads()[:TRAINED_COUNT]
    keys = {"train_file": rows[:40], "test_file": rows[40:], "validation_fraction": 0.2}
    run = resolve_with_rows(span_model, tmp_path, cross_validation_folds=2, **keys)
    assert list(run.splits.corpora) == ["train"]
    with pytest.raises(absa_hf.AbsaError, match=r"cross_validation_folds=2 .* got 0"):
        plan_training(run)


def test_a_second_round_has_cumulative_hashes_and_an_honest_baseline(absa, span_model, tmp_path):
    rows = quads()[40:64]
    data, directory = write_lines(tmp_path / "a.jsonl", rows), tmp_path / "m"
    keys = "--train_file", data, "--model_name_or_path", span_model, "--max_steps", 1
    output = absa("train", *keys, "--output_dir", directory, "--cross_validation_folds", 2).out
    assert "Cross-validation: accuracy" in output and f"8 {EXCLUDED_TEXTS}" in output
    scores = read_json(directory / "metrics.json")["cross_validation"]
    expected = absa_hf.evaluate(span_model, rows[8:])
    assert scores["count"] == expected["count"]
    assert scores["baseline"]["end_to_end_f1"] == pytest.approx(expected["end_to_end_f1"])
    assert "2-fold cross-validation" in (directory / "README.md").read_text()
    assert load_text_hashes(directory) == hash_texts(get_texts(quads()[:64]))
    (directory / TEXT_HASHES_FILE).unlink()
    assert load_text_hashes(directory) == hash_texts(get_texts(quads()[:64]))


def test_hashes_of_a_released_run_exclude_its_holdout(plain_model, tmp_path):
    shutil.copytree(plain_model, tmp_path / "m", ignore=shutil.ignore_patterns(TEXT_HASHES_FILE))
    assert load_text_hashes(tmp_path / "m") == load_text_hashes(plain_model)
    assert 0 < len(load_text_hashes(plain_model)) < len(sample())


def test_hashes_of_a_released_run_include_those_of_general(plain_model, tmp_path):
    shutil.copytree(plain_model, tmp_path / "m", ignore=shutil.ignore_patterns(TEXT_HASHES_FILE))
    recipe = read_json(plain_model / "recipe.json") | {"model_name_or_path": "general"}
    (tmp_path / "m" / "recipe.json").write_text(json.dumps(recipe))
    expected = load_text_hashes(plain_model) | load_text_hashes(PACKAGED / "general")
    assert load_text_hashes(tmp_path / "m") == expected


def test_a_starting_model_without_hashes_is_reported(plain_model, encoder, tmp_path, caplog):
    ignore = shutil.ignore_patterns(TEXT_HASHES_FILE, "recipe.json")
    downloaded = shutil.copytree(plain_model, tmp_path / "downloaded", ignore=ignore)
    for model in (encoder, plain_model, downloaded):
        resolve_with_rows(model, tmp_path, train_file=sample(20))
        assert (f"has no {TEXT_HASHES_FILE}" in caplog.text) == (model == downloaded)


@pytest.mark.parametrize(("fraction", "is_counted"), [(None, False), (0.5, True)])
def test_trained_texts_are_counted_only_if_a_holdout_is_needed(
    fraction, is_counted, span_model, tmp_path
):
    rows = quads()[:60]
    run = resolve_with_rows(span_model, tmp_path, train_file=rows, validation_fraction=fraction)
    counts = run.splits.get_sizes()["train"]
    assert ("texts not held out as already trained on" in counts) == is_counted


def test_the_trainer_saves_hashes_and_skips_trained_texts(span_model, tmp_path):
    rows = quads()
    trainer = make_trainer(span_model, tmp_path, rows[60:64], None, rows[40:50], max_steps=1)
    trainer.train()
    trainer.save_model()
    assert get_texts(trainer.run_evaluation().records) == get_texts(rows[TRAINED_COUNT:50])
    assert load_text_hashes(tmp_path) == hash_texts(get_texts(rows[:TRAINED_COUNT] + rows[60:64]))


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["negative", "positive"], {}, LABELS),
        (["positive"], {}, LABELS),
        (["positive", "conflict"], {}, [*LABELS, "conflict"]),
        (["negative", "positive"], {"labels": ["negative", "positive"]}, None),
        (["negative", "positive"], {"drop_labels": ["Neutral"]}, None),
        (["negative", "positive"], {"label_map": {"neutral": "negative"}}, None),
        (["1", "2"], {}, None),
        (["bad", "neutral", "good"], {}, None),
    ],
)
def test_compatible_labels_are_inherited(labels, options, expected):
    base = AbsaConfig(id2label=dict(enumerate(LABELS)))
    assert inherit_labels(labels, base, DataOptions(**options)) == (expected or labels)


def test_removed_labels_and_heads_are_reported(span_model, caplog):
    absa_hf.create_model(span_model, ["negative", "positive"], layout="inline")
    assert "label(s) neutral" in caplog.text and "opinions, categories are removed" in caplog.text


def collect_predictions(model, texts):
    aspects = [(row["text"], item) for row in absa_hf.load(model)(texts) for item in row["aspects"]]
    return {
        "terms": {(text, item["start"]) for text, item in aspects if item["start"] is not None},
        "opinions": {
            (text, o["start"]) for text, item in aspects for o in item.get("opinions", ())
        },
        "categories": {(text, item.get("category")) for text, item in aspects},
    }


@pytest.mark.parametrize("annotation", ["categories", "terms"])
def test_heads_without_labels_still_predict(annotation, span_model, tmp_path):
    rows = [row for row in sample(16) if row["aspects"]]
    for index, row in enumerate(rows):
        label = ["positive", "negative"][index % 2]
        if annotation == "categories":
            row["aspects"] = [{"term": None, "category": f"zone {index % 2}", "label": label}]
        row["aspects"] = [aspect | {"label": label} for aspect in row["aspects"]]
    metrics = absa_hf.train(
        model_name_or_path=span_model,
        train_file=write_lines(tmp_path / "a.jsonl", rows),
        output_dir=tmp_path / "m",
        learning_rate=2e-3,
        save_strategy="no",
        bf16=False,
    )
    assert metrics["labels"] == LABELS
    texts = sorted(get_texts(rows))
    before, after = (collect_predictions(model, texts) for model in (span_model, tmp_path / "m"))
    for name, expected in before.items():
        assert len(expected & after[name]) > 0.8 * len(expected) > 8, name
    old, new = (
        set(read_json(model / "config.json")["annotation"]["categories"])
        for model in (span_model, tmp_path / "m")
    )
    assert new == old | ({"zone 0", "zone 1"} if annotation == "categories" else set())


def test_keep_heads_false_keeps_only_what_the_data_labels(span_model, tmp_path):
    rows = [{"text": "So dear", "aspects": [{"category": "zone", "label": "negative"}]}]
    trainer = make_trainer(span_model, tmp_path, rows, keep_heads=False)
    trainer.prepare()
    assert [task.name for task in trainer.model.tasks] == ["polarity", "categories"]


@pytest.mark.parametrize("name", ENCODERS)
def test_a_packaged_model_has_the_hashes_of_its_training_texts(name):
    rows = absa_hf.load_records(ROOT / "recipes" / "general" / "reviews-english.jsonl")
    hashes = load_text_hashes(PACKAGED / name)
    assert hash_texts(get_texts(rows)) < hashes
    assert hashes.isdisjoint(hash_texts(get_texts(quads())))
