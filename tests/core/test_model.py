import pandas
import pytest
import torch
from datasets import Dataset
from helpers import (
    ALL_PARTS,
    ARCHITECTURES,
    INPUTS,
    LABELS,
    LAYOUTS,
    PIZZA,
    make_trainer,
    predict,
    sample,
    scores_of,
    spans_of,
    typed,
)
from transformers import AutoModel, AutoProcessor, pipeline

import absa_hf
from absa_hf.core.backend import TorchBackend, has_native_bf16
from absa_hf.core.predictor import Predictor


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_trains_ignores_padding_and_reloads(architecture, encoders, tmp_path):
    records = sample(24)
    parts = ALL_PARTS | {"label_word_scale": 5}  # A tiny ModernBERT's label words barely differ.
    trainer = make_trainer(
        encoders(architecture), tmp_path, records, parts, num_train_epochs=1, fgm_epsilon=0.1
    )
    trainer.train()
    model, processor = trainer.model.eval(), trainer.processing_class
    together = scores_of(predict(model, processor, records, batch_size=100))
    alone = scores_of([predict(model, processor, [record])[0] for record in records])
    assert together.std(dim=0).min() > 1e-3
    torch.testing.assert_close(together, alone, atol=2e-5, rtol=0)

    trainer.save_model(tmp_path / "model")
    reloaded = pipeline("absa", model=str(tmp_path / "model"), device="cpu")
    assert torch.equal(scores_of(reloaded(records, batch_size=100)), together)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_trimming_the_last_layer_changes_no_prediction(architecture, encoders):
    torch.manual_seed(0)
    parts = ALL_PARTS | {"retrieval": False, "layout": "inline"}
    model, processor = absa_hf.create_model(encoders(architecture), LABELS, **parts)
    records = sample(8) + [{"text": record["text"]} for record in sample(8)]

    def run_untrimmed(batch):
        return model.eval()(**batch)

    run_untrimmed.config, run_untrimmed.device = model.config, model.device
    expected = [
        row.to_dict() for row in Predictor(run_untrimmed, processor).predict(typed(records))
    ]
    trimmed = predict(model, processor, records)
    assert list(map(spans_of, trimmed)) == list(map(spans_of, expected)) and expected[-1]["aspects"]
    torch.testing.assert_close(scores_of(trimmed), scores_of(expected), atol=2e-5, rtol=0)


def test_a_trimmed_last_layer_works_on_the_masks_alone(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS, layout="inline")
    shapes = []
    feed_forward = model.backbone.encoder.layer[-1].intermediate
    feed_forward.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[:2]))
    batch = processor(PIZZA)
    TorchBackend(model)(batch)
    model(**batch)
    assert shapes == [(1, 2), batch.input_ids.shape]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("parts", [{}, ALL_PARTS], ids=["bare", "all parts"])
def test_every_method_trains_on_awkward_text_and_classifies_each_aspect(
    layout, parts, encoders, tmp_path
):
    records = absa_hf.load_records(INPUTS / "awkward_text.jsonl")
    records += absa_hf.load_records(INPUTS / "no_offsets.csv")
    settings = {"layout": layout, **parts}
    trainer = make_trainer(encoders("roberta"), tmp_path, records, settings, max_steps=2)
    trainer.train()
    assert sum(label >= 0 for row in trainer.train_dataset["labels"] for label in row) == len(
        predict_scores(trainer, records)
    )


def predict_scores(trainer, records):
    predictions = trainer.predict(records)
    queried = [[aspect["term"] for aspect in record["aspects"]] for record in records]
    assert [[aspect["term"] for aspect in row["aspects"]] for row in predictions] == queried
    return scores_of(predictions)


def test_head_reads_encoder_plus_lsfe_at_the_mask(encoder):
    model, processor = absa_hf.create_model(
        encoder, LABELS, template=1, lsfe_layers=1, label_words=False
    )
    batch = processor({"text": "Great pizza.", "aspects": ["pizza"]})
    position = batch.input_ids[0].tolist().index(processor.tokenizer.mask_token_id)
    pretrained = AutoModel.from_pretrained(encoder)
    local = model.lsfe(
        pretrained.embeddings(batch.input_ids), batch.attention_mask, torch.tensor([[position]])
    )
    expected = model.head(pretrained(batch.input_ids).last_hidden_state[0, position] + local[0, 0])
    torch.testing.assert_close(model.eval()(**batch).logits[0, 0], expected)


def test_auto_classes_give_the_pipelines_prediction(full_model):
    model = AutoModel.from_pretrained(full_model)
    batch = AutoProcessor.from_pretrained(full_model)(PIZZA)
    assert batch.aspect_numbers.tolist() == [[0, 1]]
    expected = scores_of([pipeline("absa", model=str(full_model), device="cpu")(PIZZA)])
    scores = (model(**batch).logits[0] / model.config.temperature).softmax(-1)
    torch.testing.assert_close(scores, expected)


def test_pipeline_keeps_the_shape_of_its_input(plain_model):
    absa = pipeline("absa", model=str(plain_model))
    row = {"id": 7, "text": "Great Pizza.", "aspects": ["price", {"term": "pizza", "label": "x"}]}
    prediction = absa(row)
    price, pizza = prediction["aspects"]
    assert (prediction["id"], price["start"], pizza["term"], pizza["start"]) == (
        7,
        None,
        "Pizza",
        6,
    )
    assert pizza["gold_label"] == "x" and row["aspects"][0] == "price"
    assert pizza["score"] == pizza["scores"][pizza["label"]] == max(pizza["scores"].values())
    assert sum(pizza["scores"].values()) == pytest.approx(1, abs=1e-5)
    assert absa([]) == [] and absa([row]) == [prediction] == list(absa(iter([row])))
    assert absa(" ") == {"text": " ", "aspects": []}
    assert [a["start"] for a in absa("Cold soup.", aspects=["soup"])["aspects"]] == [5]
    with pytest.raises(absa_hf.AbsaError, match="cannot find"):
        absa("Great pizza.")


def test_a_half_precision_encoder_trains_in_float32(encoder, tmp_path):
    AutoModel.from_pretrained(encoder).half().save_pretrained(tmp_path)
    AutoProcessor.from_pretrained(encoder).save_pretrained(tmp_path)
    model, _ = absa_hf.create_model(tmp_path, LABELS)
    assert {weights.dtype for weights in model.parameters()} == {torch.float32}


def test_pipeline_reads_a_table_by_its_column_names(plain_model):
    frame = pandas.read_csv(INPUTS / "listed_twice.csv").rename(columns={"text": "Review"})
    absa = pipeline("absa", model=str(plain_model))
    for table in (frame, Dataset.from_pandas(frame)):
        assert [row["aspects"][0]["start"] for row in absa(table)] == [10, 41]


def test_a_new_models_labels_are_spelled_as_the_datas_will_be(encoder):
    assert absa_hf.create_model(encoder, [1, 0, -1])[0].config.labels == LABELS[::-1]


def test_a_torch_without_cpu_capabilities_gets_float32(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert not has_native_bf16(on_cpu=True)
