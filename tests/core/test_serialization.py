"""Saving and loading: self-contained directories, and older formats."""

import ast
import json
import shutil
import sys
from graphlib import TopologicalSorter

import pytest
import torch
from helpers import FIXTURES, LABELS, PIZZA, read_json, run_python, sample, scores_of, write_lines
from transformers import AutoModel, pipeline

import absa_hf
from absa_hf.core.low_rank import SharedLowRankLayer
from absa_hf.core.modeling_absa import AbsaEnsemble
from absa_hf.core.serialization import list_code_files
from absa_hf.experiments.recipe import make_recipe

WITHOUT_THE_PACKAGE = """
import json, sys
for name in ("absa_hf", "rank_bm25", "datasets", "evaluate", "pooch", "peft", "wrapt"):
    sys.modules[name] = None
import runpy
from transformers import pipeline
absa = pipeline("absa", model=sys.argv[1], trust_remote_code=True, device="cpu")
absa.save_pretrained("again")
again = pipeline("absa", model="again", trust_remote_code=True, device="cpu")
records = json.loads(sys.argv[2])
handler = runpy.run_path("again/handler.py")["EndpointHandler"]("again")
assert handler({"inputs": records}) == absa(records)
print(json.dumps([absa(records), again(records), absa.processor.retrieve(records[0]["text"])]))
"""


def test_a_moved_model_gives_the_same_predictions_offline_without_the_package(full_model, tmp_path):
    shutil.copytree(full_model, tmp_path / "moved")
    records = [PIZZA, *sample(3), {"text": sample()[0]["text"]}]
    offline = {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    result = run_python(
        "-c", WITHOUT_THE_PACKAGE, "moved", json.dumps(records), env=offline, cwd=tmp_path
    )
    predictions, predictions_again, prefix = json.loads(result.stdout)
    installed = pipeline("absa", model=str(full_model), device="cpu")
    assert predictions == predictions_again == installed(records)
    assert prefix and prefix == installed.processor.retrieve(PIZZA["text"])


def test_core_imports_only_libraries_that_transformers_installs():
    libraries = ("huggingface_hub", "numpy", "regex", "torch", "transformers")
    allowed = {*libraries, *sys.stdlib_module_names}
    for path in list_code_files():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                assert {alias.name.partition(".")[0] for alias in node.names} <= allowed
            elif isinstance(node, ast.ImportFrom):
                is_sibling = node.level == 1 and node.module
                assert is_sibling or (not node.level and node.module.partition(".")[0] in allowed)


def test_a_model_directory_holds_no_pickle(full_model):
    suffixes = {path.suffix for path in full_model.rglob("*")}
    assert suffixes == {".json", ".jsonl", ".md", ".py", ".safetensors"}


def test_fine_tuning_continues_from_a_saved_model_with_other_labels(full_model, tmp_path):
    rows = [{"text": "tea and cake", "aspects": {"tea": "positive", "cake": "so-so"}}]
    absa_hf.train(
        model_name_or_path=full_model,
        train_file=write_lines(tmp_path / "new.jsonl", rows),
        labels=["positive", "so-so"],
        output_dir=tmp_path / "new",
        learning_rate=0,
        max_steps=1,
    )
    old, new = (
        AutoModel.from_pretrained(directory) for directory in (full_model, tmp_path / "new")
    )
    assert new.config.labels == ["positive", "so-so"]
    assert torch.equal(new.head.weight[0], old.head.weight[2])
    assert new.tasks == old.tasks
    for name, weights in new.state_dict().items():
        assert name.startswith("head.") or torch.equal(old.state_dict()[name], weights)
    assert read_json(tmp_path / "new" / "retrieval.json")["texts"] == ["tea and cake"]


def test_a_newer_format_gets_a_clear_message(absa, plain_model, tmp_path):
    shutil.copytree(plain_model, tmp_path / "model")
    config = read_json(plain_model / "config.json") | {"format_version": 99}
    (tmp_path / "model" / "config.json").write_text(json.dumps(config))
    assert "upgrade absa_hf" in absa("evaluate", tmp_path / "model", "sample", status=2).error
    with pytest.raises(ValueError, match="format 99"):
        pipeline("absa", model=str(tmp_path / "model"))


@pytest.mark.parametrize("name", ["format-2/span", "format-3/topics"])
def test_formats_2_and_3_still_open(name):
    directory = FIXTURES / name
    saved = read_json(directory / "answers.json")
    absa = pipeline("absa", model=str(directory), device="cpu")
    predictions = absa(saved["inputs"], topics=saved.get("topics"))
    torch.testing.assert_close(
        scores_of(predictions), scores_of(saved["outputs"]), atol=1e-4, rtol=0
    )
    for row in (*predictions, *saved["outputs"]):
        for aspect in row["aspects"]:
            del aspect["score"], aspect["scores"]
    assert predictions == saved["outputs"]
    assert make_recipe(read_json(directory / "recipe.json")).model.layout == "span"


@pytest.mark.parametrize("name", ["inline", "template", "inline-each"])
def test_format_1_still_opens(name):
    directory = FIXTURES / "format-1" / name
    saved = read_json(directory / "answers.json")
    predictions = pipeline("absa", model=str(directory), device="cpu")(saved["inputs"])
    for prediction, expected in zip(predictions, saved["outputs"], strict=True):
        assert [a["start"] for a in prediction["aspects"]] == [
            a["start"] for a in expected["aspects"]
        ]
    torch.testing.assert_close(
        scores_of(predictions), scores_of(saved["outputs"]), atol=1e-4, rtol=0
    )
    assert make_recipe(read_json(directory / "recipe.json")).model.layout == name


def test_core_has_no_import_cycle():
    graph = {
        path.stem: [
            node.module
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.ImportFrom) and node.level
        ]
        for path in list_code_files()
    }
    # The model imports every module, so that remote code is always fetched completely.
    assert list(TopologicalSorter(graph).static_order())[-1] == "modeling_absa"
    assert set(graph) - {name for names in graph.values() for name in names} == {"modeling_absa"}


def test_saving_over_an_old_model_deletes_its_modules_and_no_others(encoder, tmp_path):
    (tmp_path / "modeling_absa.py").write_text("from .task_links import LINKS\n")
    (tmp_path / "task_links.py").write_text("if True:\n    from .words import Span\n")
    (tmp_path / "words.py").write_text("from .task_links import LINKS\nfrom .missing import a\n")
    (tmp_path / "tokens.py").write_text("# The user's file.\n")
    absa_hf.create_model(encoder, LABELS)[0].save_pretrained(tmp_path)
    expected = {path.name for path in list_code_files()} | {"tokens.py"}
    assert {path.name for path in tmp_path.glob("*.py")} == expected


def test_a_saved_ensemble_with_a_shared_encoder_equals_its_merged_members(encoder, tmp_path):
    first, processor = absa_hf.create_model(encoder, LABELS)
    first.config.ensemble_size, first.config.ensemble_rank = 2, 2
    AbsaEnsemble(first.config, first.backbone).save_pretrained(tmp_path)
    ensemble = AutoModel.from_pretrained(tmp_path)
    [other], members = ensemble.others, [absa_hf.AbsaModel(first.config).eval() for _ in range(2)]
    for member in members:
        member.load_state_dict(ensemble.state_dict(), strict=False)
    members[1].load_state_dict(other.state_dict(), strict=False)
    for name, layer in other.named_modules():
        if isinstance(layer, SharedLowRankLayer) and layer.difference:
            (down, up), merged = layer.difference, members[1].get_submodule(name)
            merged.weight.data += up.weight @ down.weight
            merged.bias.data += up.bias
    batch = processor(PIZZA)
    expected = sum(member(**batch).logits for member in members) / 2
    torch.testing.assert_close(ensemble(**batch).logits, expected)
