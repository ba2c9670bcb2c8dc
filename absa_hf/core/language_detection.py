"""Detection of texts in an unsupported language, by how often the tokenizer splits their words."""

from collections.abc import Sequence
from dataclasses import replace

import regex

from .normalization import NormalizedText
from .records import Record
from .tokenization import TextEncoder

# A prediction for such a text has this column, set to true.
UNREADABLE = "unreadable"
LANGUAGE_HINT = "use general-multilingual, or a model trained on that language"

_WORD = regex.compile(r"[\p{L}\p{M}]+")
# Even a vocabulary for these scripts may have one token per character.
_SYLLABIC = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ACCENTED = regex.compile(r"(?![a-z])\p{Latin}")
# Addresses, tags and "sooooo" are split in any language.
_NON_LINGUISTIC = regex.compile(r"\S*[/@#<>=]\S*|(\p{L})\1{2,}")
# An ASCII text with one of these words is English, whatever its names and its spelling.
_ENGLISH = regex.compile(r"\b(?:the|and|with|this|that|very|were|have|you|not|it)\b", regex.I)
# A short text has too few splits to decide by, so these function words count as evidence too.
_FOREIGN_WORDS = regex.compile(
    r"\b(?:das|der|ein|eine|ist|sind|und|nicht|sehr|aber|zu|kein|keine|ich|wir|het|een|niet|zeer"
    r"|le|les|une|est|était|très|pas|mais|trop|je|el|muy|pero|fue|es|está|estaba|una|il|è|molto"
    r"|não|muito|foi|är|och|inte|mycket|jest|nie|bardzo|çok|değil)\b"
)
_ENGLISH_WORDS = regex.compile(
    r"\b(?:is|was|are|of|for|at|to|from|my|our|but|has|had|good|great|best|love|nice|bad)\b"
)
_MAX_CHARACTERS, _MAX_SAMPLED_TEXTS = 400, 1_000
# A few foreign texts are flagged, and do not decide which model the others get.
_MAX_FOREIGN_FRACTION = 0.1
# Splits per byte. An English vocabulary rarely splits English, and any other splits more.
_MAX_ENGLISH_SPLIT_RATE, _MAX_SPLIT_RATE, _ALLOWED_SPLITS = 0.07, 0.16, 2
_ENGLISH_TOKENS = (" wonderful", " disappointing", " comfortable")
_FOREIGN_TOKENS = (" wirklich", " toujours", " siempre")


def detect_unsupported_language(text_encoder: TextEncoder, texts: list[str]) -> list[bool]:
    """Flag each text whose words are split far more often than those of a supported language."""
    is_english = _has_english_vocabulary(text_encoder)
    candidates = {}
    for index, text in enumerate(text[:_MAX_CHARACTERS] for text in texts):
        if not (text.isascii() and (not is_english or _ENGLISH.search(text))):
            words = _WORD.findall(_NON_LINGUISTIC.sub(" ", NormalizedText(text).text.lower()))
            candidates[index] = " ".join(words)
    flags = [False] * len(texts)
    max_rate = _MAX_ENGLISH_SPLIT_RATE if is_english else _MAX_SPLIT_RATE
    tokenized = text_encoder.tokenize(list(candidates.values()), add_prefix_space=True)
    for (index, text), tokens in zip(candidates.items(), tokenized, strict=True):
        unknown_length = sum(
            end - start
            for token_id, start, end in zip(tokens.ids, tokens.starts, tokens.ends, strict=True)
            if token_id == text_encoder.unknown_id
        )
        split_count = len(tokens.ids) + 2 * unknown_length - len(text.split())
        if not is_english:
            split_count -= len(_SYLLABIC.findall(text))
        elif not (_ENGLISH.search(text) or _ENGLISH_WORDS.search(text)):
            # An uncased tokenizer strips accents, where a byte-level one splits at them.
            split_count = max(split_count, len(_ACCENTED.findall(text)))
            # One such word may be part of a name. Two rarely are.
            split_count += len(set(_FOREIGN_WORDS.findall(text))) ** 2 if split_count else 0
        flags[index] = split_count > max_rate * len(text.encode()) + _ALLOWED_SPLITS
    return flags


def supports_language(text_encoder: TextEncoder, texts: Sequence[str]) -> bool:
    """Return whether nearly all of a sample of `texts` are in a language of the encoder."""
    sample = list(texts[:: 1 + len(texts) // _MAX_SAMPLED_TEXTS])
    foreign_count = sum(detect_unsupported_language(text_encoder, sample))
    return foreign_count <= _MAX_FOREIGN_FRACTION * len(sample)


def set_unreadable_flag(record: Record, is_unreadable: bool) -> Record:
    """Set the flag, or remove the one that another model's prediction left."""
    if is_unreadable:
        return replace(record, columns=record.columns | {UNREADABLE: True})
    if has_unreadable_flag(record):
        return replace(record, columns={k: v for k, v in record.columns.items() if k != UNREADABLE})
    return record


def has_unreadable_flag(record: Record) -> bool:
    # A table cell may hold the string.
    return str(record.columns.get(UNREADABLE)).lower() == "true"


def _has_english_vocabulary(text_encoder: TextEncoder) -> bool:
    words = _ENGLISH_TOKENS + _FOREIGN_TOKENS
    return tuple(w for w in words if len(text_encoder.encode_phrase(w)) == 1) == _ENGLISH_TOKENS
