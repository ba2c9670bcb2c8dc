"""Synthetic reviews, process measurements and Markdown tables."""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SAMPLE = Path(__file__).parent.parent / "absa_hf" / "data" / "sample" / "train.jsonl"
TINY_ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def generate_reviews(count: int, length: int) -> Iterator[dict[str, Any]]:
    """Join `length` sentences of the sample at a time. Each has about 8 words and 2 aspects."""
    sentences = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    generator = random.Random(0)
    for index in range(count):
        text, aspects = "", []
        for sentence in generator.sample(sentences, length):
            aspects += [
                {"label": aspect["label"], **{k: aspect[k] + len(text) for k in ("start", "end")}}
                for aspect in sentence["aspects"]
                if aspect["start"] is not None
            ]
            text += sentence["text"] + " "
        yield {"id": index, "text": text.rstrip(), "aspects": aspects}


def write_reviews(path: Path, count: int, length: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(review) + "\n" for review in generate_reviews(count, length))


def keep_terms_only(record: dict[str, Any]) -> dict[str, Any]:
    """Keep what a labelling sheet holds by default: the terms in the text, and their labels."""
    keys = ("term", "start", "end", "label")
    kept = {tuple(a[key] for key in keys) for a in record["aspects"] if a["start"] is not None}
    return record | {"aspects": [dict(zip(keys, values, strict=True)) for values in sorted(kept)]}


def measure_process(*arguments: object) -> tuple[float, float, float]:
    """Run Python with arguments. Return its seconds, its core-seconds and its peak memory in GB."""
    started = time.monotonic()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9


def print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def print_row(*cells: str | float) -> None:
    """Print a row of a Markdown table, with numbers to three digits."""
    formatted = (c if isinstance(c, str) else f"{float(f'{c:.3g}'):,g}" for c in cells)
    print(f"| {' | '.join(formatted)} |", flush=True)
