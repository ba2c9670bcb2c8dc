"""One review per line. Labels in an unsupported format are an error, and never part of a text."""

import re

from ...core.errors import AbsaError, quote
from ..labels import is_polarity
from ..options import ReadOptions
from ..schema.cell_encodings import find_polarity_pairs
from ..schema.tokens import TAG
from .file_io import File, Rows, iter_lines
from .multi_line import VLSP_LABEL_LINE
from .single_line import ACOS_LINE, E2E_ABSA_LINE, PYABSA_ASPECT, PYABSA_LABEL_MARKER

_FORMAT_PATTERNS = (ACOS_LINE, E2E_ABSA_LINE, PYABSA_ASPECT, PYABSA_LABEL_MARKER, VLSP_LABEL_LINE)
_LABEL_MARKUP = re.compile(
    "|".join(pattern.pattern for pattern in _FORMAT_PATTERNS)
    + r"""|####\s*(?:\[\s*[\[(\]]|[({])|^__label__"""
    + r"""|['"](?i:pos|neg|neu)(?:itive|ative|tral)?['"][\])]"""
    + r"|\[[+-]\d\].*##"  # The Customer Review data: "battery[+2]##It lasts."
)
_FIELD_DELIMITER = re.compile(r"[\t\x01]|\s*\|+\s*|#{2,}|[,;](?! )")
_STATEMENT = re.compile(r"(?i)\b(?:sentiment|polarity)\b.{0,80}\b(?:positive|negative|neutral)\W*$")
# Two letters must come first, since "y/n" and "10/0" are ordinary words.
_LABELLED_WORD = re.compile(r"(?<!\S)(\S*[^\W\d_]{2}|[^\x00-\x7f])([/\\#_])(\S+)")
_TAGGED_WORD = re.compile(rf"\S[/\\_]{TAG}$")
_MAX_WORD_LENGTH = 80
_TABLE_HINT = "write a table with the columns text, aspect and label"


def read_plain_text(file: File, options: ReadOptions) -> Rows:
    # Blank lines are kept, so that output line n corresponds to input line n.
    for line_number, line in enumerate(iter_lines(file, options), 1):
        text = line.rstrip("\r\n")
        if match := _LABEL_MARKUP.search(text):
            problem = f"{quote(match[0])} looks like a label, in a file that reads as plain text"
            hint = "use one labelled format on every line, or put the texts in a CSV or JSON file"
            yield f"line {line_number}", AbsaError(f"{problem}; {hint}")
        else:
            yield f"line {line_number}", {"text": text}


def check_unlabelled(lines: list[str]) -> None:
    """Raise if a file's first `lines` contain labels."""
    if _has_label_fields(lines):
        raise AbsaError(
            f"the lines hold labels, as {quote(lines[0])} does, and there is no header row; add "
            "one, or name the columns with column_names"
        )
    if _has_label_lines(lines):
        raise AbsaError(f"some lines are labels; mark each term with $T$, or {_TABLE_HINT}")
    for find_label, problem in (
        (_find_labelled_word, "words carry labels"),
        (_find_label_statement, "lines end in a statement of their label"),
    ):
        matches = list(filter(None, map(find_label, lines)))
        if 2 * len(matches) > len(lines):
            raise AbsaError(
                f"the {problem}, as in {quote(matches[0])}, which is not supported; {_TABLE_HINT}"
            )


def _has_label_fields(lines: list[str]) -> bool:
    rows = [fields for line in lines if len(fields := _FIELD_DELIMITER.split(line)) > 1]
    label_count = sum(any(is_polarity(field.strip(' "')) for field in row) for row in rows)
    last_fields = [line.rpartition("\t")[2] for line in lines if "\t" in line]
    pair_count = sum(bool(find_polarity_pairs(field)) for field in last_fields)
    if 2 * max(label_count, pair_count) > len(lines):
        return True
    has_label_ids = all(any(re.fullmatch(r"-?\d", field) for field in row) for row in rows)
    return has_label_ids and len(last_fields) == len(lines) > 1 and len(rows[0]) > 2


def _has_label_lines(lines: list[str]) -> bool:
    # Next to a 3, a 4 or a 5, numbers are star ratings.
    label_ids = () if {"3", "4", "5"} & set(lines) else ("-1", "0", "1", "2")
    is_label = [is_polarity(line) or line in label_ids for line in lines]
    term_count = sum(
        is_label[index] and not is_label[index - 1] and _is_term(*lines[index - 2 : index])
        for index in range(2, len(lines))
    )
    if 5 * term_count >= len(lines):
        return True
    label_count = sum(is_label if "-1" in lines else map(is_polarity, lines))
    return 4 * label_count >= len(lines) > 5 and any(len(line.split()) >= 4 for line in lines)


def _is_term(text: str, term: str) -> bool:
    return term.casefold() != text.casefold() and term.casefold() in text.casefold()


def _find_labelled_word(line: str) -> str | None:
    """Return a word such as `food/p` or `food#positive`, or the first of a fully tagged line."""
    words = line.split()
    if len(words) > 2 and all(map(_TAGGED_WORD.search, words)):
        return words[0]
    for word in words:
        if len(word) < _MAX_WORD_LENGTH and (match := _LABELLED_WORD.fullmatch(word)):
            stem, delimiter, tag = match.groups()
            if delimiter + tag in ("/p", "/n", "/0") or (
                is_polarity(tag) and not is_polarity(stem)
            ):
                return word
    return None


def _find_label_statement(line: str) -> str | None:
    _, *fields = _FIELD_DELIMITER.split(line)
    return fields[-1] if fields and _STATEMENT.search(fields[-1]) else None
