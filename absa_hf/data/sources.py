"""Sources of rows: files, standard input, a benchmark, a Hub dataset, or objects in memory."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError, format_suggestion
from .benchmarks import BENCHMARKS, get_benchmark_path
from .formats.arrow_tables import read_dataset, read_frame, read_objects
from .formats.file_io import STDIN, File, Rows
from .formats.registry import OPTION_KEYS, SUFFIXES, detect_format
from .options import COLUMN_KEYS, ReadOptions
from .schema.column_aliases import format_names

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")
_HUB_SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation"}
_SPLIT_NAME = re.compile(r"(?<![a-z])(train|val|dev|test)(?:id|idation|ing)?(?![a-z])")
_MODEL_MARKERS = ("run.json", "tokenizer_config.json", "processor_config.json", "model.safetensors")


@dataclass
class Shard:
    """One file or table.

    `open` returns the format's description (None if the user names the columns) and the rows.
    `get_option_keys` returns the fields of `ReadOptions` that apply.
    """

    name: str
    open: Callable[[], tuple[str | None, Rows]]
    get_option_keys: Callable[[], Iterable[str]] = lambda: COLUMN_KEYS
    logs_schema: bool = True


@dataclass
class Source:
    """Rows to read. `drop_labels` are the labels that a benchmark excludes by convention."""

    name: str
    shards: list[Shard]
    drop_labels: tuple[str, ...] = ()
    has_splits: bool = False


def open_source(data: Any, options: ReadOptions, split: str | None = None) -> Source:
    """Open a path, a dataset name or rows in memory. The default `split` is the test split."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str) and is_named_dataset(data):
        check_unambiguous_name(data)
        splits = open_splits(data, options)
        split = split or (next(iter(splits)) if len(splits) == 1 else "test")
        if split not in splits:
            raise AbsaError(f"{data} has no split {split!r}; choose among {format_names(splits)}")
        return splits[split]
    if isinstance(data, str | os.PathLike):
        name = os.fspath(data)
        shards = [_create_file_shard(file, options) for file in _open_files(name)]
        return Source(shards[0].name if name == STDIN else name, shards)
    if hasattr(data, "features") and hasattr(data, "with_format"):
        return _create_table_source("the dataset", partial(read_dataset, data))
    if hasattr(data, "columns"):
        return _create_table_source("the DataFrame", partial(read_frame, data))
    if isinstance(data, Sequence) and data and all(isinstance(item, os.PathLike) for item in data):
        return open_sources(data, options, split)
    is_collection = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    if is_collection and not isinstance(data, Mapping):
        return _create_table_source("the records", partial(read_objects, data, options))
    raise AbsaError(f"expected a path, a Dataset, a DataFrame or a list, got {type(data).__name__}")


def open_sources(names: Sequence[Any], options: ReadOptions, split: str | None = None) -> Source:
    """Open several files or datasets as one source, in the order of `names`."""
    sources = [open_source(name, options, split) for name in names]
    return Source(
        sources[0].name + (f" and {len(sources) - 1} more" if len(sources) > 1 else ""),
        [shard for source in sources for shard in source.shards],
        tuple(label for source in sources for label in source.drop_labels),
        any(source.has_splits for source in sources),
    )


def open_splits(name: str, options: ReadOptions) -> dict[str, Source]:
    """Open each split of a benchmark or a Hub dataset."""
    check_dataset_name(name)
    sources = {}
    if benchmark := BENCHMARKS.get(name):
        logger.info("Data: %s.", benchmark.license_notice)
        for split in benchmark.splits:
            open_split = partial(_open_benchmark, name, split)
            shard = Shard(f"{name} ({split})", open_split, get_option_keys=tuple, logs_schema=False)
            sources[split] = Source(shard.name, [shard], benchmark.drop_labels, has_splits=True)
        return sources
    import datasets  # A slow import, which reading a file does not need.

    logger.info("Data: the Hub dataset %s.", name)
    try:
        dataset_dict = datasets.load_dataset(name, options.dataset_config_name)
    except (OSError, ValueError, RuntimeError) as error:
        raise AbsaError(f"{name} is neither a local file nor a Hub dataset: {error}") from error
    for split, dataset in dataset_dict.items():
        source = _create_table_source(f"{name} ({split})", partial(read_dataset, dataset))
        source.has_splits = True
        source.shards[0].get_option_keys = lambda: (*COLUMN_KEYS, "dataset_config_name")
        sources[_HUB_SPLIT_ALIASES.get(split, split)] = source
    return sources


def check_options_apply(sources: list[Source], options: ReadOptions) -> None:
    """Raise if `options` sets a key that applies to none of the `sources`."""
    keys = {*OPTION_KEYS, "dataset_config_name"}
    unused = {key for key in keys if getattr(options, key) is not None}
    if options.aspect_column == "none":
        unused.remove("aspect_column")
    for shard in (shard for source in sources for shard in source.shards):
        unused = unused and unused.difference(shard.get_option_keys())
    if unused and sources:
        key = min(unused)
        raise AbsaError(
            f"{key}={getattr(options, key)!r} does not apply to {sources[0].name}; remove it"
        )


def is_named_dataset(name: str) -> bool:
    return name in BENCHMARKS or (_is_hub_id(name) and not Path(name).exists())


def is_model_directory(directory: Path) -> bool:
    return any((directory / name).exists() for name in _MODEL_MARKERS)


def check_unambiguous_name(name: str) -> None:
    """Raise if `name`, which may be a path or a named dataset, is both."""
    path = Path(name)
    # An output directory that is named after the dataset has mixed file types, or a model.
    suffixes = {file.suffix for file in _list_data_files(path)}
    if path.is_file() or (len(suffixes) == 1 and not is_model_directory(path)):
        raise AbsaError(
            f"{name!r} is both a named dataset and the local path {path.resolve()}; write "
            f"./{name} for the path, or rename it to read the named dataset"
        )


def check_dataset_name(name: str) -> None:
    if is_named_dataset(name):
        return
    if _is_hub_id(name):  # `datasets.load_dataset` would read the local path.
        raise AbsaError(
            f"dataset_name={name!r} is also a local path; pass it as train_file, or rename it to "
            "load the Hub dataset"
        )
    raise AbsaError(
        f"unknown dataset_name {name!r}; use one of {', '.join(BENCHMARKS)}, a Hub id such as "
        f"org/name, or train_file{format_suggestion(name, BENCHMARKS, 0.6)}"
    )


def _is_hub_id(name: str) -> bool:
    return bool(_HUB_ID.fullmatch(name)) and Path(name).suffix.lower() not in SUFFIXES


def _open_files(name: str) -> list[File]:
    path = Path(name).expanduser()
    if name == STDIN:
        return [File.from_stdin()]
    if path.is_dir():
        return _open_directory(path)
    if path.is_file():
        return [File.from_path(path, name)]
    if path.exists():
        raise AbsaError(f"{name} is not a regular file; use - to read a pipe")
    raise AbsaError(f"{name} does not exist{format_suggestion(name, BENCHMARKS, 0.8)}")


def _list_data_files(directory: Path) -> list[File]:
    """Return the data files under `directory` in natural order: part-2 before part-10."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.is_file() and path.suffix.lower() in SUFFIXES and path.stem.upper() != "README"
        if not any(part.startswith((".", "_", "~$")) for part in path.relative_to(directory).parts)
    ]
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    return [File.from_path(path, str(path)) for path in paths]


def _open_directory(directory: Path) -> list[File]:
    files = _list_data_files(directory)
    suffixes = sorted({file.suffix for file in files})
    relative_paths = " ".join(os.path.relpath(file.name, directory) for file in files)
    splits = sorted(set(_SPLIT_NAME.findall(relative_paths.lower())))
    if len(splits) > 1:
        contents = f"several splits ({format_names(splits)})"
    elif len(suffixes) != 1:
        contents = f"several file types ({format_names(suffixes)})" if files else "no data files"
    else:
        return files
    raise AbsaError(f"the directory {directory} holds {contents}; name the files to read")


def _create_file_shard(file: File, options: ReadOptions) -> Shard:
    def open_file() -> tuple[str | None, Rows]:
        file_format = detect_format(file, options)
        return file_format.description, file_format.read(file, options)

    def get_option_keys() -> Iterable[str]:
        try:
            return detect_format(file, options).option_keys
        except AbsaError as error:
            raise AbsaError(f"{file.name}: {error}") from None

    return Shard(file.name, open_file, get_option_keys)


def _create_table_source(name: str, read_rows: Callable[[], Rows]) -> Source:
    return Source(name, [Shard(name, lambda: (None, read_rows()))])


def _open_benchmark(name: str, split: str) -> tuple[str | None, Rows]:
    def iter_rows() -> Rows:
        for domain, file_name in BENCHMARKS[name].get_files(split).items():
            file = File.from_path(get_benchmark_path(file_name), name)
            for location, row in _create_file_shard(file, ReadOptions()).open()[1]:
                if domain and isinstance(row, dict):
                    location, row["domain"] = f"{domain}, {location}", domain
                yield location, row

    return name, iter_rows()
