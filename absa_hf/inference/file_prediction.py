"""Resumable prediction into a file, with the input divided among the processes."""

import heapq
import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object

from ..core.records import Record
from ..data.record_reader import log_repair_counts
from ..data.writers.dispatch import write_records
from ..data.writers.spool import spool_batches
from ..utils.locking import acquire_lock
from ..utils.progress import create_progress_bar
from .batch_prediction import PredictionJob, count_unreadable
from .distributed import send_to_main, wait_for_all_processes
from .journal import Journal, hash_job, open_journal

logger = logging.getLogger(__name__)


def predict_to_file(
    job: PredictionJob, output: Path, model: str | Path, dtype: str, state: PartialState
) -> None:
    partition = (state.process_index, state.num_processes) if state.num_processes > 1 else ()
    job_id = hash_job(model, dtype, job.predictor.topics, job.predictor.threshold_shift, *partition)
    lock_path = output.with_name(f"{output.name}.{state.process_index}.lock")
    # The output is written only after all rows are predicted, so a kill leaves just the journals.
    with (
        acquire_lock(lock_path, f"another process is writing {output}; choose another output"),
        open_journal(output, job_id) as journal,
        spool_batches(_predict_local_chunks(job, journal, state), output.parent) as replay,
    ):
        streams = send_to_main(replay(), state)
        if state.is_main_process:
            chunks = heapq.merge(*streams, key=lambda indexed_chunk: indexed_chunk[0])
            write_records(count_unreadable(chain.from_iterable(rows for _, rows in chunks)), output)
        wait_for_all_processes()


def _predict_local_chunks(
    job: PredictionJob, journal: Journal, state: PartialState
) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    """Yield each chunk's predictions, after the index that orders it among all processes'."""
    with create_progress_bar("Predicting", " texts", state.is_main_process) as bar:
        is_resuming = True
        for index, chunk in _read_local_chunks(job, state):
            rows = [record.to_dict() for record in journal.replay(chunk)]
            if remaining := chunk[len(rows) :]:
                if is_resuming and journal.row_count:
                    logger.info("Resuming after %d rows in %s.", journal.row_count, journal.path)
                is_resuming = False
                predictions = [record.to_dict() for record in job.predictor.predict(remaining)]
                journal.append(remaining, predictions)
                rows += predictions
            bar.update(len(rows))
            yield index, rows


def _read_local_chunks(
    job: PredictionJob, state: PartialState
) -> Iterator[tuple[int, list[Record]]]:
    """Yield this process's chunks: by shard if every process gets one, else round-robin."""
    rank, process_count, shards = state.process_index, state.num_processes, job.source.shards
    repair_counts: Counter[str] = Counter()
    if 1 < process_count <= len(shards):
        for index in range(rank, len(shards), process_count):
            yield from ((index, chunk) for chunk in job.read_chunks([shards[index]], repair_counts))
        repair_counts = sum(gather_object([repair_counts]), Counter())
    else:
        chunks = enumerate(job.read_chunks(shards, repair_counts))
        yield from islice(chunks, rank, None, process_count)
    log_repair_counts(repair_counts)
