"""Records buffered on disk, since a table's columns are known only after its last row."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import batched
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

_BATCH_SIZE = 4_096


def spool_records(
    records: Iterable[dict[str, Any]], directory: Path
) -> AbstractContextManager[Callable[[], Iterator[list[dict[str, Any]]]]]:
    """Return a context with a function that iterates over `records` in batches, from the start."""
    return spool_batches(map(list, batched(records, _BATCH_SIZE)), directory)


@contextmanager
def spool_batches[Batch](
    batches: Iterable[Batch], directory: Path
) -> Iterator[Callable[[], Iterator[Batch]]]:
    with TemporaryFile(dir=directory) as file:
        batch_count = 0
        for batch in batches:
            pickle.dump(batch, file)
            batch_count += 1

        def iter_batches() -> Iterator[Batch]:
            file.seek(0)
            return (pickle.load(file) for _ in range(batch_count))

        yield iter_batches
