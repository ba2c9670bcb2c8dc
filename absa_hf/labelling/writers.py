"""Writing suggestions, in the requested format, never replacing a file."""

import logging
from pathlib import Path

from ..core.errors import AbsaError, quote
from ..data.writers.dispatch import STDOUT, write_records
from ..data.writers.spreadsheets import write_rows
from ..utils.atomic_io import write_atomically
from .sheet import iter_sheet_rows, write_labelling_workbook
from .tool_exports import (
    Suggestions,
    create_doccano_task,
    create_editable_records,
    create_label_studio_config,
    create_label_studio_task,
)

logger = logging.getLogger(__name__)

# For a suffix, the first format that has it is the default.
_SUFFIXES = {
    "sheet": (".xlsx", ".csv", ".tsv"),
    "records": (".jsonl", STDOUT),
    "label-studio": (".json",),
    "doccano": (".jsonl", STDOUT),
}
_TASK_CONVERTERS = {"label-studio": create_label_studio_task, "doccano": create_doccano_task}


def resolve_format(output: str | None, requested: str | None, has_tuples: bool) -> str:
    if requested is not None and requested not in _SUFFIXES:
        raise AbsaError(f"format must be one of {', '.join(_SUFFIXES)}, got {quote(requested)}")
    suffix = STDOUT if output in (None, STDOUT) else Path(str(output)).suffix.lower()
    candidates = [requested] if requested else list(_SUFFIXES)
    name = next((name for name in candidates if suffix in _SUFFIXES[name]), None)
    if name is None:
        valid = dict.fromkeys(s for name in candidates for s in _SUFFIXES[name] if s != STDOUT)
        raise AbsaError(f"output must be a file ending in {', '.join(valid)}, got {output!r}")
    if has_tuples and name in _TASK_CONVERTERS:
        raise AbsaError(
            f"format={name!r} holds only terms; for opinions, categories or topics write .xlsx"
        )
    return name


def check_new_file(output: str | None) -> None:
    if output not in (None, STDOUT) and Path(str(output)).exists():
        raise AbsaError(f"{output=} exists and may hold someone's work; choose another name")


def write_suggestions(suggestions: Suggestions, output: str, format_name: str) -> None:
    path = Path(output)
    check_new_file(output)  # Again, since selection may have taken minutes.
    if format_name == "records":
        write_records(create_editable_records(suggestions), output)
    elif format_name in _TASK_CONVERTERS:
        write_records(map(_TASK_CONVERTERS[format_name], suggestions.records), output)
    else:
        with write_atomically(path) as temporary_path:
            if path.suffix.lower() == ".xlsx":
                write_labelling_workbook(suggestions, temporary_path)
            else:
                separator = "\t" if path.suffix.lower() == ".tsv" else ","
                write_rows(iter_sheet_rows(suggestions), temporary_path, separator)
    if format_name == "label-studio":
        _write_config(path.with_name(f"{path.stem}.config.xml"), suggestions.labels)


def _write_config(path: Path, labels: list[str]) -> None:
    if path.exists():
        logger.info("The labelling interface in %s is not replaced.", path)
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(create_label_studio_config(labels), encoding="utf-8")
    logger.info("Paste %s into the project's Labeling Interface, under Code.", path)
