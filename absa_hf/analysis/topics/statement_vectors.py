"""Statement vectors from a topic head: a weighted mean of a term's and its opinions' tokens."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from ...core.layouts import Row
from ...core.predictor import CHUNK_RECORDS, Backend, Predictor
from ...core.processing_absa import AbsaProcessor
from ...core.segmentation import Span
from ...core.strategies import BatchDecoder, Result
from ...core.topic_task import TOPICS
from ...core.windowing import find_owner_index
from ...utils.atomic_io import write_atomically
from .vocabulary import is_generic_term

# Vectors are stored as int8. The components of a unit vector rarely exceed 0.5.
VECTOR_SCALE = 254
_TERM_WEIGHT = 0.7


class Statement(NamedTuple):
    """A text, and the spans in it of the term and the opinions that determine a topic."""

    text: str
    term_spans: tuple[Span, ...]
    opinion_spans: tuple[Span, ...]

    @classmethod
    def from_spans(cls, text: str, term_span: Span | None, opinion_spans: list[Span]) -> Self:
        """Omit a generic term, so that "the app keeps crashing" is about crashing."""
        if not term_span or (opinion_spans and is_generic_term(text[slice(*term_span)])):
            return cls(text, (), tuple(opinion_spans))
        return cls(text, (term_span,), tuple(opinion_spans))

    @property
    def spans(self) -> tuple[Span, ...]:
        return self.term_spans + self.opinion_spans

    def compute_key(self) -> int:
        return int.from_bytes(hashlib.blake2b(ascii(tuple(self)).encode(), digest_size=8).digest())


class VectorPredictor(Predictor):
    """Computes statement vectors during prediction. `statement_vectors` has them by key."""

    def __init__(
        self, backend: Backend, processor: AbsaProcessor, batch_size: int | None = None
    ) -> None:
        super().__init__(backend, processor, batch_size)
        self.statement_vectors: dict[int, np.ndarray] = {}
        self._token_vectors: dict[tuple, np.ndarray] | None = None

    @contextmanager
    def retain_token_vectors(self) -> Iterator[None]:
        """Within the block, `embed_statements` reuses the pass of each text that was predicted."""
        self._token_vectors = {} if self.config.topic_head else None
        try:
            yield
        finally:
            self._token_vectors = None

    def map_rows(self, rows: list[Row], decode: BatchDecoder[Result]) -> list[Result]:
        def retain_and_decode(indices: list[int], mask: Tensor, outputs: dict) -> list[Result]:
            if self._token_vectors is not None:
                keys = (tuple(rows[index]["input_ids"]) for index in indices)
                vectors = _quantize(outputs[TOPICS.output].float().cpu().numpy() * VECTOR_SCALE)
                self._token_vectors.update(zip(keys, vectors, strict=True))
            return decode(indices, mask, outputs)

        return super().map_rows(rows, retain_and_decode)

    def embed_statements(self, statements: dict[int, Statement]) -> None:
        """Add `statements`, by key, to `statement_vectors`. It needs `retain_token_vectors`."""
        if (token_vectors := self._token_vectors) is None:
            return
        statements = {key: statement for key, statement in statements.items() if statement.spans}
        texts = list(dict.fromkeys(statement.text for statement in statements.values()))
        windows = dict(zip(texts, self.strategy.create_windows(self.processor, texts), strict=True))
        rows = {tuple(w.row["input_ids"]): w.row for text in texts for w in windows[text]}
        self.map_rows([rows[key] for key in rows if key not in token_vectors], lambda i, *_: i)
        for key, statement in statements.items():
            text_windows = windows[statement.text]
            window = text_windows[find_owner_index(text_windows, statement.spans[0])]
            tokens, means = token_vectors[tuple(window.row["input_ids"])], []
            for spans in (statement.term_spans, statement.opinion_spans):
                if positions := list(filter(None, map(window.get_positions, spans))):
                    means.append(np.concat([tokens[a:b] for a, b in positions]).mean(0))
            vector = _TERM_WEIGHT * means[0] + (1 - _TERM_WEIGHT) * means[-1]
            self.statement_vectors[key] = _quantize(vector)

    def get_vectors(self, statements: list[Statement], terms: list[str]) -> np.ndarray:
        """Return a vector per statement. One without spans has the embedding of its term."""
        keys = [statement.compute_key() for statement in statements]
        # These were predicted before an interruption, or their rows were edited.
        missing = [
            p for p in zip(keys, statements, strict=True) if p[0] not in self.statement_vectors
        ]
        for chunk in batched(missing, CHUNK_RECORDS, strict=False):
            with self.retain_token_vectors():
                self.embed_statements(dict(chunk))
        vectors = np.zeros((len(keys), self.config.encoder_config.hidden_size), np.int8)
        for index, (key, term) in enumerate(zip(keys, terms, strict=True)):
            if key in self.statement_vectors:
                vectors[index] = self.statement_vectors[key]
            elif term:
                vectors[index] = _quantize(self.embed_names([term])[0].cpu().numpy() * VECTOR_SCALE)
        return vectors


def load_vectors(path: Path, model_id: str) -> dict[int, np.ndarray]:
    """Return the saved vectors by key, or none if the file is damaged or from another model."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as file,
    ):
        if file["model_id"] == model_id:
            return dict(zip(file["keys"].tolist(), file["vectors"], strict=True))
    return {}


def save_vectors(path: Path, model_id: str, keys: np.ndarray, vectors: np.ndarray) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, model_id=model_id, keys=keys, vectors=vectors)


def _quantize(scaled_vectors: np.ndarray) -> np.ndarray:
    return scaled_vectors.round().clip(-127, 127).astype(np.int8)
