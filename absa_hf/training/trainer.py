"""The public trainer, which reads the data and resolves the settings that depend on it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import IntervalStrategy, PrinterCallback, ProgressCallback, TrainingArguments
from transformers.trainer_utils import TrainOutput

from ..core.backend import disable_cudnn_attention
from ..core.errors import AbsaError
from ..core.low_rank import get_adapted_layers
from ..core.modeling_absa import AbsaEnsemble, AbsaModel
from ..core.predictor import Predictor
from ..core.processing_absa import AbsaProcessor
from ..core.topic_task import TOPICS
from ..data.corpus import Corpus
from ..data.label_conflicts import warn_label_conflicts
from ..data.text_hashes import load_text_hashes
from ..evaluation.evaluator import list_extraction_metrics
from ..hub.upload import check_push, push
from ..utils.metric_names import EXTRACTION_METRICS, SELECTION_METRICS
from .arguments import METRIC_SCHEDULERS, AbsaTrainingArguments
from .checkpoint_selection import CheckpointSelection
from .epoch_dataset import EpochRows, encode_epoch_rows
from .losses import compute_class_weights
from .preprocessing import is_encoded, read_records
from .processor_fitting import fit_heads, fit_training_records
from .progress_callback import ProgressBarCallback
from .run_config import DataStatistics, resolve_run_config
from .sampler import StepSampler
from .topic_retention import add_topic_targets
from .trainer_step import SteppingTrainer


class AbsaTrainer(SteppingTrainer):
    """A `Trainer` with FGM, focal loss, calibration, and metrics that count each aspect once.

    Args:
        model: A model from `create_model`. Omit it if you pass `model_init`.
        args: `AbsaTrainingArguments`, or plain `TrainingArguments`.
        train_dataset: Labelled data in any form that `load_records` accepts, or rows from
            `encode_records`. Records are read and encoded when training starts.
        eval_dataset: Labelled records, or a dict of sets. Without them the last weights are kept.
        processing_class: The processor that `create_model` returned.
        kwargs: Those of `Trainer`. `compute_metrics` receives (aspects, labels) logits and the
            gold label ids, and its results are added to the metrics.

    Example:
        >>> from absa_hf import AbsaTrainingArguments, create_model, load_records
        >>> model, processor = create_model("general", ["negative", "neutral", "positive"])
        >>> args = AbsaTrainingArguments("my-model", max_steps=1, save_strategy="no")
        >>> records = load_records("sample", "train")[:8]
        >>> AbsaTrainer(model, args, records, None, processor).train().global_step
        1
    """

    calibrates_after_training = True

    def __init__(
        self,
        model: AbsaModel | None = None,
        args: TrainingArguments | None = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: AbsaProcessor | None = None,
        **kwargs: Any,
    ) -> None:
        args = AbsaTrainingArguments.from_arguments(args)
        if not isinstance(processing_class, AbsaProcessor):
            raise AbsaError(
                "processing_class must be the processor from create_model, "
                f"got {type(processing_class).__name__}"
            )
        if isinstance(model, AbsaEnsemble) or not isinstance(model, AbsaModel | None):
            raise AbsaError(
                f"model must come from create_model, got {type(model).__name__}; create_model "
                "takes lora_rank for LoRA, and returns the first member of an ensemble"
            )
        if kwargs.get("compute_loss_func"):
            raise AbsaError("compute_loss_func is not supported; override compute_loss instead")
        if eval_dataset is None:
            args.eval_strategy, args.load_best_model_at_end = IntervalStrategy.NO, False  # type: ignore[assignment]
        self._epoch_rows: EpochRows | None = None
        kwargs["data_collator"] = kwargs.get("data_collator") or processing_class.collate
        # `Trainer.__init__` needs a number, and the default depends on the data.
        epochs, args.num_train_epochs = args.num_train_epochs, args.num_train_epochs or 1
        super().__init__(
            model, args, eval_dataset=eval_dataset, processing_class=processing_class, **kwargs
        )
        self.args.num_train_epochs = epochs
        self.train_dataset = train_dataset
        if self.model.name_or_path:
            self.inherited_hashes = load_text_hashes(self.model.name_or_path)
        self._configure_model(self.model)
        self.model_accepts_loss_kwargs = True  # The loss is already a part of the step's mean.
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        self.add_callback(CheckpointSelection)
        self.add_callback(ProgressBarCallback)

    def prepare(self) -> EpochRows:
        """Encode the data once, and resolve and validate the settings. `train` calls this."""
        data: Any = self.train_dataset
        args, processor = self.args, self.processing_class
        if self._epoch_rows and data is self._epoch_rows.rows:
            self._resolve_settings()
            return self._epoch_rows
        if data is None:
            raise AbsaError("train_dataset=None: there is nothing to train on; pass labelled data")
        names: list[str] = []
        if is_encoded(data):
            self._statistics = DataStatistics(len(data), processor.annotation_schema.has_tuples)
        else:
            records = read_records(data, self.model.config)
            if not isinstance(data, Corpus):  # A run reports them once for all its jobs.
                warn_label_conflicts(records)
            data, self._statistics, names = fit_training_records(
                records, self.model, processor, self._get_explicit_settings(), args.device
            )
        self._resolve_settings()
        add_targets = partial(add_topic_targets, names=names, model=self.model, processor=processor)
        self._epoch_rows = encode_epoch_rows(data, processor, args, add_targets)
        self.train_dataset = self._epoch_rows.rows
        weights = compute_class_weights(args.focal_alpha, self._epoch_rows.label_counts)
        self._class_weights = None if weights is None else weights.to(args.device)
        return self._epoch_rows

    def train(self, *args: Any, **kwargs: Any) -> TrainOutput:
        """Train, then fit the temperature on the validation data, or set the default."""
        self.prepare()
        self.model.config.temperature = 1.0  # It was fitted to weights that are about to change.
        with disable_cudnn_attention(self.args.device):
            output = super().train(*args, **kwargs)
        if self.calibrates_after_training and self.eval_dataset is None:
            self.model.config.temperature = self.run_config.temperature
        elif self.calibrates_after_training:
            self.calibrate()
        return output

    def call_model_init(self, *args: Any, **kwargs: Any) -> AbsaModel:
        model: Any = super().call_model_init(*args, **kwargs)
        self._configure_model(model)
        model.config.temperature = 1.0
        if self._epoch_rows:  # The new model needs a head for each target in the rows.
            model.config.topic_head = TOPICS in self.processing_class.active_tasks
            fit_heads(model, self.processing_class, self.processing_class.annotation_schema)
        return model

    def get_train_dataloader(self) -> Any:
        self.prepare()
        return super().get_train_dataloader()

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        self._build_missing_index()
        super().save_model(*args, **kwargs)

    def push_to_hub(self, commit_message: str | None = None, **options: Any) -> str | None:  # type: ignore[override]
        """Upload the model as `absa_hf.push` does, and nothing else from `output_dir`."""
        if not self.is_world_process_zero():
            return None
        options = self.args.get_push_options() | {"revision": self.args.hub_revision} | options
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            self.model.save_pretrained(directory)
            self.processing_class.save_pretrained(directory)
            return push(Path(directory), commit_message=commit_message, **options)

    def init_hf_repo(self, *args: Any, **kwargs: Any) -> None:
        """Check that a push would succeed. The repo is created only once there is a model."""
        if self.is_world_process_zero():
            check_push(has_index=self.processing_class.retrieval, **self.args.get_push_options())

    def _get_explicit_settings(self) -> dict[str, Any]:
        return self.args.explicit_settings | {"lora_rank": bool(get_adapted_layers(self.model))}

    def _resolve_settings(self) -> None:
        args = self.args
        available = list_extraction_metrics(self.model.config, self._get_validation_records())
        statistics = replace(self._statistics, extraction_metrics=available)
        self.run_config = resolve_run_config(self._get_explicit_settings(), statistics)
        args.apply_run_config(self.run_config)
        self._freeze_encoder(self.model)

        scheduler = getattr(args.lr_scheduler_type, "value", args.lr_scheduler_type)
        if args.eval_strategy == "no" and (
            args.early_stopping_patience or scheduler in METRIC_SCHEDULERS
        ):
            setting = f"lr_scheduler_type={scheduler!r}"
            if args.early_stopping_patience:
                setting = f"early_stopping_patience={args.early_stopping_patience}"
            raise AbsaError(f"{setting} needs validation data and an eval_strategy other than 'no'")
        metric = self.run_config.metric_for_best_model.removeprefix("eval_")
        if not (self.compute_metrics or isinstance(self.eval_dataset, dict)):
            check_selection_metric(metric)
        if metric in EXTRACTION_METRICS and metric not in available:
            raise AbsaError(
                f"metric_for_best_model={metric!r} needs extract_aspects, and validation data "
                "that labels what it scores"
            )

    def _get_train_sampler(self, *args: Any) -> StepSampler:
        epoch_rows = self.prepare()
        global_batch_size = self._train_batch_size * self.args.world_size
        return StepSampler(
            lengths=epoch_rows.lengths,
            epoch_indices=epoch_rows.epoch_indices,
            strategy=self.args.train_sampling_strategy,
            step_size=global_batch_size * self.args.gradient_accumulation_steps,
            # accelerate would pad a short last batch with repeated rows, which count twice.
            multiple=global_batch_size if self.args.world_size > 1 else 1,
            seed=self.args.order_seed,
            get_epoch=lambda: int(self.state.epoch or 0),
        )

    def _configure_model(self, model: AbsaModel) -> None:
        model.requires_all_labels = False  # A subclass's `compute_loss` may pop "labels".
        if self.args.freeze_word_embeddings:
            model.get_input_embeddings().requires_grad_(False)
        self._freeze_encoder(model)

    def _freeze_encoder(self, model: AbsaModel) -> None:
        for module in (model.backbone, model.lsfe, model.layer_mix, model.head_transform):
            if self.args.freeze_encoder and module is not None:
                module.requires_grad_(False)

    def _build_missing_index(self) -> None:
        processor = self.processing_class
        if processor.retrieval and processor.retriever is None and self.train_dataset is not None:
            self.prepare()

    def _create_predictor(self) -> Predictor:
        self._build_missing_index()
        return super()._create_predictor()


def check_selection_metric(metric: str) -> None:
    if metric.removeprefix("eval_") not in SELECTION_METRICS:
        raise AbsaError(
            f"metric_for_best_model must be one of {', '.join(SELECTION_METRICS)}, got {metric!r}"
        )
