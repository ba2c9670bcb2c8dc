"""Tokenization of text pieces without special tokens, and grouping of tokens into words."""

import hashlib
import threading
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
from transformers import PreTrainedTokenizerBase

from .errors import AbsaError
from .normalization import NormalizedText
from .segmentation import Span, classify_characters

# Each call sets options on the Rust tokenizer, which fails while another thread is using it.
_TOKENIZER_LOCK = threading.Lock()
_HASHED_TOKEN_COUNT = 500
_MAX_CACHED_PHRASES = 50_000


@dataclass(slots=True)
class Tokens:
    """A text's token ids, with the character offsets of each token."""

    ids: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)

    def get_token_span(self, start: int, end: int) -> Span:
        """Return the span of the tokens that overlap characters `start:end`. It may be empty."""
        last = bisect_left(self.starts, end)
        return min(bisect_right(self.ends, start), last), last


def find_words(texts: list[str], tokenized: list[Tokens]) -> list[np.ndarray]:
    """Join sub-word tokens into words, and return a (words, 5) table per text.

    The columns are the start and end character, the start and end token, and whether the word
    starts a line. A token of only whitespace belongs to no word.
    """
    # All texts are processed as one string, since numpy's overhead dominates on a single text.
    is_space, is_inside_word, is_line_start = classify_characters("\n".join([*texts, ""]))
    text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
    token_counts = [len(tokens.ids) for tokens in tokenized]
    text_indices = np.repeat(np.arange(len(texts)), token_counts)
    token_indices = np.arange(len(text_indices)) - np.cumsum([0, *token_counts])[text_indices]
    offsets = text_starts[text_indices]
    starts = offsets + np.fromiter(chain.from_iterable(t.starts for t in tokenized), int)
    ends = offsets + np.fromiter(chain.from_iterable(t.ends for t in tokenized), int)

    visible = np.flatnonzero(~is_space)
    first, last = visible.searchsorted(starts), visible.searchsorted(ends)
    kept = np.flatnonzero(first < last)
    starts, ends = visible[first[kept]], np.maximum.accumulate(visible[last[kept] - 1] + 1)
    continues = is_inside_word[starts] & (np.diff(text_indices[kept], prepend=-1) == 0)
    continues[1:] |= starts[1:] < ends[:-1]

    opens, closes = np.flatnonzero(~continues), np.flatnonzero(~np.roll(continues, -1))
    columns = [
        starts[opens] - offsets[kept[opens]],
        ends[closes] - offsets[kept[opens]],
        token_indices[kept[opens]],
        token_indices[kept[closes]] + 1,
        is_line_start[starts[opens]],
    ]
    table, bounds = np.stack(columns, 1), starts[opens].searchsorted(text_starts).tolist()
    return [table[first:last] for first, last in pairwise(bounds)]


class TextEncoder:
    """Encodes user text so that no part of it becomes a special token."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if not tokenizer.is_fast or tokenizer.mask_token_id is None:
            raise AbsaError(
                f"{type(tokenizer).__name__} has no mask token or no character offsets; "
                "set model_name_or_path to a masked-language encoder such as roberta-base"
            )
        self.tokenizer = tokenizer
        self.mask_id: int = tokenizer.mask_token_id
        self.pad_id: int = tokenizer.pad_token_id
        self.unknown_id: int | None = tokenizer.unk_token_id
        self._special_ids = set(tokenizer.all_special_ids) - {self.unknown_id}
        self._phrase_cache: dict[str, list[int]] = {}

        # The special tokens before, between and after a pair of sequences.
        pair = tokenizer("a", "b")
        ids, parts = pair["input_ids"], pair.sequence_ids()
        self.start_ids: list[int] = ids[: parts.index(0)]
        self.separator_ids: list[int] = ids[parts.index(0) + parts.count(0) : parts.index(1)]
        self.end_ids: list[int] = ids[parts.index(1) + parts.count(1) :]

    def tokenize(self, texts: list[str], add_prefix_space: bool = False) -> list[Tokens]:
        """Encode normalized texts. Offsets do not count the prefix space."""
        if not texts:
            return []
        shift = int(add_prefix_space)
        lines = [" " * shift + text.replace("\n", " ") for text in texts]
        # The transformers wrapper would take as long to convert the result as to tokenize.
        backend = self.tokenizer.backend_tokenizer
        with _TOKENIZER_LOCK:
            backend.no_padding()
            backend.no_truncation()
            backend.encode_special_tokens = True
            encodings = backend.encode_batch(lines, add_special_tokens=False)
        tokenized = []
        for encoding in encodings:
            offsets = encoding.offsets
            starts = [start - shift if start else 0 for start, _ in offsets]
            ends = [end - shift if end else 0 for _, end in offsets]
            tokenized.append(Tokens(self._replace_special_ids(encoding.ids), starts, ends))
        return tokenized

    def encode_phrase(self, text: str) -> list[int]:
        """Encode a short and frequent piece, such as a term, through a cache."""
        ids = self._phrase_cache.get(text)
        if ids is None:
            if len(self._phrase_cache) > _MAX_CACHED_PHRASES:
                self._phrase_cache.clear()
            phrase = NormalizedText(text, only_spacing=True).text
            ids = self._phrase_cache[text] = self.tokenize([phrase], text.startswith(" "))[0].ids
        return ids

    def compute_fingerprint(self) -> str:
        """Return a hash of a sample of the vocabulary, which is saved as `tokenizer_hash`."""
        size = self.tokenizer.vocab_size
        ids = list(range(0, size, 1 + size // _HASHED_TOKEN_COUNT))
        with _TOKENIZER_LOCK:
            tokens = self.tokenizer.convert_ids_to_tokens(ids)
        return hashlib.sha256(ascii(tokens).encode()).hexdigest()[:16]

    def _replace_special_ids(self, ids: list[int]) -> list[int]:
        # SentencePiece vocabularies hold "<s>" as an ordinary piece too, so splitting isn't enough.
        if self._special_ids.isdisjoint(ids):
            return ids
        substitute = self.unknown_id if self.unknown_id is not None else self.encode_phrase("?")[0]
        return [substitute if token in self._special_ids else token for token in ids]
