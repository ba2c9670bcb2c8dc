"""Dynamic batching of concurrent requests, from a bounded queue."""

import asyncio
import math
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..core.records import Record, collect_aspects
from ..core.topic_list import Topic

_Requests = dict[asyncio.Future[list[Record]], list[Record]]


class QueueFullError(Exception):
    """A request would raise the queue's workload past its capacity."""


class Workload(NamedTuple):
    """An amount of work, by each measure that takes memory."""

    texts: int = 0
    characters: int = 0
    aspects: int = 0
    topic_scores: int = 0  # Characters times names, since each token has a score for each name.


class BatchOptions(NamedTuple):
    """What the requests in one batch have in common."""

    topics: tuple[Topic, ...] | None = None
    threshold: float | None = None


def measure_workload(records: list[Record], options: BatchOptions) -> Workload:
    names = [topic.text for topic in options.topics or ()]
    aspects = collect_aspects(records)
    # An aspect that is not in its text is scored as one more topic.
    names_by_text = [sum(a.span is None for a in r.aspects_or_empty) + len(names) for r in records]
    unmatched = {aspect.category or aspect.term for aspect in aspects if aspect.span is None}
    lengths = [len(record.text) for record in records]
    return Workload(
        len(records),
        sum(lengths) + sum(map(len, [*names, *unmatched])),
        len(aspects),
        int(math.sumprod(lengths, names_by_text)),
    )


class Batcher:
    """Requests that arrive while a batch runs form the next ones, so a single one never waits."""

    def __init__(
        self, predict: Callable[[list[Record], BatchOptions], list[Record]], capacity: Workload
    ) -> None:
        self._predict = predict
        self._capacity = capacity
        self._pending: dict[BatchOptions, _Requests] = {}
        self._worker: asyncio.Task[None] | None = None
        # torch keeps caches per thread, so the model always runs on the same thread.
        self._executor = ThreadPoolExecutor(1)
        self.workload = Workload()  # Pending or running.

    async def submit(self, records: list[Record], options: BatchOptions) -> list[Record]:
        """Return the predictions for `records`. Cancellation removes them from the queue."""
        added = measure_workload(records, options)
        total = Workload(*map(operator.add, self.workload, added))
        if any(map(operator.gt, total, self._capacity)):
            raise QueueFullError
        self.workload = total
        future = asyncio.get_running_loop().create_future()
        requests = self._pending.setdefault(options, {})
        requests[future] = records
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._process_queue())
        try:
            return await future
        finally:
            if self._pending.get(options) is requests:  # Its batch has not started.
                del requests[future]
                if not requests:
                    del self._pending[options]
            self.workload = Workload(*map(operator.sub, self.workload, added))

    async def _process_queue(self) -> None:
        while self._pending:
            options = next(iter(self._pending))  # The oldest, so that none is starved.
            await self._run_batch(self._pending.pop(options), options)

    async def _run_batch(self, requests: _Requests, options: BatchOptions) -> None:
        batch = [record for records in requests.values() for record in records]
        run_in_executor = asyncio.get_running_loop().run_in_executor
        try:
            predictions = iter(await run_in_executor(self._executor, self._predict, batch, options))
        except Exception as error:
            for future, records in requests.items():
                if len(requests) > 1:  # The request that caused it must not fail the others.
                    await self._run_batch({future: records}, options)
                elif not future.done():
                    future.set_exception(error)
            return
        for future, records in requests.items():
            result = [next(predictions) for _ in records]
            if not future.done():
                future.set_result(result)
