"""Atomic file writes, and JSON files."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError

PARTIAL_SUFFIX = ".partial"

_INTEGER_LIST = re.compile(r"\[\n[\d,\s]+\]")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it if the block raises no exception."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        if path.is_file():
            create_with_permissions(temporary_path, path)
        yield temporary_path
        if path.exists():
            shutil.copymode(path, temporary_path)
        if path.is_dir() and temporary_path.is_dir():
            path.rmdir()  # Windows cannot replace even an empty directory.
    except BaseException:
        shutil.rmtree(temporary_path, ignore_errors=True)
        temporary_path.unlink(missing_ok=True)
        raise
    try:
        temporary_path.replace(path)
    except OSError as error:  # Windows cannot replace a file that Excel has open.
        raise AbsaError(
            f"cannot replace {path} ({error.strerror}); if it is open in another program, close "
            f"it. The new content is in {temporary_path}"
        ) from error


def create_with_permissions(path: Path, reference_path: Path) -> None:
    """Create a file with the owner, group and mode of `reference_path`, as far as permitted."""
    status = reference_path.stat()
    path.touch(0o600)
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # Any user may set the group, but only root the owner.
            with suppress(PermissionError):
                os.chown(path, owner, status.st_gid)
    path.chmod(status.st_mode | 0o600)


@contextmanager
def wrap_save_errors(directory: str | Path) -> Iterator[None]:
    """Raise `AbsaError` if the block fails. On a full disk each library raises a different type."""
    try:
        yield
    except AbsaError:
        raise
    except Exception as error:
        # torch reports a failed write as "unexpected pos", with the `OSError` as its context.
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise AbsaError(
            f"could not write to {directory} ({cause}); if the disk is full, free some space and "
            "repeat the command, which resumes"
        ) from error


def write_json(path: Path, value: Any) -> None:
    # Each row of a confusion matrix stays on one line.
    text = _INTEGER_LIST.sub(lambda row: "".join(row[0].split()), json.dumps(value, indent=2))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise AbsaError(f"{path} is damaged ({error}); restore it from a copy") from None
