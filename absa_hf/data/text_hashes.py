"""Hashes of the texts that a model was trained on, which must stay out of its scores.

The file stays in the local model directory. It is never pushed or exported, since a hash confirms
a guessed text.
"""

import hashlib
import json
import logging
from collections.abc import Iterable, Set
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError
from ..core.records import Record
from ..core.retrieval import RETRIEVAL_FILE
from ..core.segmentation import get_text_key
from ..utils.atomic_io import read_json, write_json
from .corpus import read_corpus
from .holdout import sample_by_hash
from .options import ReadOptions, as_list
from .sources import is_named_dataset, open_source

logger = logging.getLogger(__name__)

TEXT_HASHES_FILE = "text_hashes.json"
_HASH_BYTES = 8
_PACKAGED_MODELS = Path(__file__).parents[1] / "pretrained"


def hash_text(text: str) -> str:
    """Return a hash that ignores letter case, spacing and punctuation."""
    key = get_text_key(text).encode(errors="surrogatepass")
    return hashlib.blake2b(key, digest_size=_HASH_BYTES).hexdigest()


def hash_texts(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(map(hash_text, texts))


def exclude_trained_texts(records: list[Record], hashes: Set[str]) -> list[Record]:
    """Return the records whose text is not in `hashes`."""
    return [record for record in records if not hashes or hash_text(record.text) not in hashes]


def save_text_hashes(directory: str | Path, hashes: Set[str]) -> None:
    write_json(Path(directory) / TEXT_HASHES_FILE, sorted(hashes))


def load_text_hashes(model_directory: str | Path) -> frozenset[str]:
    """Return the hashes of all texts that a model, its starting models and teachers trained on.

    The result is empty if `model_directory` has no such information, as for a Hub id.
    """
    if not model_directory:
        return frozenset()
    return _load_hashes(Path(model_directory), frozenset())


def _load_hashes(directory: Path, visited: frozenset[Path]) -> frozenset[str]:
    path = directory / TEXT_HASHES_FILE
    if path.is_file():
        hashes = read_json(path)
        if not (isinstance(hashes, list) and all(isinstance(item, str) for item in hashes)):
            raise AbsaError(f"{path} is not a list of hashes; restore it from a copy")
        return frozenset(hashes)
    texts = []
    if (directory / RETRIEVAL_FILE).is_file():
        texts = read_json(directory / RETRIEVAL_FILE).get("texts", [])
    is_run = all((directory / name).is_file() for name in ("recipe.json", "metrics.json"))
    if not is_run or directory.resolve() in visited:
        return hash_texts(texts)
    return hash_texts(texts) | _reconstruct_hashes(directory.resolve(), visited)


def _reconstruct_hashes(directory: Path, visited: frozenset[Path]) -> frozenset[str]:
    """Return the hashes for a run of version 0.2 or earlier, from the data in its recipe."""
    recipe, metrics = read_json(directory / "recipe.json"), read_json(directory / "metrics.json")
    hashes = hash_texts(record.text for record in _read_training_records(directory, recipe))
    predictions = directory / "validation_predictions.jsonl"
    lines = predictions.read_bytes().splitlines() if predictions.is_file() else []
    validation = hash_texts(json.loads(line)["text"] for line in lines)
    if not recipe.get("validation_file"):
        # A refitted model, or an ensemble over folds, was trained on the hold-out too.
        is_trained_on = metrics.get("validation", {}).get("is_stand_in")
        hashes = hashes | validation if is_trained_on else hashes - validation
    for name in filter(None, (recipe.get("model_name_or_path"), recipe.get("teacher"))):
        # In those versions, "general" could be a local directory or the packaged model.
        for path in {_resolve_path(name, directory, recipe), _PACKAGED_MODELS / name}:
            hashes |= _load_hashes(path, visited | {directory})
    return hashes


def _read_training_records(directory: Path, recipe: dict[str, Any]) -> list[Record]:
    keys = recipe.keys() & {field.name for field in fields(ReadOptions)}
    options = ReadOptions(**{key: recipe[key] for key in keys})
    records = []
    for name in as_list(recipe.get("train_file") or recipe.get("dataset_name")):
        path = _resolve_path(name, directory, recipe)
        try:
            if not (is_named_dataset(name) or path.is_file() or path.is_dir()):
                raise AbsaError("no such file")
            source = open_source(name if is_named_dataset(name) else path, options, "train")
            records += read_corpus(source, options, need_labels=False).records
        except AbsaError as error:
            logger.warning(
                "%s has no %s, and its training data %r cannot be read (%s). "
                "Scores on texts from that data will be too high.",
                *(directory.name, TEXT_HASHES_FILE, name, error),
            )
    if count := recipe.get("max_train_texts"):
        return sample_by_hash(records, count, salt=str(recipe["seed"]))[1]
    return records


def _resolve_path(name: str, directory: Path, recipe: dict[str, Any]) -> Path:
    """Resolve a recipe's path against the run's working directory, which `output_dir` implies."""
    depth = len(Path(recipe.get("output_dir") or ".").parts)
    roots = [*directory.parents[depth - 1 : depth], Path()]
    paths = [root / Path(name).expanduser() for root in roots]
    return next(filter(Path.exists, paths), paths[-1])
