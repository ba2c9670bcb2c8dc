"""Text formatting shared by the report and the log messages."""

import re
from pathlib import Path

from ...data.benchmarks import BENCHMARKS


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_points(value: float) -> str:
    """Return a difference of ratings with two decimals, or with one from 10 on."""
    return f"{value:z.{2 if abs(value) < 10 else 1}f}"


def format_source_title(name: str) -> str | None:
    """Return `name` without its directory or its only split, or None for in-memory data."""
    if name.startswith(("the DataFrame", "the dataset", "the records")):
        return None
    dataset = re.sub(r" \(\w+\)$", "", name)
    has_single_split = dataset in BENCHMARKS and len(BENCHMARKS[dataset].splits) == 1
    return dataset if has_single_split else Path(name).name
