"""On a GPU, reading a tensor's value makes the host wait. The CPU shows the same reads."""

import pytest
import torch
from helpers import make_trainer, quads
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import TrainerCallback

_READS = ("_local_scalar_dense", "nonzero", "masked_select", "is_nonzero", "equal")


class Reads(TorchDispatchMode, TrainerCallback):
    """Records the steps in which values are read."""

    def __init__(self):
        super().__init__()
        self.step, self.steps = None, set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__.partition(".")[0]
        by_flags = name == "index" and any(getattr(i, "dtype", 0) == torch.bool for i in args[1])
        if self.step and (name in _READS or by_flags):
            self.steps.add(self.step)
        return function(*args, **kwargs or {})

    def on_step_begin(self, args, state, control, **kwargs):
        self.step = state.global_step + 1

    def on_epoch_end(self, *args, **kwargs):
        self.step = None


@pytest.mark.parametrize("layout", ["span", "template"])
def test_a_step_waits_for_the_device_only_when_it_logs(layout, encoder, tmp_path):
    settings = {"layout": layout, "lsfe_layers": 1, "extract_aspects": True}
    method = {"fgm_epsilon": 0.1, "focal_gamma": 2, "focal_alpha": "balanced"}
    trainer = make_trainer(
        encoder, tmp_path, quads()[:80], settings, max_steps=5, logging_steps=4, **method
    )
    trainer.add_callback(reads := Reads())
    trainer.prepare()
    with reads:
        trainer.train()
    assert reads.steps == {4}
