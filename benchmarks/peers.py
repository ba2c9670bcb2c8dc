"""Prediction, latency, training and memory, beside plain transformers and PyABSA.

Every contender runs in a process of its own, with the same encoder, sentences and threads.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from common import print_header, print_row
from huggingface_hub import snapshot_download

from absa_hf import load_records

CONTENDERS = Path(__file__).resolve().parent / "contenders"
ENCODER = "google-bert/bert-base-uncased"
TEXTS = {"train": 64, "test": 100}
COLUMNS = {
    "predict": "Polarity",
    "find": "End to end",
    "train": "Training",
    "latency": "One text, ms",
    "memory": "Peak GB",
}


def prepare_inputs(directory: Path) -> None:
    for split, count in TEXTS.items():
        records = [r for r in load_records("semeval14-restaurant", split) if r["aspects"]]
        lines = [json.dumps({"text": r["text"], "aspects": r["aspects"]}) for r in records[:count]]
        (directory / f"{split}.jsonl").write_text("\n".join(lines))
    # PyABSA lower-cases its input only if the path says "uncased".
    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.txt"]
    (directory / "encoder-uncased").symlink_to(snapshot_download(ENCODER, allow_patterns=files))


def print_peers(directory: Path, pyabsa: str | None, small: str | None) -> None:
    absa_command = [sys.executable, CONTENDERS / "absa.py"]
    commands = {"absa_hf": absa_command, "absa_hf, int8": [*absa_command, "--int8", "trained"]}
    if small:
        commands["absa_hf, `general-small`, int8"] = [
            *absa_command,
            "--int8",
            Path(small).resolve(),
        ]
    commands["transformers, sentence pairs"] = [sys.executable, CONTENDERS / "plain.py"]
    if pyabsa:
        # It contacts remote hosts on import, so it runs without a network.
        commands["PyABSA"] = ["unshare", "-n", pyabsa, CONTENDERS / "peer.py"]
    prepare_inputs(directory)
    print_header("", *COLUMNS.values())
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    for title, command in commands.items():
        subprocess.run(command, cwd=directory, env=environment, stdout=sys.stderr, check=True)
        measurements = json.loads((directory / "measurements.json").read_text())
        print_row(title, *(measurements.get(key, "") for key in COLUMNS))
