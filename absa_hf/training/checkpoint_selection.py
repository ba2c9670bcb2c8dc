"""When training stops, and which checkpoint's weights it ends with."""

import math
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from .arguments import AbsaTrainingArguments


def get_selection_key(args: AbsaTrainingArguments) -> str:
    return "eval_" + str(args.metric_for_best_model).removeprefix("eval_")


def get_selected_step(args: AbsaTrainingArguments, state: TrainerState) -> int:
    """Return the step whose weights a finished run has."""
    return (args.load_best_model_at_end and state.best_global_step) or state.global_step


def should_stop_early(args: AbsaTrainingArguments, state: TrainerState) -> bool:
    """Return whether patience is exhausted. Unlike a counter, the log survives resuming."""
    key = get_selection_key(args)
    scores = [entry[key] for entry in state.log_history if key in entry]
    if not scores or not args.early_stopping_patience:
        return False
    best = max(scores) if args.greater_is_better else min(scores)
    return bool(len(scores) - 1 - scores.index(best) >= args.early_stopping_patience)


class CheckpointSelection(TrainerCallback):
    """Selects the latest checkpoint within `tie_margin` of the best score, and stops early."""

    is_training = False

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.is_training = True

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self.is_training = False

    def on_evaluate(
        self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        control.should_training_stop |= should_stop_early(args, state)
        score = kwargs["metrics"].get(get_selection_key(args))
        if not (self.is_training and state.global_step) or score is None:
            return
        best = score if state.best_metric is None else state.best_metric
        gap = best - score if args.greater_is_better else score - best
        # If validation cannot separate two checkpoints, the later one has learned more.
        if gap <= args.tie_margin or math.isclose(gap, args.tie_margin):
            state.best_global_step = state.global_step
            # An evaluation between two saves would otherwise lose the best weights.
            control.should_save |= args.load_best_model_at_end
