import pytest
import torch
from helpers import LABELS, make_trainer, quads, sample, topic_sample, write_lines

import absa_hf
from absa_hf.core.errors import AbsaError
from absa_hf.training import topic_retention


def list_rows(trainer):
    return trainer.prepare().rows.to_list()[:-1]


def get_presence_labels(trainer, row):
    names = list(trainer.processing_class.topic_ids)
    return {
        names[i]: label for i, label in zip(row["topic_ids"], row["topic_presence"], strict=True)
    }


def test_data_without_topics_leaves_the_head_unchanged(topic_model, tmp_path):
    trainer = make_trainer(topic_model, tmp_path, sample(20), max_steps=1, join_share=0.5)
    processor = trainer.processing_class
    processor.thresholds = processor.thresholds._replace(topic=0.4)
    topics, rows = processor.annotation_schema.topics, list_rows(trainer)
    assert [row["record"] for row in rows if row["name_id"]] == [20, 21, 22, 23]
    assert not any(row["topic_ids"] for row in rows)
    weights = trainer.model.topic_head.residual.weight.detach().clone()
    trainer.train()
    torch.testing.assert_close(trainer.model.topic_head.residual.weight, weights, atol=1e-5, rtol=0)
    assert processor.thresholds.topic == 0.4
    assert trainer.model.config.annotation_schema.topics == topics != ()
    assert len(processor.text_hashes) == 20
    assert sum(trainer.prepare().label_counts) == sum(len(row["labels"]) for row in rows[:20])


def test_predictions_extend_gold_topics_except_for_synonyms(topic_model, tmp_path, monkeypatch):
    records = [
        record | {"aspects": [aspect | {"topic": "meals"} for aspect in record["aspects"]]}
        for record in sample(5)
    ]
    for cosine, has_predictions in ((2, True), (-2, False)):
        monkeypatch.setattr(topic_retention, "_SYNONYM_COSINE", cosine)
        trainer = make_trainer(topic_model, tmp_path, records)
        labels = get_presence_labels(trainer, list_rows(trainer)[0])
        assert labels.pop("meals") == 1 and bool(labels) == has_predictions
        assert trainer.model.config.annotation_schema.topics == ("meals",)


def test_a_retrieved_text_affects_neither_names_nor_predictions(topic_model, tmp_path):
    plain, prefixed = (
        list_rows(make_trainer(topic_model, tmp_path, topic_sample(10), {"retrieval": retrieval}))
        for retrieval in (False, True)
    )
    assert any(1 in row["token_type_ids"] for row in prefixed) and plain[-1] == prefixed[-1]
    assert [row["topic_presence"] for row in plain] == [row["topic_presence"] for row in prefixed]


def test_without_keep_heads_only_the_data_trains_the_head(topic_model, tmp_path):
    trainer = make_trainer(topic_model, tmp_path, quads()[:10], keep_heads=False)
    rows = list_rows(trainer)
    assert len(rows[0]["topic_ids"]) == len(trainer.model.config.annotation_schema.categories)

    def create_model():
        return absa_hf.create_model(topic_model, LABELS)[0]

    processor = absa_hf.create_model(topic_model, LABELS)[1]
    args = absa_hf.AbsaTrainingArguments(
        str(tmp_path), max_steps=1, keep_heads=False, save_strategy="no", use_cpu=True
    )
    trainer = absa_hf.AbsaTrainer(None, args, sample(10), None, processor, model_init=create_model)
    trainer.train()
    assert trainer.model.topic_head is None and "topics" not in processor.tasks


def test_a_new_head_needs_topics_or_categories(encoder, tmp_path):
    trainer = make_trainer(encoder, tmp_path, sample(5), {"topic_head": True})
    with pytest.raises(AbsaError, match="topic_head=True needs aspects with a topic or a category"):
        trainer.prepare()


@pytest.mark.parametrize("records", [sample(8), topic_sample(8)], ids=["terms", "topics"])
def test_every_parameter_has_a_gradient_after_fit_processor(topic_model, records):
    model, processor = absa_hf.create_model(topic_model, LABELS)
    absa_hf.fit_processor(processor, absa_hf.to_dataset(records), model)
    model.train()(**processor(records)).loss.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    has_labels = "topic" in records[0]["aspects"][0]
    assert bool(torch.any(model.topic_head.residual.weight.grad)) == has_labels


def test_a_student_learns_topics_that_identify_its_run(quick, topic_model, tmp_path):
    records = topic_sample(80)[48:]
    recipe = quick | {
        "model_name_or_path": topic_model,
        "dataset_name": None,
        "train_file": write_lines(tmp_path / "train.jsonl", records[:24]),
        "unlabelled_file": write_lines(tmp_path / "more.jsonl", [{"text": records[-1]["text"]}]),
        "teacher": topic_model,
        "validation_fraction": 0,
        "max_steps": 1,
        "output_dir": tmp_path / "model",
    }
    absa_hf.train(recipe)
    absa = absa_hf.load(tmp_path / "model")
    topics = {aspect["topic"] for record in records[:24] for aspect in record["aspects"]}
    assert set(absa.model.config.annotation_schema.topics) == topics
    assert all(a["topic"] for a in absa(records[0]["text"], topics=topics)["aspects"])
    records[0]["aspects"][0]["topic"] = "another"
    write_lines(tmp_path / "train.jsonl", records[:24])
    with pytest.raises(AbsaError, match="other data"):
        absa_hf.train(recipe)
