"""`TrainingArguments` with the methods' settings and tuned defaults."""

import copy
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments
from transformers.integrations import get_available_reporting_integrations

from ..core.backend import has_native_bf16
from ..core.errors import AbsaError
from .options import TrainingOptions
from .run_config import DEFAULT_LEARNING_RATE, RunConfig

METRIC_SCHEDULERS = ("reduce_lr_on_plateau", "greedy")
_NO_SHARDING = "AbsaTrainer keeps a complete model on each device"
_NO_EVALUATION_LOOP = "evaluation uses the predictor, in float32 or the training precision"
# Keys of `TrainingArguments` that would be ignored or harmful, with the reason.
_UNSUPPORTED_KEYS = {
    "deepspeed": _NO_SHARDING,
    "fsdp": _NO_SHARDING,
    "parallelism_config": _NO_SHARDING,
    "bf16_full_eval": _NO_EVALUATION_LOOP,
    "fp16_full_eval": _NO_EVALUATION_LOOP,
    "prediction_loss_only": _NO_EVALUATION_LOOP,
    "batch_eval_metrics": _NO_EVALUATION_LOOP,
    "eval_accumulation_steps": _NO_EVALUATION_LOOP,
    "include_for_metrics": _NO_EVALUATION_LOOP,
}
# `TrainingArguments` needs values for these before the data is known.
_PLACEHOLDERS = {"learning_rate": DEFAULT_LEARNING_RATE, "metric_for_best_model": "accuracy"}


@dataclass
class AbsaTrainingArguments(TrainingOptions, TrainingArguments):  # type: ignore[misc]
    """`TrainingArguments`, with keys for the methods and with other defaults.

    `absa train --help` lists every added key and changed default.

    Args:
        output_dir: The directory for checkpoints and the model.
        fgm_epsilon: The norm of the FGM perturbation per sequence. 0 disables FGM.
        focal_gamma: The exponent of focal loss. 0 is cross-entropy.
        focal_alpha: Class weights: "balanced", or a list in label order.
        head_learning_rate: The learning rate of all weights outside the encoder.
        early_stopping_patience: Stop after this many evaluations without improvement.

    Example:
        >>> AbsaTrainingArguments("my-model", fgm_epsilon=0.3, focal_gamma=2).warmup_steps
        0.1
    """

    def __post_init__(self) -> None:
        self._validate_keys()
        self._configure_devices()
        self._align_schedules()
        self._defaults = {
            key: value for key, value in _PLACEHOLDERS.items() if getattr(self, key) is None
        }
        vars(self).update(self._defaults)
        self.hides_progress = bool(self.disable_tqdm)
        # The filter synchronizes with the device in every step, and hides divergence.
        self.logging_nan_inf_filter = False
        self.remove_unused_columns = False
        self.average_tokens_across_devices = True
        self.hub_strategy = "end"  # Checkpoints are never uploaded.
        if self.ddp_find_unused_parameters is None:
            self.ddp_find_unused_parameters = False
        super().__post_init__()
        if missing := set(self.report_to or ()) - set(get_available_reporting_integrations()):
            raise AbsaError(f"report_to={min(missing)!r} is not an installed tracker; install it")
        if self.lr_scheduler_type in METRIC_SCHEDULERS:
            # These minimize by default, and would reduce the rate whenever accuracy improves.
            mode = {"mode": "max" if self.greater_is_better else "min"}
            self.lr_scheduler_kwargs = mode | dict(self.lr_scheduler_kwargs or {})  # type: ignore[arg-type]

    @classmethod
    def from_arguments(cls, args: TrainingArguments | None) -> "AbsaTrainingArguments":
        """Return a copy of `args`. Plain `TrainingArguments` keep all their defaults."""
        if args is None or isinstance(args, cls):
            return copy.copy(args) if args else cls()
        keys = (field.name for field in fields(TrainingArguments) if field.init)
        return cls(**{key: getattr(args, key) for key in keys}, freeze_word_embeddings=False)

    @property
    def n_gpu(self) -> int:
        # DataParallel would split a batch after the FGM hook. Several GPUs need a process each.
        return min(super().n_gpu, 1)

    @property
    def order_seed(self) -> int:
        return self.seed if self.data_seed is None else self.data_seed

    @property
    def explicit_settings(self) -> dict[str, Any]:
        """The attributes, without those that hold a placeholder or a resolved default."""
        return {
            key: value
            for key, value in vars(self).items()
            if key not in self._defaults or value != self._defaults[key]
        }

    def apply_run_config(self, config: RunConfig) -> None:
        """Store the resolved defaults, which `explicit_settings` still omits."""
        explicit = self.explicit_settings
        self._defaults = {
            key: value for key, value in config.settings.items() if explicit.get(key) is None
        }
        vars(self).update(self._defaults)

    def get_warmup_steps(self, num_training_steps: int) -> int:
        # Warm-up starts at a rate of 0, so a run of one step would learn nothing.
        return 0 if num_training_steps == 1 else super().get_warmup_steps(num_training_steps)

    def get_push_options(self) -> dict[str, Any]:
        return {
            "repo_id": self.hub_model_id or Path(str(self.output_dir)).resolve().name,
            "private": self.hub_private_repo,
            "share_training_texts": self.share_training_texts,
            "token": self.hub_token,
        }

    def _validate_keys(self) -> None:
        for key, reason in _UNSUPPORTED_KEYS.items():
            if value := getattr(self, key, None):
                raise AbsaError(f"{key}={value!r} is not supported: {reason}")
        for variable in ("ACCELERATE_USE_DEEPSPEED", "ACCELERATE_USE_FSDP"):
            if os.environ.get(variable, "").lower() == "true":
                raise AbsaError(f"{variable}=true is not supported: {_NO_SHARDING}")
        if self.train_sampling_strategy not in ("group_by_length", "random", "sequential"):
            raise AbsaError(
                f"train_sampling_strategy={self.train_sampling_strategy!r} is not supported; "
                "use group_by_length, random or sequential"
            )
        if isinstance(self.focal_alpha, list) and min(self.focal_alpha, default=-1) < 0:
            raise AbsaError(f"focal_alpha={self.focal_alpha} needs a weight >= 0 for each label")

    def _configure_devices(self) -> None:
        # Without `use_cpu`, each CPU rank under torchrun runs as a single process.
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        if self.use_cpu or torch.backends.mps.is_available():
            self.dataloader_pin_memory = False
        elif self.accelerator_config is None and self.dataloader_pin_memory:
            self.accelerator_config = {"non_blocking": True}
        if not self.use_cpu and assign_shared_device(torch.accelerator.device_count()):
            self.ddp_backend = "gloo"  # NCCL rejects two ranks on one device.
        if self.bf16 is None:
            is_set_by_launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "no") != "no"
            self.bf16 = not (self.fp16 or is_set_by_launcher) and has_native_bf16(self.use_cpu)

    def _align_schedules(self) -> None:
        """Evaluate and save on the same schedule, whichever of the two is set."""
        steps = self.eval_steps or self.save_steps
        strategies = self.eval_strategy, self.save_strategy
        default: Any = "steps" if steps or "steps" in strategies else "epoch"
        self.eval_strategy = self.eval_strategy or default
        self.save_strategy = self.save_strategy or default
        self.save_steps = self.save_steps or steps or 500
        if self.eval_strategy == "steps":
            self.eval_steps = self.eval_steps or self.save_steps
        if "no" in strategies:
            self.load_best_model_at_end = False


def assign_shared_device(device_count: int) -> bool:
    """If ranks outnumber devices, make `LOCAL_RANK` a valid device index and return True.

    accelerate passes the local rank as the device id to barriers and to DDP.
    """
    if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= device_count:
        return False
    os.environ["LOCAL_RANK"] = str(int(os.environ["LOCAL_RANK"]) % device_count)
    return True
