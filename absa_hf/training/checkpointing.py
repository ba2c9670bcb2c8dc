"""A `Trainer` whose checkpoints survive a kill at any moment, and contain no token."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerState
from transformers.trainer_utils import TrainOutput

from ..core.errors import AbsaError
from ..core.modeling_absa import AbsaModel
from ..core.processing_absa import AbsaProcessor
from ..data.text_hashes import save_text_hashes
from ..utils.atomic_io import wrap_save_errors
from .arguments import AbsaTrainingArguments
from .checkpoint_selection import get_selected_step, should_stop_early
from .weight_averaging import WeightAveraging

_STATE_FILE = "trainer_state.json"


class DivergenceError(AbsaError):
    def __init__(self, subject: str, step: int) -> None:
        super().__init__(
            f"training diverged: {subject} not finite at step {step}; restart in a new "
            "output_dir with a lower learning_rate or fgm_epsilon"
        )


def find_last_complete_checkpoint(directory: str | Path, process_count: int = 1) -> Path | None:
    """Return the latest checkpoint in which every process has finished its last file."""
    checkpoints = {}
    for path in Path(directory).glob(f"checkpoint-*/{_STATE_FILE}"):
        rng_files = (path.with_name(f"rng_state_{rank}.pth") for rank in range(1, process_count))
        try:
            if all(map(zipfile.is_zipfile, rng_files)):
                checkpoints[TrainerState.load_from_json(str(path)).global_step] = path.parent
        except ValueError:
            continue
    return checkpoints[max(checkpoints)] if checkpoints else None


class ResumableTrainer(Trainer):
    """Ends with the same weights however often it is stopped and resumed."""

    model: AbsaModel
    args: AbsaTrainingArguments
    processing_class: AbsaProcessor
    # The hashes of the texts that the starting model was trained on.
    inherited_hashes: frozenset[str] = frozenset()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._averaging = WeightAveraging()
        self.add_callback(self._averaging)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> TrainOutput:
        """Train. `resume_from_checkpoint=True` resumes from the last complete one, if any."""
        checkpoint = resume_from_checkpoint
        if checkpoint is True:
            directory = str(self.args.output_dir)
            checkpoint = find_last_complete_checkpoint(directory, self.args.world_size)
        if checkpoint:
            state = TrainerState.load_from_json(str(Path(checkpoint) / _STATE_FILE))
            if state.global_step >= state.max_steps or should_stop_early(self.args, state):
                return self._restore_finished_run(Path(checkpoint), state)
        return super().train(str(checkpoint) if checkpoint else None, *args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, processor and text hashes, without `Trainer`'s pickle of the token."""
        if self.args.should_save:
            self.check_weights()
            directory = str(output_dir or self.args.output_dir)
            # A checkpoint keeps its adapters unmerged, so that they can be trained further.
            self.model.save_pretrained(directory, merge_adapters=not _internal_call)
            self.processing_class.save_pretrained(directory)
            save_text_hashes(directory, self.inherited_hashes | self.processing_class.text_hashes)
        if self.args.push_to_hub and not _internal_call:
            self.push_to_hub()

    def check_weights(self) -> None:
        if not all(torch.isfinite(parameter).all() for parameter in self.model.parameters()):
            raise DivergenceError("the weights are", self.state.global_step)

    def _restore_finished_run(self, checkpoint: Path, state: TrainerState) -> TrainOutput:
        state.is_local_process_zero = self.is_local_process_zero()
        state.is_world_process_zero = self.is_world_process_zero()
        self.state = state
        selected = checkpoint.with_name(f"checkpoint-{get_selected_step(self.args, state)}")
        self._load_from_checkpoint(str(selected))
        for event in (self.callback_handler.on_train_begin, self.callback_handler.on_train_end):
            self.control = event(self.args, state, self.control)
        return TrainOutput(state.global_step, 0.0, {})

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            self._averaging.save(Path(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint:
            self._averaging.load(Path(checkpoint), self.args.device)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with wrap_save_errors(str(self.args.output_dir)):
            super()._save_checkpoint(*args, **kwargs)
