"""Validating an output path, and writing records atomically in the format of its suffix."""

import re
import sys
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import AbsaError
from ...utils.atomic_io import write_atomically
from ..review.manual_review import contains_manual_review
from ..sources import is_model_directory
from .json_lines import dump_json_lines, write_json_lines, write_json_list
from .parquet_file import write_parquet
from .spreadsheets import write_delimited, write_workbook

STDOUT = "-"

_WRITERS: dict[str, Callable[[Iterable[dict[str, Any]], Path], None]] = {
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
    ".json": write_json_list,
    ".csv": partial(write_delimited, separator=","),
    ".tsv": partial(write_delimited, separator="\t"),
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
}
# The files of a model directory or a run directory.
_MODEL_FILE = re.compile(
    r"(\w+_)?config\.json|(validation|test)_predictions\.jsonl|.+\.index\.json|(tokenizer|vocab|"
    r"added_tokens|special_tokens_map|retrieval|export|metrics|recipe|run|training_log|"
    r"trainer_state)\.json"
)


def check_output(
    output: str,
    inputs: Iterable[str],
    suffixes: Collection[str] = _WRITERS,
    allow_stdout: bool = True,
) -> None:
    """Raise if `check_output_path` does, or if writing `output` would destroy a manual review."""
    check_output_path(output, inputs, suffixes, allow_stdout)
    path = Path(output)
    if path.suffix.lower() in _WRITERS and path.is_file() and contains_manual_review(path):
        raise AbsaError(
            f"the output {output} is a labelling sheet, or contains checks or corrections; choose "
            "another name, or delete the file"
        )


def check_output_path(
    output: str,
    inputs: Iterable[str],
    suffixes: Collection[str] = _WRITERS,
    allow_stdout: bool = True,
) -> None:
    """Raise if `output` cannot be written, or would replace an input or a model's file."""
    path = Path(output)
    if output == STDOUT and allow_stdout:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise AbsaError(f"the output {output} must be a file ending in {', '.join(suffixes)}")
    for input_path in (Path(name).expanduser() for name in inputs):
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise AbsaError(f"the output {output} is the input; choose another name")
        is_inside = input_path.is_dir() and input_path.resolve() in path.resolve().parents
        if is_inside and path.suffix != ".html" and not is_model_directory(input_path):
            raise AbsaError(
                f"the output {output} would become part of the input {input_path}; move it"
            )
    for target in (path.absolute(), path.resolve()):
        if _MODEL_FILE.fullmatch(target.name.lower()) and is_model_directory(target.parent):
            raise AbsaError(f"the output {output} is one of a model's files; choose another name")
    if sys.platform == "win32" and path.exists():
        try:
            path.open("r+b").close()  # Windows cannot replace a file that Excel has open.
        except PermissionError:
            raise AbsaError(
                f"the output {output} is read-only or open in another program; close it, or "
                "choose another name"
            ) from None


def write_records(records: Iterable[dict[str, Any]], output: str | Path) -> None:
    if output == STDOUT:
        dump_json_lines(records, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    with write_atomically(Path(output)) as temporary_path:
        _WRITERS[Path(output).suffix.lower()](records, temporary_path)
