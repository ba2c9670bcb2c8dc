"""Every GPU check: the tests, training in each precision, and the table of features.

It needs no network, since its encoder has random weights and its texts are the sample's. So its
results say nothing of accuracy. With --rehearse it runs a tiny encoder on any machine.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
import transformers
from accelerate.state import AcceleratorState
from common import generate_reviews, print_header, print_row
from features import print_features

import absa_hf
from absa_hf.utils.atomic_io import read_json

ROOT = Path(__file__).parent.parent
TESTS = [f"tests/training/test_{name}.py" for name in ("precision", "device_waits")]
RATE = "train_samples_per_second"
TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TRAININGS = {
    "float32": {"bf16": False},
    "bf16": {"bf16": True},
    "fp16": {"fp16": True},
    "bf16 with FGM": {"bf16": True, "fgm_epsilon": 0.5},
    "bf16 with LoRA, as an ensemble of 2": {"bf16": True, "lora_rank": 16, "ensemble_size": 2},
}


def save_random_encoder(directory: Path, sizes: dict[str, int]) -> None:
    """Save a BERT of base size, unless `sizes` say otherwise."""
    texts = (record["text"] for record in absa_hf.load_records("sample", "train"))
    tokenizer = transformers.BertTokenizer().train_new_from_iterator(
        texts, 5_000, show_progress=False
    )
    tokenizer.save_pretrained(directory)
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(directory)


def print_training(directory: Path, rate: float) -> str:
    """Train in each way. Return the first model, which trains long enough to find aspects."""
    print_header("Training", "Texts per second", "Test loss")
    for index, (title, keys) in enumerate(TRAININGS.items()):
        if "fp16" in keys and not torch.cuda.is_available():
            continue
        AcceleratorState._reset_state(reset_partial_state=True)  # It keeps the first precision.
        metrics = absa_hf.train(
            keys | {"learning_rate": rate, "eval_strategy": "no", "save_strategy": "no"},
            model_name_or_path=directory / "encoder",
            dataset_name="sample",
            num_train_epochs=2 if index else 20,
            output_dir=directory / f"run-{index}",
        )
        log = read_json(directory / f"run-{index}" / "training_log.json")["steps"]
        [speed] = (entry[RATE] for entry in log if RATE in entry)
        print_row(title, speed, metrics["test"]["loss"])
    AcceleratorState._reset_state(reset_partial_state=True)
    return str(directory / "run-0")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true")
    is_rehearsal, started = parser.parse_args().rehearse, time.monotonic()
    if not (is_rehearsal or torch.cuda.is_available()):
        sys.exit("there is no GPU here; --rehearse tries this script without one")
    print("A rehearsal" if is_rehearsal else torch.cuda.get_device_name())
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-n0", *TESTS], cwd=ROOT)
    count = 64 if is_rehearsal else 4_096
    with TemporaryDirectory() as name:
        save_random_encoder(Path(name) / "encoder", TINY if is_rehearsal else {})
        model = print_training(Path(name), rate=5e-3 if is_rehearsal else 1e-4)
        print_features(
            model,
            list(generate_reviews(count, 3)),
            list(generate_reviews(count // 4, 10)),
            Path(name),
        )
    print(f"\nThat took {time.monotonic() - started:.0f} s.")
    sys.exit(tests.returncode)
