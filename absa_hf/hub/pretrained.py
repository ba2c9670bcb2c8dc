"""The packaged models. Each adapter is merged into its encoder once, and the result is cached."""

import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from huggingface_hub import cached_assets_path
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from ..core.errors import AbsaError
from ..core.language_detection import supports_language
from ..core.tokenization import TextEncoder
from ..utils.atomic_io import wrap_save_errors, write_atomically
from .adapter import merge_adapter
from .download import load_pretrained

logger = logging.getLogger(__name__)


class Encoder(NamedTuple):
    """A pretrained encoder on the Hub, at a pinned revision."""

    name: str
    revision: str

    def load_weights(self) -> dict[str, Tensor]:
        verbosity = transformers_logging.get_verbosity()
        # transformers would report the masked-LM head, which is omitted on purpose, as unexpected.
        transformers_logging.set_verbosity_error()
        try:
            return dict(self._load(AutoModel, add_pooling_layer=False).state_dict())
        finally:
            transformers_logging.set_verbosity(verbosity)

    def load_tokenizer(self) -> Any:
        tokenizer = self._load(AutoTokenizer)
        # Offline, transformers builds an empty tokenizer if only config.json is cached.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise AbsaError(f"the tokenizer of {self.name} did not download from the Hub")
        return tokenizer

    def _load(self, loader: Any, **options: Any) -> Any:
        try:
            return load_pretrained(loader, self.name, revision=self.revision, **options)
        except Exception as error:  # The Hub client, its HTTP library and Xet share no base class.
            reason = str(error).strip().partition("\n")[0]
            raise AbsaError(
                f"the encoder {self.name} is needed once from the Hugging Face Hub, and did not "
                f"download: {reason}"
            ) from error


GENERAL, MULTILINGUAL = "general", "general-multilingual"
# Runs that version 0.2 started from its `general` need these weights to resume.
GENERAL_0_2 = "general-0.2"
ENCODERS = {
    GENERAL: Encoder(
        "sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130"
    ),
    GENERAL_0_2: Encoder("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    MULTILINGUAL: Encoder(
        "FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089"
    ),
}
PACKAGED = Path(__file__).parent.parent / "pretrained"
ADAPTER_FILE = "adapter.safetensors"


def select_general_model(texts: Sequence[str]) -> str:
    """Return the English model's name if it supports nearly all `texts`, else the multilingual."""
    is_english = supports_language(TextEncoder(ENCODERS[GENERAL].load_tokenizer()), texts)
    return GENERAL if is_english else MULTILINGUAL


def is_general(name: str | Path) -> bool:
    """Return whether `name` is a packaged model. "./general" and `Path` objects are directories."""
    return name in ENCODERS


def resolve_model_path(model: str | Path) -> str:
    """Return the directory of a packaged model, merging it if needed, or else `model`'s path."""
    name = os.path.expanduser(model)  # noqa: PTH111 - `Path` would alter a Hub id on Windows.
    if not is_general(model):
        return f".{os.sep}{name}" if is_general(name) else name  # `Path` drops a leading "./".
    files = sorted(path for path in (PACKAGED / name).iterdir() if path.is_file())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    directory = cached_assets_path("absa_hf", name, "merged") / version
    if not directory.exists():
        with FileLock(directory.with_suffix(".lock")):
            if not directory.exists():
                _build_merged_model(name, files, directory)
    return str(directory)


def _build_merged_model(name: str, files: list[Path], directory: Path) -> None:
    encoder = ENCODERS[name]
    logger.info("Setting up %s on %s. This happens once.", name, encoder.name)
    tokenizer = encoder.load_tokenizer()
    weights = merge_adapter(load_file(PACKAGED / name / ADAPTER_FILE), encoder.load_weights())
    with wrap_save_errors(directory), write_atomically(directory) as temporary_directory:
        tokenizer.save_pretrained(temporary_directory)
        save_file(weights, temporary_directory / "model.safetensors", {"format": "pt"})
        for path in files:
            if path.name != ADAPTER_FILE:
                shutil.copyfile(path, temporary_directory / path.name)
