import json
import sys
from functools import partialmethod
from pathlib import Path

import pytest
import torch
from helpers import (
    FIXTURES,
    INPUTS,
    LABELS,
    predict,
    read_json,
    read_lines,
    sample,
    save_tiny_encoder,
    scores_of,
    spans_of,
    typed,
    write_lines,
)
from transformers import MPNetConfig, MPNetModel, pipeline

import absa_hf
from absa_hf.inference.onnx.int8 import smooth_activations

pytest.importorskip("onnxruntime")


def test_an_export_with_all_components_matches_its_source(absa, tmp_path):
    source, exported = FIXTURES / "format-1" / "inline", tmp_path / "onnx"
    assert "100.0% of 116 aspects" in absa("export", source, "--output", exported).out
    rows = read_lines((INPUTS / "awkward_text.jsonl").read_text(encoding="utf-8"))
    data = write_lines(tmp_path / "in.jsonl", [*rows, {"text": "Wonderful pasta, slow service."}])
    expected, actual = (
        read_lines(absa("predict", model, data).out) for model in (source, exported)
    )
    assert list(map(spans_of, actual)) == list(map(spans_of, expected)) and actual[-1]["aspects"]
    torch.testing.assert_close(scores_of(actual), scores_of(expected), atol=1e-4, rtol=0)
    for absa_pipeline in (pipeline("absa", model=str(exported)), absa_hf.load(exported)):
        assert absa_pipeline(read_lines(Path(data).read_text(encoding="utf-8"))) == actual
    assert sys.prefix.encode() not in (exported / "model.onnx").read_bytes()
    assert "not empty" in absa("export", source, "--output", exported, status=2).error
    assert "source model" in absa("explain", exported, "--text", "a", status=2).error


def test_int8_reports_its_measured_agreement(absa, tmp_path):
    source, exported = FIXTURES / "format-1" / "template", tmp_path / "onnx"
    absa("export", source, "--output", exported, "--int8")
    expected, actual = (
        scores_of(read_lines(absa("predict", model, "sample").out)) for model in (source, exported)
    )
    agreement = read_json(exported / "export.json")
    assert 0 < agreement["largest_score_gap"] < 0.1
    assert agreement["largest_score_gap"] == pytest.approx(
        (actual - expected).abs().max().item(), abs=1e-5
    )
    assert json.loads(absa("evaluate", exported, "sample", "--json").out)["count"] == 116
    unbatched = absa("predict", exported, "sample", "--batch_size", 1).out
    torch.testing.assert_close(scores_of(read_lines(unbatched)), actual, atol=1e-4, rtol=0)


def test_an_int8_export_of_mpnet_assigns_topics(absa, tmp_path, monkeypatch):
    # The weights go beside the graph, as for a model past 2 GB, such as a large ensemble.
    save = partialmethod(torch.onnx.ONNXProgram.save, external_data=True)
    monkeypatch.setattr(torch.onnx.ONNXProgram, "save", save)
    encoder = save_tiny_encoder("bert", tmp_path / "encoder")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = MPNetConfig(vocab_size=700, num_hidden_layers=1, initializer_range=0.2, **sizes)
    MPNetModel(config).save_pretrained(encoder)
    source, exported = tmp_path / "source", tmp_path / "onnx"
    for component in absa_hf.create_model(encoder, LABELS, topic_head=True, extract_aspects=True):
        component.save_pretrained(source)
    data = write_lines(tmp_path / "in.jsonl", sample(8))
    assert (
        "same topic" in absa("export", source, "--output", exported, "--int8", "--data", data).out
    )
    agreement = read_json(exported / "export.json")
    assert 0 < agreement["largest_topic_gap"] < 0.1 and agreement["largest_score_gap"] < 0.1
    assert (exported / "model.onnx.data").stat().st_size and not list(exported.glob("*hashes*"))
    assert (exported / "model.onnx").read_bytes().count(b"MatMulInteger") >= 6
    [aspect] = absa_hf.load(exported)("Tea.", ["tea"], topics=["drinks"], threshold=0)["aspects"]
    assert aspect["topic"] == "drinks"


def test_a_missing_extra_is_named(absa, plain_model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "[onnx]" in absa("export", plain_model, "--output", tmp_path / "onnx", status=2).error


def test_smoothing_preserves_scores_and_shrinks_an_outlier_channel(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS)
    model.eval().backbone.embeddings.LayerNorm.weight.data[3] = 100
    spreads = []

    def record_spread(layer, inputs, output):
        peaks = inputs[0].abs().amax((0, 1))
        spreads.append(peaks.max() / peaks.median())

    model.backbone.encoder.layer[0].attention.self.query.register_forward_hook(record_spread)
    before = scores_of(predict(model, processor, sample(20), batch_size=20))
    smooth_activations(model, processor, typed(sample(20)))
    after = scores_of(predict(model, processor, sample(20), batch_size=20))
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)
    assert spreads[0] > 40 and spreads[-1] < 1.5 * spreads[0] ** 0.5
