import json
import re
import shlex
import shutil
import socket
import sys

import httpx2 as httpx
import huggingface_hub
import pytest
from helpers import FIXTURES, LABELS, PIZZA, ROOT, make_trainer, read_json, sample, write_lines
from huggingface_hub.utils._http import default_client_factory
from mock_hub import TOKEN, MockHub
from transformers import AutoModel, AutoProcessor, dynamic_module_utils, pipeline

import absa_hf
from absa_hf.core.serialization import list_code_files
from absa_hf.hub import download
from absa_hf.hub.card import render_model_card
from absa_hf.hub.loading import load_config, load_model

MODEL_FILES = {
    "README.md",
    "config.json",
    "model.safetensors",
    "processor_config.json",
    "requirements.txt",
    "tokenizer.json",
    "tokenizer_config.json",
    *(path.name for path in list_code_files()),
}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    mock = MockHub()
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.set_client_factory(mock.create_client)
    download._check_hub.cache_clear()
    yield mock
    huggingface_hub.set_client_factory(default_client_factory)
    download._check_hub.cache_clear()


def read_card(hub, repo):
    return hub.repos[repo]["README.md"].decode().partition("\n<!-- absa_hf checksum")[0]


def run_code_blocks(markdown):
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", markdown, re.DOTALL):
        exec(code, namespace)
    return namespace


def test_all_entry_points_upload_the_same_private_model_and_nothing_else(
    hub, absa, quick, tmp_path
):
    data, directory = write_lines(tmp_path / "secret-project.jsonl", sample()), tmp_path / "model"
    custom_data = {"dataset_name": None, "train_file": data, "test_file": data, "hub_token": TOKEN}
    absa_hf.train(
        quick | custom_data, output_dir=directory, push_to_hub=True, hub_model_id="a/model"
    )
    for name in (".env", "notes.py", "training_args.bin", "retrieval.json"):
        (directory / name).write_text("stray")
    for name in ("reading.py", "modeling_absa.py"):  # As an earlier release saved them.
        (directory / name).write_text("stale")
    absa("push", directory, "b/model")
    absa_hf.push(directory, "c/model")
    pipeline("absa", model=str(directory)).push_to_hub("d/model")

    assert all(hub.private.values()) and len(hub.repos) == 4
    first = hub.repos["a/model"]
    for repo, files in hub.repos.items():
        assert set(files) == MODEL_FILES
        assert files["model.safetensors"] == first["model.safetensors"]
        if repo != "d/model":
            assert files | {"README.md": first["README.md"]} == first
            assert read_card(hub, repo).replace(repo, "a/model") == read_card(hub, "a/model")
        content = b"".join(files.values())
        private = [TOKEN, str(tmp_path.parent), "secret-project", *(r["text"] for r in sample())]
        assert not [text for text in private if text.encode() in content]
    assert not [path for path in directory.iterdir() if TOKEN.encode() in path.read_bytes()]


def test_a_pushed_model_loads_by_id_and_its_card_runs(hub, absa, full_model, capsys):
    assert "share_training_texts" in absa("push", full_model, "me/full", status=2).error
    assert not hub.repos
    absa("push", full_model, "full", "--share_training_texts", "--public")
    assert hub.private == {"me/full": False}
    local = pipeline("absa", model=str(full_model))(PIZZA)
    assert pipeline("absa", model="me/full")(PIZZA) == local

    card = huggingface_hub.ModelCard(hub.repos["me/full"]["README.md"].decode())
    results = {(r.dataset_split, r.metric_type): r.metric_value for r in card.data.eval_results}
    accuracy = read_json(full_model / "metrics.json")["test"]["accuracy"]
    assert results["test", "accuracy"] == round(accuracy, 4)
    assert all(word in card.text for word in ("`neutral`", "BM25", "fgm_epsilon", "Feng", "sample"))
    capsys.readouterr()
    run_code_blocks(card.text)
    pizza = local["aspects"][0]
    assert capsys.readouterr().out.startswith(f"pizza {pizza['label']} {pizza['score']}\n")


def test_replacing_a_retrieval_model_deletes_its_texts_and_warns_of_the_history(
    hub, absa, full_model, plain_model
):
    assert "history" not in absa("push", full_model, "me/model", "--share_training_texts").err
    log = absa("push", plain_model, "me/model", "--public").err
    assert "super_squash_history('me/model'" in log and "remains private" in log
    assert set(hub.repos["me/model"]) == MODEL_FILES


def test_requirements_upgrade_torch_together_with_its_extensions(hub, plain_model):
    absa_hf.push(plain_model, "me/model")
    lines = hub.repos["me/model"]["requirements.txt"].decode().splitlines()
    minor = {line.partition(">=")[0]: int(line.rpartition(".")[2]) for line in lines}
    # torch 2.6 was released with torchvision 0.21 and torchaudio 2.6.
    assert minor["torch"] == minor["torchvision"] - 15 == minor["torchaudio"]


def test_a_cached_model_is_updated_online_and_loads_offline_without_retries(
    hub, plain_model, full_model, monkeypatch
):
    absa_hf.push(plain_model, "me/model")
    assert not load_config("me/model").layer_mix
    absa_hf.push(full_model, "me/model", share_training_texts=True)
    expected = absa_hf.load("me/model")(PIZZA)
    assert expected == absa_hf.load(full_model)(PIZZA)

    requests = []
    huggingface_hub.set_client_factory(
        lambda: httpx.Client(event_hooks={"request": [requests.append]})
    )
    download._check_hub.cache_clear()
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", endpoint)
        assert absa_hf.load("me/model")(PIZZA) == expected
        assert load_model("me/model")[0].config.layer_mix
        assert pipeline("absa", model="me/model")(PIZZA) == expected
    # transformers makes one request of its own, to resolve the revision.
    assert {request.url.path for request in requests} == {"/", "/api/models/me/model"}


@pytest.mark.parametrize(
    ("token", "settings", "message"),
    [
        (TOKEN, {"retrieval": True}, "share_training_texts"),
        (TOKEN, {"hub_model_id": "a/b/c"}, "bad Hub model id"),
        ("", {}, "needs a Hub login"),
        ("hf_expired", {}, "could not log in"),
    ],
)
def test_a_push_that_would_fail_stops_the_run_first(
    token, settings, message, hub, quick, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(absa_hf.AbsaError, match=message):
        absa_hf.train(quick | settings, output_dir=tmp_path / "model", push_to_hub=True)
    assert not (tmp_path / "model").exists() and not hub.repos


def test_a_failed_upload_keeps_the_model_and_prints_a_retry_command(hub, absa, quick, tmp_path):
    (tmp_path / "recipe.json").write_text(json.dumps(quick | {"hub_model_id": "me/model"}))
    hub.is_down = True
    flags = ["--output_dir", tmp_path / "my model", "--push_to_hub"]
    error = absa("train", tmp_path / "recipe.json", *flags, status=2).error
    hub.is_down = False
    absa(*shlex.split(error.partition("retry with: absa ")[2]))
    assert set(hub.repos["me/model"]) == MODEL_FILES


def test_the_trainer_pushes_only_the_model(hub, encoder, tmp_path):
    settings = {"push_to_hub": True, "hub_token": TOKEN, "save_strategy": "epoch", "max_steps": 1}
    trainer = make_trainer(encoder, tmp_path / "own", sample(8), **settings)
    (tmp_path / "own" / ".env").write_text("stray")
    trainer.train()
    assert not hub.repos
    trainer.push_to_hub()
    assert set(hub.repos["me/own"]) == MODEL_FILES and hub.private["me/own"]


def test_a_private_teacher_loads_with_hub_token(hub, quick, plain_model, tmp_path, monkeypatch):
    absa_hf.push(plain_model, "a/teacher")
    monkeypatch.delenv("HF_TOKEN")
    recipe = quick | {"teacher": "a/teacher", "hub_token": TOKEN, "max_train_texts": 8}
    absa_hf.train(recipe, output_dir=tmp_path / "student", score_test=False)
    assert (tmp_path / "student" / "model.safetensors").exists()


def test_an_incomplete_model_is_not_pushed(hub, plain_model, tmp_path):
    shutil.copytree(plain_model, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(absa_hf.AbsaError, match=r"lacks model\.safetensors"):
        absa_hf.push(tmp_path / "model", "me/model")


def test_a_private_push_rejects_a_public_repo(hub, absa, quick, plain_model, full_model, tmp_path):
    hub.repos["me/open"], hub.private["me/open"] = {}, False
    assert "--public" in absa("push", plain_model, "open", status=2).error
    with pytest.raises(absa_hf.AbsaError, match="public repo"):
        absa_hf.train(quick, output_dir=tmp_path / "m", push_to_hub=True, hub_model_id="me/open")
    assert not hub.repos["me/open"] and not (tmp_path / "m").exists()
    absa("push", plain_model, "me/open", "--public")
    card = huggingface_hub.ModelCard(hub.repos["me/open"]["README.md"].decode()).data
    assert (card.pipeline_tag, card.datasets) == ("other", None)
    card = huggingface_hub.ModelCard.load(full_model / "README.md")
    assert (card.data.datasets, card.data.language) == (["sample"], "en")
    assert "`price`" in card.text and "Test quad F1: " in card.text


def test_a_model_of_version_0_1_is_pushed_completely(hub):
    absa_hf.push(FIXTURES / "format-1" / "template", "me/old")
    assert set(hub.repos["me/old"]) == MODEL_FILES
    assert absa_hf.load("me/old")(PIZZA) == absa_hf.load(FIXTURES / "format-1" / "template")(PIZZA)


@pytest.mark.parametrize("step", [1, -1], ids=["model first", "processor first"])
def test_a_model_and_its_processor_are_pushed_in_either_order(step, hub, plain_model):
    for component in load_model(plain_model)[::step]:
        assert "/me/model/commit/" in component.push_to_hub("model").commit_url
        assert 'model="me/model"' in read_card(hub, "me/model")
    files = hub.repos["me/model"]
    assert set(files) == MODEL_FILES and hub.private == {"me/model": True}
    assert "## Method" in read_card(hub, "me/model")
    secrets = [TOKEN, str(plain_model.parent.parent), *(record["text"] for record in sample(20))]
    content = b"".join(files.values())
    assert not [text for text in secrets if text.encode() in content]

    expected = absa_hf.load(plain_model)(PIZZA)
    assert absa_hf.load("me/model")(PIZZA) == expected
    model, processor = (auto.from_pretrained("me/model") for auto in (AutoModel, AutoProcessor))
    assert pipeline("absa", model=model, processor=processor)(PIZZA) == expected


def test_remote_code_pushes_a_complete_model(hub, plain_model, tmp_path, monkeypatch):
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("modeling_absa.AbsaModel", "processing_absa.AbsaProcessor"):
        remote_class = dynamic_module_utils.get_class_from_dynamic_module(name, str(plain_model))
        remote_class.from_pretrained(str(plain_model)).push_to_hub("me/copy")
    assert set(hub.repos["me/copy"]) == MODEL_FILES and hub.private["me/copy"]
    absa = run_code_blocks(read_card(hub, "me/copy"))["absa"]
    assert absa(PIZZA) == absa_hf.load(plain_model)(PIZZA)


def test_components_need_consent_for_training_texts_and_public_repos(
    hub, full_model, plain_model, tmp_path
):
    model, processor = load_model(full_model)
    with pytest.raises(absa_hf.AbsaError, match="share_training_texts"):
        processor.push_to_hub("me/model")
    with pytest.raises(absa_hf.AbsaError, match="share_training_texts"):
        processor.save_pretrained(tmp_path / "model", push_to_hub=True)
    assert not hub.repos
    processor.push_to_hub("me/model", private=False, share_training_texts=True)
    with pytest.raises(absa_hf.AbsaError, match="private=False"):
        model.push_to_hub("me/model")
    with pytest.raises(absa_hf.AbsaError, match="private=False"):
        model.save_pretrained(tmp_path / "model", True, None, True)
    model.push_to_hub("me/model", private=False)
    assert set(hub.repos["me/model"]) == MODEL_FILES | {"retrieval.json"}
    assert "contains its training texts" in read_card(hub, "me/model")

    load_model(plain_model)[1].push_to_hub("me/model", private=False)
    assert set(hub.repos["me/model"]) == MODEL_FILES


def test_save_pretrained_pushes_no_other_file_of_the_directory(hub, plain_model, tmp_path):
    directory = shutil.copytree(plain_model, tmp_path / "run")
    model, processor = load_model(directory)
    model.save_pretrained(directory, is_main_process=False, push_to_hub=True)
    assert not hub.repos
    model.save_pretrained(directory, push_to_hub=True)
    processor.save_pretrained(directory, push_to_hub=True, repo_id="me/run", commit_message="Two")
    assert (directory / "text_hashes.json").exists() and set(hub.repos["me/run"]) == MODEL_FILES
    assert hub.private == {"me/run": True}
    assert [commit["summary"] for commit in hub.commits] == ["Upload model", "Two"]


def test_push_to_hub_takes_the_arguments_of_transformers(hub, plain_model, monkeypatch):
    absa_hf.push(plain_model, "me/model")
    model, processor = load_model(plain_model)
    model.add_model_tags("first")
    model.push_to_hub("me/model", max_shard_size="40KB", tags="second", token=True)
    assert "model.safetensors" not in hub.repos["me/model"]
    assert absa_hf.load("me/model")(PIZZA) == absa_hf.load(plain_model)(PIZZA)

    monkeypatch.delenv("HF_TOKEN")
    options = {"commit_message": "Title", "commit_description": "Body", "revision": "next"}
    processor.push_to_hub("me/model", token=TOKEN, create_pr=True, **options)
    expected = {"summary": "Title", "description": "Body", "revision": "next", "create_pr": "1"}
    assert hub.commits[-1] == expected
    card = huggingface_hub.ModelCard(read_card(hub, "me/model"))
    assert card.data.tags[-3:] == ["absa_hf", "first", "second"]
    assert card.data.eval_results is None  # The run's scores may not hold for these weights.


def test_push_to_hub_keeps_an_edited_card(hub, plain_model):
    absa_hf.push(plain_model, "me/model")
    files, (model, processor) = hub.repos["me/model"], load_model(plain_model)
    edited = files["README.md"] = files["README.md"].replace(b"## Usage", b"## My notes")
    model.push_to_hub("me/model")
    assert files["README.md"] == edited
    processor.push_to_hub("me/model", tags=["new"])
    card = huggingface_hub.ModelCard(files["README.md"].decode())
    assert "## My notes" in card.text and "new" in card.data.tags


@pytest.mark.parametrize("extract_aspects", [True, False])
def test_the_card_of_a_topic_head_shows_topics(extract_aspects, encoder, tmp_path):
    keys = {"topic_head": True, "extract_aspects": extract_aspects}
    for component in absa_hf.create_model(encoder, LABELS, **keys):
        component.save_pretrained(tmp_path)
    card = render_model_card(tmp_path)
    assert "topics=[" in card and "A topic head compares" in card
    card = card.replace("path/to/this/directory", tmp_path.as_posix())
    aspect = run_code_blocks(card.replace(", trust_remote_code=True", ""))["aspect"]
    assert aspect["topic"] in ("food", "service", "price", "other")


def test_the_api_reference_maps_model_output_to_aspects(full_model, capsys):
    page = (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    namespace = run_code_blocks(page.replace("my-org/my-model", full_model.as_posix()))
    absa = absa_hf.load(full_model)
    expected = [f"{aspect['term']} {aspect['label']}" for aspect in absa(PIZZA)["aspects"]]
    assert capsys.readouterr().out.splitlines() == expected
    assert namespace["aspects"] == absa(PIZZA["text"])["aspects"]


def test_save_pretrained_of_a_pipeline_pushes_both_components(hub, plain_model, tmp_path):
    absa_hf.load(plain_model).save_pretrained(tmp_path / "model", push_to_hub=True)
    assert set(hub.repos["me/model"]) == MODEL_FILES and hub.private["me/model"]
