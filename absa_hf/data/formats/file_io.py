"""Input files: decompression, decoding, size limits and iteration over lines."""

import bz2
import gzip
import io
import logging
import lzma
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from ...core.errors import AbsaError
from ...core.record_validation import MAX_TEXT_CHARACTERS
from ..options import ReadOptions

logger = logging.getLogger(__name__)

Row = dict[str, Any]
# (location, row) pairs. An invalid row that leaves the next ones readable is yielded as its error.
Rows = Iterator[tuple[str, Row | AbsaError]]

STDIN = "-"
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Fits the longest text as JSON escapes, with its aspects.
MAX_LINE_LENGTH = 32 * MAX_TEXT_CHARACTERS
MAX_COMPRESSION_RATIO = 100

_SAMPLE_LINE_COUNT = 40
_MARKDOWN_FENCE = re.compile(r"```\w*\s*")


class LocatedError(AbsaError):
    """An error at a known line or row of a file."""

    def __init__(self, location: str, problem: object) -> None:
        super().__init__(f"{location}: {problem}")
        self.location, self.problem = location, problem


@dataclass
class File:
    """A reopenable byte stream. `suffix` is that of the decompressed content."""

    name: str
    suffix: str
    opener: Callable[[], IO[bytes]]
    stored_size: int
    path: Path | None = None
    _logged_messages: set[str] = field(default_factory=set)

    @classmethod
    def from_path(cls, path: Path, name: str) -> "File":
        decompressor = DECOMPRESSORS.get(path.suffix.lower())
        suffix = Path(path.stem).suffix if decompressor else path.suffix
        opener: Any = partial(decompressor or open, path, "rb")
        return cls(name, suffix.lower(), opener, path.stat().st_size, path)

    @classmethod
    def from_stdin(cls) -> "File":
        spool = TemporaryFile()  # noqa: SIM115  It is deleted when the process exits.
        shutil.copyfileobj(sys.stdin.buffer, spool)
        spool.flush()

        def open_spool() -> IO[bytes]:
            stream = open(spool.fileno(), "rb", closefd=False)  # noqa: SIM115
            stream.seek(0)
            return stream

        return cls("standard input", STDIN, open_spool, spool.tell())

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise AbsaError(f"reading failed ({error}); copy or download the file again") from None

    def log_once(self, message: str) -> None:
        if message not in self._logged_messages:  # A command may read the file several times.
            self._logged_messages.add(message)
            logger.info("%s: %s.", self.name, message)

    def check_decompressed_size(self, size: int) -> None:
        """Raise if `size` bytes, about to be held in memory, indicate a decompression bomb."""
        if size > max(2 * MAX_LINE_LENGTH, MAX_COMPRESSION_RATIO * self.stored_size):
            raise AbsaError(
                f"{self.stored_size:,} bytes expand to {size:,} or more, past the limit of "
                f"{MAX_COMPRESSION_RATIO} to 1; save the data uncompressed, as CSV or JSON Lines"
            )


@dataclass
class FileSample:
    """The input of the format detectors."""

    file: File
    options: ReadOptions

    @cached_property
    def lines(self) -> list[str]:
        """The first non-blank lines, stripped. The list is never empty."""
        lines, size = [], 0
        for line in filter(str.strip, iter_line_chunks(self.file, self.options)):
            # The start of an overlong line suffices, and the detectors are slow on all of it.
            lines.append((line if len(line) <= MAX_LINE_LENGTH else line[:1_000]).strip())
            size += len(line)
            if len(lines) == _SAMPLE_LINE_COUNT or size > MAX_LINE_LENGTH:
                break
        return lines or [""]


def iter_line_chunks(file: File, options: ReadOptions) -> Iterator[str]:
    """Yield lines with their endings. A line over `MAX_LINE_LENGTH` is split into chunks."""
    encoding = options.encoding or "utf-8-sig"
    try:
        with file.open() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
            lines = iter(partial(text.readline, MAX_LINE_LENGTH + 1), "")
            first_line = next(lines, "")
            if first_line.count("\0") > 1 + len(first_line) // 4:
                raise UnicodeError
            if _MARKDOWN_FENCE.fullmatch(first_line):  # Data pasted from a chat.
                yield "\n"
                yield from (line for line in lines if not _MARKDOWN_FENCE.fullmatch(line))
            elif first_line:
                yield first_line
                yield from lines
    except UnicodeError:
        raise AbsaError(
            f"the file is not {options.encoding or 'UTF-8'} text; save it as UTF-8, or set "
            "encoding (Excel writes cp1252 or utf-16)"
        ) from None
    except LookupError:
        raise AbsaError(f"unknown encoding {options.encoding!r}; try cp1252 or utf-16") from None


def iter_lines(file: File, options: ReadOptions) -> Iterator[str]:
    """Yield lines with their endings, so that line breaks inside a cell are preserved."""
    for line_number, line in enumerate(iter_line_chunks(file, options), 1):
        if len(line) > MAX_LINE_LENGTH:
            problem = f"the line is past the limit of {MAX_LINE_LENGTH:,} characters; split it"
            raise LocatedError(f"line {line_number}", problem)
        yield line


def iter_nonblank_lines(file: File, options: ReadOptions) -> Iterator[tuple[str, str]]:
    """Yield (location, line) pairs, without line endings."""
    for line_number, line in enumerate(iter_lines(file, options), 1):
        if line.strip():
            yield f"line {line_number}", line.rstrip("\r\n")


def join_document[T: (str, bytes)](file: File, chunks: Iterable[T], delimiter: T) -> T:
    """Return a JSON or XML document, which may be one long line. `delimiter` ends its values."""
    accepted, size = [], 0
    for chunk in chunks:
        if len(chunk) > MAX_LINE_LENGTH and delimiter not in chunk:
            raise AbsaError(f"a value is past the limit of {MAX_LINE_LENGTH:,} characters")
        size += len(chunk)
        file.check_decompressed_size(size)
        accepted.append(chunk)
    return delimiter[:0].join(accepted)


def peek_rows(rows: Rows, count: int | None) -> tuple[list[Row], Rows]:
    """Return the valid rows among the first `count`, and an iterator over all of `rows`."""
    head: list[tuple[str, Row | AbsaError]] = []
    try:
        head.extend(islice(rows, count))
    except AbsaError as error:
        rows = _raise_on_iteration(error)  # The rows before the error are still read.
    return [row for _, row in head if isinstance(row, dict)], chain(head, rows)


def _raise_on_iteration(error: AbsaError) -> Rows:
    yield from ()
    raise error


def try_parse[T](parse: Callable[..., T], *arguments: Any) -> T | AbsaError:
    """Return the result of `parse`, or the `AbsaError` that it raises."""
    try:
        return parse(*arguments)
    except AbsaError as error:
        return error


def parse_lines(file: File, options: ReadOptions, parse: Callable[[str], Row]) -> Rows:
    """Yield a row, or its error, for each non-blank line."""
    for location, line in iter_nonblank_lines(file, options):
        yield location, try_parse(parse, line)
