"""Low-rank weight deltas: merging LoRA adapters, and loading ensembles with a shared encoder."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel


class SharedLowRankLayer(nn.Module):
    """Runs a layer of another encoder, and adds a low-rank delta to a linear layer's output."""

    def __init__(self, base_layer: nn.Module, rank: int) -> None:
        super().__init__()
        self._base_layer = (base_layer,)  # In a tuple it is not a submodule, and is saved once.
        self.difference: nn.Module | None = None
        if isinstance(base_layer, nn.Linear):
            rank = min(rank, *base_layer.weight.shape)
            self.difference = nn.Sequential(
                nn.Linear(base_layer.in_features, rank, bias=False),
                nn.Linear(rank, base_layer.out_features, bias=base_layer.bias is not None),
            )

    def forward(self, inputs: Tensor) -> Tensor:
        output = self._base_layer[0](inputs)
        return output if self.difference is None else output + self.difference(inputs)


def share_base_layers(encoder: nn.Module, base_encoder: PreTrainedModel, rank: int) -> None:
    """Make `encoder` share the word embeddings and linear layers of `base_encoder`."""
    word_embeddings = base_encoder.get_input_embeddings()
    for name, layer in base_encoder.named_modules():
        if layer is word_embeddings or isinstance(layer, nn.Linear):
            encoder.set_submodule(name, SharedLowRankLayer(layer, rank))


def get_adapted_layers(model: nn.Module) -> dict[str, Any]:
    return {name: layer for name, layer in model.named_modules() if hasattr(layer, "lora_B")}


@torch.no_grad()
def merge_adapter_weights(model: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `weights` with the delta of each LoRA adapter added to its base layer."""
    merged = {
        name.replace(".base_layer.", "."): tensor
        for name, tensor in weights.items()
        if ".lora_" not in name
    }
    for name, layer in get_adapted_layers(model).items():
        for adapter in layer.active_adapters:
            base = merged[f"{name}.weight"]
            merged[f"{name}.weight"] = base + layer.get_delta_weight(adapter).to(base)
    return merged
