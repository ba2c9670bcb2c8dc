"""Committing a model's files to the Hub, under the privacy rules of every entry point."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import (
    CommitInfo,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    ModelCard,
    ModelCardData,
    get_token,
)
from huggingface_hub.utils import validate_repo_id

from .errors import AbsaError
from .retrieval import RETRIEVAL_FILE

logger = logging.getLogger(__name__)

# The oldest releases on which a pushed model has been run without the package.
MIN_REMOTE_CODE_VERSIONS = {"transformers": "5.15", "torch": "2.11"}
# The Inference Endpoints image has torchvision and torchaudio builds for an older torch, and
# transformers imports them. Upgrading torch alone would make that import fail.
_REQUIREMENTS = MIN_REMOTE_CODE_VERSIONS | {"torchvision": "0.26", "torchaudio": "2.11"}

CARD_FILE = "README.md"
CARD_METADATA: dict[str, Any] = {
    "pipeline_tag": "other",  # No built-in pipeline can load the model.
    "library_name": "transformers",
    "tags": ["absa", "aspect-based-sentiment-analysis", "absa_hf"],
}
_SHORT_CARD = """# {title}

An aspect-based sentiment analysis model, trained with absa_hf.

```python
from transformers import pipeline

absa = pipeline("absa", model="{repo_id}", trust_remote_code=True)
print(absa({{"text": "Great pizza, rude staff.", "aspects": ["pizza", "staff"]}}))
```
"""
_CHECKSUM_PREFIX = "\n<!-- absa_hf checksum: "
# The files that a full card is rendered from, each with a key that other models' files lack.
_CARD_SOURCES = {"config.json": "encoder_config", "processor_config.json": "layout"}
_WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_PUSH_KEYS = (
    *("commit_message", "commit_description", "private", "token", "revision", "create_pr"),
    *("tags", "share_training_texts"),
)

# Maps a model directory and a repo id to a full card. Only the installed package sets it.
card_renderer: Callable[[Path, str], str] | None = None


class HubRepo:
    """A revision of a model repo. Both are created if they do not exist."""

    def __init__(
        self, repo_id: str, private: bool | None, token: bool | str | None, revision: str | None
    ) -> None:
        self._api, self._revision = HfApi(token=token), revision
        self.url = self._api.create_repo(repo_id, private=private is not False, exist_ok=True)
        self.id = self.url.repo_id
        # `create_repo` does not change the visibility of an existing repo.
        is_private = self._api.model_info(self.id).private
        if private is not False and not is_private:
            raise _create_public_repo_error(self.id)
        if private is False and is_private:
            logger.warning("%s remains private; change its visibility in its settings.", self.id)
        if revision and not revision.startswith("refs/pr/"):
            self._api.create_branch(self.id, branch=revision, exist_ok=True)
        self._file_names = self._api.list_repo_files(self.id, revision=revision)

    def read_text(self, name: str) -> str:
        """Return the content of the file `name`, or "" if the repo lacks it."""
        if name not in self._file_names:
            return ""
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            path = self._api.hf_hub_download(
                self.id, name, revision=self._revision, local_dir=directory
            )
            return Path(path).read_text(encoding="utf-8")

    def commit(self, files: Mapping[str, Path | bytes], **options: Any) -> CommitInfo:
        """Upload `files` and `requirements.txt`, and delete the files that they supersede."""
        requirements = "".join(f"{name}>={version}\n" for name, version in _REQUIREMENTS.items())
        files = {**files, "requirements.txt": requirements.encode()}
        has_weights = any(map(_WEIGHTS_FILE.fullmatch, files))
        stale_names = [
            name
            for name in self._file_names
            if name not in files
            and (
                (has_weights and _WEIGHTS_FILE.fullmatch(name))
                or (name == RETRIEVAL_FILE and "processor_config.json" in files)
            )
        ]
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, content) for name, content in files.items()),
            *map(CommitOperationDelete, stale_names),
        ]
        commit = self._api.create_commit(self.id, operations, revision=self._revision, **options)
        if RETRIEVAL_FILE in stale_names:
            logger.warning(
                "%s was deleted, but its training texts remain in the repo's history. To erase the "
                "history, run huggingface_hub.super_squash_history(%r, branch=%r).",
                *(RETRIEVAL_FILE, self.id, self._revision or "main"),
            )
        return commit


def check_push(
    repo_id: str,
    has_index: bool,
    share_training_texts: bool,
    token: bool | str | None,
    private: bool | None,
) -> None:
    """Raise `AbsaError` if a push lacks consent, a valid `repo_id`, a login or a private repo."""
    if has_index and not share_training_texts:
        raise AbsaError(
            "a retrieval model contains its training texts; to upload them, set "
            "share_training_texts"
        )
    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise AbsaError(f"bad Hub model id {repo_id!r}: {error}") from None
    if not (token or get_token()):
        raise AbsaError("pushing needs a Hub login; run hf auth login, or set HF_TOKEN")
    api = HfApi(token=token)
    try:
        account = api.whoami()
    except Exception as error:
        raise AbsaError(f"could not log in to the Hub ({error}); try hf auth login") from error
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise AbsaError("the Hub token has the role 'read'; log in with a token that may write")
    full_id = repo_id if "/" in repo_id else f"{account['name']}/{repo_id}"
    try:
        is_public = api.model_info(full_id).private is False
    except Exception:  # The repo may not exist yet, and `HubRepo` checks again.
        return
    if is_public and private is not False:
        raise _create_public_repo_error(full_id)


def push_component(
    component: Any,
    repo_id: str,
    *,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: bool | str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    max_shard_size: int | str = "50GB",
    tags: str | list[str] | None = None,
    share_training_texts: bool = False,
    save_options: dict[str, Any] | None = None,
) -> CommitInfo:
    """Upload this model or processor, with a card. A repo loads once it has both.

    The other arguments are those of `push_to_hub` in transformers.

    Args:
        repo_id: The repo, such as "my-org/my-model". It is created if it does not exist.
        private: Only False allows a public repo, whether it is new or exists.
        share_training_texts: Consent to upload the training texts that a processor with
            retrieval contains.
        save_options: Further arguments of `save_pretrained`.
    """
    has_index = getattr(component, "retrieval", False)
    check_push(repo_id, has_index, share_training_texts, token, private)
    tags = [tags] if isinstance(tags, str) else tags or []
    tags = [*(getattr(component, "model_tags", None) or ()), *tags]
    # A new directory has none of the user's files, such as predictions or text hashes.
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory_name:
        directory = Path(directory_name)
        options = {"max_shard_size": max_shard_size} | (save_options or {})
        component.save_pretrained(directory_name, **options)
        paths = filter(Path.is_file, directory.rglob("*"))
        files = {path.relative_to(directory).as_posix(): path for path in paths}
        repo = HubRepo(repo_id, private, token, revision)
        default_message = "Upload model" if "config.json" in files else "Upload processor"
        return repo.commit(
            {**files, CARD_FILE: _update_card(repo, directory, tags).encode()},
            commit_message=commit_message or default_message,
            commit_description=commit_description,
            create_pr=create_pr,
        )


def save_and_push(component: Any, save_directory: str | os.PathLike, **kwargs: Any) -> Any:
    """Run `save_pretrained(push_to_hub=True)`. `repo_id` defaults to the directory's name."""
    repo_id = kwargs.pop("repo_id", None) or Path(save_directory).resolve().name
    options = {key: kwargs.pop(key) for key in _PUSH_KEYS if key in kwargs}
    saved_files = component.save_pretrained(save_directory, **kwargs)
    if kwargs.get("is_main_process", True):
        push_component(component, repo_id, save_options=kwargs, **options)
    return saved_files


def append_checksum(card: str) -> str:
    """Return `card` with a comment by which a later push detects edits."""
    return f"{card}{_CHECKSUM_PREFIX}{hashlib.sha256(card.encode()).hexdigest()[:16]} -->\n"


def _update_card(repo: HubRepo, directory: Path, tags: list[str]) -> str:
    """Return the repo's card with `tags` added. It is regenerated unless a user edited it."""
    old_text = repo.read_text(CARD_FILE)
    is_edited = old_text not in ("", append_checksum(old_text.rpartition(_CHECKSUM_PREFIX)[0]))
    if is_edited and not tags:
        return old_text
    card = ModelCard(old_text if is_edited else _render_card(repo, directory))
    old_tags = ModelCard(old_text).data.get("tags") if old_text else None
    all_tags = [*(card.data.get("tags") or ()), *(old_tags or ()), *tags]
    card.data["tags"] = list(dict.fromkeys(all_tags))
    return str(card) if is_edited else append_checksum(str(card))


def _render_card(repo: HubRepo, directory: Path) -> str:
    """Return the full card if `directory` and `repo` have its sources, and else a short one."""
    sources = {
        name: repo.read_text(name) for name in _CARD_SOURCES if not (directory / name).exists()
    }
    if card_renderer and all(f'"{_CARD_SOURCES[name]}"' in text for name, text in sources.items()):
        for name, text in sources.items():
            (directory / name).write_text(text, encoding="utf-8")
        return card_renderer(directory, repo.id)
    text = _SHORT_CARD.format(title=repo.id.rpartition("/")[2], repo_id=repo.id)
    return f"---\n{ModelCardData(**CARD_METADATA).to_yaml()}\n---\n\n{text}"


def _create_public_repo_error(repo_id: str) -> AbsaError:
    return AbsaError(
        f"{repo_id} is a public repo; to publish the model there pass --public (hub_private_repo "
        "false in a recipe, private=False in Python), or else choose another repo"
    )
