"""JSON Lines and JSON."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

# JSON allows these raw, but many programs split lines at them.
_LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}


def to_json(value: Any) -> str:
    try:
        line = _ENCODER.encode(value)
    except ValueError:
        return to_json(_replace_non_finite(value))
    for character, escaped in () if line.isascii() else _LINE_BREAKS.items():
        line = line.replace(character, escaped)
    return line


def to_utf8(text: str) -> bytes:
    """Encode `text`. A lone surrogate, which JSON input may contain, is written as an escape."""
    return text.encode("utf-8", "backslashreplace")


def dump_json_lines(records: Iterable[dict[str, Any]], file: IO[bytes]) -> None:
    for record in records:
        file.write(to_utf8(to_json(record)) + b"\n")


def write_json_lines(records: Iterable[dict[str, Any]], path: Path) -> None:
    with path.open("wb") as file:
        dump_json_lines(records, file)


def write_json_list(records: Iterable[dict[str, Any]], path: Path) -> None:
    with path.open("wb") as file:
        file.write(b"[")
        for index, record in enumerate(records):
            file.write((b",\n" if index else b"\n") + to_utf8(to_json(record)))
        file.write(b"\n]\n")


def _to_string(value: Any) -> str:
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_to_string)


def _replace_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
