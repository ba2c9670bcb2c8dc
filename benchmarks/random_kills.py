"""SIGKILL runs at random moments, repeat them to the end, and compare with an uninterrupted one."""

import logging
import multiprocessing
import random
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from common import TINY_ENCODER

# Imported before forking, so that kills land in the work and not in start-up.
from absa_hf import train
from absa_hf.cli.runtime_setup import hide_loading_bars

KILLS = 30
COMPARED = ("model.safetensors", "config.json", "metrics.json", "test_predictions.jsonl")
RECIPE = {
    "model_name_or_path": TINY_ENCODER,
    "dataset_name": "sample",
    "max_train_texts": 80,
    "retrieval": True,
    "fgm_epsilon": 0.02,
    "learning_rate": 2e-3,
    "num_train_epochs": 20,
    "eval_steps": 2,
    "metric_for_best_model": "loss",
    "early_stopping_patience": 6,
    "use_cpu": True,
}


def is_killed(directory: Path, after: float | None) -> bool:
    changes = {"output_dir": directory}
    process = multiprocessing.get_context("fork").Process(
        target=train, args=[RECIPE], kwargs=changes
    )
    process.start()
    process.join(after)
    process.kill()
    process.join()
    if process.exitcode not in (0, -9):
        raise SystemExit(f"the run in {directory} failed")
    return process.exitcode != 0


def describe_kill_phase(directory: Path) -> str:
    checkpoints = list(directory.glob("checkpoints/checkpoint-*"))
    if (directory / "checkpoints" / "final").exists() or (directory / "metrics.json").exists():
        return "while publishing"
    if any(not (checkpoint / "trainer_state.json").exists() for checkpoint in checkpoints):
        return "in mid-save"
    return "between saves" if checkpoints else "before the first save"


hide_loading_bars()
logging.disable(logging.WARNING)
generator = random.Random(0)
phases: Counter[str] = Counter()
with TemporaryDirectory() as name:
    uninterrupted, started = Path(name) / "uninterrupted", time.monotonic()
    is_killed(uninterrupted, None)
    duration, runs = time.monotonic() - started, 0
    while phases.total() < KILLS:
        runs += 1
        directory = Path(name) / str(runs)
        while is_killed(directory, generator.uniform(0, 0.6 * duration)):
            phases[describe_kill_phase(directory)] += 1
        for file in COMPARED:
            if (directory / file).read_bytes() != (uninterrupted / file).read_bytes():
                raise SystemExit(f"{file} of run {runs} differs from the reference")
print(f"{phases.total()} kills over {runs} runs, all identical to the reference: {dict(phases)}")
