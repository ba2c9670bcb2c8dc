"""Check an analysis of the Skytrax seat reviews, and time a report of 100,000 made from them.

absa analyze airline_seats.csv --output seats
python benchmarks/analysis.py seats/predictions.jsonl [--large]
"""

import json
import random
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import measure_process

import absa_hf
from absa_hf.analysis.significance_tests import find_differences, find_trends

STARS = {"legroom": "seat_legroom", "recline": "seat_recline", "screen": "viewing_tv"}
SHUFFLES, LARGE = 200, 100_000


def print_agreement(rows):
    """Correlate a review's mean sentiment on a topic with its writer's stars for that."""
    for method, topics in (("found", None), ("named", [*STARS, "seat", "seat width"])):
        analysis = absa_hf.report(rows, topics=topics, by=["airline_name", "date"])
        mentions = analysis.mentions
        mentions["sign"] = mentions["label"].map({"negative": -1, "neutral": 0, "positive": 1})
        for term, column in STARS.items():
            topic = mentions["topic"][mentions["term"].str.lower() == term].iloc[0]
            topic_mentions = mentions[mentions["topic"] == topic]
            topic_mentions = topic_mentions.assign(
                stars=topic_mentions[f"{column}_rating"].replace("", None).astype(float)
            )
            reviews = topic_mentions.groupby("review")[["sign", "stars"]].mean().dropna()
            print(
                f"{method} {topic}: r = {reviews.corr().iloc[0, 1]:.3f} in {len(reviews)} reviews"
            )
        if topics is None:
            print_false_findings(analysis._matrix)


def shuffle_breakdown(breakdown, generator):
    order = generator.permutation(len(breakdown.codes))
    date_ranks = breakdown.date_ranks[order] if breakdown.period else None
    return replace(breakdown, codes=breakdown.codes[order], date_ranks=date_ranks)


def print_false_findings(matrix):
    generator, count = np.random.default_rng(0), 0
    for _ in range(SHUFFLES):
        breakdowns = [shuffle_breakdown(b, generator) for b in matrix.columns.breakdowns]
        shuffled = replace(matrix, columns=replace(matrix.columns, breakdowns=breakdowns))
        count += bool(find_differences(shuffled) or find_trends(shuffled, []))
    print(f"shuffled airlines and dates: a finding in {count} of {SHUFFLES}")


def measure_large_report(rows):
    """One term in ten is numbered, which makes a long tail of terms."""
    generator, terms = random.Random(0), set()
    with TemporaryDirectory() as directory:
        data, page = Path(directory) / "large.jsonl", Path(directory) / "large.html"
        with data.open("w", encoding="utf-8") as file:
            for _ in range(LARGE):
                row = dict(generator.choice(rows))
                row["aspects"] = [dict(aspect) for aspect in row["aspects"]]
                for aspect in row["aspects"]:
                    if aspect["term"] and generator.random() < 0.1:
                        aspect["term"] = f"type {generator.randrange(999)} {aspect['term']}"
                        aspect["start"] = len(row["text"]) + 1
                        row["text"] += f" {aspect['term']}"
                        aspect["end"] = len(row["text"])
                    terms.add(aspect["term"])
                print(json.dumps(row), file=file)
        print(f"{LARGE:,} reviews with {len(terms):,} distinct terms")
        by = "--by", "airline_name", "date"
        seconds, core_seconds, peak = measure_process(
            "-m", "absa_hf", "report", data, *by, "--output", page
        )
        print(f"{seconds:.0f} s, {core_seconds:.0f} core-seconds, {peak:.2f} GB")
        print(f"the page has {page.stat().st_size / 1e6:.2f} MB")


predictions = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
for prediction in predictions:
    for aspect in prediction["aspects"]:
        aspect["topic"] = None
(measure_large_report if "--large" in sys.argv else print_agreement)(predictions)
