"""LoRA (Hu et al., 2021) by peft: small adapters are trained instead of the encoder's weights."""

from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import AbsaError
from ..core.low_rank import get_adapted_layers
from ..core.modeling_absa import AbsaModel
from .options import ModelOptions


def add_adapters(model: AbsaModel, options: ModelOptions) -> None:
    """Adapt the encoder's linear layers. Its biases and norms, and the heads, train too."""
    import peft  # The import takes a second.

    encoder = model.backbone
    linear = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear)]
    config = peft.LoraConfig(
        r=options.lora_rank,
        lora_alpha=options.lora_alpha or 2 * options.lora_rank,
        lora_dropout=options.lora_dropout,
        target_modules=options.lora_target_modules or linear,
    )
    layer_names = sorted({name.rpartition(".")[2] for name in linear})
    for target in options.lora_target_modules or ():
        if not any(f".{name}".endswith(f".{target}") for name in linear):
            raise AbsaError(
                f"lora_target_modules has {target!r}, and the encoder only {', '.join(layer_names)}"
            )
    peft.inject_adapter_in_model(config, encoder)
    for parameter in encoder.parameters():
        parameter.requires_grad |= parameter.dim() == 1
    for layer in get_adapted_layers(model).values():
        layer.register_load_state_dict_pre_hook(_load_merged_weights)
        # peft would cast each input to float32, only for autocast to cast it back.
        layer.cast_input_dtype_enabled = False


def _load_merged_weights(layer: Any, weights: dict[str, Tensor], prefix: str, *args: Any) -> None:
    """Load merged weights as the base, with zero adapters, as a plain `Trainer` saves them."""
    if f"{prefix}weight" not in weights:
        return
    for name, tensor in layer.state_dict().items():
        if name.startswith("base_layer."):
            weights[prefix + name] = weights.pop(prefix + name.removeprefix("base_layer."))
        else:
            weights[prefix + name] = (
                torch.zeros_like(tensor) if name.startswith("lora_B") else tensor
            )
