"""Flags that several commands share."""

import argparse
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from ...data.options import ReadOptions

# Takes a command's name and summary, and returns its parser.
AddCommand = Callable[..., argparse.ArgumentParser]

_LIST_KEYS = ("labels", "drop_labels", "label_map", "column_names")
FILES_HELP = "files, a directory of shards, a named dataset, or - for standard input"
MODEL_HELP = "general, general-multilingual, a model directory or a Hub id"
OUTPUT_HELP = "a .jsonl, .json, .csv, .tsv, .xlsx or .parquet file, or - for stdout"


def add_read_flags(command: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    group = command.add_argument_group("reading data")
    group.add_argument("--split", metavar="X", help="the split of a named dataset; by default test")
    for field in fields(ReadOptions):
        settings: dict[str, Any] = {"metavar": "X"}
        if field.default is False:
            settings = {"action": "store_true"}
        elif field.name in _LIST_KEYS:
            settings |= {"action": "extend", "nargs": "*"}
        elif field.name in ("text_column", "wide_columns"):
            settings |= {"action": "append"}
        elif field.name == "offset_unit":
            settings |= {"choices": ["characters", "utf-16"]}
        if field.name not in without:
            group.add_argument(f"--{field.name}", help=field.metadata["help"], **settings)


def add_dtype_flag(command: argparse.ArgumentParser, default: str = "auto") -> None:
    command.add_argument(
        "--dtype",
        choices=["auto", "float32", "bfloat16", "float16"],
        default=default,
        help=f"by default {default}; auto is bfloat16 where that is faster",
    )


def add_batch_size_flag(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--batch_size",
        type=parse_positive_integer,
        help="sequences per batch; by default a token budget",
    )


def parse_positive_integer(word: str) -> int:
    if not word.isdecimal() or not int(word):
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, got {word!r}")
    return int(word)
