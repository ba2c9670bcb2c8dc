"""Points of the labelling loop's curve, with gold labels in place of a person.

    python benchmarks/labelling_loop.py laptop suggested 1 50 100    # domain, rule, draw, texts
    python benchmarks/labelling_loop.py --table

A round's texts are chosen by the model of the round before, so run 50, then 100, then 130 or 200.
Each model starts from --model anew. A finished point is not repeated. Choose rules on validation
data, and add --score test at the end. The DMASTE domains have no validation data: their dev
files are the pool.
"""

import argparse
import random
import statistics
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from common import keep_terms_only

import absa_hf
from absa_hf.data.writers.dispatch import write_records
from absa_hf.inference.loading import load_predictor
from absa_hf.labelling.selection import rank_by_uncertainty
from absa_hf.labelling.uncertainty import compute_uncertainties
from absa_hf.utils.atomic_io import read_json, write_json

ROUNDS = (0, 50, 100)
LABELS = ["negative", "neutral", "positive"]
LAPTOP_VALIDATION, LAPTOP_POOL = 600, 1_000
Records = list[dict[str, Any]]


def load_domain(domain: str, draw: int) -> dict[str, Records]:
    if domain != "laptop":
        return {
            name: [
                keep_terms_only(record)
                for record in absa_hf.load_records("dmaste", split)
                if record["domain"] in domain.split("+")
            ]
            for name, split in (("pool", "validation"), ("test", "test"))
        }
    train = list({r["text"]: r for r in absa_hf.load_records("semeval14-laptop", "train")}.values())
    random.Random(0).shuffle(train)
    return {
        "validation": train[:LAPTOP_VALIDATION],
        "pool": random.Random(draw).sample(train[LAPTOP_VALIDATION:], LAPTOP_POOL),
        "test": absa_hf.load_records("semeval14-laptop", "test"),
    }


def get_order_path(args: argparse.Namespace, texts: int) -> Path:
    return args.results / "orders" / f"{args.domain}-{args.rule}-{args.draw}-{texts}.json"


def save_order(
    args: argparse.Namespace, model: str, pool: Records, labelled_indices: list[int]
) -> None:
    """Save the texts labelled so far, followed by the rest in the order that a model suggests."""
    rest = [index for index in range(len(pool)) if index not in labelled_indices]
    predictor = load_predictor(model, torch.device("cpu"))
    uncertainties = compute_uncertainties(predictor, [pool[index]["text"] for index in rest])
    ranked = [rest[index] for index in rank_by_uncertainty(uncertainties)]
    write_json(get_order_path(args, len(labelled_indices)), labelled_indices + ranked)


def select_texts(args: argparse.Namespace, pool: Records) -> list[int]:
    if args.rule == "random" or not args.texts:
        return random.Random(f"order {args.draw}").sample(range(len(pool)), len(pool))[: args.texts]
    before = max(texts for texts in ROUNDS if texts < args.texts)
    if not get_order_path(args, before).exists():
        if before:
            raise SystemExit(f"run {before} texts first")
        save_order(args, args.model, pool, [])
    return read_json(get_order_path(args, before))[: args.texts]


def measure_point(args: argparse.Namespace) -> None:
    point = f"{args.rule}-{args.draw}-{args.texts}" if args.texts else "start"
    files = {split: args.results / f"{args.domain}-{point}-{split}.json" for split in args.score}
    files = {split: file for split, file in files.items() if not file.exists()}
    if not files:
        return
    data, started = load_domain(args.domain, args.draw), time.process_time()
    if missing := files.keys() - data.keys():
        raise SystemExit(f"{args.domain} has no {min(missing)} split; pass --score test")
    selected = select_texts(args, data["pool"])
    labelled = [data["pool"][index] for index in selected]
    with TemporaryDirectory() as directory:
        model = train(args, labelled, Path(directory)) if labelled else args.model
        is_round = args.texts in ROUNDS[1:] and args.rule != "random"
        if is_round and not get_order_path(args, args.texts).exists():
            save_order(args, model, data["pool"], selected)
        for split, file in files.items():
            scores = absa_hf.evaluate(model, data[split], dtype="auto")
            result = {key: getattr(args, key) for key in ("domain", "rule", "draw", "epochs")}
            result |= {"model": Path(args.model).name, "split": split, "texts": len(labelled)}
            result["words"] = sum(len(record["text"].split()) for record in labelled)
            result |= {key: scores[key] for key in ("end_to_end_f1", "accuracy", "intervals")}
            write_json(file, result | {"core_seconds": round(time.process_time() - started)})


def train(args: argparse.Namespace, labelled: Records, directory: Path) -> str:
    write_records(labelled, directory / "labelled.jsonl")
    absa_hf.train(
        model_name_or_path=args.model,
        train_file=directory / "labelled.jsonl",
        output_dir=directory / "model",
        labels=LABELS,
        extract_aspects=True,
        num_train_epochs=args.epochs,
        seed=args.draw,
        save_strategy="no",
    )
    return str(directory / "model")


def show_table(results: Path) -> None:
    points = defaultdict(list)
    for result in map(read_json, sorted(results.glob("*.json"))):
        rule = result["rule"] if result["texts"] else "none"
        points[result["domain"], result["split"], result["texts"], rule].append(result)
    print("| Domain | Split | Texts | Rule | Draws | Words | End-to-end F1 |\n" + "|---" * 7 + "|")
    for key, results_at_point in sorted(points.items()):
        scores = [100 * result["end_to_end_f1"] for result in results_at_point]
        spread = f" ± {statistics.stdev(scores):.1f}" if len(results_at_point) > 1 else ""
        words = round(statistics.mean(result["words"] for result in results_at_point))
        cells = (*key, len(results_at_point), words, f"{statistics.mean(scores):.1f}{spread}")
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", nargs="?", choices=["laptop", "pet", "toy", "pet+toy"])
    parser.add_argument("rule", nargs="?", choices=["random", "suggested"], default="suggested")
    parser.add_argument("draw", nargs="?", type=int, default=1)
    parser.add_argument("counts", nargs="*", type=int, default=[0], metavar="texts")
    parser.add_argument(
        "--score", nargs="+", choices=["validation", "test"], default=["validation"]
    )
    parser.add_argument("--model", default="general")
    parser.add_argument("--epochs", type=float, help="by default as absa train chooses")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "labelling/loop")
    parser.add_argument("--table", action="store_true", help="print the saved points")
    arguments = parser.parse_args()
    if arguments.table or not arguments.domain:
        show_table(arguments.results)
    else:
        for texts in arguments.counts:
            measure_point(argparse.Namespace(**vars(arguments), texts=texts))
