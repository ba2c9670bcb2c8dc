"""The model's configuration, and the version of the saved format."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from .annotation_schema import NOT_MENTIONED, AnnotationSchema
from .errors import AbsaError

FORMAT_VERSION = 3

_REMOTE_CLASSES = {
    "AutoConfig": "configuration_absa.AbsaConfig",
    "AutoModel": "modeling_absa.AbsaModel",
    "AutoProcessor": "processing_absa.AbsaProcessor",
}
_REMOTE_PIPELINE = {"absa": {"impl": "pipeline_absa.AbsaPipeline", "pt": ["AutoModel"]}}


class AbsaConfig(PreTrainedConfig):
    """An encoder's configuration, and the settings of the heads.

    Args:
        encoder_config: The encoder's configuration.
        base_model: The Hub id of the encoder, if it came from there.
        general_model: The general model that this one is, or was fine-tuned from.
        lsfe_layers, lsfe_kernel_size, layer_mix, head_dropout, extract_aspects, topic_head: As in
            a recipe.
        head_transform: Whether a dense layer comes before the head, as in a masked-LM head.
        one_pass: Whether the layout is "span". `get_strategy` reads it.
        annotation: What the training data labels, with its categories. `fit_processor` sets it.
        absent_label: The label of an aspect that the text does not mention.
        ensemble_size: The number of models whose logits are averaged.
        ensemble_rank: If not 0, they share an encoder and differ by deltas of this rank.
        temperature: Scores are the softmax of the logits divided by this.
        tokenizer_hash: Identifies the vocabulary that the model was trained with.

    Example:
        >>> AbsaConfig(id2label={0: "negative", 1: "positive"}).labels
        ['negative', 'positive']
    """

    model_type = "absa"
    sub_configs: ClassVar = {"encoder_config": AutoConfig}

    encoder_config: PreTrainedConfig = None  # type: ignore[assignment]  # Also given as a dict.
    base_model: str | None = None
    general_model: str | None = None
    lsfe_layers: int = 0
    lsfe_kernel_size: int = 3
    layer_mix: bool = False
    head_transform: bool = False
    head_dropout: float = 0.1
    extract_aspects: bool | None = False
    topic_head: bool = False
    one_pass: bool = False
    annotation: dict | None = None
    absent_label: str = NOT_MENTIONED
    ensemble_size: int = 1
    ensemble_rank: int = 0
    temperature: float = 1.0
    tokenizer_hash: str | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise AbsaError(
                f"this model is saved in format {self.format_version}, and this absa_hf reads "
                f"formats up to {FORMAT_VERSION}; upgrade absa_hf"
            )
        self.format_version = FORMAT_VERSION  # Older formats lack only keys with defaults.
        encoder: Any = self.encoder_config or {"model_type": "roberta"}
        if isinstance(encoder, PreTrainedConfig):
            # Sharing a live encoder's config resets its attention, which then ignores padding.
            encoder = encoder.to_dict()
        self.encoder_config = AutoConfig.for_model(**{**encoder, "_name_or_path": ""})
        if not __name__.startswith("transformers_modules"):
            # `pipeline` demands trust in remote code for any task listed here. With the package
            # installed, the task is registered and no remote code is needed.
            kwargs.pop("custom_pipelines", None)
        super().__post_init__(**kwargs)

    @property
    def labels(self) -> list[str]:
        names: dict[Any, str] = self.id2label or {}
        return [names[index] for index in range(len(names))]

    @property
    def annotation_schema(self) -> AnnotationSchema:
        return AnnotationSchema.from_dict(self.annotation)

    def to_diff_dict(self) -> dict[str, Any]:
        saved = super().to_diff_dict()
        return saved | {"auto_map": _REMOTE_CLASSES, "custom_pipelines": _REMOTE_PIPELINE}
