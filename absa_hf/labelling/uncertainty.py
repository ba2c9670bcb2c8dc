"""A model's uncertainty per word of a text."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from torch import Tensor

from ..core.extraction_tasks import OUTSIDE, TERMS
from ..core.predictor import Predictor
from ..core.records import Record
from ..core.windowing import Window

# The expected number of errors at each distinct word, or on each topic.
Uncertainties = dict[str, float]


def compute_uncertainties(predictor: Predictor, texts: list[str]) -> list[Uncertainties]:
    """Return each word's probability of a wrong tag, plus that of a term with a wrong label."""
    if not TERMS.is_enabled(predictor.config):
        return [
            {a.term: 1 - (a.prediction.score or 0) for a in record.aspects_or_empty if a.prediction}
            for record in predictor.predict(list(map(Record, texts)))
        ]

    def score_batch(windows: list[Window], _: Tensor, outputs: dict[str, Tensor]) -> list[list]:
        tags = outputs[TERMS.output].float().softmax(-1)
        token_scores = 1 - tags.amax(-1)
        if predictor.strategy.has_token_labels:
            labels = (outputs["logits"].float() / predictor.config.temperature).softmax(-1)
            token_scores += (1 - tags[..., OUTSIDE]) * (1 - labels.amax(-1))
        return list(map(_get_word_scores, windows, token_scores.tolist()))

    return [_sum_by_word(chain(*scores)) for scores in predictor.map_windows(texts, score_batch)]


def _get_word_scores(window: Window, token_scores: list[float]) -> list[tuple[str, float]]:
    return [
        (window.normalized_text.text[start:end].casefold(), token_scores[position])
        for (start, end), (position, _) in window.words
        if window.owned_span[0] <= start < window.owned_span[1]
    ]


def _sum_by_word(word_scores: Iterable[tuple[str, float]]) -> Uncertainties:
    totals: Uncertainties = defaultdict(float)
    for word, score in word_scores:
        totals[word] += score
    return totals
