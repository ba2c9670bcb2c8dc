import json

import pytest
import torch
from helpers import INPUTS, RECIPES, read_json, read_lines, run_python, sample, write_lines
from safetensors.torch import load_file

import absa_hf
from absa_hf.experiments.recipe import make_recipe, read_recipe
from absa_hf.experiments.recipe_schema import parse_flag_value


@pytest.fixture
def recipe(quick, tmp_path):
    path = tmp_path / "recipe.json"
    path.write_text(json.dumps(quick | {"output_dir": str(tmp_path / "model")}))
    return path


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_shipped_recipes_are_valid(path):
    recipe = make_recipe(read_recipe(path))
    assert recipe.create_arguments().output_dir.endswith(path.stem)
    assert path.parent.name in ("recipes", "general", recipe.data.dataset_name)


def test_help_imports_nothing_heavy():
    result = run_python("-X", "importtime", "run_absa.py", "--help")
    assert "--fgm_epsilon" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"torch", "transformers", "datasets", "numpy"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--fgm_epsilom", "1"], ["fgm_epsilom", "'fgm_epsilon'"]),
        (["--learning_rate", "fast"], ["learning_rate", "number"]),
        (["--learning_rate", "nan"], ["learning_rate", "finite"]),
        (["--layout", "templet"], ["layout", "'template'"]),
        (["--lr_scheduler_type", "cosin"], ["lr_scheduler_type", "'cosine'"]),
        (["--retrieval", "nope"], ["retrieval", "boolean"]),
        (["--focal_gamma", "-1"], ["focal_gamma", "0"]),
        (["--template", "5"], ["template"]),
        (["--template", "{sentence} is [MASK]"], ["{aspect}"]),
        (["--lsfe_kernel_size", "4"], ["odd"]),
        (["--dataset_name", "semeval14-laptops"], ["'semeval14-laptop'"]),
        (["--warmup_ratio", "0.1"], ["warmup_steps"]),
        (["--train_file", "missing.csv"], ["missing.csv does not exist"]),
        (["--metric_for_best_model", "f1"], ["macro_f1"]),
    ],
)
def test_a_bad_recipe_fails_before_any_download(flags, words, absa, recipe):
    error = absa("train", recipe, "--model_name_or_path", "org/unfetchable", *flags, status=2).error
    assert all(word in error for word in words) and not (recipe.parent / "model").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"retrieval": "false"}', "boolean"),
        ('{"seed": 1, "seed": 2}', "twice"),
        ('{"seed": 1,}', "line 1"),
        ("[]", "one JSON object"),
        ('\ufeff{"dataset_name": "sample"}', "output_dir"),
    ],
)
def test_an_invalid_recipe_file_is_rejected(content, message, absa, recipe):
    recipe.write_text(content, encoding="utf-8")
    assert message in absa("train", recipe, status=2).error


@pytest.mark.parametrize(
    ("key", "words", "value"),
    [
        ("retrieval", [], True),
        ("retrieval", ["False"], False),
        ("output_dir", ["2024"], "2024"),
        ("learning_rate", [".5e-4"], 5e-5),
        ("template", ["2"], 2),
        ("labels", ["-1", "0", "1"], [-1, 0, 1]),
        ("drop_labels", ["conflict"], ["conflict"]),
        ("focal_alpha", ["1,2,0.5"], [1, 2, 0.5]),
        ("label_map", ["0=negative", "1=positive"], {"0": "negative", "1": "positive"}),
        ("report_to", ["none"], "none"),
    ],
)
def test_flags_are_read_as_their_keys_type(key, words, value):
    assert parse_flag_value(key, words) == value


def test_train_evaluate_and_predict_agree(absa, recipe, tmp_path):
    examples = json.dumps([{"text": "Hot [b]tea", "aspects": ["tea"]}])
    result = absa(
        "train", recipe, "--num-train-epochs=2", "--layout=inline", "--show_predictions", examples
    )
    model = tmp_path / "model"
    metrics = read_json(model / "metrics.json")
    assert (
        f"{metrics['test']['accuracy']:.2%}" in result.out and "Hot [b]tea\n  tea: " in result.out
    )
    assert (
        read_json(model / "recipe.json")["num_train_epochs"] == metrics["training"]["epochs"] == 2
    )
    assert metrics["data"]["test"]["texts also in train"] == 0

    scores = json.loads(absa("evaluate", model, "sample", "--json").out)
    assert scores == metrics["test"] | {"notes": {}}
    predictions = absa("predict", model, "sample").out
    assert predictions == (model / "test_predictions.jsonl").read_text(encoding="utf-8")
    [row] = read_lines(absa("predict", model, "--text", "Hot tea", "--aspect", "tea", "price").out)
    assert [aspect["start"] for aspect in row["aspects"]] == [4, None]


def test_the_same_seed_gives_the_same_run(quick, plain_model, tmp_path):
    saved = read_json(plain_model / "recipe.json")
    assert absa_hf.train(saved, output_dir=tmp_path / "a") == read_json(
        plain_model / "metrics.json"
    )
    absa_hf.train(saved, output_dir=tmp_path / "b", seed=1)
    heads = [
        load_file(directory / "model.safetensors")["head.weight"]
        for directory in (plain_model, tmp_path / "a", tmp_path / "b")
    ]
    assert torch.equal(heads[0], heads[1]) and not torch.equal(heads[0], heads[2])


def test_a_non_empty_directory_is_never_overwritten(absa, recipe, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "notes.txt").write_text("mine")
    assert "not empty" in absa("train", recipe, status=2).error
    assert [path.name for path in (tmp_path / "model").iterdir()] == ["notes.txt"]


def test_training_on_five_star_labels(absa, encoder, tmp_path):
    rows = [
        {"Review": record["text"], "Aspect": aspect["term"], "Stars": 1 + index % 5}
        for index, record in enumerate(sample(20))
        for aspect in record["aspects"]
    ]
    data, model = write_lines(tmp_path / "data.jsonl", rows), tmp_path / "model"
    flags = ["--train_file", data, "--test_file", data, "--output_dir", model, "--max_steps", 1]
    flags += ["--model_name_or_path", encoder]
    assert "label_column" in absa("train", *flags, status=2).error
    assert "20 texts also in train" in absa("train", *flags, "--label_column", "stars").err
    assert list(read_json(model / "config.json")["id2label"].values()) == list("12345")
    assert "drop_labels" in absa("evaluate", model, INPUTS / "clean.csv", status=2).error


def test_evaluate_drops_only_drop_labels(absa, plain_model, tmp_path):
    rows = [{"text": "a b", "aspects": {"a": "positive", "b": "conflict"}}]
    data = write_lines(tmp_path / "data.jsonl", rows)
    assert "'conflict'" in absa("evaluate", plain_model, data, status=2).error
    scores = json.loads(
        absa("evaluate", plain_model, data, "--json", "--drop_labels", "conflict").out
    )
    assert (scores["count"], scores["notes"]) == (1, {"aspects dropped as 'conflict'": 1})


def test_user_errors_in_other_commands_are_one_line(absa, encoder, plain_model, tmp_path):
    text = ["--text", "a", "--aspect", "a"]
    assert "absa train" in absa("predict", encoder, *text, status=2).error
    assert "not a complete model directory" in absa("predict", tmp_path, *text, status=2).error
    assert "--text" in absa("predict", plain_model, status=2).error
    assert "'--aspect'" in absa("predict", plain_model, "--aspects", "a", status=2).error
    assert "predict --help" in absa("predict", plain_model, "--device", "a", status=2).error
    assert ".parquet" in absa("predict", plain_model, *text, "--output", "a.doc", status=2).error
    assert "invalid choice" in absa("trian", status=2).error


def test_a_launcher_does_not_limit_a_run_to_one_thread(tmp_path, monkeypatch):
    script = tmp_path / "run_absa.py"
    script.write_text(
        "import os\nfrom absa_hf.cli.runtime_setup import use_all_cores\n"
        "use_all_cores()\nprint(os.environ['OMP_NUM_THREADS'])"
    )
    launcher = (
        "import os, subprocess, sys\n"
        "imposed = {'OMP_NUM_THREADS': '1', 'ACCELERATE_MIXED_PRECISION': 'no'}\n"
        "subprocess.run([sys.executable, sys.argv[1]], env=os.environ | imposed)"
    )
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    default = run_python("-c", "import torch; print(torch.get_num_threads())").stdout
    assert run_python("-c", launcher, script).stdout == default
    assert run_python("-c", launcher, script, env={"OMP_NUM_THREADS": "1"}).stdout == "1\n"


def test_predicting_for_a_file_imports_no_training_library(plain_model):
    words = ["-X", "importtime", "-m", "absa_hf", "predict", plain_model, INPUTS / "clean.csv"]
    imported = {line.split("|")[-1].strip() for line in run_python(*words).stderr.splitlines()}
    assert "torch" in imported and not imported & {"datasets", "evaluate", "matplotlib"}
