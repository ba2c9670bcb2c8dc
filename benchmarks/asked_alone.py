"""Count the test labels of a finished run that change when each aspect is classified separately."""

import argparse
from pathlib import Path

import torch

from absa_hf.evaluation.prediction_files import read_saved_predictions
from absa_hf.inference.loading import load_predictor

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    directory = parser.parse_args().run
    records = read_saved_predictions(directory, "test")
    together = [
        record.with_aspects([aspect]) for record in records for aspect in record.aspects_or_empty
    ]
    separate = load_predictor(str(directory), torch.device("cpu"), "float32").predict(together)
    changed = sum(
        first.aspects_or_empty[0].label != second.aspects_or_empty[0].label
        for first, second in zip(together, separate, strict=True)
    )
    print(f"{changed} of {len(together):,} labels change ({changed / len(together):.2%})")
