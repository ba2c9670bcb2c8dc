"""Initializing the polarity head from the masked-LM logits of words such as "great"."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForMaskedLM, PreTrainedConfig

from ..core.errors import AbsaError, quote
from ..core.modeling_absa import AbsaModel
from ..core.tokenization import TextEncoder
from ..data.labels import normalize_label
from ..data.schema.column_aliases import format_names
from ..hub.download import load_pretrained

DEFAULT_LABEL_WORDS = {
    "very negative": ["terrible", "awful", "horrible"],
    "negative": ["bad", "terrible", "awful", "horrible", "poor"],
    # A neutral aspect is far more often just mentioned than called average.
    "neutral": ["there", "here", "included", "available", "okay"],
    "positive": ["good", "great", "excellent", "amazing", "wonderful"],
    "very positive": ["excellent", "amazing", "wonderful"],
    "conflict": ["mixed", "uneven"],
}


def load_masked_lm(name: str, config: PreTrainedConfig, token: str | None) -> Any:
    """Return the encoder with its masked-LM head, or None unless that is trained and standard."""
    if type(config) not in MODEL_FOR_MASKED_LM_MAPPING:
        return None
    options = {"dtype": torch.float32, "token": token, "trust_remote_code": False}
    masked_lm, loading_info = load_pretrained(
        AutoModelForMaskedLM, name, output_loading_info=True, **options
    )
    signature = [(type(block), *block.weight.shape) for block in _get_transform_blocks(masked_lm)]
    width = masked_lm.config.hidden_size
    is_standard = signature == [(nn.Linear, width, width), (nn.LayerNorm, width)]
    return masked_lm if is_standard and not loading_info["missing_keys"] else None


def resolve_label_words(
    labels: list[str], custom_words: Mapping[str, list[str]]
) -> list[list[str]]:
    """Return each label's words: custom ones, default ones, or else the label itself."""
    normalized = {normalize_label(label): words for label, words in custom_words.items()}
    for label in normalized.keys() - set(map(normalize_label, labels)):
        raise AbsaError(
            f"label_words has the key {quote(label)}, which is not in {format_names(labels)}"
        )
    if not all(words and all(map(str.strip, words)) for words in normalized.values()):
        raise AbsaError(
            f"label_words needs one word or more per label, none blank, got {normalized}"
        )
    return [
        (DEFAULT_LABEL_WORDS | normalized).get(normalize_label(label), [label]) for label in labels
    ]


@torch.no_grad()
def initialize_head(
    model: AbsaModel,
    masked_lm: Any,
    text_encoder: TextEncoder,
    words: list[list[str]],
    scale: float,
) -> None:
    """Make each label's logit the mean of its words' masked-LM logits, less bias, times `scale`."""
    transform: Any = model.head_transform
    for block, trained in zip(transform[::2], _get_transform_blocks(masked_lm), strict=True):
        block.weight.copy_(trained.weight)
        if trained.bias is not None:
            block.bias.copy_(trained.bias)
    decoder = masked_lm.get_output_embeddings().weight

    def embed_word(word: str) -> torch.Tensor:
        return decoder[text_encoder.encode_phrase(" " + word)].mean(0)

    rows = torch.stack([torch.stack(list(map(embed_word, group))).mean(0) for group in words])
    model.head.weight.copy_(scale * (rows - rows.mean(0)))


def _get_transform_blocks(masked_lm: Any) -> list[Any]:
    """Return the modules between encoder and decoder, whose names differ by architecture."""
    excluded = {*masked_lm.base_model.modules(), masked_lm.get_output_embeddings()}
    return [
        module
        for module in masked_lm.modules()
        if isinstance(module, nn.Linear | nn.LayerNorm) and module not in excluded
    ]
