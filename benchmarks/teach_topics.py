"""The gain from correcting a sheet of topics, with gold labels in place of the person.

DIRECTORY is as for named_topics.py. Each draw selects from a random half of a set, and scores the
model before and after training on the other half, which selection has not made easier.

python benchmarks/teach_topics.py DIRECTORY --model general
"""

import argparse
import csv
import random
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from common import print_header, print_row
from named_topics import TopicSet, read_sets, score_model

import absa_hf
from absa_hf.core.records import Record
from absa_hf.core.segmentation import get_text_key

METRIC = "topic_sentiment_f1"


def correct_sheet(path: Path, records: list[Record]) -> None:
    """Replace each text's rows by checked ones with its gold topics."""
    aspects = {get_text_key(record.text): record.aspects_or_empty for record in records}
    with path.open(encoding="utf-8-sig", newline="") as file:
        blank_rows = [row for row in csv.DictReader(file) if not row["topic"]]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(blank_rows[0]))
        writer.writeheader()
        for row in blank_rows:
            writer.writerow(row | {"checked": "yes"})
            for aspect in aspects[get_text_key(row["text"])]:
                writer.writerow(row | {"topic": aspect.category, "label": aspect.gold})


def run_draw(data: TopicSet, seed: int, args: argparse.Namespace) -> tuple[float, float, float]:
    """Return the F1 before and after training, and the core-seconds of training."""
    records = list({get_text_key(record.text): record for record in data.records}.values())
    random.Random(seed).shuffle(records)
    pool, test = records[::2], data._replace(records=records[1::2])
    with TemporaryDirectory() as directory:
        sheet, model = Path(directory, "labels.csv"), Path(directory, "model")
        texts = [record.text for record in pool]
        absa_hf.suggest(texts, args.count, args.model, output=sheet, topics=data.topics)
        correct_sheet(sheet, pool)
        started = time.process_time()
        absa_hf.train(
            model_name_or_path=args.model,
            train_file=sheet,
            output_dir=model,
            drop_labels=["conflict"],
            seed=seed,
        )
        seconds = time.process_time() - started
        before, after = (score_model(absa_hf.load(name), test) for name in (args.model, model))
    return 100 * before.metrics[METRIC], 100 * after.metrics[METRIC], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="general", help="a model with a topic head")
    parser.add_argument("--sets", nargs="+", help="by default all")
    parser.add_argument("--count", type=int, default=100, help="texts to correct")
    parser.add_argument("--draws", type=int, default=3)
    args = parser.parse_args()
    sets = [s for s in read_sets(args.directory, None) if not args.sets or s.name in args.sets]
    if not sets:
        parser.error(f"{args.directory} has no matching NAME.topics.txt")

    results = {}
    for data in sets:
        draws = [run_draw(data, seed, args) for seed in range(args.draws)]
        results[data.name] = list(map(fmean, zip(*draws, strict=True)))
    results["mean"] = list(map(fmean, zip(*results.values(), strict=True)))
    print_header("Set", "F1 before", "F1 after", "Gain", "Core-seconds to train")
    for name, (before, after, seconds) in results.items():
        print_row(name, f"{before:.1f}", f"{after:.1f}", f"{after - before:+.1f}", f"{seconds:.0f}")


if __name__ == "__main__":
    main()
