"""A general model's scores on domains that it never saw.

    python benchmarks/general.py general --hotels ../m-absa-hotel
    python benchmarks/general.py general-multilingual --hotels ../m-absa-hotel --only hotel

The hotels are a directory of M-ABSA's, with dev.txt and test.txt for each language. Choose settings
on the default split, and pass --split test at the end.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import keep_terms_only

import absa_hf
from absa_hf.utils.metric_names import format_metric

Records = list[dict[str, Any]]
UNSEEN_DOMAINS = ("book", "grocery", "pet", "toy")
LAPTOP_VALIDATION = 1_000
METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro-F1", "end_to_end_f1": "End-to-end F1"}


def iter_unseen_sets(split: str, hotels: Path | None) -> Iterator[tuple[str, Records]]:
    if split == "test":
        yield "laptop", absa_hf.load_records("semeval14-laptop", "test")
    else:
        train = absa_hf.load_records("semeval14-laptop", "train")
        yield "laptop", random.Random(0).sample(train, LAPTOP_VALIDATION)
    products = absa_hf.load_records("dmaste", split)
    for domain in UNSEEN_DOMAINS:
        yield f"dmaste-{domain}", [keep_terms_only(r) for r in products if r["domain"] == domain]
    for directory in sorted(hotels.iterdir()) if hotels else ():
        file = directory / ("test.txt" if split == "test" else "dev.txt")
        # Its other texts have implicit aspects only, or were not labelled.
        records = map(keep_terms_only, absa_hf.load_records(file))
        yield f"hotel-{directory.name}", [record for record in records if record["aspects"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    parser.add_argument("--hotels", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="how the sets' names begin")
    args = parser.parse_args()
    print(f"| Data | Aspects | {' | '.join(METRICS.values())} |\n" + "|---" * 5 + "|")
    for name, records in iter_unseen_sets(args.split, args.hotels):
        if name.startswith(tuple(args.only)):
            metrics = absa_hf.evaluate(args.model, records)
            count = sum(len(record["aspects"]) for record in records)
            cells = " | ".join(format_metric(metrics, key) for key in METRICS)
            print(f"| {name} | {count:,} | {cells} |", flush=True)
