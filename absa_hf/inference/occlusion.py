"""Attention and occlusion of the words in one encoder row."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.layouts import Row
from ..core.modeling_absa import AbsaModel, AbsaOutput
from ..core.polarity_tasks import NO_CATEGORY, compute_probe_weights
from ..core.predictor import batch_by_length
from ..core.processing_absa import AbsaProcessor
from ..core.topic_task import TOPICS, score_topics


def measure_words(
    model: AbsaModel,
    processor: AbsaProcessor,
    row: Row,
    word_indices: np.ndarray,
    label_ids: list[int],
    weights: Tensor,
    name_vectors: Tensor | None = None,
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield each word's index, with its attention and its occlusion score per aspect.

    `word_indices` has the word at each position, or -1. The (aspects, queries) `weights` combine
    the row's masks or probes into aspects. With `name_vectors`, the queries are those topics.
    """
    batch = {name: tensor.to(model.device) for name, tensor in processor.collate([row]).items()}

    def compute_log_odds(output: AbsaOutput, mask: Tensor) -> np.ndarray:
        logits = output["logits"].float()
        if name_vectors is not None:
            logits = _compute_topic_weights(output, name_vectors, mask) @ logits
        logits = weights @ logits.cpu() / model.config.temperature
        is_label = functional.one_hot(torch.tensor(label_ids), logits.shape[-1]).bool()
        other_logits = logits.masked_fill(is_label, -torch.inf)
        return (logits[:, is_label] - other_logits.logsumexp(-1)).numpy()

    output = model(**batch, output_attentions=True)
    attention = (weights @ _get_query_attention(output, batch, name_vectors).float().cpu()).numpy()
    log_odds = compute_log_odds(output, batch["attention_mask"])
    words = np.unique(word_indices[word_indices >= 0])
    for indices in batch_by_length([len(word_indices)] * len(words), model.device):
        occluded = {name: t.expand(len(indices), *t.shape[1:]) for name, t in batch.items()}
        is_visible = torch.from_numpy(word_indices != words[indices, None]).to(model.device)
        occluded["attention_mask"] = is_visible.long()
        if "probes" in batch:  # A token under a probe would still see itself.
            mask_id = processor.text_encoder.mask_id
            occluded["input_ids"] = occluded["input_ids"].where(is_visible, mask_id)
        drops = log_odds - compute_log_odds(model(**occluded), occluded["attention_mask"])
        for word, drop in zip(words[indices], drops, strict=True):
            yield word, attention[:, word_indices == word].sum(axis=1), drop


def _compute_topic_weights(output: AbsaOutput, name_vectors: Tensor, mask: Tensor) -> Tensor:
    return score_topics(output[TOPICS.output], name_vectors, mask).softmax(2)


def _get_query_attention(
    output: AbsaOutput, batch: dict[str, Tensor], name_vectors: Tensor | None
) -> Tensor:
    """Return the (queries, tokens) attention. A category or a topic uses its evidence weights."""
    if name_vectors is not None:
        return _compute_topic_weights(output, name_vectors, batch["attention_mask"])[0]
    attention = output["attentions"][-1][0].mean(0).float()
    if "probes" not in batch:
        return attention[batch["mask_positions"][0]]
    [weights] = compute_probe_weights(batch, output.category_logits)
    return torch.where(batch["probes"][0, :, 2:] == NO_CATEGORY, weights @ attention, weights)
