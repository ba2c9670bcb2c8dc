"""Keeping a topic head's predictions for the names that the training data does not label.

The starting model labels the encoded rows, so an epoch needs no additional pass over the texts.
"""

import logging
import math

import pyarrow
from datasets import Dataset
from torch import Tensor

from ..core.layouts import Row
from ..core.modeling_absa import AbsaModel
from ..core.polarity_tasks import NO_CATEGORY
from ..core.processing_absa import AbsaProcessor
from ..core.task import NO_LABEL
from ..core.topic_task import TOPICS, pool_presence, score_topics
from .pseudo_labels import create_predictor

logger = logging.getLogger(__name__)

# A prediction within these log-odds of the threshold is too uncertain to become a hard label.
_MIN_MARGIN = 1.0
# Above this cosine to a labelled name, a prediction could contradict the gold label.
_SYNONYM_COSINE = 0.7


def add_topic_targets(
    rows: Dataset, names: list[str], model: AbsaModel, processor: AbsaProcessor
) -> Dataset:
    """Return `rows` with the model's predictions for `names` appended to their topic targets."""
    # If the data labels no name, the head gets no gradient. Training it on its own predictions,
    # which are nearly all negative, would lower every score.
    if not 0 < len(names) < len(processor.topic_ids) or model.topic_head is None:
        return rows
    logger.info("Keeping the starting model's topics, by its predictions.")
    all_rows = rows.to_list()
    # A text that has further rows for other heads is labelled in its first.
    distinct = {tuple(row["input_ids"]): row for row in reversed(all_rows) if not row["name_id"]}
    text_rows = list(distinct.values())
    ids, table = [processor.topic_ids[name] for name in names], model.topic_head.name_vectors
    is_synonym = (table @ table[ids].T > _SYNONYM_COSINE).cpu()
    threshold = processor.thresholds.topic

    def label_batch(indices: list[int], mask: Tensor, outputs: dict[str, Tensor]) -> list[Row]:
        scores = score_topics(outputs[TOPICS.output], table[ids], mask).cpu()
        scores -= math.log(threshold / (1 - threshold))
        return [
            _append_targets(row, ids, row_scores, is_synonym[row["topic_ids"]].any(0))
            for row, row_scores in zip((text_rows[i] for i in indices), scores, strict=True)
        ]

    inputs = list(map(_remove_prefix, text_rows))
    targets = create_predictor(model, processor, model.device).map_rows(inputs, label_batch)
    for row, row_targets in zip(text_rows, targets, strict=True):
        row.update(row_targets)
    return Dataset(pyarrow.Table.from_pylist(all_rows, rows.data.schema), fingerprint="topics")


def _append_targets(row: Row, ids: list[int], scores: Tensor, is_excluded: Tensor) -> Row:
    """Return the topic targets of `row`, extended by the (names, text tokens) `scores`."""
    presence = pool_presence(scores)
    kept = ((presence.abs() >= _MIN_MARGIN) & ~is_excluded).nonzero().flatten().tolist()
    if not kept:
        return {}
    # A listed span is a negative example of every name that is not listed with it.
    spans = row["topic_spans"]
    if not row["topic_ids"]:
        spans = [[*probe[:2], NO_LABEL] for probe in row["probes"] if probe[2] == NO_CATEGORY]
    shift = _get_prefix_length(row)
    predicted_spans = [
        [first, last, index]
        for index, name_index in enumerate(kept, len(row["topic_ids"]))
        if presence[name_index] > 0
        for first, last in dict.fromkeys((first, last) for first, last, _ in spans)
        if scores[name_index, first - shift : last - shift].mean() > 0
    ]
    return {
        "topic_ids": row["topic_ids"] + [ids[index] for index in kept],
        "topic_presence": row["topic_presence"] + (presence[kept] > 0).long().tolist(),
        "topic_spans": spans + predicted_spans,
    }


def _remove_prefix(row: Row) -> Row:
    """Return the inputs of `row` without a retrieved text, whose topics must not count."""
    ids = row["input_ids"][:1] + row["input_ids"][1 + _get_prefix_length(row) :]
    return {"input_ids": ids, "token_type_ids": [0] * len(ids)}


def _get_prefix_length(row: Row) -> int:
    """Return the number of tokens between the start token and the text."""
    types = row["token_type_ids"]
    return types.index(1) - 1 if 1 in types else 0
