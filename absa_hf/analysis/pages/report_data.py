"""The data embedded in a report: every review's codes, and as many texts as fit the size limit."""

import base64
import json
import zlib
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from ...data.topic_files import IMPLICIT_TERM
from ..findings import MIN_RANKED_FRACTION, MIN_RANKED_REVIEWS, Finding
from ..polarity_matrix import TopicPolarityMatrix
from ..topics.clustering import TermCounts
from .snippets import strip_markup

_MAX_BYTES, _MIN_TEXT_BYTES = 4_500_000, 1_000_000
_MAX_TEXTS, _MAX_TEXT_LENGTH = 40_000, 10_000
_MAX_TOP_TERMS = 6


def serialize_report_data(matrix: TopicPolarityMatrix, findings: list[Finding]) -> tuple[str, int]:
    """Return the JSON for a <script> element, and the number of review texts in it."""
    rating = matrix.columns.rating
    header = _to_script_json({
        "reviewCount": len(matrix.reviews.texts),
        "topics": matrix.column_names,
        "namedTopics": matrix.named_topics,
        "specificTopics": matrix.specific_topics,
        "minRankedReviews": MIN_RANKED_REVIEWS,
        "minRankedFraction": MIN_RANKED_FRACTION,
        "terms": get_top_terms(matrix),
        "polarityNames": matrix.polarity_names,
        "polarities": _encode_array(matrix.polarities.T, "i1"),
        "isDuplicate": _encode_array(matrix.is_duplicate, "i1"),
        "breakdowns": [
            {key: getattr(breakdown, key) for key in ("column", "labels", "period")}
            | {"codes": _encode_array(breakdown.codes, "<i2")}
            for breakdown in matrix.columns.breakdowns
        ],
        "rating": rating and {
            "column": rating.column,
            "values": _encode_array(rating.values, "<f4"),
        },
    })  # fmt: skip
    remaining_bytes = max(_MAX_BYTES - len(header.encode()), _MIN_TEXT_BYTES)
    quoted = [review for finding in findings for review in finding.quotes]
    reviews = list(dict.fromkeys(quoted + _get_stratified_order(matrix)))[:_MAX_TEXTS]
    mentions = _group_mentions(matrix, reviews)
    dates = [b.review_dates for b in matrix.columns.breakdowns if b.review_dates]
    entries = []
    for review in reviews:
        text, map_span = strip_markup(matrix.reviews.texts[review])
        text = text[:_MAX_TEXT_LENGTH] + "…" * (len(text) > _MAX_TEXT_LENGTH)
        highlights = [
            [topic, polarity, *(span and map_span(span) for span in spans)]
            for topic, polarity, *spans in mentions[review]
        ]
        entry = _to_script_json([review, text, highlights, [column[review] for column in dates]])
        remaining_bytes -= len(entry.encode()) + 1
        if remaining_bytes < 0:
            break
        entries.append(entry)
    return f'{header[:-1]},"texts":[{",".join(entries)}]}}', len(entries)


def get_top_terms(matrix: TopicPolarityMatrix) -> list[list[str]]:
    """Return the most frequent terms of each topic."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for topic, term in matrix.mentions[["topic", "normalized_term"]].to_numpy():
        counts[topic][term.removeprefix(IMPLICIT_TERM).strip() or term] += 1
    return [TermCounts.from_counts(counts[topic]).terms[:_MAX_TOP_TERMS] for topic in matrix.topics]


def _to_script_json(value: object) -> str:
    """Escape "<", so that no text can close the script element or open a comment in it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode(errors="replace").decode()


def _encode_array(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def _get_stratified_order(matrix: TopicPolarityMatrix) -> list[int]:
    """Order the reviews round-robin over the cells of topic, polarity and group or period."""
    shuffled = np.random.default_rng(0).permutation(len(matrix.polarities))
    rows, topics = np.nonzero(matrix.is_mentioned[shuffled])
    cells = topics * len(matrix.polarity_names) + matrix.polarities[shuffled[rows], topics]
    ranks = np.arange(len(shuffled))
    for codes in [np.zeros_like(ranks), *(b.codes for b in matrix.columns.breakdowns)]:
        ranks_in_cell = pd.Series(rows).groupby([cells, codes[shuffled[rows]]]).cumcount()
        np.minimum.at(ranks, rows, ranks_in_cell)
    return shuffled[np.argsort(ranks, kind="stable")].tolist()


def _group_mentions(matrix: TopicPolarityMatrix, reviews: list[int]) -> dict[int, list[list]]:
    """Return [topic index, polarity index, term span or 0, *opinion spans] lists by review."""
    mentions = matrix.mentions[matrix.mentions["review"].isin(reviews)]
    rows = mentions[["review", "topic", "polarity", "span", "opinions"]].to_numpy()
    grouped = defaultdict(list)
    for review, topic, polarity, term_span, opinions in rows:
        indices = matrix.topics.index(topic), matrix.polarity_names.index(polarity)
        grouped[review].append([*indices, term_span or 0, *(span for _, span in opinions if span)])
    return grouped
