"""Focal loss (Lin et al., 2017)."""

import torch
from torch import Tensor

from ..core.errors import AbsaError


def compute_focal_loss(
    logits: Tensor,
    targets: Tensor,
    gamma: float,
    alpha: Tensor | None = None,
    smoothing: float = 0.0,
) -> Tensor:
    """Return `-alpha * (1 - p) ** gamma * log(p)` for each item, averaged under its target.

    `logits` and `targets` are (..., classes). Label smoothing spreads that fraction of each target
    over all classes.
    """
    log_probabilities = logits.float().log_softmax(-1)
    # At p = 1 the slope of (1 - p) ** gamma is infinite for a gamma below 1.
    complement = (-log_probabilities.expm1()).clamp(min=1e-12)
    losses = -(complement**gamma) * log_probabilities
    weights = losses.new_ones(losses.shape[-1]) if alpha is None else alpha.to(losses.device)
    # An item has one weight. Weighting a soft target's classes could change its argmax.
    target_loss = (targets * weights).sum(-1) * (targets * losses).sum(-1)
    return (1 - smoothing) * target_loss + smoothing * (weights * losses).mean(-1)


def compute_class_weights(alpha: str | list[float] | None, counts: list[int]) -> Tensor | None:
    """Return the class weights. With "balanced", all present classes have equal total weight."""
    if alpha is None:
        return None
    if alpha == "balanced":
        present = sum(count > 0 for count in counts)
        return torch.tensor([sum(counts) / present / count if count else 1.0 for count in counts])
    if len(alpha) != len(counts):
        raise AbsaError(f"focal_alpha={alpha} has {len(alpha)} weights for {len(counts)} labels")
    return torch.tensor(alpha, dtype=torch.float32)
