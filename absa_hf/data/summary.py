"""Statistics of a dataset, and its anomalies."""

from collections import Counter
from typing import Any

import numpy as np

from ..core.records import collect_aspects
from ..core.segmentation import get_text_key, normalize_words
from .corpus import Corpus
from .label_conflicts import find_label_conflicts
from .labels import sort_labels

_MAX_EXAMPLES = 3


def summarize(corpus: Corpus, labels: list[str]) -> dict[str, Any]:
    records = corpus.records
    aspects = collect_aspects(records)
    gold_counts = Counter(aspect.gold for aspect in aspects)
    predicted_counts = Counter(aspect.prediction.label for aspect in aspects if aspect.prediction)
    unaligned = Counter(
        aspect.term for aspect in aspects if aspect.span is None and not aspect.is_implicit
    )
    lengths = [len(normalize_words(record.text)) for record in records]
    conflicts = [conflict._asdict() for conflict in find_label_conflicts(records)]
    tuple_counts = {
        "opinions": sum(len(aspect.opinions or ()) for aspect in aspects),
        "categories": dict(Counter(a.category for a in aspects if a.category).most_common()),
        "topics": dict(Counter(name for a in aspects for name in a.topics).most_common()),
        "implicit_aspects": sum(aspect.is_implicit for aspect in aspects),
    }
    return {
        "name": corpus.name,
        "texts": len(records),
        "texts_without_aspects": sum(not record.aspects for record in records),
        "aspects": len(aspects),
        "labels": {label: gold_counts[label] for label in labels},
        "unlabelled": gold_counts[None],
        "predicted_labels": {
            label: predicted_counts[label] for label in sort_labels(predicted_counts)
        },
        **{name: count for name, count in tuple_counts.items() if count},
        "words": {
            "median": int(np.median(lengths)),
            "p95": int(np.percentile(lengths, 95)),
            "max": max(lengths),
        },
        "not_in_text": unaligned.total(),
        "not_in_text_examples": [term for term, _ in unaligned.most_common(_MAX_EXAMPLES)],
        "duplicate_texts": len(records) - len({get_text_key(record.text) for record in records}),
        "clashing_labels": len(conflicts),
        "clashing_examples": conflicts[:_MAX_EXAMPLES],
        "notes": dict(corpus.repair_counts),
    }
