import pytest
import torch
from accelerate import PartialState
from helpers import make_trainer, read_json, sample, scores_of, write_lines
from transformers import AutoConfig, pipeline

import absa_hf
from absa_hf.data.run_data import load_splits
from absa_hf.data.text_hashes import load_text_hashes
from absa_hf.experiments.distillation import add_soft_targets
from absa_hf.experiments.recipe import make_recipe


def test_the_student_trains_on_the_teachers_scores(plain_model, encoder, tmp_path):
    labelled = {
        "text": "Hot tea now",
        "aspects": {"tea": "positive", "hot": "neutral", "now": "negative"},
    }
    extra = [
        {"text": "Cold soup", "aspects": {"soup": "ignored", "wifi": "ignored"}},
        {"text": "HOT tea now!"},
    ]
    keys = {"teacher": str(plain_model), "teacher_weight": 0.25, "output_dir": "m"}
    keys["train_file"] = write_lines(tmp_path / "train.jsonl", [labelled])
    keys["unlabelled_file"] = write_lines(tmp_path / "extra.jsonl", extra)
    recipe = make_recipe(keys)
    PartialState(cpu=True)
    corpus, _ = add_soft_targets(recipe, load_splits(recipe.data, 0), is_anchored=False)
    records = corpus.records
    assert [record.text for record in records] == ["Hot tea now", "Cold soup"]
    records = [record.to_dict() for record in records]
    targets = scores_of(pipeline("absa", model=str(plain_model))(records))
    targets[:3] = 0.25 * targets[:3] + 0.75 * torch.eye(3)[[2, 1, 0]]

    trainer = make_trainer(encoder, tmp_path, corpus)
    logs = scores_of(trainer.predict(records)).log()
    loss = trainer.compute_loss(trainer.model, next(iter(trainer.get_train_dataloader())))
    assert loss.item() == pytest.approx(-(targets * logs).sum(-1).mean().item(), abs=1e-3)


def test_raw_texts_are_labelled_but_never_a_test_text(full_model, plain_model, quick, tmp_path):
    texts = ["The pizza was fine.", absa_hf.load_records("sample", "test")[0]["text"]]
    (tmp_path / "more.txt").write_text("\n".join([*texts, sample()[0]["text"]]))
    recipe = quick | {"unlabelled_file": tmp_path / "more.txt", "output_dir": tmp_path / "student"}
    recipe["max_steps"] = 1
    with pytest.raises(absa_hf.AbsaError, match=r"teacher=.* has no extractor"):
        absa_hf.train(recipe, teacher=plain_model)
    with pytest.raises(absa_hf.AbsaError, match="needs a teacher"):
        absa_hf.train(recipe)
    counts = absa_hf.train(recipe, teacher=full_model)["data"]["unlabelled"]
    assert (counts["texts"], counts["texts left out as copies of labelled ones"]) == (1, 2)


def test_an_unlabelled_file_adds_no_head_by_its_labels(plain_model, quick, tmp_path):
    tea = {"term": "tea", "category": "drinks", "opinions": ["Lukewarm"], "label": "negative"}
    price = {"term": None, "category": "prices", "opinions": ["dear"], "label": "negative"}
    extra = [{"text": "Lukewarm tea, and dear.", "aspects": [tea, price]}]
    absa_hf.train(
        quick,
        train_file=write_lines(tmp_path / "terms.jsonl", sample()),
        unlabelled_file=write_lines(tmp_path / "extra.jsonl", extra),
        teacher=plain_model,
        max_steps=1,
        output_dir=tmp_path / "student",
    )
    student, teacher = map(AutoConfig.from_pretrained, (tmp_path / "student", plain_model))
    assert student.annotation_schema == teacher.annotation_schema
    assert not student.extract_aspects
    # The student holds out the teacher's hold-out, and inherits the teacher's hashes.
    sizes = [
        read_json(model / "metrics.json")["data"] for model in (plain_model, tmp_path / "student")
    ]
    assert sizes[0]["validation"] == sizes[1]["validation"]
    assert load_text_hashes(tmp_path / "student") == load_text_hashes(plain_model)
