import shutil

import pytest
import torch
from helpers import make_trainer, sample
from torch.nn.utils import parameters_to_vector
from transformers import TrainerCallback

SETTINGS = {"max_steps": 8, "learning_rate": 1e-2, "per_device_train_batch_size": 4}


def get_weights(trainer):
    return parameters_to_vector(trainer.model.parameters()).detach().clone()


@pytest.mark.parametrize(("fraction", "step_count"), [(0.5, 4), (1.0, 8)])
def test_the_final_weights_are_the_mean_of_the_last_steps(encoder, tmp_path, fraction, step_count):
    reference, snapshots = make_trainer(encoder, tmp_path, sample(16), **SETTINGS), []

    class Recorder(TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            snapshots.append(get_weights(reference))

    reference.add_callback(Recorder)
    reference.train()
    trainer = make_trainer(encoder, tmp_path, sample(16), averaging_fraction=fraction, **SETTINGS)
    trainer.train()
    torch.testing.assert_close(get_weights(trainer), torch.stack(snapshots[-step_count:]).mean(0))
    assert not torch.allclose(get_weights(trainer), snapshots[-1])


@pytest.mark.parametrize("step", [2, 6, 8])
def test_a_resumed_run_has_the_same_average(encoder, tmp_path, step):
    settings = {"averaging_fraction": 0.5, "save_strategy": "steps", "save_steps": 2}
    settings |= SETTINGS | {"save_total_limit": 4}
    reference = make_trainer(encoder, tmp_path / "reference", sample(16), **settings)
    reference.train()
    name = f"checkpoint-{step}"
    shutil.copytree(tmp_path / "reference" / name, tmp_path / "resumed" / name)
    resumed = make_trainer(encoder, tmp_path / "resumed", sample(16), **settings)
    resumed.train(resume_from_checkpoint=True)
    assert torch.equal(get_weights(resumed), get_weights(reference))
