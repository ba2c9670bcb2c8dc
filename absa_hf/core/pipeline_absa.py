"""`pipeline("absa")`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from transformers import Pipeline

from .backend import TorchBackend, resolve_prediction_dtype
from .errors import AbsaError
from .language_detection import LANGUAGE_HINT, UNREADABLE, has_unreadable_flag
from .predictor import CHUNK_RECORDS, Backend, Predictor
from .processing_absa import AbsaProcessor
from .record_validation import make_record
from .records import Record
from .serialization import reject_partial_push
from .topic_list import Topic, TopicsArgument, parse_topics

# What `transformers.pipeline` passes on, after using it to load the model.
_LOADING_KEYS = ("local_files_only", "tokenizer")
CALL_KEYS = ("aspects", "topics", "threshold")
_UNREADABLE_TEXTS = (
    f"the model cannot read the texts that are marked {UNREADABLE!r}; {LANGUAGE_HINT}"
)


class AbsaPipeline(Pipeline):
    """Predicts for a text or a record, for each in a list, or lazily for each in an iterator.

    Example:
        >>> import absa_hf
        >>> absa = absa_hf.load("general")
        >>> [aspect["term"] for aspect in absa("Great pizza, rude staff.")["aspects"]]
        ['pizza', 'staff']
        >>> absa({"text": "Great pizza.", "aspects": ["pizza"]})["aspects"][0]["label"]
        'positive'
    """

    _load_processor: Any = True
    _load_tokenizer: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False

    processor: AbsaProcessor

    def __init__(self, *args: Any, dtype: Any = "auto", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.predictor = Predictor(self._create_backend(dtype), self.processor, self._batch_size)

    def __call__(  # type: ignore[override]
        self,
        inputs: Any,
        aspects: list[str] | None = None,
        batch_size: int | None = None,
        topics: TopicsArgument | None = None,
        threshold: float | None = None,
        **options: Any,
    ) -> Any:
        """Return one prediction per input.

        Args:
            inputs: A text, a record, or a collection or an iterator of them.
            aspects: Aspects to classify in every text, instead of its annotated ones.
            batch_size: Sequences per batch. By default a token budget decides.
            topics: Names, "name: description" strings, or a dict of examples by name. Each aspect
                then has a `topic`, which is "other" if none fits. With absa_hf installed, also
                a comma-separated string or the path of a topics file.
            threshold: From 0 to 1. Above the default of 0.5, fewer aspects and topics are
                extracted, at a higher precision; below it, more.
            options: With absa_hf installed, the keys for reading data, such as `text_column`.
        """
        options = self._preprocess_params | options
        defaults = {key: options.pop(key, None) for key in CALL_KEYS}
        aspects = defaults["aspects"] if aspects is None else aspects
        predictor = self.predictor.with_options(
            batch_size,
            defaults["topics"] if topics is None else self._read_topics(topics),
            defaults["threshold"] if threshold is None else threshold,
        )
        if isinstance(aspects, str):
            raise AbsaError(f"aspects must be a list, such as [{aspects!r}], got a string")
        is_single = isinstance(inputs, str | Mapping)
        if not (isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")):
            raise AbsaError(
                f"inputs must be a text, a record or a list, got {type(inputs).__name__}"
            )
        records = self._read_records([inputs] if is_single else inputs, aspects, options)
        predictions = self._iter_predictions(records, predictor)
        if is_single:
            return next(predictions, None)
        return predictions if isinstance(inputs, Iterator) else list(predictions)

    def preprocess(self, input_: Any, aspects: list[str] | None = None, **unused: Any) -> Record:  # type: ignore[override]
        is_missing = input_ is None or (isinstance(input_, float) and input_ != input_)
        row = {"text": "" if is_missing else input_} if not isinstance(input_, Mapping) else input_
        return make_record(row if aspects is None else {**row, "aspects": aspects})

    def _forward(  # type: ignore[override]
        self, input_tensors: Any, predictor: Predictor | None = None, **unused: Any
    ) -> Any:
        predictions = (predictor or self.predictor).predict(input_tensors)
        if any(map(has_unreadable_flag, predictions)):
            warnings.warn(_UNREADABLE_TEXTS, stacklevel=1)
        return predictions

    def postprocess(self, model_outputs: Any, **unused: Any) -> Any:
        return [record.to_dict() for record in model_outputs]

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        # With `push_to_hub`, the processor comes first because it may lack consent.
        self.processor.save_pretrained(save_directory, **kwargs)
        self.model.save_pretrained(save_directory, **kwargs)

    push_to_hub = reject_partial_push

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if options.get("topics") is not None:
            options["topics"] = self._read_topics(options["topics"])
        return {key: value for key, value in options.items() if key not in _LOADING_KEYS}, {}, {}

    def _create_backend(self, dtype: Any) -> Backend:
        # A model that the caller made may still be training, so its weights are not converted.
        if dtype != "auto" or not getattr(self.model, "is_loaded_by_pipeline", False):
            return TorchBackend(self.model)
        encoder = self.model.config.encoder_config
        return TorchBackend(self.model, resolve_prediction_dtype(dtype, encoder, self.model.device))

    def _read_topics(self, topics: Any) -> list[Topic]:
        return parse_topics(topics)

    def _read_records(
        self, inputs: Any, aspects: list[str] | None, options: dict[str, Any]
    ) -> Iterator[Record]:
        if options or hasattr(inputs, "columns"):  # A DataFrame iterates over its column names.
            raise AbsaError(
                "tables and keys for columns need the absa_hf package and no trust_remote_code; "
                "without it, pass texts, or dicts with 'text' and 'aspects'"
            )
        return (self.preprocess(row, aspects) for row in inputs)

    def _iter_predictions(self, records: Iterator[Record], predictor: Predictor) -> Iterator[Any]:
        while chunk := list(islice(records, CHUNK_RECORDS)):
            yield from self.postprocess(self._forward(chunk, predictor))
