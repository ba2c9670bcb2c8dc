"""Training progress on stderr. The callbacks of `Trainer` print dicts on stdout."""

import logging
from typing import Any

from tqdm.auto import tqdm
from transformers import TrainerCallback, TrainerState

from ..utils.metric_names import HEADLINE_METRICS, format_metric
from ..utils.progress import create_progress_bar
from .arguments import AbsaTrainingArguments
from .checkpoint_selection import get_selection_key

logger = logging.getLogger(__name__)


class ProgressBarCallback(TrainerCallback):
    """Shows one progress bar, and one line per evaluation."""

    bar: tqdm | None = None

    def on_train_begin(self, args: Any, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            counts = {"total": state.max_steps, "initial": state.global_step}
            self.bar = create_progress_bar("Training", " steps", not args.hides_progress, **counts)

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        if self.bar is not None:
            self.bar.update()

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        if self.bar is not None and "loss" in kwargs["logs"]:
            self.bar.set_postfix(loss=f"{kwargs['logs']['loss']:.3f}", refresh=False)

    def show_metrics(
        self, args: AbsaTrainingArguments, state: TrainerState, metrics: dict[str, Any]
    ) -> None:
        """Log validation metrics with their intervals, which `on_log` does not receive."""
        if self.bar is None:
            return
        self.bar.clear()
        keys = {"accuracy", "macro_f1", get_selection_key(args).removeprefix("eval_")}
        formatted = (
            f"{name} {format_metric(metrics, key, '%')}"
            for key, name in HEADLINE_METRICS.items()
            if key in metrics and key in keys
        )
        logger.info("Epoch %.3g: validation %s", state.epoch, ", ".join(formatted))

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None
