import math

import pytest
import torch
from torch.nn import functional

from absa_hf.core.layers import LayerMix, LocalFeatureExtractor
from absa_hf.training.fgm import normalize_per_sequence
from absa_hf.training.losses import compute_class_weights, compute_focal_loss


def compute_lsfe_by_formula(lsfe, embeddings):
    """The paper's equations on one whole, unpadded (tokens, width) sequence."""
    x = embeddings.T
    for layer in lsfe.convolutions:
        a, b = functional.conv1d(x, layer.weight, layer.bias, padding="same").chunk(2)
        x = (x + a * torch.sigmoid(b)) * math.sqrt(0.5)
    return x.T @ lsfe.dense.weight.T + lsfe.dense.bias


@pytest.mark.parametrize(("layers", "kernel"), [(1, 1), (1, 3), (5, 3), (2, 7), (12, 5)])
def test_lsfe_window_equals_the_formula_on_the_whole_sequence(layers, kernel):
    torch.manual_seed(layers)
    lsfe = LocalFeatureExtractor(6, layers, kernel)
    embeddings, lengths = torch.randn(3, 20, 6), [20, 7, 1]
    mask = torch.arange(20) < torch.tensor(lengths)[:, None]
    positions = torch.tensor([[0, 10, 19], [0, 3, 6], [0, 0, 0]])
    actual = lsfe(embeddings, mask, positions)
    for row, length in enumerate(lengths):
        expected = compute_lsfe_by_formula(lsfe, embeddings[row, :length])[positions[row]]
        torch.testing.assert_close(actual[row], expected)


def test_layer_mix_is_a_softmax_weighted_sum():
    mix = LayerMix(2)
    mix.logits.data = torch.tensor([0.0, math.log(3)])
    layers = [torch.tensor([[[1.0, -1.0]]]), torch.tensor([[[-100.0, 100.0]]])]
    expected = torch.tensor([[[0.25 - 0.75, -0.25 + 0.75]]])
    torch.testing.assert_close(mix(layers), expected, atol=1e-4, rtol=0)


def test_focal_loss_by_hand():
    logits = torch.tensor([[0.7, 0.2, 0.1], [0.7, 0.2, 0.1]]).log()
    losses = compute_focal_loss(logits, torch.eye(3)[[0, 2]], 2, torch.tensor([0.5, 1, 3]))
    expected = [-0.5 * 0.3**2 * math.log(0.7), -3 * 0.9**2 * math.log(0.1)]
    assert losses.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("is_soft", [False, True])
def test_gamma_zero_is_cross_entropy(smoothing, is_soft):
    torch.manual_seed(0)
    logits, labels, alpha = torch.randn(9, 4), torch.randn(9, 4).softmax(-1), None
    if not is_soft:
        labels, alpha = torch.eye(4)[labels.argmax(-1)], torch.rand(4)
    expected = functional.cross_entropy(
        logits, labels, alpha, reduction="none", label_smoothing=smoothing
    )
    torch.testing.assert_close(compute_focal_loss(logits, labels, 0, alpha, smoothing), expected)


def test_focal_gradient_is_finite_when_the_model_is_certain():
    logits = torch.tensor([[200.0, 0.0]], requires_grad=True)
    compute_focal_loss(logits, torch.eye(2)[:1], 0.5).sum().backward()
    assert torch.isfinite(logits.grad).all()


def test_balanced_weights_give_each_class_the_same_total():
    assert compute_class_weights("balanced", [10, 30, 0]).tolist() == pytest.approx([2, 2 / 3, 1])


def test_fgm_direction_has_norm_one_at_any_scale():
    scales = torch.tensor([1e-30, 1, 1e30, 0]).view(4, 1, 1)
    unit = normalize_per_sequence(torch.tensor([[[3.0], [-4.0]]]) * scales)
    torch.testing.assert_close(unit.flatten(1), torch.tensor([[0.6, -0.8]] * 3 + [[0, 0]]))


def test_class_weights_leave_a_soft_target_as_the_optimum():
    targets = torch.tensor([[0.6, 0.4]])
    logits = targets.log().requires_grad_()
    compute_focal_loss(logits, targets, gamma=0, alpha=torch.tensor([1.0, 9.0])).backward()
    torch.testing.assert_close(logits.grad, torch.zeros(1, 2), atol=1e-6, rtol=0)
