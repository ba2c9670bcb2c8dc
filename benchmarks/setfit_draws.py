"""Train SetFit's polarity model on the texts that `--max_train_texts 64` draws, and score it.

It needs: pip install "setfit[absa]" && python -m spacy download en_core_web_sm
"""

import argparse
import statistics
import sys
import time
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory

from common import print_header, print_row
from datasets import Dataset
from setfit import AbsaModel, AbsaTrainer, TrainingArguments
from sklearn.metrics import accuracy_score, f1_score

from absa_hf.core.records import Aspect, Record, collect_aspects
from absa_hf.data.options import DataOptions
from absa_hf.data.run_data import load_splits

TEXTS = 64


def to_setfit_row(text: str, aspect: Aspect) -> dict[str, object]:
    start, end = aspect.span
    span = text[start:end]
    ordinal = sum(text.startswith(span, earlier) for earlier in range(start))
    return {"text": text, "span": span, "label": aspect.gold, "ordinal": ordinal}


def train_setfit(records: list[Record], seed: int, args: argparse.Namespace) -> AbsaModel:
    model = AbsaModel.from_pretrained(args.encoder, spacy_model="en_core_web_sm")
    rows = Dataset.from_list(
        [to_setfit_row(r.text, aspect) for r in records for aspect in r.aspects_or_empty]
    )
    with TemporaryDirectory() as directory, redirect_stdout(sys.stderr):
        settings = TrainingArguments(
            directory, max_steps=args.max_steps, seed=seed, save_strategy="no", report_to="none"
        )
        AbsaTrainer(model, settings, train_dataset=rows).train_polarity()
    return model


def predict_labels(model: AbsaModel, records: list[Record]) -> list[str]:
    """Classify every aspect. `predict` would skip those that start or end inside a spaCy token."""
    docs, _ = model.aspect_extractor([record.text for record in records])
    spans = (
        [doc.char_span(*aspect.span, alignment_mode="expand") for aspect in record.aspects_or_empty]
        for doc, record in zip(docs, records, strict=True)
    )
    slices = [[slice(span.start, span.end) for span in items] for items in spans]
    return [label for items in model.polarity_model(docs, slices) for label in items]


def score_draw(dataset: str, seed: int, args: argparse.Namespace) -> tuple[float, float, float]:
    splits = load_splits(DataOptions(dataset_name=dataset, max_train_texts=TEXTS), seed)
    started = time.monotonic()
    model = train_setfit(splits.get_records("train"), seed, args)
    seconds = time.monotonic() - started
    test = [record for record in splits.get_records("test") if record.aspects]
    pair = [aspect.gold for aspect in collect_aspects(test)], predict_labels(model, test)
    return 100 * accuracy_score(*pair), 100 * f1_score(*pair, average="macro"), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="such as semeval14-laptop")
    parser.add_argument("--encoder", default="sentence-transformers/all-mpnet-base-v2")
    parser.add_argument("--max-steps", type=int, default=-1, help="by default one epoch of pairs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    args = parser.parse_args()
    print_header("Seed", "Accuracy", "Macro-F1", "Training, s")
    draws = []
    for seed in args.seeds:
        draws.append(score_draw(args.dataset, seed, args))
        print_row(str(seed), *draws[-1])
    if len(draws) > 1:
        for name, summary in (("Mean", statistics.mean), ("Deviation", statistics.stdev)):
            print_row(name, *map(summary, zip(*draws, strict=True)))
