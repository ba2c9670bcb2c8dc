"""Calibrating and scoring a job's model, while its trackers are still open."""

from typing import Any

from transformers import TrainerCallback, TrainerState

from ..data.splits import Splits
from ..evaluation.evaluator import Evaluation
from ..training.checkpoint_selection import get_selected_step
from ..training.trainer import AbsaTrainer

_TRACKED_PREFIX = "test_tracked"
_TRACKED_METRICS = ("accuracy", "macro_f1")


class FinalEvaluation(TrainerCallback):
    """Fills `metrics` and `evaluations` when training ends.

    With `tracks_test`, it also logs test metrics at each evaluation. `default_temperature` applies
    without validation data.
    """

    def __init__(
        self, trainer: AbsaTrainer, splits: Splits, tracks_test: bool, default_temperature: float
    ) -> None:
        self.metrics: dict[str, Any] = {"temperature": default_temperature}
        self.evaluations: dict[str, Evaluation] = {}
        self._trainer, self._corpora = trainer, splits.corpora
        self._tracks_test = tracks_test and "test" in splits.corpora
        trainer.calibrates_after_training = False
        # It must precede the callbacks that close a tracker's run.
        trainer.callback_handler.callbacks.insert(0, self)

    def on_evaluate(self, *args: Any, **kwargs: Any) -> None:
        if self._tracks_test:
            scores = self._trainer.run_evaluation(self._corpora["test"]).compute_metrics()
            tracked = {key: scores[key] for key in _TRACKED_METRICS}
            self._trainer.log_scores(tracked, _TRACKED_PREFIX)

    def on_train_end(self, args: Any, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        trainer, metrics = self._trainer, self.metrics
        trainer.check_weights()
        # Score in float32, as the model is saved.
        trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        trainer.model.config.temperature = metrics["temperature"]
        for split in ("validation", "test"):
            if split in self._corpora:
                evaluation = self.evaluations[split] = trainer.run_evaluation(self._corpora[split])
                if split == "validation":
                    metrics["temperature"] = trainer.calibrate(evaluation)
                metrics[split] = evaluation.compute_metrics_with_intervals()
        if "test" in metrics:
            trainer.log_scores(metrics["test"], "test")
        if self._tracks_test:
            metrics["test_by_epoch"] = [
                {"epoch": entry["epoch"]}
                | {key: entry[f"{_TRACKED_PREFIX}_{key}"] for key in _TRACKED_METRICS}
                for entry in state.log_history
                if f"{_TRACKED_PREFIX}_accuracy" in entry
            ]
        metrics["training"] = {
            "epochs": state.epoch,
            "learning_rate": args.learning_rate,
            "steps": state.global_step,
            "kept_step": get_selected_step(args, state),
        }
