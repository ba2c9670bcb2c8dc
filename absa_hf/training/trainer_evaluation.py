"""A `Trainer` that evaluates through the predictor, so that each aspect counts once."""

import logging
from typing import Any

from transformers import EvalPrediction

from ..core.backend import TorchBackend
from ..core.errors import AbsaError
from ..core.predictor import Predictor
from ..core.records import Record, collect_aspects
from ..data.corpus import Corpus
from ..data.text_hashes import exclude_trained_texts
from ..evaluation.calibration import fit_temperature
from ..evaluation.evaluator import Evaluation
from ..inference.distributed import predict_records
from .checkpointing import ResumableTrainer
from .preprocessing import read_records
from .progress_callback import ProgressBarCallback

logger = logging.getLogger(__name__)


class EvaluatingTrainer(ResumableTrainer):
    # `eval_dataset` as it was passed, and its records.
    _validation_cache: tuple[Any, list[Record]] = None, []

    def run_evaluation(self, data: Any = None) -> Evaluation:
        """Run the model on labelled data, by default the validation data."""
        records = self._get_validation_records() if data is None else self._read_unseen(data)
        if not records:
            raise AbsaError("eval_dataset=None: there is nothing to evaluate; pass labelled data")
        return Evaluation.from_predictor(self._create_predictor(), records, self.accelerator.state)

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Score labelled data, by default the validation data. Each aspect counts once."""
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, dict):
            by_name = {name: self._compute_scores(dataset) for name, dataset in data.items()}
            # The first set's metrics also appear without a prefix, and select the checkpoint.
            scores = next(iter(by_name.values())) | {
                f"{name}_{key}": value for name in by_name for key, value in by_name[name].items()
            }
        else:
            scores = self._compute_scores(eval_dataset)
        metrics = self.log_scores(scores, metric_key_prefix)
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, ProgressBarCallback) and metric_key_prefix == "eval":
                callback.show_metrics(self.args, self.state, scores)
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        return metrics

    def log_scores(self, scores: dict[str, Any], prefix: str) -> dict[str, float]:
        """Send the scalar scores to the log and to `report_to`, and return them."""
        metrics = {}
        for name, value in scores.items():
            if not isinstance(value, dict | list):
                key = f"{prefix}_{name.removeprefix(f'{prefix}_')}"
                metrics[key] = value.item() if hasattr(value, "item") else value
        self.log(dict(metrics))
        return metrics

    def predict(self, test_dataset: Any, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:  # type: ignore[override]
        """Return one prediction per record, as the pipeline does."""
        records = read_records(test_dataset, self.model.config, need_labels=False)
        predictions = predict_records(self._create_predictor(), records, self.accelerator.state)
        return [record.to_dict() for record in predictions]

    def calibrate(self, evaluation: Evaluation | None = None) -> float:
        """Fit the model's temperature on the validation data, and return it."""
        evaluation = evaluation or self.run_evaluation()
        self.model.config.temperature = fit_temperature(evaluation.logits, evaluation.gold)
        return self.model.config.temperature

    def _compute_scores(self, data: Any) -> dict[str, Any]:
        evaluation = self.run_evaluation(data)
        scores = evaluation.compute_metrics_with_intervals()
        if self.compute_metrics:
            logits, gold = evaluation.logits / self.model.config.temperature, evaluation.gold
            if self.preprocess_logits_for_metrics:
                logits = self.preprocess_logits_for_metrics(logits, gold)
            scores |= self.compute_metrics(EvalPrediction(logits.numpy(), gold.numpy()))
        return scores

    def _get_validation_records(self) -> list[Record]:
        data: Any = self.eval_dataset
        if data is not self._validation_cache[0]:
            first = next(iter(data.values())) if isinstance(data, dict) else data
            self._validation_cache = data, [] if data is None else self._read_unseen(first)
        return self._validation_cache[1]

    def _read_unseen(self, data: Any) -> list[Record]:
        """Read labelled data, without the texts that the starting model was trained on."""
        if isinstance(data, Corpus):  # A run has filtered its splits already.
            return data.records
        records = read_records(data, self.model.config)
        unseen = exclude_trained_texts(records, self.inherited_hashes)
        if not collect_aspects(unseen):
            raise AbsaError(
                f"{self.model.name_or_path} was trained on all {len(records):,} texts of "
                "eval_dataset; evaluate on new texts"
            )
        if count := len(records) - len(unseen):
            logger.warning("Not scoring %d text(s) that the starting model was trained on.", count)
        return unseen

    def _create_predictor(self) -> Predictor:
        batch_size = self.args.per_device_eval_batch_size
        return Predictor(TorchBackend(self.model), self.processing_class, batch_size)
