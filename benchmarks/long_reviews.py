"""Accuracy on long texts when they are read whole, and when each aspect gets its own sentences."""

import argparse
import ast
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import absa_hf
from absa_hf.evaluation.prediction_files import read_saved_predictions

Row = dict[str, Any]
DOMAINS = ("electronics", "home", "beauty", "fashion")
LABELS = {"POS": "positive", "NEU": "neutral", "NEG": "negative"}


def create_row(text: str, labels: dict[Any, Any], shift: int = 0) -> Row:
    aspects = [{"start": s + shift, "end": e + shift, "label": n} for (s, e), n in labels.items()]
    return {"text": text, "aspects": aspects}


def embed_sentences(run: Path, before: int, after: int) -> Iterator[Row]:
    """Put each validation sentence among others, drawn at random."""
    records = [record for record in read_saved_predictions(run, "validation") if record.aspects]
    generator = random.Random(0)
    for record in records:
        left = "".join(f"{other.text} " for other in generator.sample(records, before))
        right = "".join(f" {other.text}" for other in generator.sample(records, after))
        yield create_row(
            left + record.text + right, {a.span: a.gold for a in record.aspects_or_empty}, len(left)
        )


def read_reviews(directory: Path) -> Iterator[Row]:
    """Read the explicit aspects of DMASTE's validation files."""
    for domain in DOMAINS:
        for line in (directory / domain / "dev.txt").read_text(encoding="utf-8").splitlines():
            text, triplets = line.split("####")[:2]
            words = [word.span() for word in re.finditer(r"\S+", text)]
            explicit = [
                (term, label) for term, _, label in ast.literal_eval(triplets) if term[0] >= 0
            ]
            yield create_row(
                text, {(words[a[0]][0], words[a[-1]][1]): LABELS[n] for a, n in explicit}
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("dmaste", type=Path, help="the directory of DMASTE (Xu et al., 2023)")
    args = parser.parse_args()
    absa = absa_hf.load(args.run)
    context = absa.processor.context
    cases = {
        "Validation sentences by themselves": embed_sentences(args.run, 0, 0),
        "The same, after six others": embed_sentences(args.run, 6, 0),
        "The same, between three and three others": embed_sentences(args.run, 3, 3),
        "Whole Amazon reviews": read_reviews(args.dmaste),
    }
    print("| | Aspects | Read whole | By sentence, the default |\n|---|---|---|---|")
    for title, texts in cases.items():
        rows, accuracies = list(texts), []
        for absa.processor.context in (None, context):
            aspects = [aspect for prediction in absa(rows) for aspect in prediction["aspects"]]
            accuracies.append(sum(a["label"] == a["gold_label"] for a in aspects) / len(aspects))
        cells = " | ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
        print(f"| {title} | {len(aspects):,} | {cells} |")
