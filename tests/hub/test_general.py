import importlib.util
import json
import shutil
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
from helpers import PIZZA, RECIPES, ROOT, read_json, read_lines, sample, scores_of, write_lines
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, pipeline

import absa_hf
from absa_hf import AbsaError
from absa_hf.experiments.base_model import MASKED_LMS
from absa_hf.hub import pretrained
from absa_hf.hub.adapter import extract_adapter, merge_adapter
from absa_hf.hub.card import render_model_card

RUSSIAN = ["Пицца отличная, но официант грубый.", "Экран слишком тусклый.", "Доставка опоздала."]


@pytest.fixture(scope="module")
def adapted_run(quick, tmp_path_factory):
    """A LoRA run that has learned the sample's terms and opinions."""
    directory = tmp_path_factory.mktemp("adapted") / "run"
    records = absa_hf.load_records("sample", "train")[:16]
    for aspect in (aspect for record in records for aspect in record["aspects"]):
        aspect["term"] = None if aspect["start"] is None else aspect["term"]
        del aspect["category"]
    data = write_lines(directory.parent / "triplets.jsonl", records)
    settings = {"lora_rank": 8, "num_train_epochs": 200, "learning_rate": 1e-2}
    settings |= {"dataset_name": None, "validation_fraction": 0, "save_strategy": "no"}
    absa_hf.train(quick | settings, train_file=data, output_dir=directory, head_learning_rate=1e-2)
    return directory


@pytest.fixture
def tiny_generals(adapted_run, encoder, monkeypatch, tmp_path):
    """Pack that run, with the recipes' script, to replace both general models."""
    monkeypatch.setattr(pretrained, "PACKAGED", tmp_path / "package")
    in_cache = partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "cache")
    monkeypatch.setattr(pretrained, "cached_assets_path", in_cache)
    spec = importlib.util.spec_from_file_location("pack", ROOT / "recipes/general/pack.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    for name in list(pretrained.ENCODERS):
        monkeypatch.setitem(pretrained.ENCODERS, name, pretrained.Encoder(encoder, "main"))
        monkeypatch.setitem(MASKED_LMS, name, encoder)
        shift = 2.0 * (name == pretrained.MULTILINGUAL)
        script.pack(adapted_run, name, script.Tuning(shift, script.Thresholds()))


@pytest.mark.parametrize("seed", range(3))
def test_an_adapter_restores_the_weights_that_it_was_extracted_from(seed):
    torch.manual_seed(seed)
    encoder = {"matrix": torch.randn(9, 7), "bias": torch.randn(9), "frozen": torch.randn(5, 7)}
    weights = {f"backbone.{name}": tensor.clone() for name, tensor in encoder.items()}
    weights["backbone.matrix"] += torch.randn(9, 2) @ torch.randn(2, 7) / 10
    weights["backbone.bias"] += 0.01
    weights["head.weight"] = torch.randn(3, 7) / 10
    adapter = extract_adapter(weights, encoder, rank=2)
    assert sum(map(torch.numel, adapter.values())) == 2 * (9 + 7) + 9 + 3 * 7
    torch.testing.assert_close(merge_adapter(adapter, encoder), weights, atol=1e-3, rtol=0)
    with pytest.raises(AbsaError, match="rank 1"):
        extract_adapter(weights, encoder, rank=1)


def test_general_names_a_model_in_every_command(tiny_generals, adapted_run, absa, tmp_path):
    expected = scores_of([absa_hf.load(adapted_run)(PIZZA)])
    torch.testing.assert_close(scores_of([absa_hf.load()(PIZZA)]), expected, atol=5e-3, rtol=0)
    data = write_lines(tmp_path / "data.jsonl", sample(5))
    absa("predict", "general", data, "--output", tmp_path / "out.jsonl")
    assert len(read_lines((tmp_path / "out.jsonl").read_text())) == 5
    assert "accuracy" in json.loads(absa("evaluate", "general-multilingual", data, "--json").out)
    assert "pizza" in absa("explain", "general", "--text", "Great pizza.", "--aspect", "pizza").out


def test_packing_shifts_only_the_neutral_bias(tiny_generals):
    plain, shifted = (
        absa_hf.load(name).model.head.bias for name in ("general", "general-multilingual")
    )
    expected = torch.tensor([0.0, 2.0, 0.0])
    torch.testing.assert_close(shifted - plain, expected, atol=5e-3, rtol=0)


def test_a_packaged_model_is_merged_once_and_again_when_the_package_changes(tiny_generals, absa):
    words = "predict", "general", "--text", "Great pizza."
    assert "Setting up" in absa(*words).err
    assert "Setting up" not in absa(*words).err
    (pretrained.PACKAGED / "general" / "README.md").write_text("A new release")
    assert "Setting up" in absa(*words).err


def test_a_local_directory_never_shadows_a_packaged_model(
    tiny_generals, plain_model, absa, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    command = "predict", "general", "--text", "Great pizza."
    expected = absa(*command).out
    shutil.copytree(plain_model, "general")
    assert absa_hf.load().model.config.general_model == "general"
    for directory in ("./general", Path("general")):
        assert absa_hf.load(directory).model.config.general_model is None
    assert pipeline("absa", model="general").model.config.general_model is None
    # Now it looks like both an ONNX export and an unfinished run.
    Path("general/config.json").rename("general/model.onnx")
    Path("general/metrics.json").unlink()
    assert absa(*command).out == expected


@pytest.mark.parametrize("loader", [AutoModel, AutoTokenizer])
def test_a_download_error_is_not_reported_as_a_full_disk(loader, tiny_generals, absa, monkeypatch):
    monkeypatch.setattr(loader, "from_pretrained", Mock(side_effect=OverflowError("timeout")))
    error = absa("predict", "general", "--text", "Hi", status=2).error
    assert error.endswith("did not download: timeout")


def test_an_encoder_without_tokenizer_files_is_rejected(encoder, tmp_path):
    shutil.copy(f"{encoder}/config.json", tmp_path)
    with pytest.raises(AbsaError, match="did not download"):
        pretrained.Encoder(str(tmp_path), "main").load_tokenizer()


def test_training_starts_from_the_model_for_its_language_and_keeps_its_opinions(
    tiny_generals, absa, tmp_path
):
    def train(name, records):
        data = write_lines(tmp_path / f"{name}.jsonl", records)
        flags = "--output_dir", tmp_path / name, "--validation_fraction", 0, "--bf16", "false"
        return absa("train", "--train_file", data, *flags).err

    assert "Starting from general." in train("english", sample(16))
    texts = [record["text"] for record in sample(16)]
    before, after = (
        {
            (index, opinion["start"])
            for index, row in enumerate(absa_hf.load(name)(texts))
            for aspect in row["aspects"]
            for opinion in aspect["opinions"]
        }
        for name in ("general", tmp_path / "english")
    )
    assert len(before & after) > 0.8 * len(before) > 10
    assert "It started from absa_hf's `general`" in render_model_card(tmp_path / "english")

    russian = [
        {"text": text, "aspects": [{"term": text.split()[0], "label": label}]}
        for text, label in zip(RUSSIAN, ("positive", "negative", "negative"), strict=True)
    ]
    assert "Starting from general-multilingual." in train("russian", russian)


def test_a_layout_with_masks_starts_from_the_pretrained_encoder(
    tiny_generals, encoder, quick, tmp_path
):
    recipe = {key: value for key, value in quick.items() if key != "model_name_or_path"}
    data = write_lines(tmp_path / "data.jsonl", sample(20))
    absa_hf.train(recipe, train_file=data, layout="inline", output_dir=tmp_path / "run")
    assert read_json(tmp_path / "run" / "recipe.json")["model_name_or_path"] == encoder


def test_benchmark_recipes_name_their_encoder():
    recipes = [path for path in RECIPES if path.parent.name != "recipes"]
    assert all("/" in read_json(path)["model_name_or_path"] for path in recipes)


@pytest.mark.parametrize("name", pretrained.ENCODERS)
def test_the_packaged_models_are_small_and_come_from_their_recipes(name):
    directory = pretrained.PACKAGED / name
    assert sum(path.stat().st_size for path in directory.iterdir()) < 10_000_000
    assert all(
        tensor.isfinite().all()
        for tensor in load_file(directory / pretrained.ADAPTER_FILE).values()
    )
    assert read_json(directory / "config.json")["base_model"] == pretrained.ENCODERS[name].name
    assert (
        read_json(directory / "recipe.json").items()
        >= read_json(ROOT / "recipes" / "general" / f"{name}.json").items()
    )
    assert (directory / "README.md").read_text(encoding="utf-8") == render_model_card(directory)


@pytest.mark.parametrize("keys", [{}, {"model_name_or_path": "general", "teacher": "general"}])
def test_a_run_of_version_0_2_keeps_the_general_model_that_it_started_from(
    keys, tiny_generals, tmp_path
):
    data = write_lines(tmp_path / "data.jsonl", sample(8))
    recipe = {"train_file": data, "output_dir": tmp_path / "run", "validation_fraction": 0}
    recipe |= {"max_steps": 1, "bf16": False, "keep_heads": False}
    former = dict.fromkeys(["model_name_or_path", *keys], pretrained.GENERAL_0_2)
    expected = absa_hf.train(recipe | former)
    manifest = read_json(path := tmp_path / "run" / "run.json")
    manifest["settings"] |= dict.fromkeys(former, "general")
    path.write_text(json.dumps(manifest | {"format": 2, "resolved": {}}))
    assert absa_hf.train(recipe | keys) == expected
    assert read_json(tmp_path / "run" / "config.json")["general_model"] == pretrained.GENERAL_0_2
