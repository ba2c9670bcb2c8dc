"""Mixed precision. The GPU cases skip without one."""

import json

import pytest
import torch
from accelerate.state import AcceleratorState
from gradients import compute_reference_gradients, create_one_step_trainer, get_trainer_gradients
from helpers import read_lines, scores_of
from transformers import BertConfig

import absa_hf
from absa_hf.core.backend import resolve_prediction_dtype

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CASES = [
    pytest.param({"use_cpu": True, "bf16": True}, id="cpu-bf16"),
    pytest.param({"use_cpu": False, "bf16": True}, id="gpu-bf16", marks=needs_gpu),
    pytest.param({"use_cpu": False, "fp16": True}, id="gpu-fp16", marks=needs_gpu),
]


@pytest.fixture(autouse=True)
def reset_accelerator_state():
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("precision", CASES)
def test_fgm_gradient_matches_float32(precision, encoder, tmp_path):
    # Clipping is what makes the scaler unscale the gradients. This norm is never reached.
    trainer = create_one_step_trainer(encoder, tmp_path, max_grad_norm=1e9, **precision)
    if trainer.accelerator.scaler is not None:
        trainer.accelerator.scaler._init_scale = 1024.0
    expected, actual = compute_reference_gradients(trainer), get_trainer_gradients(trainer)
    expected, actual = (
        torch.cat([g.flatten() for g in each.values()]) for each in (expected, actual)
    )
    assert 0 < (actual - expected).norm() < 0.1 * expected.norm()


@pytest.mark.parametrize("precision", CASES)
def test_a_run_saves_a_float32_model_that_scores_as_reported(precision, quick, absa, tmp_path):
    metrics = absa_hf.train(quick | precision, output_dir=tmp_path, fgm_epsilon=0.05, lsfe_layers=1)
    scores = json.loads(absa("evaluate", tmp_path, "sample", "--json").out)
    assert scores["loss"] == pytest.approx(metrics["test"]["loss"], abs=1e-5)


def test_predicting_in_bfloat16_stays_close(absa, full_model):
    exact, rounded = (
        scores_of(read_lines(absa("predict", full_model, "sample", "--dtype", dtype).out))
        for dtype in ("float32", "bfloat16")
    )
    assert 0 < (exact - rounded).abs().max() < 0.05


@pytest.mark.parametrize(
    ("capability", "width", "expected"),
    [
        ("avx512_bf16", 768, torch.bfloat16),
        ("avx512_bf16", 128, torch.float32),
        ("avx2", 768, torch.float32),
    ],
)
def test_prediction_takes_bf16_only_where_it_is_faster(capability, width, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {capability: True})
    assert (
        resolve_prediction_dtype("auto", BertConfig(hidden_size=width), torch.device("cpu"))
        == expected
    )
