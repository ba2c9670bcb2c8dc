"""A damaged or foreign model is rejected by every entry point."""

import json
import shutil

import pytest
from helpers import FIXTURES, PIZZA, read_json, run_python, sample, write_lines
from safetensors.torch import load_file, save_file
from transformers import AutoProcessor, pipeline

import absa_hf

FILES = ["config.json", "model.safetensors", "processor_config.json", "retrieval.json"]
FILES += ["tokenizer.json", "tokenizer_config.json"]


def assert_rejected(absa, directory, cause=""):
    assert cause in absa("predict", directory, "--text", "a", "--aspect", "a", status=2).error
    with pytest.raises(absa_hf.AbsaError, match=cause or None):
        absa_hf.load(directory)
    # transformers reads config.json itself, before any code of ours runs.
    with pytest.raises(absa_hf.AbsaError if cause else (ValueError, OSError), match=cause or None):
        pipeline("absa", model=str(directory))(PIZZA)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "truncated", "emptied"])
def test_a_damaged_file_is_rejected(name, damage, absa, full_model, tmp_path):
    path = shutil.copytree(full_model, tmp_path / "m") / name
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[: len(content) // 2] if damage == "truncated" else b"{}")
    assert_rejected(absa, tmp_path / "m")


def test_mismatched_weights_are_rejected(absa, full_model, tmp_path):
    directory = shutil.copytree(full_model, tmp_path / "m")
    config = read_json(directory / "config.json")
    (directory / "config.json").write_text(json.dumps(config | {"layer_mix": False}))
    assert_rejected(absa, directory, "layer_mix.logits")
    (directory / "config.json").write_text(json.dumps(config))
    weights = load_file(directory / "model.safetensors")
    zeroed = {
        name: 0 * tensor if ".layer.1." in name else tensor for name, tensor in weights.items()
    }
    save_file(zeroed, directory / "model.safetensors", {"format": "pt"})
    assert_rejected(absa, directory, "all zero")
    del weights["head.weight"]
    save_file(weights, directory / "model.safetensors", {"format": "pt"})
    assert_rejected(absa, directory, "lack 'head.weight'")


def test_a_mismatched_tokenizer_is_rejected(absa, full_model, encoders, encoder, tmp_path):
    directory = shutil.copytree(full_model, tmp_path / "m")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(f"{encoders('roberta')}/{name}", directory)
    assert_rejected(absa, directory, "tokenizer is not the one")
    assert_rejected(absa, encoder, "plain bert model")


def test_a_run_of_version_0_1_measures_its_context_on_its_validation_texts(tmp_path):
    directory = shutil.copytree(FIXTURES / "format-1" / "inline", tmp_path / "run")
    processor = AutoProcessor.from_pretrained(directory)
    assert (processor.context, processor.tasks) == (None, ["polarity", "terms"])
    write_lines(directory / "validation_predictions.jsonl", [sample()[0]] * 30)
    assert AutoProcessor.from_pretrained(directory).context.usual == len(sample()[0]["text"])


@pytest.mark.parametrize(
    "imports",
    [
        "import absa_hf; assert 'torch' not in sys.modules",
        "import transformers, absa_hf",
        "import absa_hf.core.modeling_absa",
    ],
)
def test_importing_registers_the_pipeline_whatever_the_scripts_name(imports, plain_model, tmp_path):
    script = tmp_path / "run_absa.py"
    script.write_text(
        f"import sys\n{imports}\nfrom transformers import pipeline\n"
        "print(type(pipeline('absa', model=sys.argv[1])).__module__)"
    )
    assert run_python(script, plain_model).stdout == "absa_hf.inference.pipeline\n"
