"""Reading, validating and migrating a model directory, and saving the code beside the weights."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, NoReturn

from torch import nn
from transformers.utils import cached_file

from .context_selection import Context
from .errors import AbsaError, quote

DOWNLOAD_HINT = "copy or download the whole model again"
_HUB_KEYS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
_RELATIVE_IMPORT = re.compile(rb"^\s*from \.(\w+) import", re.MULTILINE)
_MIN_CONTEXT_TEXTS = 20


def get_hub_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `from_pretrained` that locate a model's files."""
    return {key: arguments[key] for key in _HUB_KEYS if key in arguments}


def get_model_file(model: str | os.PathLike, name: str, arguments: dict[str, Any]) -> Path:
    """Return the local path of the file `name` of a model in a directory or on the Hub."""
    hub_arguments = get_hub_arguments(arguments)
    path = cached_file(model, name, _raise_exceptions_for_missing_entries=False, **hub_arguments)
    if path is None:
        raise AbsaError(f"the model directory {model} lacks {name}; {DOWNLOAD_HINT}")
    return Path(path)


def read_model_json(
    model: str | os.PathLike, name: str, arguments: dict[str, Any], keys: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Read the JSON file `name` of a model, which must contain `keys`."""
    path = get_model_file(model, name, arguments)
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise AbsaError(f"{name} in {model} is damaged ({error}); {DOWNLOAD_HINT}") from None
    if not isinstance(content, dict) or not content.keys() >= set(keys):
        raise AbsaError(
            f"{name} in {model} is damaged or belongs to another kind of model: it needs the keys "
            f"{', '.join(keys)}; {DOWNLOAD_HINT}"
        )
    return content


def migrate_processor_config(
    model: str | os.PathLike, saved: dict[str, Any], arguments: dict[str, Any]
) -> dict[str, Any]:
    """Return the processor attributes that a model in format 1 did not save.

    That is the only migration: its config.json lacks only keys that have defaults.
    """
    attributes: dict[str, Any] = {}
    if "labels" not in saved:
        config = read_model_json(model, "config.json", arguments, ("encoder_config",))
        id2label = config.get("id2label", {})
        attributes["labels"] = [id2label[str(index)] for index in range(len(id2label))]
        attributes["tasks"] = (
            ["polarity", "terms"] if config.get("extract_aspects") else ["polarity"]
        )
    validation_path = Path(model, "validation_predictions.jsonl")
    if "context" not in saved and validation_path.is_file():
        with validation_path.open(encoding="utf-8") as file:
            texts = [row["text"] for row in map(json.loads, file) if row["aspects"]]
        if len(texts) >= _MIN_CONTEXT_TEXTS:
            attributes["context"] = Context.measure(texts)
    return attributes


def validate_weights(model: str | os.PathLike, report: dict[str, Any], encoder: nn.Module) -> None:
    """Raise for a loading `report` that transformers would only log, filling in random weights."""
    if any(".lora_" in name for name in report["unexpected_keys"]):
        raise AbsaError(f"{model} is a checkpoint with unmerged adapters; load the saved model")
    norms = ((name, m.weight) for name, m in encoder.named_modules() if isinstance(m, nn.LayerNorm))
    problems = {
        "lack": report["missing_keys"],
        "have the unexpected key": report["unexpected_keys"],
        "have another shape than config.json gives for": [k for k, *_ in report["mismatched_keys"]],
        # An interrupted download leaves its preallocated space zeroed.
        "are all zero for": [
            name for name, weight in norms if not (weight.is_meta or weight.any())
        ],
    }
    for problem, names in problems.items():
        if names:
            summary = quote(min(names)) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            raise AbsaError(f"the weights in {model} {problem} {summary}; {DOWNLOAD_HINT}")


def list_code_files() -> list[Path]:
    """List the files that run a model where absa_hf is not installed."""
    return sorted(path for path in Path(__file__).parent.glob("*.py") if path.stem != "__init__")


def copy_code(directory: str | os.PathLike) -> None:
    """Copy the code files into `directory`, and delete the modules of an earlier save."""
    # Those are found by their imports, so that a user's files stay whatever their names.
    pending = [Path(directory, path.name) for path in list_code_files() if "_absa" in path.name]
    while pending:
        if (path := pending.pop()).is_file():
            names = _RELATIVE_IMPORT.findall(path.read_bytes())
            pending += [path.with_name(f"{name.decode()}.py") for name in names]
            path.unlink()
    for path in list_code_files():
        shutil.copyfile(path, Path(directory, path.name))


def reject_partial_push(*args: Any, **kwargs: Any) -> NoReturn:
    """Replace the stock `push_to_hub`, which would publish an incomplete model."""
    raise AbsaError(
        "without absa_hf, a pipeline cannot be pushed; call push_to_hub on its model and processor"
    )
