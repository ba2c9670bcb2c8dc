"""Unit vectors for terms: from a sentence encoder if available, else from character n-grams."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from ...hub.download import is_hub_reachable, load_pretrained
from ...hub.pretrained import ENCODERS, GENERAL, Encoder, select_general_model

logger = logging.getLogger(__name__)

ENGLISH = Encoder(
    "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
)
MULTILINGUAL = Encoder(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
)
_BATCH_SIZE = 128
_MAX_TOKENS = 24
_HEAD_WORD_WEIGHT = 0.5

Embed = Callable[[list[str]], np.ndarray]


@dataclass(frozen=True)
class TermEmbedder:
    """An embedding function, and the cosine thresholds that are calibrated for it."""

    embed: Embed
    related_threshold: float  # To merge two clusters.
    synonym_threshold: float  # To merge two large clusters.
    cluster_threshold: float  # To assign a term to a discovered topic.
    example_threshold: float  # To assign a term to the topic of a user's example.
    embed_contexts: Embed | None = None
    max_terms: int = 4_000
    is_semantic: bool = True


def create_ngram_embedder() -> TermEmbedder:
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=1024)
    thresholds = 0.55, 0.7, 0.55, 0.55
    return TermEmbedder(
        lambda terms: hasher.transform(terms).toarray(), *thresholds, is_semantic=False
    )


def load_embedder(texts: list[str]) -> TermEmbedder:
    try:
        _require_file(ENCODERS[GENERAL], "tokenizer.json")
        is_english = select_general_model(texts) == GENERAL
        encoder = ENGLISH if is_english else MULTILINGUAL
        _require_file(encoder, "model.safetensors")
        model = load_pretrained(AutoModel, encoder.name, revision=encoder.revision)
        embed = partial(_embed, encoder.load_tokenizer(), model)
    except Exception as error:  # A failed download raises types from several libraries.
        reason = str(error).strip().partition("\n")[0][:100]
        logger.warning("The sentence encoder did not load (%s); topics use spelling only.", reason)
        return create_ngram_embedder()
    if is_english:
        return TermEmbedder(partial(_embed_with_head_words, embed), 0.47, 0.65, 0.42, 0.5, embed)
    # This encoder's similarities are higher overall, and it is half as fast.
    return TermEmbedder(embed, 0.68, 0.83, 0.68, 0.65, max_terms=3_000)


def _require_file(encoder: Encoder, filename: str) -> None:
    """Raise if `filename` is neither cached nor downloadable, where a download would retry."""
    if isinstance(try_to_load_from_cache(encoder.name, filename, revision=encoder.revision), str):
        return
    if not is_hub_reachable():
        raise OSError(f"{encoder.name} is not cached, and the Hub is unreachable")
    logger.info("Downloading %s of %s, to group terms into topics.", filename, encoder.name)


def _embed(
    tokenizer: PreTrainedTokenizerBase, model: PreTrainedModel, terms: list[str]
) -> np.ndarray:
    order = np.argsort([len(term) for term in terms], kind="stable")
    vectors = np.empty((len(terms), model.config.hidden_size), np.float32)
    for start in range(0, len(terms), _BATCH_SIZE):
        indices = order[start : start + _BATCH_SIZE]
        batch = tokenizer(
            [terms[index].encode(errors="replace").decode() for index in indices],
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
            return_tensors="pt",
        )
        with torch.inference_mode():
            states = model(**batch).last_hidden_state * batch["attention_mask"][..., None]
        vectors[indices] = states.sum(dim=1).numpy()
    return normalize(vectors)


def _embed_with_head_words(embed: Embed, terms: list[str]) -> np.ndarray:
    """Upweight each English phrase's last word, so that "seat width" is nearest to "width"."""
    heads = [term.rpartition(" ")[2] for term in terms]
    unique, inverse = np.unique(np.array(terms + heads, dtype=object), return_inverse=True)
    vectors = embed(unique.tolist())[inverse]
    return normalize(vectors[: len(terms)] + _HEAD_WORD_WEIGHT * vectors[len(terms) :])
