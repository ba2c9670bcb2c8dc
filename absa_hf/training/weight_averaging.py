"""Stochastic weight averaging (Izmailov et al., 2018) over the last steps of a run."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim.swa_utils import get_swa_multi_avg_fn
from transformers import TrainerCallback, TrainerState

_AVERAGE_FILE = "weight_average.safetensors"
# A snapshot reads and writes every weight, and neighbouring steps hardly differ.
_SNAPSHOTS_PER_RUN = 32


class WeightAveraging(TrainerCallback):
    """Replaces the weights by their running mean at the last step, before it is evaluated."""

    def __init__(self) -> None:
        self._average: dict[str, Tensor] = {}

    @torch.no_grad()
    def on_step_end(self, args: Any, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        interval = max(1, state.max_steps // _SNAPSHOTS_PER_RUN)
        steps = range(
            state.max_steps, int((1 - args.averaging_fraction) * state.max_steps), -interval
        )
        if state.global_step not in steps:
            return
        weights = {k: p for k, p in kwargs["model"].named_parameters() if p.requires_grad}
        if snapshot_count := steps[::-1].index(state.global_step):
            average = [self._average[name] for name in weights]
            get_swa_multi_avg_fn()(average, list(weights.values()), snapshot_count)
        else:
            self._average = {name: tensor.detach().clone() for name, tensor in weights.items()}
        if state.global_step == state.max_steps:
            for name, tensor in weights.items():
                tensor.copy_(self._average.pop(name))

    def save(self, checkpoint: Path) -> None:
        if self._average:
            save_file(self._average, checkpoint / _AVERAGE_FILE)

    def load(self, checkpoint: Path, device: torch.device) -> None:
        if (checkpoint / _AVERAGE_FILE).is_file():
            # Mapped tensors would keep the file open, and Windows could not delete it.
            tensors = load_file(checkpoint / _AVERAGE_FILE).items()
            self._average = {name: tensor.to(device, copy=True) for name, tensor in tensors}
