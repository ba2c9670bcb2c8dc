"""A run's `output_dir`: its lock, and the atomic publication of its model.

`run.json` reserves the directory for one recipe and data set. `metrics.json` is written last, and
marks the run as finished. Until then all work is under `checkpoints/`.
"""

import gc
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from accelerate import PartialState

from ..core.errors import AbsaError
from ..inference.distributed import wait_for_all_processes
from ..utils.atomic_io import PARTIAL_SUFFIX, wrap_save_errors, write_json
from ..utils.locking import acquire_lock
from .run_manifest import DIRECTORY_HINT, MANIFEST_FILE, RunManifest

METRICS_FILE = "metrics.json"
_LAST_FILES = ["config.json", METRICS_FILE]


class RunDirectory:
    def __init__(self, path: Path, manifest: RunManifest, recipe: dict[str, Any]) -> None:
        self.path = path
        self.checkpoints = path / "checkpoints"
        self._manifest, self._recipe = manifest, recipe
        self._lock: ExitStack | None = None

    @property
    def is_finished(self) -> bool:
        return (self.path / METRICS_FILE).exists()

    def check(self) -> None:
        """Reject a directory that contains anything but this run."""
        if stored := RunManifest.load(self.path):
            if difference := stored.describe_difference(self._manifest, self.is_finished):
                raise AbsaError(f"{self.path} holds a run with {difference}; {DIRECTORY_HINT}")
        elif self.path.exists() and (self.path.is_file() or self._has_other_files()):
            raise AbsaError(f"output_dir {self.path} exists and is not empty; {DIRECTORY_HINT}")

    def acquire(self) -> None:
        """Lock the directory until `release`, and write its manifest. Every rank calls this."""
        if PartialState().is_main_process and self._lock is None:
            self._lock = ExitStack()
            with wrap_save_errors(self.path):
                message = f"another process is training in {self.path}"
                self._lock.enter_context(acquire_lock(self.checkpoints / "lock", message))
                self.check()
                manifest = RunManifest.load(self.path) or self._manifest
                manifest = replace(manifest, resolved=self._manifest.resolved)
                write_json(self.path / MANIFEST_FILE, asdict(manifest))
                write_json(self.path / "recipe.json", self._recipe)
        wait_for_all_processes()

    def release(self) -> None:
        if self._lock is not None:
            self._lock.close()
        self._lock = None

    @contextmanager
    def publish(self) -> Iterator[Path]:
        """Yield a staging directory, then move its files into `path`, the success markers last."""
        staging = self.checkpoints / "final"
        with wrap_save_errors(self.path):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(exist_ok=True)
            write_json(staging / "recipe.json", self._recipe)
            yield staging
            names = [path.name for path in staging.iterdir() if path.name not in _LAST_FILES]
            for name in names + _LAST_FILES:
                (staging / name).replace(self.path / name)

    def remove_checkpoints(self) -> None:
        """Delete what only an unfinished run needs. On Windows this must follow `release`."""
        if self.checkpoints.exists():
            gc.collect()  # Windows cannot delete the weights of a model that is still mapped.
        move_tracker_logs(self.checkpoints, self.path)
        for name in (MANIFEST_FILE, "recipe.json"):
            for path in self.path.glob(f"{name}.*{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)

    def _has_other_files(self) -> bool:
        expected = (self.checkpoints, self.checkpoints / "lock")
        # A trainer creates its empty directories before the manifest is written.
        paths = (*self.path.iterdir(), *filter(Path.is_file, self.checkpoints.rglob("*")))
        partial_manifest = f"{MANIFEST_FILE}.*{PARTIAL_SUFFIX}"
        return any(path not in expected and not path.match(partial_manifest) for path in paths)


def move_tracker_logs(checkpoints: Path, destination: Path) -> None:
    """Delete a checkpoint directory, after copying what trackers wrote there to `destination`."""
    for path in checkpoints.glob("*"):
        if path.name in ("final", "lock") or path.name.startswith("checkpoint-"):
            continue
        if path.is_dir():
            shutil.copytree(path, destination / path.name, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, destination / path.name)
    shutil.rmtree(checkpoints, ignore_errors=True)
