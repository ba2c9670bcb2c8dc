"""Thread-safe inference with a torch model, and the choice of its dtype."""

import copy
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from .configuration_absa import AbsaConfig
from .layers import gather_tokens
from .strategies import get_strategy

# In these encoders, everything after a layer's attention processes each token independently.
_TRIMMABLE_ENCODERS = {"bert", "roberta", "xlm-roberta", "deberta-v2"}
# The mask positions and the sequence length of the batch in progress.
_CURRENT_BATCH: ContextVar[tuple[Tensor | None, int]] = ContextVar("current_batch")
# Below this hidden size, the matrix products are too small for bf16 to save time.
_MIN_BF16_WIDTH = 256


class TorchBackend(nn.Module):
    """Runs a model. Given `mask_positions`, it computes the last layer only at the masks.

    It runs a structural copy, so the model keeps its mode and gets no hooks. The weights are
    shared, unless `dtype` differs from theirs.
    """

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.config = cast(AbsaConfig, model.config)  # Importing `AbsaModel` would be a cycle.
        shared = {id(part): part for part in (*model.parameters(), model.config)}
        if dtype not in (None, model.dtype):
            # Buffers keep their precision: rounding RoPE's frequencies would shift every position.
            shared |= {id(p): nn.Parameter(p.detach().to(dtype), False) for p in model.parameters()}
        self.model = copy.deepcopy(model, shared).eval()
        # A user's subclass may read any token.
        is_builtin = type(model).__module__.rpartition(".")[0] == __name__.rpartition(".")[0]
        is_trimmable = self.config.encoder_config.model_type in _TRIMMABLE_ENCODERS
        if is_builtin and is_trimmable and not get_strategy(self.config).has_token_labels:
            for member in (self.model, *getattr(self.model, "others", ())):
                layer = member.get_submodule("backbone.encoder.layer")[-1]
                layer.attention.output.register_forward_pre_hook(_gather_masks)
                layer.output.register_forward_hook(_scatter_masks)

    @property
    def device(self) -> torch.device:
        return self.model.device

    def forward(self, batch: dict[str, Tensor]) -> ModelOutput:
        token = _CURRENT_BATCH.set((batch.get("mask_positions"), batch["input_ids"].shape[1]))
        try:
            with disable_cudnn_attention(batch["input_ids"].device):
                return self.model(**batch)
        finally:
            _CURRENT_BATCH.reset(token)


def disable_cudnn_attention(device: torch.device) -> AbstractContextManager[Any]:
    """Disable cuDNN's attention, which plans for over a second at each new batch shape."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if device.type == "cuda" else nullcontext()


def has_native_bf16(on_cpu: bool) -> bool:
    """Return whether the hardware has bf16. Emulated, it is several times slower than float32."""
    if on_cpu:
        capabilities: dict = getattr(torch.cpu, "get_capabilities", dict)()  # Not in torch 2.6.
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)


def resolve_prediction_dtype(
    name: str, encoder: PreTrainedConfig, device: torch.device
) -> torch.dtype:
    """Return the dtype called `name`. "auto" is bf16 where that is faster, and else float32."""
    if name != "auto":
        return getattr(torch, name)
    is_faster = encoder.hidden_size >= _MIN_BF16_WIDTH and has_native_bf16(device.type == "cpu")
    return torch.bfloat16 if is_faster else torch.float32


def _gather_masks(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    positions, _ = _CURRENT_BATCH.get()
    return inputs if positions is None else tuple(gather_tokens(x, positions) for x in inputs)


def _scatter_masks(module: nn.Module, inputs: object, states: Tensor) -> Tensor:
    positions, length = _CURRENT_BATCH.get()
    if positions is None:
        return states
    output = states.new_zeros(states.shape[0], length, states.shape[-1])
    return output.scatter_(1, positions.unsqueeze(-1).expand_as(states), states)
