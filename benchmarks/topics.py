"""Score found topics against gold ones, with the topic head and by clustering terms.

python benchmarks/topics.py feedback.jsonl hotel.jsonl --model general

Found topics are mapped to the aspects' gold categories on half of the texts, and scored on the
other half. Then the halves are swapped.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import absa_hf

MIN_PRECISION = 1 / 3  # A found topic below this is mapped to no gold topic.
UNSPECIFIC_TOPICS = ("other", "overall impression")
SIGNS = {"negative": -1, "positive": 1}


def aggregate_labels(mentions):
    """Return the sign per (text, topic). A tie is negative, and a conflict matches nothing."""
    groups = defaultdict(list)
    for text, topic, label in mentions:
        groups[text, topic].append(label)
    signs = {key: [SIGNS.get(label, 0) for label in labels] for key, labels in groups.items()}
    return {
        key: None if "conflict" in groups[key] else 1 if sum(values) > 0 else min(values)
        for key, values in signs.items()
    }


def map_topics(mentions, gold):
    """Return the gold topic that most of each found topic's texts have."""
    gold_topics, texts = defaultdict(list), defaultdict(set)
    for text, topic in gold:
        gold_topics[text].append(topic)
    for text, topic, _ in mentions:
        texts[topic].add(text)
    return {
        topic: gold_topic
        for topic, members in texts.items()
        for gold_topic, count in Counter(
            sorted(name for text in members for name in gold_topics[text])
        ).most_common(1)
        if count >= MIN_PRECISION * len(members) and topic not in UNSPECIFIC_TOPICS
    }


def score_topics(table, records):
    mentions = table[["text", "topic", "label"]].to_numpy().tolist()
    gold = aggregate_labels(
        (record["text"], aspect["category"], aspect["label"])
        for record in records
        for aspect in record["aspects"]
    )
    first_half, mapped = {record["text"] for record in records[::2]}, []
    halves = [[m for m in mentions if (m[0] in first_half) == value] for value in (True, False)]
    for fitted, scored in (halves, halves[::-1]):
        names = map_topics(fitted, gold)
        mapped += [(text, names[topic], label) for text, topic, label in scored if topic in names]
    predicted = aggregate_labels(mapped)
    correct = [key for key, sign in predicted.items() if key in gold and gold[key] == sign]
    total = len(predicted) + len(gold)
    return {
        "topic_f1": 200 * len(predicted.keys() & gold.keys()) / total,
        "topic_sentiment_f1": 200 * len(correct) / total,
        "complaint_recall": 100 * sum(gold[k] == -1 for k in correct) / [*gold.values()].count(-1),
    }


def find_topics(texts, model):
    """Return each method's mentions. Both group the same predictions."""
    with TemporaryDirectory() as directory:
        statements = absa_hf.analyze(texts, model, output=directory).mentions
        lines = Path(directory, "predictions.jsonl").read_text("utf-8").split("\n")
    predictions = list(map(json.loads, filter(None, lines)))
    for aspect in (aspect for row in predictions for aspect in row["aspects"]):
        aspect["topic"] = None
    return {"statements": statements, "terms": absa_hf.report(predictions).mentions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="named sets or files whose aspects have categories")
    parser.add_argument("--model", default="general", help="a model with a topic head")
    parser.add_argument("--split", default="validation", help="the split of a named set")
    parser.add_argument("--limit", type=int, help="the number of texts per set; by default all")
    args = parser.parse_args()
    rows = []
    for name in args.data:
        split = None if Path(name).is_file() else args.split
        records = absa_hf.load_records(name, split)[: args.limit]
        for method, mentions in find_topics([r["text"] for r in records], args.model).items():
            print(
                f"{Path(name).stem}, {method}:", ", ".join(mentions["topic"].value_counts().index)
            )
            rows.append(
                {"data": Path(name).stem, "method": method} | score_topics(mentions, records)
            )
    table = pd.DataFrame(rows)
    print(table.round(1).to_string(index=False))
    print(table.groupby("method").mean(numeric_only=True).round(1))


if __name__ == "__main__":
    main()
