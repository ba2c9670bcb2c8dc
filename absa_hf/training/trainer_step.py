"""One optimizer step: focal loss in `compute_loss`, and FGM in `training_step`."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..core.strategies import OPTIONAL_TASKS
from ..core.task import NO_LABEL
from .checkpointing import DivergenceError
from .fgm import EmbeddingPerturbation
from .losses import compute_focal_loss
from .trainer_evaluation import EvaluatingTrainer

logger = logging.getLogger(__name__)

# A base-size encoder stores over 1 MB per token for the backward pass.
CPU_PASS_TOKENS = 1_536
# Extraction heads start from random weights, and would lag at the encoder's learning rate.
_HEAD_RATE_FACTOR, _MAX_HEAD_RATE = 20, 1e-3


class SteppingTrainer(EvaluatingTrainer):
    _class_weights: Tensor | None = None
    _perturbation: EmbeddingPerturbation | None = None
    _has_checked_heads = False

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> tuple[list[Any], Any]:
        """Return a step's batches, and their number of items over all tasks and processes."""
        batches, _ = super().get_batch_samples(*args, **kwargs)
        count = torch.as_tensor(sum(map(self.model.count_items, batches)), device=self.args.device)
        return batches, self.accelerator.reduce(count) if batches else None

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        """Return this batch's part of the step's mean loss. Polarity uses focal loss.

        An override returns the mean loss of its batch, and the trainer weights it for
        accumulation and several processes.
        """
        if self.args.freeze_encoder:  # Its dropout would take a quarter of a step on a CPU.
            self.model.backbone.eval()
        criterion = partial(
            compute_focal_loss,
            gamma=self.args.focal_gamma,
            alpha=self._class_weights,
            smoothing=self.args.label_smoothing_factor,
        )
        outputs = model(**inputs, criterion=criterion, num_items_in_batch=num_items_in_batch)
        # DDP averages over ranks.
        loss = outputs.loss * (1 if num_items_in_batch is None else self.args.world_size)
        return (loss, outputs) if return_outputs else loss

    def training_step(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        num_items_in_batch: Tensor | int | None = None,
    ) -> Tensor:
        """Accumulate the gradient of the batch and, with FGM, that of the perturbed batch."""
        has_custom_loss = type(self).compute_loss is not SteppingTrainer.compute_loss
        run_pass: Callable[..., Tensor] = super().training_step
        batches = [inputs]
        if num_items_in_batch is not None:
            if has_custom_loss and not self.loss_is_scaled_for_ga:
                run_pass = self._run_custom_loss_pass
            elif self.args.device.type in ("cpu", "mps"):
                batches = _split_batch(inputs)
        loss = torch.zeros((), device=self.args.device)
        for batch in batches:
            # Ranks exchange gradients once, in the last pass.
            with nullcontext() if batch is batches[-1] else self.accelerator.no_sync(model):
                if not self.args.fgm_epsilon:
                    loss += run_pass(model, batch, num_items_in_batch)
                    continue
                fgm = self._get_perturbation()
                with self.accelerator.no_sync(model), fgm.add_zeros(batch["input_ids"]) as zeros:
                    loss += run_pass(model, batch, num_items_in_batch)
                with fgm.add_gradient(zeros.grad, self.args.fgm_epsilon):
                    run_pass(model, batch, num_items_in_batch)
        return loss

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        # A check in every step would synchronize with the device.
        if not math.isfinite(logs.get("loss", logs.get("train_loss", 0))):
            raise DivergenceError("the loss is", self.state.global_step)
        super().log(logs, *args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """Create `Trainer`'s optimizer, with separate parameter groups for the faster heads."""
        is_new = self.optimizer is None
        optimizer = super().create_optimizer(*args, **kwargs)
        head_parameters, rate = self._get_head_parameters()
        for group in list(optimizer.param_groups) if is_new and head_parameters else ():
            moved = [tensor for tensor in group["params"] if tensor in head_parameters]
            group["params"] = [
                tensor for tensor in group["params"] if tensor not in head_parameters
            ]
            optimizer.add_param_group(group | {"params": moved, "lr": rate})
        return optimizer

    def _run_custom_loss_pass(self, model: nn.Module, inputs: Any, step_count: Any) -> Tensor:
        """Run a subclass's `compute_loss`, weighted by the batch's fraction of the step's items.

        With the batch's item count as `num_items_in_batch`, the result is a batch mean whether or
        not the subclass uses that argument.
        """
        batch_count = torch.as_tensor(self.model.count_items(inputs), device=self.args.device)
        batch_count = batch_count * self.args.world_size
        # `Trainer` divides a loss that is not scaled by this attribute.
        self.current_gradient_accumulation_steps = step_count.clamp(min=1) / batch_count
        self.model_accepts_loss_kwargs = False
        loss = super().training_step(model, dict(inputs), batch_count)
        self.model_accepts_loss_kwargs = True
        if not self._has_checked_heads:
            self._has_checked_heads = True
            self._warn_untrained_heads()
        # A mean over no labels is NaN, and has no gradient.
        has_labels = (inputs["labels"] != NO_LABEL).any().to(loss.device)
        return torch.where(has_labels, loss, loss.nan_to_num())

    def _warn_untrained_heads(self) -> None:
        names = [
            task.name
            for task in self.model.tasks
            if all(tensor.grad is None for tensor in getattr(self.model, task.head).parameters())
        ]
        if names:
            logger.warning(
                "%s.compute_loss does not train the heads for %s. Add super().compute_loss(...) "
                "to it, or pass extract_aspects=False to create_model.",
                type(self).__name__,
                ", ".join(names),
            )

    def _get_perturbation(self) -> EmbeddingPerturbation:
        embeddings = self.model.get_input_embeddings()
        if self._perturbation is None or self._perturbation.embeddings is not embeddings:
            self._perturbation = EmbeddingPerturbation(embeddings)
        return self._perturbation

    def _get_head_parameters(self) -> tuple[set[Tensor], float]:
        """Return the parameters that have a separate learning rate, and that rate."""
        model, rate = self.model, self.args.learning_rate or 0
        if self.args.head_learning_rate is not None:
            parameters = set(model.parameters()) - set(model.backbone.parameters())
            return set(parameters), self.args.head_learning_rate
        # The polarity head starts from the masked LM, which a high rate would overwrite.
        tasks = OPTIONAL_TASKS if model.strategy.supports_tuples else ()
        heads = (getattr(model, task.head) for task in model.tasks if task in tasks)
        parameters = {tensor for head in heads for tensor in head.parameters()}
        return set(parameters), max(rate, min(_HEAD_RATE_FACTOR * rate, _MAX_HEAD_RATE))


def _split_batch(batch: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """Split a batch into passes of bounded memory, whose gradients sum to the batch's."""
    row_count, length = batch["input_ids"].shape
    pass_count = math.ceil(row_count / max(1, CPU_PASS_TOKENS // length))
    chunks = zip(*(tensor.tensor_split(pass_count) for tensor in batch.values()), strict=True)
    return [dict(zip(batch, chunk, strict=True)) for chunk in chunks]
