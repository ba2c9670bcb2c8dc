"""Distributing chunks of records among the processes of a launch."""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import batched, chain
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from ..core.predictor import CHUNK_RECORDS, PredictionOutput, Predictor
from ..core.records import Record
from ..core.topic_list import Topic
from ..utils.progress import create_progress_bar

# One process may have a far larger file than another.
_COLLECTIVE_TIMEOUT = timedelta(days=7)


def get_launch_state() -> PartialState:
    """Return this process's rank and device."""
    # Only Python objects are exchanged, and unlike NCCL, gloo lets processes share a GPU.
    is_distributed = int(os.environ.get("WORLD_SIZE", 1)) > 1
    options = {"backend": "gloo", "timeout": _COLLECTIVE_TIMEOUT} if is_distributed else {}
    return PartialState(cpu=not torch.accelerator.is_available(), **options)


def wait_for_all_processes() -> None:
    """Block until every process has called this.

    accelerate's barrier uses the local rank as a device index, which fails if ranks share a GPU.
    """
    gather_object([None])


def map_chunks[Result](
    function: Callable[[list[Record]], Result],
    chunks: Iterable[list[Record]],
    state: PartialState,
    total: int | None = None,
) -> Iterator[tuple[list[Record], Result]]:
    """Yield each chunk with its result, in order, on every process.

    Whole chunks are assigned round-robin, so the batches, and with them the rounding of the
    scores, are the same for any number of processes.
    """
    with create_progress_bar("Predicting", " texts", state.is_main_process, total=total) as bar:
        for chunk_group in batched(chunks, state.num_processes):
            local_chunks = chunk_group[state.process_index : state.process_index + 1]
            results = gather_object([function(chunk) for chunk in local_chunks])
            bar.update(sum(map(len, chunk_group)))
            yield from zip(chunk_group, results, strict=True)


def send_to_main[Result](items: Iterator[Result], state: PartialState) -> list[Iterator[Result]]:
    """Return a lazy iterator over each process's `items` on the main process, and [] elsewhere."""
    if state.is_main_process:
        return [items, *map(_receive_items, range(1, state.num_processes))]
    for item in chain(items, [None]):
        torch.distributed.send_object_list([item], dst=0)
    return []


def _receive_items(rank: int) -> Iterator[Any]:
    buffer: list[Any] = [None]
    while True:
        torch.distributed.recv_object_list(buffer, src=rank)
        if buffer[0] is None:
            return
        yield buffer[0]


def predict_records(
    predictor: Predictor, records: list[Record], state: PartialState
) -> list[Record]:
    return [row for rows in _map_records(predictor.predict, records, state) for row in rows]


def find_aspects(predictor: Predictor, records: list[Record], state: PartialState) -> list[Record]:
    return [row for rows in _map_records(predictor.extract_aspects, records, state) for row in rows]


def compute_logits(
    predictor: Predictor,
    records: list[Record],
    state: PartialState,
    run_extraction: bool,
    get_topics: Callable[[Record], list[Topic]] | None = None,
) -> PredictionOutput:
    """Run `Predictor.compute_logits`. `get_topics` returns a record's topic list."""

    def compute_chunk(chunk: list[Record]) -> PredictionOutput:
        topic_lists = list(map(get_topics, chunk)) if get_topics else None
        return predictor.compute_logits(chunk, run_extraction, topic_lists)

    return concatenate_outputs(_map_records(compute_chunk, records, state))


def concatenate_outputs(outputs: list[PredictionOutput]) -> PredictionOutput:
    logits, presence, extracted, with_topics = zip(*outputs, strict=True)
    return PredictionOutput(
        torch.cat(logits), torch.cat(presence), list(chain(*extracted)), list(chain(*with_topics))
    )


def _map_records[Result](
    function: Callable[[list[Record]], Result], records: list[Record], state: PartialState
) -> list[Result]:
    chunks = map(list, batched(records, CHUNK_RECORDS))
    return [result for _, result in map_chunks(function, chunks, state, len(records))]
