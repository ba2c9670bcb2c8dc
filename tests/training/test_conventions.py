"""The conventions of `Trainer`, and settings that either work or are rejected."""

import pytest
import torch
from helpers import LABELS, make_trainer, predict, quads, sample, scores_of
from safetensors.torch import load_file
from transformers import AutoModel, TrainingArguments

import absa_hf


def test_plain_arguments_model_init_and_custom_metrics(encoder, tmp_path):
    models = []

    def init_model():
        models.append(absa_hf.create_model(encoder, LABELS)[0])
        return models[-1]

    def compute_metrics(prediction):
        return {"wrong": (prediction.predictions.argmax(-1) != prediction.label_ids).mean()}

    each_epoch = {
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "load_best_model_at_end": True,
    }
    args = TrainingArguments(
        str(tmp_path),
        use_cpu=True,
        metric_for_best_model="wrong",
        greater_is_better=False,
        **each_epoch,
    )
    trainer = absa_hf.AbsaTrainer(
        args=args,
        train_dataset=sample(16),
        eval_dataset=sample(16),
        processing_class=absa_hf.create_model(encoder, LABELS)[1],
        model_init=init_model,
        compute_metrics=compute_metrics,
    )
    trainer.train()
    scores = trainer.evaluate()
    assert (
        scores["eval_wrong"]
        == pytest.approx(1 - scores["eval_accuracy"])
        == trainer.state.best_metric
    )
    assert trainer.model is models[1] and trainer.model.get_input_embeddings().weight.requires_grad
    assert (trainer.args.learning_rate, trainer.state.epoch) == (5e-5, 3)


def test_making_a_trainer_reads_nothing(encoder, tmp_path):
    trainer = make_trainer(encoder, tmp_path, tmp_path / "late.csv", {"retrieval": True})
    with pytest.raises(absa_hf.AbsaError, match="does not exist"):
        trainer.train()


def test_encoded_rows_train_as_their_records_do(encoder, tmp_path):
    first = make_trainer(encoder, tmp_path, sample(16), max_steps=2)
    dataset = absa_hf.to_dataset(sample(16))
    options = {
        "fn_kwargs": {"processor": first.processing_class},
        "remove_columns": dataset.column_names,
    }
    first.train()
    second = make_trainer(
        encoder, tmp_path, dataset.map(absa_hf.encode_records, batched=True, **options), max_steps=2
    )
    second.train()
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict())


@pytest.mark.parametrize("architecture", ["bert", "modernbert", "deberta-v2"])
def test_lora_trains_adapters_and_saves_them_merged(architecture, encoders, tmp_path):
    name, settings = (
        encoders(architecture),
        {"max_steps": 3, "learning_rate": 2e-2, "fgm_epsilon": 0.1},
    )
    trainer = make_trainer(name, tmp_path, sample(16), {"lora_rank": 2}, **settings)
    trainer.train()
    trainer.save_model()
    expected = scores_of(predict(trainer.model, trainer.processing_class, sample(8)))
    torch.testing.assert_close(
        scores_of(absa_hf.load(tmp_path)(sample(8))), expected, atol=2e-5, rtol=0
    )
    saved, plain = load_file(tmp_path / "model.safetensors"), AutoModel.from_pretrained(name)
    for key, layer in plain.named_modules():
        if isinstance(layer, torch.nn.Linear) and not key.startswith("pooler"):
            change = saved[f"backbone.{key}.weight"] - layer.weight
            assert 1 <= torch.linalg.matrix_rank(change, atol=1e-6) <= 2


@pytest.mark.parametrize(("metric", "mode"), [(None, "max"), ("loss", "min")])
def test_a_plateau_is_judged_in_the_metrics_direction(metric, mode, encoder, tmp_path):
    settings = {"lr_scheduler_type": "reduce_lr_on_plateau", "metric_for_best_model": metric}
    trainer = make_trainer(encoder, tmp_path, sample(8), None, sample(8), max_steps=1, **settings)
    trainer.train()
    assert trainer.lr_scheduler.mode == mode


@pytest.mark.parametrize(
    "settings",
    [
        {"deepspeed": "ds.json"},
        {"bf16_full_eval": True},
        {"hub_strategy": "checkpoint"},
        {"do_train": False},
        {"early_stopping_patience": 2, "validation_fraction": 0},
        {"template": 2, "layout": "inline"},
        {"lora_target_modules": ["q_proj"], "lora_rank": 2},
        {"report_to": "wandb"},
        {"sheet": "March"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_an_unsupported_setting_is_rejected(settings, quick, tmp_path):
    with pytest.raises(absa_hf.AbsaError, match=next(iter(settings))):
        absa_hf.train(quick | settings, output_dir=tmp_path / "m")
    assert not (tmp_path / "m" / "run.json").exists()


def test_a_dict_of_validation_sets(encoder, tmp_path):
    trainer = make_trainer(
        encoder, tmp_path, sample(8), None, {"a": sample(1), "b": sample(2)}, max_steps=1
    )
    trainer.train()
    assert [trainer.evaluate()[f"eval_{name}count"] for name in ("", "a_", "b_")] == [2, 2, 4]


def train_one_step(loss_function, encoder, directory, batch_size, **arguments):
    """Return the loss and the polarity head's gradient for a subclass that has this loss."""
    base = make_trainer(encoder, directory, None, {"extract_aspects": True})
    args = absa_hf.AbsaTrainingArguments(
        str(directory),
        use_cpu=True,
        bf16=False,
        max_steps=1,
        max_grad_norm=0,
        save_strategy="no",
        per_device_train_batch_size=batch_size,
        gradient_accumulation_steps=16 // batch_size,
        **arguments,
    )
    subclass = type("Custom", (absa_hf.AbsaTrainer,), {"compute_loss": loss_function})
    trainer_class = subclass if loss_function else absa_hf.AbsaTrainer
    trainer = trainer_class(base.model, args, quads()[:16], None, base.processing_class)
    gradients = []
    base.model.head.weight.register_hook(gradients.append)
    return trainer.train().training_loss, sum(gradients)


@pytest.mark.parametrize("fgm_epsilon", [0, 0.01])
def test_a_custom_mean_loss_is_weighted_under_accumulation(fgm_epsilon, encoder, tmp_path, caplog):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        gold = inputs.pop("labels").flatten()
        logits = model(**inputs).logits.flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, gold, torch.tensor([2.0, 3.0, 1.0]))

    (expected, _), (actual, _) = (
        train_one_step(compute_loss, encoder, tmp_path, size, fgm_epsilon=fgm_epsilon)
        for size in (16, 4)
    )
    # A class-weighted mean does not decompose exactly over batches.
    assert actual == pytest.approx(expected, rel=0.03)
    assert "does not train the heads for terms" in caplog.text


@pytest.mark.parametrize("passes_count", [False, True])
def test_a_loss_that_calls_super_has_the_default_gradient(passes_count, encoder, tmp_path):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        count = num_items_in_batch if passes_count else None
        return absa_hf.AbsaTrainer.compute_loss(self, model, inputs, return_outputs, count)

    expected = train_one_step(None, encoder, tmp_path, 16)
    actual = train_one_step(compute_loss, encoder, tmp_path, 4)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
