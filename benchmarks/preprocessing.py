"""Time and memory for all that comes before the first training step, with retrieval on."""

from pathlib import Path
from tempfile import TemporaryDirectory

from common import TINY_ENCODER, measure_process, write_reviews

PREPARE = """
import sys, absa_hf
from absa_hf.data.options import DataOptions
from absa_hf.data.run_data import load_splits

file, encoder, directory = sys.argv[1:]
splits = load_splits(DataOptions(train_file=file, validation_fraction=0), seed=0)
splits.compute_fingerprint()
model, processor = absa_hf.create_model(encoder, splits.labels, retrieval=True)
args = absa_hf.AbsaTrainingArguments(directory)
absa_hf.AbsaTrainer(model, args, splits.corpora["train"], None, processor).get_train_dataloader()
"""

print("| Texts | Seconds | Core-seconds | Peak memory |\n|---|---|---|---|")
for count in (10_000, 100_000):
    with TemporaryDirectory() as directory:
        file = Path(directory) / "reviews.jsonl"
        write_reviews(file, count, length=3)
        seconds, core_seconds, peak = measure_process("-c", PREPARE, file, TINY_ENCODER, directory)
    print(f"| {count:,} | {seconds:.0f} | {core_seconds:.0f} | {peak:.2f} GB |", flush=True)
