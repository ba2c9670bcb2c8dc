"""Uploading a model directory to the Hub."""

import os
import shlex
import subprocess
from pathlib import Path

from ..core.errors import AbsaError
from ..core.publishing import CARD_FILE, HubRepo, append_checksum, check_push
from ..core.retrieval import RETRIEVAL_FILE
from ..core.serialization import list_code_files
from .card import render_model_card
from .loading import load_model
from .pretrained import resolve_model_path

_MODEL_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def push(
    model: str | Path,
    repo_id: str,
    *,
    private: bool | None = None,
    share_training_texts: bool = False,
    token: str | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
) -> str:
    """Upload a model's files and a generated card in one commit, and return the repo's URL.

    Args:
        model: A model directory, or the name of a packaged model.
        repo_id: The repo, such as "my-org/my-model". It is created if it does not exist.
        private: Only False allows a public repo, whether it is new or exists.
        share_training_texts: Consent to upload the training texts that a retrieval model contains.
        token: A Hub token. By default the saved login is used.
        revision: The branch to commit to.
        commit_message: The commit message.

    Example:
        >>> push("general", "my-org/my-model")  # doctest: +SKIP
        'https://huggingface.co/my-org/my-model'
    """
    directory = Path(resolve_model_path(model)).absolute()
    files = _collect_files(directory)
    check_push(repo_id, RETRIEVAL_FILE in files, share_training_texts, token, private)
    try:
        repo = HubRepo(repo_id, private, token, revision)
        files[CARD_FILE] = append_checksum(render_model_card(directory, repo.id)).encode()
        repo.commit(files, commit_message=commit_message or "Upload model")
    except AbsaError:
        raise
    except Exception as error:  # The Hub client, its HTTP library and Xet share no base class.
        command = ["absa", "push", str(directory), repo_id]
        command += ["--public"] * (private is False)
        command += ["--share_training_texts"] * share_training_texts
        command += ["--revision", revision] if revision else []
        command_line = subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
        raise AbsaError(
            f"the upload to {repo_id} failed ({error}); the local model is intact, so retry with: "
            f"{command_line}"
        ) from error
    return str(repo.url)


def _collect_files(directory: Path) -> dict[str, Path | bytes]:
    """Return the files to upload, by name. No other file in `directory` is ever uploaded."""
    if missing := [name for name in _MODEL_FILES if not (directory / name).is_file()]:
        raise AbsaError(f"{directory} is not a model directory: it lacks {', '.join(missing)}")
    _, processor = load_model(directory)  # This rejects a damaged model.
    names = [*_MODEL_FILES, *[RETRIEVAL_FILE] * processor.retrieval]
    files: dict[str, Path | bytes] = {name: directory / name for name in names}
    # A model from an earlier release is uploaded with the current code and processor settings.
    files["processor_config.json"] = processor.to_json_string().encode()
    return files | {path.name: path for path in list_code_files()}
