"""Text normalization, with offset mapping between the original and the normalized text.

Spacing, markup, Unicode composition and all-caps writing must not change a prediction.
"""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import regex

from .segmentation import UNSPACED, Span, detect_line_wraps, split_sentences

_ATTRIBUTES = r"(?:\s[\w-]+=[^<>]{0,300})?\s?/?>"
_MARKUP = re.compile(
    rf"(?P<block></?(?:br|p|div|li|ul|ol|h[1-6]|tr|blockquote){_ATTRIBUTES})"
    rf"|(?P<style></?(?:a|b|i|u|em|strong|span|font){_ATTRIBUTES})"
    r"|(?P<escape>(?-i:(?:\\r)?\\n))"
    r"|&(?:#\d{1,7};?|#x[\da-f]{1,6};?|[a-z][a-z\d]{1,9};)"
    # Without a semicolon, only names that are not words: HTML also decodes "&not" and "&times".
    r"|&(?-i:nbsp|gt|quot(?!e[ds]?\b)|(?:amp|lt)(?![a-z])|\w(?:acute|grave|uml|circ|tilde|cedil))",
    re.IGNORECASE,
)
_MARKUP_REPLACEMENTS = {"block": "\n\n", "style": "", "escape": "\n"}
_INVISIBLE = re.compile("[\0\u00ad\u200b\ufeff]+|(?P<surrogate>[\ud800-\udfff])")
_GRAPHEME = regex.compile(r"(?![\x00-\x7f](?:[\x00-\x7f]|$))\X")
_SPACING = re.compile(r"\s{2,}|[^\S ]|^ | $")

_LETTER = rf"[\p{{L}}--[{UNSPACED}]]"
_EMOJI = r"[[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]--[©®™]]"
# Sub-word vocabularies have " awful", and split "awful" into pieces without sentiment.
_MISSING_SPACE = regex.compile(
    rf"""
    (?:https?://|www\.)\S+ (*SKIP)(*FAIL)
    | (?<=[,;!?…)\]—।،] | \.\. | -- | {_EMOJI}\ufe0f?) (?={_LETTER})
    | (?<={_LETTER}\p{{M}}*) (?={_EMOJI})
    | (?<=[\w)]{{2}}\ ?[.:]) (?!(?i:com?|net|org|edu|gov|io|uk|de|js|exe|pdf|txt|jpe?g|png|html?)\b)
      (?={_LETTER}{{2}} | [IAia][\ '’])
    """,
    regex.V1 | regex.VERBOSE,
)
_MAY_LACK_SPACE = re.compile(r"[,;!?)\].:-][A-Za-z]|[^\x00-\x7f]")

# Three or more uppercase words. Fewer, in lowercase text, are emphasis or names.
_UPPERCASE_RUN = regex.compile(r"(?<!\w)\p{Lu}{2,}+(?:[^\p{L}\n]{1,9}+\p{Lu}++(?!\p{L})){2,}")
_MAY_HAVE_UPPERCASE_RUN = regex.compile(r"\p{Lu}\p{Lu}")
_FIRST_LETTER_OR_I = regex.compile(r"^\P{L}*\K\p{L}|\bi\b")

# Most texts fail this search, and skip all the others.
_MAY_NEED_NORMALIZATION = re.compile(r"[^ -~]|[<&\\]|[,;!?)\].:-][A-Za-z]|[A-Z]{2}|  |^ | $")


class NormalizedText:
    """`text` has single spaces, and a line break only between paragraphs or items of a list."""

    __slots__ = ("_edits", "original", "text")

    def __init__(self, original: str, only_spacing: bool = False) -> None:
        self.original = self.text = original
        # For each pass, the spans of the rewritten pieces before and after it.
        self._edits: list[tuple[list[Span], list[Span]]] = []
        if not _MAY_NEED_NORMALIZATION.search(original):
            return
        for _ in range(0 if only_spacing else 2):  # Exports often escape their markup twice.
            self._rewrite(_MARKUP, _decode_markup)
        self._rewrite(_INVISIBLE, lambda match: "\ufffd" * bool(match["surrogate"]))
        if not unicodedata.is_normalized("NFC", self.text):
            self._rewrite(_GRAPHEME, lambda match: unicodedata.normalize("NFC", match[0]))
        if not only_spacing and _MAY_LACK_SPACE.search(self.text):
            self._rewrite(_MISSING_SPACE, lambda _: " ")
        self._normalize_spacing(keep_lines=not only_spacing)
        if not only_spacing and _MAY_HAVE_UPPERCASE_RUN.search(self.text):
            self.text = _convert_uppercase_runs(self.text)

    def from_original_span(self, span: Span) -> Span:
        for before, after in self._edits:
            span = _map_span(span, before, after)
        return span

    def to_original_span(self, span: Span) -> Span:
        for before, after in reversed(self._edits):
            span = _map_span(span, after, before)
        return span

    def _normalize_spacing(self, keep_lines: bool) -> None:
        text = self.text
        lines = [line for line in map(str.strip, text.splitlines()) if line]
        wraps = iter(detect_line_wraps(lines) if len(lines) > 1 else ())

        def collapse_whitespace(match: re.Match[str]) -> str:
            if match.start() == 0 or match.end() == len(text):
                return ""
            break_count = len(f"{match[0]} ".splitlines()) - 1
            if not (break_count and keep_lines) or (next(wraps) and break_count == 1):
                return " "
            # The encoder sees no line breaks, so a period marks the end of the sentence.
            return ".\n" if text[match.start() - 1].isalnum() else "\n"

        self._rewrite(_SPACING, collapse_whitespace)

    def _rewrite(self, pattern: Any, get_replacement: Callable[[Any], str]) -> None:
        before: list[Span] = []
        after: list[Span] = []

        def record_edit(match: re.Match[str]) -> str:
            replacement = get_replacement(match)
            start = match.start() + (after[-1][1] - before[-1][1] if after else 0)
            before.append(match.span())
            after.append((start, start + len(replacement)))
            return replacement

        self.text = pattern.sub(record_edit, self.text)
        if before:
            self._edits.append((before, after))


def _map_span(span: Span, sources: list[Span], targets: list[Span]) -> Span:
    """Map a span across one pass. An edge inside a rewritten piece extends to the whole piece."""
    start, end = span
    if (edit := bisect_right(sources, start, key=itemgetter(0)) - 1) >= 0:
        distance = start - sources[edit][1]
        start = targets[edit][0] if distance < 0 else targets[edit][1] + distance
    if (edit := bisect_left(sources, end, key=itemgetter(0)) - 1) >= 0:
        end = targets[edit][1] + max(0, end - sources[edit][1])
    return min(start, end), end


def _decode_markup(match: re.Match[str]) -> str:
    return _MARKUP_REPLACEMENTS[match.lastgroup] if match.lastgroup else html.unescape(match[0])


def _convert_uppercase_runs(text: str) -> str:
    """Convert uppercase sentences and runs to sentence case, keeping every character's offset."""
    pieces: list[str] = []
    position = 0
    for start, end in split_sentences(text):
        sentence = text[start:end]
        if sentence.isupper():
            converted = _to_lowercase(sentence)
        else:
            converted = _UPPERCASE_RUN.sub(lambda match: _to_lowercase(match[0]), sentence)
        if converted != sentence:
            converted = _FIRST_LETTER_OR_I.sub(lambda match: match[0].upper()[0], converted)
        pieces += text[position:start], converted
        position = end
    return "".join(pieces)


def _to_lowercase(text: str) -> str:
    return text.replace("İ", "i").lower()  # The only letter whose lowercase form is longer.
