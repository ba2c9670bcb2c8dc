"""Ranking texts by how useful their labels would be."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator

from .uncertainty import Uncertainties

# The factor applied to a word's uncertainty for each selected text that contains it.
_DECAY = 0.5


def rank_by_uncertainty(uncertainties: list[Uncertainties]) -> Iterator[int]:
    """Yield text indices greedily, by the highest remaining uncertainty.

    Selecting a text discounts its words, which demotes near duplicates. Scores are divided by the
    square root of the word count, since a long text has more uncertainty and takes longer to label.
    """
    selected_counts: Counter[str] = Counter()

    def compute_score(index: int) -> float:
        words = uncertainties[index]
        total = sum(value * _DECAY ** selected_counts[word] for word, value in words.items())
        return total / math.sqrt(max(len(words), 1))

    queue = [(-compute_score(index), index) for index in range(len(uncertainties))]
    heapq.heapify(queue)
    while queue:
        # Scores only decrease, so a text that is still first after rescoring is the maximum.
        _, index = heapq.heappop(queue)
        if queue and (rescored := (-compute_score(index), index)) > queue[0]:
            heapq.heappush(queue, rescored)
            continue
        yield index
        selected_counts.update(uncertainties[index].keys())
