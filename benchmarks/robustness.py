"""Probe a run on changed copies of its validation texts: python benchmarks/robustness.py RUN

The changes are of ARTS's three kinds, so settings can be chosen without scoring that test set.
They rest on the opinion words that ASTE marks in the SemEval-2014 sentences, not on ours.
"""

import json
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from math import log
from pathlib import Path
from statistics import mean
from typing import Any

import absa_hf

Row = dict[str, Any]
OTHER = {"positive": "negative", "negative": "positive"}
MAX_CLAUSE_LENGTH = 40


def load_opinions() -> dict[tuple[str, str], list[str]]:
    """Return opinion words by text and term. ASTE spaces its texts differently."""
    return {
        (keep_alphanumeric(row["text"]), keep_alphanumeric(aspect["term"])): [
            o["term"] for o in aspect["opinions"]
        ]
        for name in ("aste-14res", "aste-14lap")
        for split in ("train", "validation")
        for row in absa_hf.load_records(name, split)
        for aspect in row["aspects"]
    }


def keep_alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def create_query(text: str, aspect: Row, label: str, negated: list[int] | None = None) -> Row:
    """Return a record that queries one aspect, with "not" inserted at the `negated` offsets."""
    start = aspect["start"] + sum(4 for offset in negated or () if offset <= aspect["start"])
    for offset in sorted(negated or (), reverse=True):
        text = f"{text[:offset]}not {text[offset:]}"
    offsets = {"start": start, "end": start + len(aspect["term"])}
    return {"text": text, "aspects": [{"term": aspect["term"], "label": label} | offsets]}


def generate_variants(rows: list[Row]) -> Iterator[tuple[int, str, Row]]:
    """Yield (aspect index, kind, record) for each variant."""
    known, generator, clauses = load_opinions(), random.Random(0), []
    pairs = [(row, aspect) for row in rows for aspect in row["aspects"]]
    for row, aspect in pairs:
        text, words = (
            row["text"],
            known.get((keep_alphanumeric(row["text"]), keep_alphanumeric(aspect["term"])), []),
        )
        is_plain = len(words) == 1 and text.count(words[0]) == 1 and words[0] not in aspect["term"]
        if is_plain and aspect["gold_label"] in OTHER and "not" not in text and "n't" not in text:
            offset = aspect["opinion"] = text.index(words[0])
            clause = text[min(offset, aspect["start"]) : max(offset + len(words[0]), aspect["end"])]
            clauses += [(clause, aspect)] * (len(clause) <= MAX_CLAUSE_LENGTH)
    for index, (row, aspect) in enumerate(pairs):
        text, label = row["text"], aspect["gold_label"]
        yield index, "original", create_query(text, aspect, label)
        opposing = [r for r, a in clauses if a["gold_label"] != label and a["term"] not in text]
        added = " and ".join(generator.sample(opposing, generator.randint(1, 3)))
        yield index, "added", create_query(f"{text.rstrip('.!? ')}, but {added}.", aspect, label)
        if "opinion" in aspect:
            yield index, "reversed", create_query(text, aspect, OTHER[label], [aspect["opinion"]])
            others = {a.get("opinion") for a in row["aspects"] if a["gold_label"] == label}
            if negated := others - {aspect["opinion"], None}:
                yield index, "others reversed", create_query(text, aspect, label, list(negated))


def main(run: Path) -> None:
    lines = (run / "validation_predictions.jsonl").read_text(encoding="utf-8").splitlines()
    variants = list(generate_variants(list(map(json.loads, lines))))
    predictions = absa_hf.load(run)([row for *_, row in variants])
    probabilities, is_correct, by_aspect = defaultdict(list), defaultdict(list), defaultdict(list)
    for (index, kind, row), prediction in zip(variants, predictions, strict=True):
        gold, [predicted] = row["aspects"][0]["label"], prediction["aspects"]
        probabilities[kind].append(max(predicted["scores"][gold], 1e-6))
        is_correct[kind].append(predicted["label"] == gold)
        by_aspect[index].append(predicted["label"] == gold)
    for kind, outcomes in is_correct.items():
        loss = -mean(map(log, probabilities[kind]))
        print(f"{kind}: {len(outcomes)} aspects, accuracy {mean(outcomes):.1%}, loss {loss:.3f}")
    print(f"correct in every variant: {mean(map(all, by_aspect.values())):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
