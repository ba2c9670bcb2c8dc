"""Creating a model and its processor, from a plain encoder or from a trained `AbsaModel`."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel

from ..core.annotation_schema import NOT_MENTIONED
from ..core.configuration_absa import AbsaConfig
from ..core.errors import AbsaError
from ..core.layouts import resolve_template
from ..core.modeling_absa import AbsaEnsemble, AbsaModel
from ..core.processing_absa import AbsaProcessor
from ..core.serialization import read_model_json
from ..core.strategies import SPAN_STRATEGY, get_strategy, get_tasks
from ..data.labels import LabelScheme, normalize_label
from ..data.options import ReadOptions
from ..hub.download import load_pretrained
from ..hub.loading import load_model, wrap_load_errors
from ..hub.pretrained import resolve_model_path
from .label_words import initialize_head, load_masked_lm, resolve_label_words
from .lora import add_adapters
from .options import ModelOptions

logger = logging.getLogger(__name__)

_CONFIG_KEYS = (
    "lsfe_layers",
    "lsfe_kernel_size",
    "layer_mix",
    "head_dropout",
    "extract_aspects",
    "topic_head",
)
_PROCESSOR_KEYS = ("layout", "template", "max_length", "retrieval")
_TOKEN_ID_KEYS = ("pad_token_id", "bos_token_id", "eos_token_id")
_DEFAULT_MAX_LENGTH = 512


def create_model(
    model_name_or_path: str | Path,
    labels: list[str],
    model_class: type[AbsaModel] | None = None,
    **settings: Any,
) -> tuple[AbsaModel, AbsaProcessor]:
    """Create a model to train, and its processor.

    Args:
        model_name_or_path: A masked-LM encoder, or a trained model such as "general".
        labels: The label set, in order.
        model_class: A subclass of `AbsaModel` to instantiate.
        settings: A recipe's model keys, such as `template`, `retrieval` and `lora_rank`.

    Example:
        >>> model, processor = create_model("general", ["negative", "neutral", "positive"])
        >>> processor.layout
        'span'
    """
    if "template" in settings:
        settings.setdefault("layout", "template")
    # A path object always means a directory, even if it is named like a packaged model.
    name = model_name_or_path
    options = ModelOptions(str(name.absolute()) if isinstance(name, Path) else name, **settings)
    check_model_options(options)
    options = resolve_model_options(options, settings)
    # The reader normalizes the data's labels in the same way.
    labels = LabelScheme({}, ReadOptions(labels=list(labels))).labels
    warn_removed_outputs(load_base_config(options.model_name_or_path), options, labels)
    return build_model(options, labels, model_class=model_class)


def check_model_options(options: ModelOptions) -> None:
    if resolve_template(options.template) != resolve_template(1) and options.layout != "template":
        raise AbsaError(
            f"template={options.template!r} has no effect with layout={options.layout!r}; "
            "remove one of them"
        )
    for key in ("lora_alpha", "lora_dropout", "lora_target_modules"):
        if getattr(options, key) and not options.lora_rank:
            raise AbsaError(f"{key}={getattr(options, key)!r} needs lora_rank > 0")
    if options.lsfe_kernel_size % 2 == 0:
        raise AbsaError(f"lsfe_kernel_size must be odd, got {options.lsfe_kernel_size}")


def load_base_config(name: str, token: str | None = None) -> PreTrainedConfig:
    """Return the config of a starting model, which is an `AbsaConfig` unless it is an encoder."""
    path = resolve_model_path(name)
    with wrap_load_errors(path):
        return load_pretrained(AutoConfig, path, token=token, trust_remote_code=False)


def resolve_model_options(
    options: ModelOptions, explicit_keys: Collection[str], token: str | None = None
) -> ModelOptions:
    """Return `options` with `max_length`, and with the settings of a trained starting model."""
    config = load_base_config(options.model_name_or_path, token)
    if isinstance(config, AbsaConfig):
        path = resolve_model_path(options.model_name_or_path)
        saved = read_model_json(path, "processor_config.json", {"token": token}, _PROCESSOR_KEYS)
        inherited = {key: saved[key] for key in _PROCESSOR_KEYS}
        inherited |= {key: getattr(config, key) for key in _CONFIG_KEYS}
        if not (config.extract_aspects or get_strategy(config).supports_tuples):
            del inherited["extract_aspects"]  # That is only the default of its layout.
        if "layout" in explicit_keys and options.layout != "span":
            del inherited["topic_head"]
        keys = inherited.keys() - set(explicit_keys)
        options = replace(options, **{key: inherited[key] for key in keys})
        config = config.encoder_config
    if options.topic_head and options.layout != "span":
        raise AbsaError(f"topic_head=True needs layout='span', got {options.layout!r}")
    limit = _get_position_limit(config)
    if options.max_length and options.max_length > limit:
        raise AbsaError(f"max_length={options.max_length} exceeds the encoder's limit of {limit}")
    return replace(options, max_length=options.max_length or min(limit, _DEFAULT_MAX_LENGTH))


def warn_removed_outputs(base: PreTrainedConfig, options: ModelOptions, labels: list[str]) -> None:
    """Log the labels and heads of a trained starting model that the new model cannot keep."""
    if not isinstance(base, AbsaConfig):
        return
    kept_labels = {base.absent_label, *map(normalize_label, labels)}
    if removed := [label for label in base.labels if normalize_label(label) not in kept_labels]:
        logger.warning(
            "The new model will not predict the starting model's label(s) %s, since its labels "
            "are %s.",
            ", ".join(removed),
            ", ".join(labels),
        )
    schema, has_tuples = base.annotation_schema, options.layout == "span"
    extracts = options.extract_aspects is not False
    is_removed = {
        "terms": base.extract_aspects and schema.terms and not extracts,
        "opinions": schema.opinions and not (extracts and has_tuples),
        "categories": schema.categories and not has_tuples,
        "topics": base.topic_head and not options.topic_head,
    }
    if removed := [name for name, value in is_removed.items() if value]:
        logger.warning(
            "With layout=%r, extract_aspects=%s and topic_head=%s, the starting model's heads for "
            "%s are removed.",
            *(options.layout, options.extract_aspects, options.topic_head, ", ".join(removed)),
        )


def build_model(
    options: ModelOptions,
    labels: list[str],
    token: str | None = None,
    model_class: type[AbsaModel] | None = None,
    absent_label: str = NOT_MENTIONED,
) -> tuple[AbsaModel, AbsaProcessor]:
    """Build a model and its processor from resolved `options`."""
    labels = get_head_labels(labels, options, absent_label)
    name = resolve_model_path(options.model_name_or_path)
    base_config = load_base_config(name, token)
    source = masked_lm = None
    if isinstance(base_config, AbsaConfig):
        source, source_processor = load_model(name, token)
        backbone, tokenizer = source.backbone.float(), source_processor.tokenizer
    else:
        with wrap_load_errors(name):
            tokenizer = _load_tokenizer(name, token)
            if options.label_words is not False:
                masked_lm = load_masked_lm(name, base_config, token)
            backbone = masked_lm.base_model if masked_lm else _load_encoder(name, token)
    # A tokenizer would save the local paths that it was loaded from.
    for key in [key for key in tokenizer.init_kwargs if key.endswith(("_file", "_path"))]:
        del tokenizer.init_kwargs[key]
    annotation = source.config.annotation if source and options.layout == "span" else None
    shared: dict[str, Any] = {"annotation": annotation, "absent_label": absent_label}
    settings = {key: getattr(options, key) for key in _PROCESSOR_KEYS}
    processor = AbsaProcessor(tokenizer, labels=labels, **settings, **shared)
    config = AbsaConfig(
        encoder_config=backbone.config,
        base_model=getattr(base_config, "base_model", None) if Path(name).exists() else name,
        general_model=getattr(base_config, "general_model", None),
        tokenizer_hash=processor.text_encoder.compute_fingerprint(),
        head_transform=masked_lm is not None or getattr(base_config, "head_transform", False),
        one_pass=processor.strategy is SPAN_STRATEGY,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
        **shared,
        **{key: getattr(options, key) for key in _CONFIG_KEYS},
        # `Trainer` would add these with a warning, but not when it restores a finished run.
        **{key: getattr(tokenizer, key) for key in _TOKEN_ID_KEYS},
    )
    processor.tasks = [task.name for task in get_tasks(config)]
    # Of an ensemble, the first member is trained further.
    source_class = type(source) if source and not isinstance(source, AbsaEnsemble) else AbsaModel
    model = (model_class or source_class)(config, backbone)
    model.name_or_path = name
    custom_words = options.label_words if isinstance(options.label_words, dict) else {}
    if masked_lm is not None and _has_linear_head(model):
        words = resolve_label_words(labels, custom_words)
        initialize_head(model, masked_lm, processor.text_encoder, words, options.label_word_scale)
    elif custom_words:
        raise AbsaError(f"label_words needs a linear head, and {name} has no masked-LM head for it")
    if source is not None:
        _copy_head_weights(source, model)
        processor.context = source_processor.context
        processor.trained_on_foreign = source_processor.trained_on_foreign
        processor.thresholds = source_processor.thresholds
    if options.lora_rank:
        add_adapters(model, options)
    return model, processor


def get_head_labels(labels: list[str], options: ModelOptions, absent_label: str) -> list[str]:
    """Return the polarity head's labels. The span layout predicts absence separately."""
    head_labels = [label for label in labels if label != absent_label or options.layout != "span"]
    if len(head_labels) < 2:
        raise AbsaError(f"a model needs two labels or more besides {absent_label!r}, got {labels}")
    return head_labels


def _load_tokenizer(name: str, token: str | None) -> Any:
    tokenizer = load_pretrained(AutoTokenizer, name, token=token, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise AbsaError(f"{name} has no tokenizer files; copy or download it again")
    return tokenizer


def _load_encoder(name: str, token: str | None) -> PreTrainedModel:
    options = {"dtype": torch.float32, "token": token, "trust_remote_code": False}
    encoder, loading_info = load_pretrained(AutoModel, name, output_loading_info=True, **options)
    if missing := [key for key in loading_info["missing_keys"] if not key.startswith("pooler.")]:
        raise AbsaError(f"the weights in {name} lack {min(missing)!r}; copy or download it again")
    return encoder


def _get_position_limit(config: PreTrainedConfig) -> int:
    positions = getattr(config, "max_position_embeddings", _DEFAULT_MAX_LENGTH)
    # RoBERTa variants index positions from 2. Only a multiple of 64 is known to start at 0.
    return positions if positions % 64 == 0 and config.pad_token_id != 1 else positions - 2


def _has_linear_head(model: AbsaModel) -> bool:
    """Return whether the polarity head is the default one, which a subclass may replace."""
    head, width = model.head, model.backbone.config.hidden_size
    return type(head) is nn.Linear and head.in_features == width and head.bias is not None


@torch.no_grad()
def _copy_head_weights(source: AbsaModel, model: AbsaModel) -> None:
    """Copy the head weights of equal shape, and the polarity rows of the shared labels."""
    weights, has_same_labels = model.state_dict(), model.config.labels == source.config.labels
    skipped = ("backbone.",) if has_same_labels else ("backbone.", "head.")
    for name, tensor in source.state_dict().items():
        if not name.startswith(skipped) and name in weights and weights[name].shape == tensor.shape:
            weights[name].copy_(tensor)
    if not (_has_linear_head(model) and _has_linear_head(source)):
        return
    source_labels = list(map(normalize_label, source.config.labels))
    for row, label in enumerate(map(normalize_label, model.config.labels)):
        if label in source_labels:
            model.head.weight[row] = source.head.weight[source_labels.index(label)]
            model.head.bias[row] = source.head.bias[source_labels.index(label)]
