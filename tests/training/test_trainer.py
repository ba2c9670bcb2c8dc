import numpy as np
import pandas
import pytest
import torch
from accelerate.state import AcceleratorState
from datasets import Dataset
from gradients import (
    CHECKPOINTING,
    ROWS,
    compute_reference_gradients,
    create_one_step_trainer,
    get_records,
    get_trainer_gradients,
)
from helpers import INPUTS, make_trainer, quads, sample
from hypothesis import given
from hypothesis import strategies as st

from absa_hf import AbsaError, AbsaTrainingArguments
from absa_hf.training.fgm import EmbeddingPerturbation
from absa_hf.training.sampler import StepSampler


@pytest.mark.parametrize(
    ("batch", "accumulation", "checkpointing"), [(ROWS, 1, False), (3, 4, False), (1, ROWS, True)]
)
def test_fgm_gradient_equals_a_plain_full_batch(
    batch, accumulation, checkpointing, encoder, tmp_path
):
    trainer = create_one_step_trainer(
        encoder,
        tmp_path,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        **{CHECKPOINTING: checkpointing},
    )
    expected = compute_reference_gradients(trainer)
    torch.testing.assert_close(get_trainer_gradients(trainer), expected, atol=1e-5, rtol=1e-4)


def test_a_long_batch_runs_in_passes_with_the_same_gradient(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("absa_hf.training.trainer_step.CPU_PASS_TOKENS", 100)
    trainer = create_one_step_trainer(encoder, tmp_path, per_device_train_batch_size=ROWS)
    expected, tokens = compute_reference_gradients(trainer), []
    embeddings = trainer.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].numel()))
    torch.testing.assert_close(get_trainer_gradients(trainer), expected, atol=1e-5, rtol=1e-4)
    assert len(tokens) > 2 and max(tokens) <= 100


@pytest.mark.parametrize("frozen", [False, True])
def test_a_step_of_fgm_raises_the_loss(frozen, encoder, tmp_path):
    trainer = make_trainer(encoder, tmp_path, get_records())
    model, batch = trainer.model, next(iter(trainer.get_train_dataloader()))
    perturbation = EmbeddingPerturbation(model.get_input_embeddings().requires_grad_(not frozen))
    with perturbation.add_zeros(batch["input_ids"]) as zeros:
        clean = trainer.compute_loss(model, batch)
        clean.backward()
    with perturbation.add_gradient(zeros.grad, 0.05):
        assert trainer.compute_loss(model, batch) > clean
    assert trainer.compute_loss(model, batch) == clean


def test_fgm_gives_the_same_gradient_when_compiled(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_DYNAMO_BACKEND", "no")  # The arguments may set it for good.
    trainer = create_one_step_trainer(encoder, tmp_path, torch_compile_backend="aot_eager")
    expected, frames = compute_reference_gradients(trainer), torch._dynamo.utils.counters["frames"]
    try:
        actual = get_trainer_gradients(trainer)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    assert frames["ok"]
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def test_two_learning_rates_and_fused_adamw(encoder, tmp_path):
    parts = {"layer_mix": True, "lsfe_layers": 1}
    trainer = make_trainer(
        encoder, tmp_path, get_records(), parts, learning_rate=3e-5, head_learning_rate=5e-5
    )
    groups = trainer.create_optimizer().param_groups
    rates = {weights: group["lr"] for group in groups for weights in group["params"]}
    for name, weights in trainer.model.named_parameters():
        if "word_embeddings" in name:
            assert weights not in rates
        else:
            assert rates[weights] == (3e-5 if name.startswith("backbone.") else 5e-5)
    assert all(group["fused"] for group in groups)


@pytest.mark.parametrize(
    ("rate", "encoder_rate", "head_rate"), [(None, 5e-5, 1e-3), (3e-5, 3e-5, 6e-4)]
)
def test_extraction_heads_have_a_higher_learning_rate(
    rate, encoder_rate, head_rate, encoder, tmp_path
):
    trainer = make_trainer(encoder, tmp_path, quads()[:8], learning_rate=rate)
    trainer.prepare()
    groups = trainer.create_optimizer().param_groups
    rates = {weights: group["lr"] for group in groups for weights in group["params"]}
    for name, weights in trainer.model.named_parameters():
        is_new = not name.startswith(("backbone.", "head"))
        assert not weights.requires_grad or rates[weights] == pytest.approx(
            head_rate if is_new else encoder_rate
        )


def test_the_trainer_learns_by_itself_from_a_dataset_and_a_frame(encoder, tmp_path):
    frame = pandas.read_csv(INPUTS / "clean.csv")
    trainer = make_trainer(
        encoder, tmp_path, Dataset.from_pandas(frame), None, frame, max_steps=40, learning_rate=1e-2
    )
    trainer.train()
    scores = trainer.evaluate()
    assert (scores["eval_accuracy"], scores["eval_count"]) == (1, 4)


def test_early_stopping_keeps_the_best_checkpoint(encoder, tmp_path):
    # Labels that are wrong on purpose make the validation loss rise as training goes on.
    train = [record for record in sample(40) if record["aspects"]]
    flipped = {"positive": "negative", "negative": "neutral", "neutral": "positive"}
    validation = [
        record | {"aspects": [a | {"label": flipped[a["label"]]} for a in record["aspects"]]}
        for record in train
    ]
    trainer = make_trainer(
        encoder,
        tmp_path,
        train,
        validation=validation,
        save_strategy="epoch",
        num_train_epochs=30,
        learning_rate=1e-2,
        metric_for_best_model="loss",
        early_stopping_patience=3,
    )
    trainer.calibrates_after_training = False
    trainer.train()
    losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
    assert len(losses) == losses.index(min(losses)) + 4 < 30
    assert trainer.evaluate()["eval_loss"] == min(losses)
    assert len(list(tmp_path.glob("checkpoint-*"))) == 2
    assert not list(tmp_path.rglob("training_args.bin"))


def test_wrong_number_of_class_weights(encoder, tmp_path):
    with pytest.raises(AbsaError, match="2 weights for 3 labels"):
        make_trainer(encoder, tmp_path, get_records(), focal_alpha=[1.0, 2.0]).train()


@pytest.mark.parametrize(("capability", "expected"), [("avx2", False), ("avx512_bf16", True)])
def test_bf16_is_on_only_where_it_is_native(capability, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {capability: True})
    assert AbsaTrainingArguments(str(tmp_path), use_cpu=True).bf16 is expected


@given(st.lists(st.integers(1, 99), min_size=1, max_size=400), st.integers(1, 8), st.integers(1, 3))
def test_sampler_yields_each_row_once(lengths, batch, ranks):
    rows, step = np.arange(len(lengths))[None], batch * ranks
    sampler = StepSampler([*lengths, 2], rows, "group_by_length", step, step, 0, lambda: 0)
    order = list(sampler)
    assert len(order) == len(sampler) and len(order) % (batch * ranks) == 0
    assert sorted(order[: len(lengths)]) == list(range(len(lengths)))
    assert set(order[len(lengths) :]) <= {len(lengths)}


def test_sampler_pads_little_and_differs_by_epoch():
    lengths, rows = list(range(1, 101)) * 8, np.arange(800)[None]
    first, second = (
        list(StepSampler(lengths, rows, "group_by_length", 8, 1, 0, lambda epoch=epoch: epoch))
        for epoch in (0, 1)
    )
    padded = sum(8 * max(lengths[i] for i in first[at : at + 8]) for at in range(0, 800, 8))
    assert padded < 1.06 * sum(lengths) and first != second
