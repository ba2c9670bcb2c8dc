"""How many randomly flipped labels `absa audit` has within twice their number of suspects.

    python benchmarks/audit_recall.py semeval14-laptop 1    # data set, draw

A finished run is not repeated, only printed. Choose settings on the train split, and pass
--split test at the end. The starting model must not have been trained on those texts.
"""

import argparse
import json
import random
import time
from pathlib import Path
from typing import Any

from common import keep_terms_only

import absa_hf
from absa_hf.labelling.defaults import DEFAULT_EPOCHS, DEFAULT_FOLDS
from absa_hf.utils.atomic_io import read_json, write_json


def flip_labels(records: list[dict[str, Any]], fraction: float, generator: random.Random) -> set:
    """Flip the labels of a fraction of the aspects, and return their (text, start) pairs."""
    aspects = [(record["text"], aspect) for record in records for aspect in record["aspects"]]
    labels = sorted({aspect["label"] for _, aspect in aspects})
    flipped = generator.sample(aspects, max(1, round(fraction * len(aspects))))
    for _, aspect in flipped:
        aspect["label"] = generator.choice([item for item in labels if item != aspect["label"]])
    return {(text, aspect["start"]) for text, aspect in flipped}


def measure_recall(args: argparse.Namespace) -> dict[str, Any]:
    generator = random.Random(args.draw)
    by_text = {r["text"]: keep_terms_only(r) for r in absa_hf.load_records(args.data, args.split)}
    records = generator.sample(
        [record for record in by_text.values() if record["aspects"]], args.texts
    )
    flipped = flip_labels(records, args.share, generator)
    started, cpu_started = time.monotonic(), time.process_time()
    audited = absa_hf.audit(records, args.model, args.folds, args.epochs)
    suspects = [(record["text"], item) for record in audited for item in record["suspects"]]
    suspects.sort(key=lambda pair: -pair[1]["suspicion"])
    texts = {text for text, _ in flipped}

    def compute_recall(count: int) -> float:
        detected = {
            (t, item["given"]["start"]) for t, item in suspects[:count] if item["kind"] == "label"
        }
        return round(len(flipped & detected) / len(flipped), 4)

    first_texts = {record["text"] for record in audited[: 2 * len(texts)]}
    return {
        "flipped": len(flipped),
        "recall": compute_recall(2 * len(flipped)),
        "recall_in_all_suspects": compute_recall(len(suspects)),
        "recall_by_text": round(len(texts & first_texts) / len(texts), 4),
        "seconds": round(time.monotonic() - started),
        "core_seconds": round(time.process_time() - cpu_started),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("draw", type=int)
    parser.add_argument("--split", default="train")
    parser.add_argument("--texts", type=int, default=200)
    parser.add_argument("--share", type=float, default=0.1, help="of the labels, to flip")
    parser.add_argument("--folds", type=int, default=DEFAULT_FOLDS)
    parser.add_argument("--epochs", type=float, default=DEFAULT_EPOCHS)
    parser.add_argument("--model", default="general")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "labelling/audit")
    arguments = parser.parse_args()
    settings = {key: value for key, value in vars(arguments).items() if key != "results"}
    file = arguments.results / (
        "-".join(Path(str(value)).name for value in settings.values()) + ".json"
    )
    if not file.exists():
        write_json(file, settings | measure_recall(arguments))
    print(json.dumps(read_json(file)))
