"""Segmentation of text into words, lines and sentences, in scripts with and without spaces."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import regex

Span = tuple[int, int]

_MIN_STEM_LENGTH = 3

# Thai, Lao, Myanmar, Khmer, kana and Han: a word may start or end at any character.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
# Vowel signs and joiners belong to their word. Emoji selectors do not.
_MARK = rf"[[\p{{Mn}}\p{{Mc}}\u200c\u200d]--[{UNSPACED}\ufe00-\ufe0f]]"
_WORD = regex.compile(f"[{UNSPACED}]|{_LETTER}[{_LETTER}{_MARK}]*", regex.V1)
_INSIDE_WORD = regex.compile(f"(?<={_LETTER}{_MARK}{{0,8}})[{_LETTER}{_MARK}]", regex.V1)
_CHARACTER_CLASS = regex.compile(rf"(\s)|({_LETTER})|({_MARK})|(.)", regex.V1)
_SPACE_CLASS, _LETTER_CLASS, _MARK_CLASS = 1, 2, 3
# A plural suffix, or a Korean particle, which is joined to its noun.
_SUFFIX = re.compile(r"(?:s|(?:(?<=[sxzo])|(?<=[cs]h))es)\b|[\uac00-\ud7af]", re.IGNORECASE)

_SENTENCE_BOUNDARY = regex.compile(
    r"""
    \n
    | (?<=[。！？]) \ ?+ (?=[^。！？」』”）])
    | \  (?<=[.!?।؟]["”’)]?\ ) (?<!\b(?i:mrs?|ms|dr|st|vs|e\.g|i\.e)\.\ )
      # Before a lowercase letter, a period counts only after a word that is no abbreviation.
      (?: (?!\p{Ll})
        | (?<=\p{L}{2}\ ?(?:\.|[!?]{1,9})\ ) (?<!\b(?:etc|approx|incl|min|hrs?|oz)\.\ ) )
    """,
    regex.VERBOSE,
)

_LIST_MARKER = re.compile(r"\s*(?:[-*+•·–—]|\d{1,2}[.)]\s)")
_CONNECTIVES = "and|or|but|of|to|with|for|that|is|are|was|were"
# Matched at the break between two lines that are joined by "\n".
_MID_SENTENCE_BREAK = regex.compile(
    rf"(?<=,|\b(?i:the|an|my|our|their|very)|\b(?:a|{_CONNECTIVES}))\n|\n(?:{_CONNECTIVES})\b"
)
_MIN_WRAP_WIDTH = 30
_MIN_LINE_FILL = 0.85


def overlaps(span: Span, others: Iterable[Span | None]) -> bool:
    return any(other and span[0] < other[1] and other[0] < span[1] for other in others)


def normalize_words(text: str) -> list[str]:
    """Split a text into casefolded words, without punctuation."""
    return list(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def get_text_key(text: str) -> str:
    """Return a key that is equal for texts that differ only in case, spacing and punctuation."""
    return "".join(normalize_words(text)) or text.strip()


def is_word_edge(text: str, position: int) -> bool:
    """Return whether a word may start or end before `text[position]`."""
    return position <= 0 or not _INSIDE_WORD.match(text, position)


def classify_characters(text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether each character is a space, continues a word, and follows a line break."""
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    alphabet = "".join(set(text))
    table = np.zeros(codes.max(initial=0) + 1, np.int8)
    table[list(map(ord, alphabet))] = [m.lastindex for m in _CHARACTER_CLASS.finditer(alphabet)]
    classes = table[codes]
    is_letter, is_mark = classes == _LETTER_CLASS, classes == _MARK_CLASS
    base_indices = np.maximum.accumulate(np.where(is_mark, 0, np.arange(len(text))))
    continues_word = (is_letter | is_mark) & np.roll(is_letter[base_indices], 1)
    return classes == _SPACE_CLASS, continues_word, np.roll(codes == ord("\n"), 1)


def find_term(text: str, term: str) -> list[Span]:
    """Return the case-insensitive whole-word matches of `term`, or else those before a suffix."""
    pattern = _compile_term_pattern(term)
    exact: list[Span] = []
    inflected: list[Span] = []
    position = 0
    while match := pattern.search(text, position):
        start, end = match.span()
        position = start + 1
        if not is_word_edge(text, start):
            continue
        if is_word_edge(text, end):
            exact.append((start, end))
            position = max(position, end)
        elif _SUFFIX.match(text, end):
            inflected.append((start, end))
    return exact or inflected


def get_number_variants(term: str) -> list[str]:
    """Return the English singular or plural forms of `term` that `find_term` does not match."""
    suffixes = (("y", "ies"), ("ies", "y"), ("s", ""), ("es", ""))
    stems = ((term[: -len(old)], new) for old, new in suffixes if term.lower().endswith(old))
    return [stem + new for stem, new in stems if len(stem) >= _MIN_STEM_LENGTH and stem[-1] != "s"]


def split_sentences(text: str) -> Iterator[Span]:
    """Yield the sentence spans of a normalized text, in which every line break ends a sentence."""
    start = 0
    for boundary in _SENTENCE_BOUNDARY.finditer(text):
        if boundary.start() > start:
            yield start, boundary.start()
        start = boundary.end()
    yield start, len(text)


def detect_line_wraps(lines: list[str]) -> list[bool]:
    """Return whether each break between consecutive non-blank `lines` is inside running prose.

    That holds where the words at the break cannot end or start a sentence, and after each full
    line of a hard-wrapped paragraph. It never holds before a list marker.
    """
    width = max(map(len, lines))
    is_full = [
        width >= _MIN_WRAP_WIDTH and len(line) + 1 + len(after.split()[0]) > _MIN_LINE_FILL * width
        for line, after in pairwise(lines)
    ]
    # Wrapping leaves full lines before lowercase words. Items of a list have any length.
    votes = [full for full, after in zip(is_full, lines[1:], strict=True) if after[0].islower()]
    is_wrapped = 2 * sum(votes) > len(votes)
    return [
        not _LIST_MARKER.match(after)
        and bool((is_wrapped and full) or _MID_SENTENCE_BREAK.match(f"{line}\n{after}", len(line)))
        for full, (line, after) in zip(is_full, pairwise(lines), strict=True)
    ]


def clip_to_line(text: str, span: Span) -> Span:
    """Return `span` or, if it crosses a line break, its longest part within one line."""
    lines = text[slice(*span)].splitlines(keepends=True)
    if len(lines) < 2 and not text[span[1] - 1].isspace():
        return span
    longest = max((line.strip() for line in lines), key=len)
    start = text.index(longest, span[0])
    return start, start + len(longest)


@lru_cache(maxsize=20_000)
def _compile_term_pattern(term: str) -> re.Pattern[str]:
    spellings = {term, unicodedata.normalize("NFC", term), unicodedata.normalize("NFD", term)}
    patterns = [r"\s+".join(map(re.escape, spelling.split())) for spelling in sorted(spellings)]
    return re.compile(re.sub("['’]", "['’]", "|".join(patterns)), re.IGNORECASE)
