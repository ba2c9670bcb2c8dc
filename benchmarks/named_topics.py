"""Score models on named topics from raw text, beside a zero-shot classifier.

DIRECTORY has NAME.jsonl with labelled texts and NAME.topics.txt with one topic per line.

python benchmarks/named_topics.py DIRECTORY general my-model --max_texts 100 --zero_shot
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from common import print_header, print_row
from transformers import pipeline

import absa_hf
from absa_hf.core.configuration_absa import AbsaConfig
from absa_hf.core.record_validation import make_record
from absa_hf.core.records import Aspect, Record
from absa_hf.core.topic_list import parse_topics
from absa_hf.evaluation.intervals import compute_f1
from absa_hf.evaluation.topic_matching import TopicScorer
from absa_hf.utils.metric_names import HEADLINE_METRICS, TOPIC_METRICS

ZERO_SHOT_MODEL = "facebook/bart-large-mnli"
THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
POLARITY_CONFIG = AbsaConfig(id2label=dict(enumerate(["negative", "neutral", "positive"])))


class TopicSet(NamedTuple):
    name: str
    topics: list[str]
    records: list[Record]


class Result(NamedTuple):
    name: str
    metrics: dict[str, float]
    text_count: int
    seconds: float


def read_sets(directory: Path, max_texts: int | None) -> Iterator[TopicSet]:
    for path in sorted(directory.glob("*.topics.txt")):
        name = path.name.removesuffix(".topics.txt")
        topics = list(filter(str.strip, path.read_text(encoding="utf-8").splitlines()))
        rows = absa_hf.load_records(directory / f"{name}.jsonl")[:max_texts]
        # The whole list applies, even if the first `max_texts` lack one of its topics.
        yield TopicSet(name, topics, [make_record(row | {"topics": topics}) for row in rows])


def time_predictions[T](predict: Callable[[list[str]], T], data: TopicSet) -> tuple[T, float]:
    """Return the predictions for the texts of `data` and their seconds, after a warm-up."""
    texts = [record.text for record in data.records]
    predict(texts[:1])
    started = time.perf_counter()
    return predict(texts), time.perf_counter() - started


def compute_metrics(data: TopicSet, predictions: list[Record]) -> dict[str, float]:
    counts = TopicScorer(data.records, POLARITY_CONFIG).count_matches(predictions)
    return {name: compute_f1(metric_counts) for name, metric_counts in counts.items()}


def score_model(absa: Callable, data: TopicSet) -> Result:
    rows, seconds = time_predictions(lambda texts: absa(texts, topics=data.topics), data)
    return Result(
        data.name, compute_metrics(data, list(map(make_record, rows))), len(rows), seconds
    )


def score_zero_shot(classifier: Callable, data: TopicSet) -> dict[float, Result]:
    """Return the topic F1 at each of `THRESHOLDS`. The classifier predicts no sentiment."""
    names = {topic.text: topic.name for topic in parse_topics(data.topics)}
    options = {"hypothesis_template": "This text is about {}.", "multi_label": True}
    rows, seconds = time_predictions(lambda texts: classifier(texts, list(names), **options), data)
    results = {}
    for threshold in THRESHOLDS:
        predictions = []
        for record, row in zip(data.records, rows, strict=True):
            scores = zip(row["labels"], row["scores"], strict=True)
            topics = [names[text] for text, score in scores if score >= threshold]
            predictions.append(replace(record, aspects=[Aspect("", extras={"topics": topics})]))
        metrics = {"topic_f1": compute_metrics(data, predictions)["topic_f1"]}
        results[threshold] = Result(data.name, metrics, len(rows), seconds)
    return results


def average_results(results: list[Result]) -> Result:
    """Average each metric over the sets that have it, and sum the texts and the seconds."""
    values = {key: [r.metrics[key] for r in results if key in r.metrics] for key in TOPIC_METRICS}
    means = {key: fmean(scores) for key, scores in values.items() if scores}
    return Result(
        "mean", means, sum(r.text_count for r in results), sum(r.seconds for r in results)
    )


def print_results(model: str, results: Iterable[Result]) -> None:
    results = list(results)
    for name, metrics, text_count, seconds in (*results, average_results(results)):
        cells = (f"{100 * metrics[key]:.1f}" if key in metrics else "" for key in TOPIC_METRICS)
        print_row(model, name, *cells, text_count / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", nargs="*", help="models with a topic head")
    parser.add_argument("--max_texts", type=int, help="score only the first texts of each set")
    parser.add_argument("--zero_shot", nargs="?", const=ZERO_SHOT_MODEL, help="an NLI model")
    args = parser.parse_args()
    if args.max_texts is not None and args.max_texts < 1:
        parser.error(f"--max_texts must be at least 1, got {args.max_texts}")
    if not (sets := list(read_sets(args.directory, args.max_texts))):
        parser.error(f"{args.directory} has no NAME.topics.txt")

    print_header("Model", "Set", *map(HEADLINE_METRICS.get, TOPIC_METRICS), "Texts per second")
    for model in args.models:
        absa = absa_hf.load(model)
        print_results(model, (score_model(absa, data) for data in sets))
    if args.zero_shot:
        classifier = pipeline("zero-shot-classification", args.zero_shot)
        by_set = [score_zero_shot(classifier, data) for data in sets]
        by_threshold = {value: [results[value] for results in by_set] for value in THRESHOLDS}
        # The threshold is fitted on the scored texts, which favours the classifier.
        best = max(THRESHOLDS, key=lambda t: average_results(by_threshold[t]).metrics["topic_f1"])
        print_results(f"{args.zero_shot}, at its best threshold of {best}", by_threshold[best])


if __name__ == "__main__":
    main()
