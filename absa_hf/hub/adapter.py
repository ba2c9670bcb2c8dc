"""Storing a LoRA-trained model as its difference from the pretrained encoder."""

import torch
from torch import Tensor

from ..core.errors import AbsaError

_PREFIX = "backbone."
_UP, _DOWN, _DELTA = ".up", ".down", ".change"
# Rounding to float16 loses about this fraction of a delta.
_TOLERANCE = 2e-3


def extract_adapter(
    weights: dict[str, Tensor], encoder: dict[str, Tensor], rank: int
) -> dict[str, Tensor]:
    """Return the heads and the encoder's deltas, with each matrix as two low-rank factors."""
    adapter = {name: tensor for name, tensor in weights.items() if not name.startswith(_PREFIX)}
    for name, pretrained in encoder.items():
        delta = weights[_PREFIX + name] - pretrained
        if delta.dim() == 1:
            adapter[_PREFIX + name + _DELTA] = delta
        elif delta.any():
            left, singular_values, right = torch.linalg.svd(delta, full_matrices=False)
            if singular_values[rank:].norm() > _TOLERANCE * singular_values.norm():
                raise AbsaError(f"the delta of {name} is not of rank {rank} or lower")
            adapter[_PREFIX + name + _UP] = left[:, :rank] * singular_values[:rank]
            adapter[_PREFIX + name + _DOWN] = right[:rank]
    return {name: tensor.half().contiguous() for name, tensor in adapter.items()}


def merge_adapter(adapter: dict[str, Tensor], encoder: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the full model's weights, from `extract_adapter`'s result and the same encoder."""
    remaining = {name: tensor.float() for name, tensor in adapter.items()}
    weights = {_PREFIX + name: pretrained for name, pretrained in encoder.items()}
    for name, pretrained in weights.items():
        if name + _DELTA in remaining:
            weights[name] = pretrained + remaining.pop(name + _DELTA)
        elif name + _UP in remaining:
            weights[name] = pretrained + remaining.pop(name + _UP) @ remaining.pop(name + _DOWN)
    return weights | remaining
