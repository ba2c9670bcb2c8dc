"""Exclusive access to an output, across processes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import AbsaError


@contextmanager
def acquire_lock(lock_path: Path, busy_message: str) -> Iterator[None]:
    """Hold a lock file for the block, or raise `AbsaError(busy_message)` without waiting.

    The file is removed on exit. One that a killed process left behind does not block.
    """
    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise AbsaError(busy_message) from None
    try:
        yield
    finally:
        # Windows cannot unlink an open file, and there `release` removes it.
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
