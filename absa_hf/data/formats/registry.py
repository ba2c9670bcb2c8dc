"""The registry of file formats. To support a format, add its entry to `FORMATS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...core.errors import AbsaError
from ..options import COLUMN_KEYS, ReadOptions
from .arrow_tables import read_parquet
from .delimited import DELIMITED_SUFFIXES, has_header, is_delimited, read_delimited
from .file_io import DECOMPRESSORS, File, FileSample, Rows
from .json_files import JSON_SUFFIXES, is_json, read_json
from .multi_line import is_conll, is_three_line, is_vlsp, read_conll, read_three_line, read_vlsp
from .plain_text import check_unlabelled, read_plain_text
from .semeval_xml import is_xml, read_semeval_xml
from .single_line import (
    ACOS_LINE,
    ASTE_LINE,
    E2E_ABSA_LINE,
    PYABSA_ASPECT,
    read_acos,
    read_aste,
    read_e2e_absa,
    read_pyabsa,
)
from .workbook import read_workbook

_TABLE_KEYS = (*COLUMN_KEYS, "column_names")


@dataclass(frozen=True)
class Format:
    """A file format. A directory's files are listed by `suffixes`, and identified by `detect`."""

    read: Callable[[File, ReadOptions], Rows]
    suffixes: tuple[str, ...]
    detect: Callable[[FileSample], bool] | None  # If None, the suffix identifies the format.
    description: str | None = None  # Logged in place of the columns, if the reader names those.
    option_keys: tuple[str, ...] = ("encoding",)  # The fields of `ReadOptions` that apply.


def _match_lines(pattern: re.Pattern[str]) -> Callable[[FileSample], bool]:
    """Return a detector: the first line must match, or most lines of a file that is no table."""

    def detect(sample: FileSample) -> bool:
        matches = [bool(pattern.search(line)) for line in sample.lines]
        is_majority = 2 * sum(matches) > len(matches)
        is_table = sample.file.suffix in DELIMITED_SUFFIXES or has_header(sample)
        return not sample.options.column_names and (matches[0] or (is_majority and not is_table))

    return detect


# The first match wins.
FORMATS = (
    Format(read_workbook, (".xlsx", ".xlsm"), None, option_keys=(*_TABLE_KEYS, "sheet")),
    Format(read_parquet, (".parquet", ".pq"), None, option_keys=COLUMN_KEYS),
    Format(read_semeval_xml, (".xml",), is_xml, "SemEval XML", ("aspect_column", "encoding")),
    Format(read_three_line, (".seg", ".raw", ".apc"), is_three_line, "three lines per aspect"),
    Format(read_json, JSON_SUFFIXES, is_json, option_keys=(*COLUMN_KEYS, "encoding", "field")),
    Format(read_aste, (".txt", ".aste"), _match_lines(ASTE_LINE), "texts with their tuples"),
    Format(read_e2e_absa, (".txt",), _match_lines(E2E_ABSA_LINE), "texts with their tagged words"),
    Format(read_acos, (".txt",), _match_lines(ACOS_LINE), "texts with their ACOS quads"),
    Format(read_pyabsa, (".inference",), _match_lines(PYABSA_ASPECT), "texts with marked aspects"),
    Format(read_vlsp, (".txt",), is_vlsp, "numbered texts with their categories"),
    Format(read_conll, (".conll", ".bio", ".atepc"), is_conll, "one tagged word per line"),
    Format(read_delimited, DELIMITED_SUFFIXES, is_delimited, None, (*_TABLE_KEYS, "encoding")),
)
_PLAIN_TEXT = Format(read_plain_text, (".txt",), None, "plain text, one text per line")
_UNSUPPORTED = {".xls", ".ods", ".numbers", ".docx", ".pdf", ".zip", ".zst", ".tar", ".tgz"}

SUFFIXES = _UNSUPPORTED.union(DECOMPRESSORS, *(entry.suffixes for entry in FORMATS))
OPTION_KEYS = {key for entry in FORMATS for key in entry.option_keys}


def detect_format(file: File, options: ReadOptions) -> Format:
    if file.suffix in _UNSUPPORTED:
        raise AbsaError(f"{file.suffix} files are not read; unpack it, or save it as CSV or xlsx")
    _reject_brat(file)
    sample = FileSample(file, options)
    for entry in FORMATS:
        if entry.detect(sample) if entry.detect else file.suffix in entry.suffixes:
            return entry
    check_unlabelled(sample.lines)
    return _PLAIN_TEXT


def _reject_brat(file: File) -> None:
    """Raise for brat's standoff files, whose text would be read without its annotations."""
    if file.path and file.suffix in (".txt", ".ann"):
        annotation_path = file.path.with_name(re.sub(r"(?i)\.txt\b", ".ann", file.path.name))
        if annotation_path.is_file():
            raise AbsaError(
                f"{annotation_path.name} holds brat standoff annotations, which are not read; "
                "convert them to a table with the columns text, aspect, start, end and label, or "
                "move the .ann files away to read the texts alone"
            )
