"""What the contenders share. They run in the directory that peers.py prepares."""

import json
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ENCODER = str(Path("encoder-uncased").absolute())
LABELS = ["negative", "neutral", "positive"]
TRAIN, TEST = (
    [json.loads(line) for line in Path(f"{split}.jsonl").read_text().splitlines()]
    for split in ("train", "test")
)

measurements: dict[str, float] = {}


@contextmanager
def measure_throughput(name: str, records: list[dict[str, Any]]) -> Iterator[None]:
    started = time.process_time()
    yield
    aspects = sum(len(record["aspects"]) for record in records)
    measurements[name] = aspects / (time.process_time() - started)


def measure_latency(predict: Callable[[dict[str, Any]], object]) -> None:
    """Record the median time to classify all the aspects of one text."""
    times = []
    for record in TEST[:15]:
        started = time.perf_counter()
        predict(record)
        times.append(time.perf_counter() - started)
    measurements["latency"] = 1000 * statistics.median(times)


def get_peak_memory() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def write_measurements() -> None:
    if "train" in measurements:
        measurements.setdefault("memory", get_peak_memory())
    Path("measurements.json").write_text(json.dumps(measurements))
