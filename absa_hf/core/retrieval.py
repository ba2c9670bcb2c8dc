"""BM25 lookup of the training text most like a query, for PESA's prefix."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from .segmentation import get_text_key, normalize_words

RETRIEVAL_FILE = "retrieval.json"

# Adding a whole row beats scattering into it once a word is in this fraction of the texts.
_DENSE_FRACTION = 1 / 8


@dataclass
class Retriever:
    """Distinct texts with their Okapi BM25 statistics."""

    texts: list[str]
    idf: dict[str, float]
    k1: float
    b: float
    mean_length: float

    def compute_scores(self, query: str) -> np.ndarray:
        """Score every text: the query's word counts times a sparse word-by-text matrix."""
        scores = np.zeros(len(self.texts), dtype=np.float32)
        for word in normalize_words(query):
            if word in self._rows:
                columns, weights = self._rows[word]
                scores[columns] += weights
        return scores

    def find_nearest(self, query: str, source: str | None = None) -> str | None:
        """Return the best match, if any, that is not a duplicate of `query` or `source`."""
        scores = self.compute_scores(query)
        for text in {query, source or query}:
            if (index := self._index_by_key.get(get_text_key(text))) is not None:
                scores[index] = 0
        best = int(scores.argmax())
        return self.texts[best] if scores[best] > 0 else None

    def save(self, path: str | Path) -> None:
        Path(path).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @cached_property
    def _index_by_key(self) -> dict[str, int]:
        return {get_text_key(text): index for index, text in enumerate(self.texts)}

    @cached_property
    def _rows(self) -> dict[str, tuple[np.ndarray | slice, np.ndarray]]:
        postings: dict[str, list[int]] = defaultdict(list)
        lengths = np.zeros(len(self.texts))
        for index, text in enumerate(self.texts):
            words = normalize_words(text)
            lengths[index] = len(words)
            for word, count in Counter(words).items():
                postings[word] += index, count
        rows: dict[str, tuple[np.ndarray | slice, np.ndarray]] = {}
        for word, posting in postings.items():
            columns, counts = np.array(posting[::2]), np.array(posting[1::2])
            # An index lacks its most frequent words and, in format 1, those with vowel signs.
            other_count = len(self.texts) - len(columns)
            idf = self.idf.get(word) or math.log((other_count + 0.5) / (len(columns) + 0.5))
            if idf <= 0:
                continue
            damping = self.k1 * (1 - self.b + self.b * lengths[columns] / self.mean_length)
            weights = idf * counts * (self.k1 + 1) / (counts + damping)
            if len(columns) > _DENSE_FRACTION * len(self.texts):
                weights = np.bincount(columns, weights, len(self.texts))
                rows[word] = slice(None), weights.astype(np.float32)
            else:
                rows[word] = columns, weights.astype(np.float32)
        return rows
