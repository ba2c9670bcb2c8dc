"""`pipeline("absa")` where the package is installed. Importing this registers it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import wraps
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from transformers import PreTrainedConfig, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from ..core.errors import AbsaError, format_suggestion
from ..core.language_detection import UNREADABLE
from ..core.modeling_absa import AbsaModel
from ..core.pipeline_absa import CALL_KEYS, AbsaPipeline
from ..core.predictor import Backend
from ..core.processing_absa import AbsaProcessor
from ..core.records import Record
from ..core.serialization import get_hub_arguments
from ..core.topic_list import Topic
from ..data.options import COLUMN_KEYS, ReadOptions
from ..hub.download import add_offline_option, load_pretrained
from ..hub.loading import is_onnx_export, load_config, load_processor, wrap_load_errors
from ..hub.pretrained import GENERAL, is_general, resolve_model_path
from .notebook import HtmlDict, HtmlList
from .onnx.runtime import OnnxBackend

if TYPE_CHECKING:
    from datasets import Features

_READ_KEYS = (*COLUMN_KEYS, "offset_unit", "offset_convention", "tuple_order", "skip_bad_rows")


@dataclass
class _DeferredModel:
    """What `pipeline` gets for a model's name, so that the pipeline class does the loading.

    `pipeline` would wrap an error in several tracebacks, and retry for minutes without a network.
    """

    name: str
    options: dict[str, Any]
    config: PreTrainedConfig = field(default_factory=PreTrainedConfig)

    @classmethod
    def from_pretrained(cls, name: str, **options: Any) -> Self:
        options.pop("trust_remote_code", None)
        # `pipeline` reads "general" as a directory, as it does any other name.
        return cls(resolve_model_path(Path(name) if is_general(name) else name), options)

    def load_components(self, processor: Any) -> tuple[AbsaModel | OnnxBackend, AbsaProcessor]:
        hub_arguments = get_hub_arguments(self.options)
        config = load_config(self.name, **hub_arguments)
        if not isinstance(processor, AbsaProcessor):
            processor = load_processor(processor or self.name, **hub_arguments)
        if is_onnx_export(self.name):
            return OnnxBackend(Path(self.name), config, self.options.get("dtype")), processor
        with wrap_load_errors(self.name):
            return load_pretrained(AbsaModel, self.name, **self.options), processor


class InstalledAbsaPipeline(AbsaPipeline):
    """The pipeline, with the features that need the installed package."""

    _load_processor = False

    def __init__(self, model: Any, *args: Any, processor: Any = None, **kwargs: Any) -> None:
        if isinstance(model, _DeferredModel):
            model, processor = model.load_components(processor)
        elif isinstance(processor, str):
            processor = load_processor(processor)
        if processor is None:
            raise AbsaError("the pipeline needs the model's processor; pass it as processor")
        super().__init__(model, *args, processor=processor, **kwargs)

    @wraps(AbsaPipeline.__call__, assigned=("__doc__",))
    def __call__(self, inputs: Any, *args: Any, **options: Any) -> Any:
        # `Dataset.map` passes these types, and needs the same columns for every row.
        match type(inputs).__name__:
            case "LazyRow":
                return {UNREADABLE: False} | self(dict(inputs), *args, **options)
            case "LazyBatch":
                rows = [
                    dict(zip(inputs, row, strict=True))
                    for row in zip(*inputs.values(), strict=True)
                ]
                predictions = self(rows, *args, **options)
                return {key: [row.get(key, False) for row in predictions] for key in self.features}
        output = super().__call__(inputs, *args, **options)
        return HtmlList(output) if isinstance(output, list) else output

    @property
    def features(self) -> "Features":
        """The `datasets.Features` of a prediction, for `Dataset.map`.

        Example:
            >>> from datasets import Dataset
            >>> absa, dataset = load(), Dataset.from_dict({"text": ["Great pizza."]})
            >>> dataset.map(absa, batched=True, features=absa.features)[0]["aspects"][0]["label"]
            'positive'
        """
        from datasets import Features, List, Value  # Slow to import.

        string, number, config = Value("string"), Value("float64"), self.predictor.config
        offsets = {"start": Value("int64"), "end": Value("int64")}
        prediction = {"label": string, "score": number}
        aspect = {"term": string, **offsets, **prediction} | {
            "scores": dict.fromkeys([*config.labels, config.absent_label], number),
            "gold_label": string,
            "category": string,
            "opinions": List({"term": string, **offsets}),
            "occurrences": List(offsets | prediction),
        }
        if config.topic_head:
            aspect["topic"] = string
        return Features({"text": string, "aspects": List(aspect), UNREADABLE: Value("bool")})

    def postprocess(self, model_outputs: Any, **unused: Any) -> Any:
        return [HtmlDict(row) for row in super().postprocess(model_outputs)]

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        from ..data.text_hashes import load_text_hashes, save_text_hashes  # Slow to import.

        super().save_pretrained(save_directory, **kwargs)
        # Without them, fine-tuning the copy could evaluate on texts that it was trained on.
        if (source := self.model.config.name_or_path) and (hashes := load_text_hashes(source)):
            save_text_hashes(Path(save_directory), hashes)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:  # type: ignore[override]
        """Upload the model and its processor, with the options of `absa_hf.push`."""
        from ..hub.upload import push  # Deferred, to keep loading fast.

        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            super().save_pretrained(directory)
            return push(directory, repo_id, **options)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        sanitized = super()._sanitize_parameters(**options)
        _create_read_options({k: v for k, v in sanitized[0].items() if k not in CALL_KEYS})
        return sanitized

    def _create_backend(self, dtype: Any) -> Backend:
        model: Any = self.model
        return model if isinstance(model, OnnxBackend) else super()._create_backend(dtype)

    def _read_topics(self, topics: Any) -> list[Topic]:
        # A list may come from an application's users, so its items are never opened as files.
        if not isinstance(topics, str | PathLike):
            return super()._read_topics(topics)
        from ..data.topic_files import read_topics  # Deferred, to keep loading fast.

        return read_topics(topics)

    def _read_records(
        self, inputs: Any, aspects: list[str] | None, options: dict[str, Any]
    ) -> Iterator[Record]:
        """Return the records of any collection of rows, with the schema inferred as for a file."""
        from .batch_prediction import read_rows  # Deferred, to keep loading fast.

        return read_rows(inputs, _create_read_options(options), aspects)


def load(model: str | Path = GENERAL, **options: Any) -> InstalledAbsaPipeline:
    """Return the pipeline for a model, as `transformers.pipeline("absa", model)` does.

    Args:
        model: "general", "general-multilingual", a model directory, a Hub id, or the directory of
            an ONNX export. A local directory named general is "./general".
        options: Those of `transformers.pipeline`, such as `device` and `dtype`, and defaults for
            each call, such as `topics` or `text_column`.

    Example:
        >>> absa = load()
        >>> absa("Great pizza, rude staff.", aspects=["pizza"])["aspects"][0]["label"]
        'positive'
    """
    name = resolve_model_path(model)
    options = add_offline_option(name, options)
    load_config(name, **get_hub_arguments(options))
    with wrap_load_errors(name):
        return pipeline("absa", model=name, **options)  # type: ignore[call-overload]


def _create_read_options(options: dict[str, Any]) -> ReadOptions:
    for key in options.keys() - set(_READ_KEYS):
        suggestion = format_suggestion(key, [*_READ_KEYS, *CALL_KEYS, "batch_size"])
        raise AbsaError(f"the pipeline has no parameter {key!r}{suggestion}")
    return ReadOptions(**options)


PIPELINE_REGISTRY.register_pipeline(
    "absa", InstalledAbsaPipeline, pt_model=_DeferredModel, type="text"
)
