"""Batched decoding of the topic head's vectors into each window's topics."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import regex
from torch import Tensor

from .decoding import to_original_span
from .segmentation import Span
from .topic_task import TOPICS, pool_presence, score_topics
from .windowing import Window

# Evidence extends from the word with the highest score, over its neighbours within this margin.
_EVIDENCE_MARGIN, _MAX_EVIDENCE_RADIUS = 2.0, 5
_CLAUSE_END = regex.compile(r"[.,;:!?…。，！？]+")
# The positions before and after a mark that is inside a word or a number.
_INNER_MARK = regex.compile(r"(?<=\w)['’-]\w|(?<=\w['’-])\w|(?<=\d)[.,:]\d|(?<=\d[.,:])\d")


class TopicOutput(NamedTuple):
    """A window's (topics, tokens) log-odds, probabilities of a mention, and label logits."""

    scores: np.ndarray
    presence: np.ndarray
    label_logits: np.ndarray


def decode_topics(
    outputs: Mapping[str, Tensor], attention_mask: Tensor, name_vectors: Tensor, threshold: float
) -> list[TopicOutput]:
    """Score each row against `name_vectors`. Scores are shifted so that `threshold` becomes 0.5."""
    scores = score_topics(outputs[TOPICS.output], name_vectors, attention_mask)
    scores = scores - math.log(threshold / (1 - threshold))
    label_logits = scores.softmax(2) @ outputs["logits"].float()
    columns = scores, pool_presence(scores).sigmoid(), label_logits
    return list(map(TopicOutput, *(column.cpu().numpy() for column in columns)))


def find_evidence_span(window: Window, token_scores: np.ndarray) -> Span | None:
    """Return the run of words with the highest scores for one topic, in the original text."""
    words, text = window.word_table, window.normalized_text.text
    rows = words.tolist()
    scores = np.array(
        [
            -np.inf if _CLAUSE_END.fullmatch(text, start, end) else token_scores[first:last].max()
            for start, end, first, last, _ in rows
        ]
    )
    if not np.isfinite(scores).any():
        return None
    first = last = peak = int(scores.argmax())
    is_evidence = scores >= scores[peak] - _EVIDENCE_MARGIN
    is_evidence &= abs(np.arange(len(words)) - peak) <= _MAX_EVIDENCE_RADIUS

    def is_attached(index: int) -> bool:
        """Return whether word `index` continues the one before it, as in "can't" or "4.99"."""
        return bool(_INNER_MARK.match(text, rows[index][0]))

    # Column 4 marks a word that starts a line.
    while first > 0 and (is_attached(first) or (is_evidence[first - 1] and not rows[first][4])):
        first -= 1
    while last + 1 < len(rows) and (
        is_attached(last + 1) or (is_evidence[last + 1] and not rows[last + 1][4])
    ):
        last += 1
    return to_original_span(window, rows[first][0], rows[last][1])
