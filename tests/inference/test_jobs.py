"""Resumable prediction jobs, and the input types of the pipeline."""

import signal
import stat

import pandas
import pytest
import torch
from datasets import Dataset, Features
from helpers import EXPORTS, PIZZA, read_lines, run_python, sample, saved, spans_of, write_lines
from safetensors.torch import load_file
from transformers import pipeline
from transformers.pipelines.pt_utils import KeyDataset

import absa_hf
from absa_hf.core import pipeline_absa
from absa_hf.core.predictor import Predictor
from absa_hf.data.text_hashes import load_text_hashes
from absa_hf.inference import batch_prediction


@pytest.fixture
def predicted(monkeypatch):
    """The texts that reach the model."""
    texts, predict = [], Predictor.predict

    def record_texts(self, records):
        texts.extend(record.text for record in records)
        return predict(self, records)

    monkeypatch.setattr(Predictor, "predict", record_texts)
    return texts


@pytest.mark.parametrize("remedy", ["fix", "skip", "other model"])
def test_a_job_resumes_after_a_bad_row(remedy, absa, full_model, plain_model, predicted, tmp_path):
    content = (EXPORTS / "one_bad_row.csv").read_text()
    command = [
        saved(tmp_path, "in.csv", content),
        "--aspect",
        "pizza",
        "--output",
        tmp_path / "o.csv",
    ]
    assert "1 finished row(s) are kept" in absa("predict", full_model, *command, status=2).error
    if remedy == "fix":
        saved(tmp_path, "in.csv", content.replace("pizza, rude", "pizza rude"))
    model = plain_model if remedy == "other model" else full_model
    absa("predict", model, *command, *["--skip_bad_rows"] * (remedy != "fix"))
    assert predicted.count("Great pizza.") == 1 + (remedy == "other model")
    assert len(absa_hf.load_records(tmp_path / "o.csv")) == 2 + (remedy == "fix")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "o.csv"]


KILL_SCRIPT = """
import os, signal, sys
from absa_hf.cli.main import main
from absa_hf.data.text_hashes import load_text_hashes
from absa_hf.inference import batch_prediction, journal

append, batch_prediction.CHUNK_RECORDS = journal.Journal.append, 10
def append_and_kill(self, *args):
    append(self, *args)
    if self.row_count == 30:
        os.truncate(self.path, self.path.stat().st_size - 5)
        os.kill(os.getpid(), signal.SIGKILL)
journal.Journal.append = append_and_kill
main(sys.argv[1:])
"""


def test_a_killed_job_resumes_and_keeps_the_output_permissions(
    absa, full_model, predicted, tmp_path, monkeypatch
):
    data = write_lines(tmp_path / "in.jsonl", [{"text": record["text"]} for record in sample(45)])
    output = saved(tmp_path, "out.jsonl", "earlier")
    output.chmod(0o600)
    command = ["predict", full_model, data, "--output", output]
    assert run_python("-c", KILL_SCRIPT, *command, check=False).returncode == -signal.SIGKILL
    [journal] = tmp_path.glob("*.partial.jsonl")
    assert journal.name.startswith("out.jsonl.") and output.read_text() == "earlier"
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    monkeypatch.setattr(batch_prediction, "CHUNK_RECORDS", 10)
    assert "after 29 rows" in absa(*command).err and len(predicted) == 45 - 29
    assert stat.S_IMODE(output.stat().st_mode) == 0o600 and len(list(tmp_path.iterdir())) == 2
    resumed, uninterrupted = (
        read_lines(output.read_text("utf-8")),
        read_lines(absa(*command[:3]).out),
    )
    assert resumed[:29] == uninterrupted[:29] and resumed[30:] == uninterrupted[30:]


def test_a_second_job_on_the_same_output_is_rejected(absa, plain_model, tmp_path, monkeypatch):
    output, predict = tmp_path / "out.jsonl", Predictor.predict
    command = ["predict", plain_model, "--aspect", "tea", "--output", output, "--text"]

    def start_second_job(self, records):
        monkeypatch.setattr(Predictor, "predict", predict)
        assert "another process is writing" in absa(*command, "Cold tea.", status=2).error
        return predict(self, records)

    monkeypatch.setattr(Predictor, "predict", start_second_job)
    absa(*command, "Hot tea.")
    assert [row["text"] for row in read_lines(output.read_text())] == ["Hot tea."]
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "test_predictions.jsonl"])
def test_an_output_never_replaces_a_models_file(name, absa, plain_model, tmp_path):
    (tmp_path / "link.json").symlink_to(plain_model / name)
    for output in (plain_model / name, tmp_path / "link.json"):
        assert "model's files" in absa("data", "sample", "--output", output, status=2).error


def test_the_pipeline_reads_all_collection_types_identically(full_model):
    absa = pipeline("absa", model=str(full_model))
    rows = read_lines((EXPORTS / "rows_as_dicts.jsonl").read_text())
    expected = absa(pandas.DataFrame(rows))
    assert [row["aspects"][0]["start"] for row in expected] == [24, 29, 4]
    assert absa(rows) == absa(Dataset.from_list(rows)) == list(absa(iter(rows))) == expected
    texts = ["Hot tea.", None, "Cold soup."]
    expected = absa(pandas.DataFrame({"text": texts}))
    assert expected[1] == {"text": "", "aspects": []}
    for dtype in (object, "string", None):
        assert absa(pandas.Series(texts, [7, 8, 9], dtype)) == expected
    assert absa(KeyDataset(Dataset.from_dict({"q": texts}), "q")) == expected


@pytest.mark.parametrize("batched", [False, True])
def test_dataset_map_works_when_the_first_batch_has_no_aspects(batched, full_model):
    absa = absa_hf.load(full_model)
    rows = [{"text": " ", "aspects": []}, PIZZA, {"text": "Tea, tea.", "aspects": ["tea", "wifi"]}]
    rows.append({"text": "Пицца отличная, но официант очень грубый.", "aspects": ["Пицца"]})
    dataset = Dataset.from_list(rows).add_column("id", range(4))
    features = Features(dataset.features | absa.features)
    result = dataset.map(
        absa, batched=batched, batch_size=1, features=features, writer_batch_size=1
    )
    expected = [absa(row) for row in rows]
    assert list(map(spans_of, result)) == list(map(spans_of, expected))
    assert result[1]["aspects"][0]["score"] == expected[1]["aspects"][0]["score"]
    assert list(result["unreadable"]) == [False, False, False, True]
    assert list(result["id"]) == [0, 1, 2, 3]


def test_the_pipeline_takes_the_keys_that_its_errors_suggest(plain_model):
    absa, row = pipeline("absa", model=str(plain_model)), {"q": "Hot tea.", "what": "tea"}
    with pytest.raises(absa_hf.AbsaError, match="text_column"):
        absa(row)
    keys = {"text_column": "q", "aspect_column": "what"}
    assert absa(row, **keys)["aspects"][0]["start"] == 4
    assert pipeline("absa", model=str(plain_model), **keys)(row) == absa(row, **keys)
    with pytest.raises(absa_hf.AbsaError, match="'text_column'"):
        absa(row, text_col="q")


def test_a_pipeline_that_runs_in_bfloat16_saves_the_exact_weights(
    plain_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline_absa, "resolve_prediction_dtype", lambda *_: torch.bfloat16)
    absa = pipeline("absa", model=str(plain_model))
    assert absa(PIZZA) != pipeline("absa", model=str(plain_model), dtype="float32")(PIZZA)
    absa.save_pretrained(tmp_path)
    assert load_text_hashes(tmp_path) == load_text_hashes(plain_model) != frozenset()
    saved_weights, source = (
        load_file(path / "model.safetensors") for path in (tmp_path, plain_model)
    )
    torch.testing.assert_close(saved_weights, source, atol=0, rtol=0)
