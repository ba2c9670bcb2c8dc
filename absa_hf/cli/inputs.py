"""Conversion between a command's flags and the options for reading data."""

import json
import logging
import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from ..core.errors import AbsaError
from ..core.topic_list import Topic
from ..data.formats.file_io import STDIN
from ..data.options import ReadOptions, as_list
from ..data.sources import Source, open_sources
from ..utils.formatting import to_printable

logger = logging.getLogger(__name__)


def read_options(args: Namespace) -> ReadOptions:
    names = [field.name for field in fields(ReadOptions)]
    values = {name: value for name in names if (value := getattr(args, name, None)) is not None}
    for name in values.keys() & {"labels", "drop_labels", "column_names"}:
        values[name] = [item for word in values[name] for item in _parse_list(word)]
    if "label_map" in values:
        values["label_map"] = _parse_label_map(values["label_map"])
    if len(values.get("text_column", ())) == 1:
        [values["text_column"]] = values["text_column"]
    return ReadOptions(**values)


def format_flags(options: Mapping[str, Any]) -> list[str]:
    """Return the command-line words that `read_options` parses as `options`."""
    words = []
    for name, value in options.items():
        items = as_list(value)
        if name != "text_column" and len(items) > 1 and not any("," in item for item in items):
            items = [",".join(items)]
        for item in items:
            is_flag_like = item.startswith("-") and not item[1:].isdecimal()
            words += [f"--{name}={item}"] if is_flag_like else [f"--{name}", item]
    return words


def open_input(names: list[str], options: ReadOptions, split: str | None) -> Source:
    if STDIN in names and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise AbsaError("several processes cannot share standard input; pass a file")
    source = open_sources(names, options, split)
    if split and not source.has_splits:
        raise AbsaError(f"--split {split} requires a named dataset, and {source.name} is a file")
    return source


def log_topic_names(topics: Sequence[Topic] | None) -> None:
    """Log the names that `--topics` was parsed as, if it was passed."""
    if topics:
        logger.info("Topics: %s.", to_printable(", ".join(repr(topic.name) for topic in topics)))


def _parse_list(word: str) -> list[str]:
    items = (item.strip(" \"'") for item in word.strip("[]").split(","))
    return [item for item in items if item]


def _parse_label_map(words: list[str]) -> dict[str, str]:
    try:
        if words and words[0].startswith("{"):
            return dict(json.loads(" ".join(words)))
        return dict(pair.split("=", 1) for word in words for pair in word.split(","))
    except ValueError:
        raise AbsaError(
            f"--label_map takes pairs such as 0=negative, or a JSON object; got {' '.join(words)!r}"
        ) from None
