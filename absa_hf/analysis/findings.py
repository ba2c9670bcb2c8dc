"""The findings that open a report, each with its estimates, opinion words and quotes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

from .breakdowns import VERSION
from .pages.formatting import format_points
from .pages.snippets import Quote, extract_quote
from .polarity_matrix import NEGATIVE, POSITIVE, TopicPolarityMatrix
from .rating_costs import RatingCosts
from .reviews import ISSUE
from .significance_tests import Contrast, find_differences, find_trends
from .statistics import apply_holm_correction, compute_wilson_interval
from .topics.term_normalization import normalize_quoted_term

_MAX_TOP_TOPICS, _MAX_TRENDS, _MAX_DIFFERENCES, _MAX_RATING_FINDINGS = 3, 6, 6, 3
_MAX_OPINIONS, _MAX_OPINION_LENGTH = 5, 30
_MAX_QUOTES, _MAX_QUOTE_CANDIDATES, _TARGET_QUOTE_LENGTH = 2, 100, 85
_MAX_ISSUES, _MIN_ISSUE_REVIEWS, _MIN_ISSUE_COVERAGE = 4, 2, 1 / 3
# A ranked topic needs this many reviews with the polarity, and this fraction of its reviews.
MIN_RANKED_REVIEWS, MIN_RANKED_FRACTION = 2, 0.1
_SIGN_TEST_ALPHA = 0.05
_BOOLEAN_LABELS = ("yes", "no", "true", "false")


@dataclass
class Selection:
    """Reviews by polarity on a topic and by `ranges` of (breakdown index, first code, last code).

    `inverted` negates the first range. `deduplicated` excludes duplicates. The page's
    script reads the same fields.
    """

    topic: int
    polarity: str
    ranges: list[tuple[int, int, int]] = field(default_factory=list)
    inverted: bool = False
    deduplicated: bool = True


@dataclass
class Estimate:
    """A proportion of reviews or a cost in rating points, with its 95% confidence interval."""

    caption: str
    selection: Selection
    count: int
    total: int
    value: float
    low: float
    high: float

    @classmethod
    def from_counts(cls, caption: str, selection: Selection, count: int, total: int) -> Self:
        interval = compute_wilson_interval(count, total)
        return cls(caption, selection, int(count), int(total), count / total, *interval)


@dataclass
class Finding:
    """`opinions` and `issues` (with counts) and `quotes` (by review) come from `evidence`."""

    kind: str
    topic: str
    headline: str
    detail: str
    estimates: list[Estimate]
    evidence: Selection
    opinions: list[tuple[str, int]] = field(default_factory=list)
    issues: list[tuple[str, int]] = field(default_factory=list)
    quotes: dict[int, Quote] = field(default_factory=dict)


def compute_findings(matrix: TopicPolarityMatrix, costs: RatingCosts | None) -> list[Finding]:
    if not matrix.has_polarities:
        return []
    differences = find_differences(matrix)
    trends = sorted(find_trends(matrix, differences), key=lambda trend: _rank_trend(matrix, trend))
    differences = _interleave_groups(differences)
    findings = [
        *(_describe_trend(matrix, trend) for trend in trends[:_MAX_TRENDS]),
        *islice(_rank_topics(matrix, "criticised", NEGATIVE, POSITIVE), _MAX_TOP_TOPICS),
        *islice(_rank_topics(matrix, "praised", POSITIVE, NEGATIVE), _MAX_TOP_TOPICS),
        *islice(_describe_costs(matrix, costs) if costs else (), _MAX_RATING_FINDINGS),
        *(_describe_difference(matrix, contrast) for contrast in differences[:_MAX_DIFFERENCES]),
    ]
    used_quotes: set[str] = set()
    for finding in findings:
        _add_evidence(matrix, finding, used_quotes)
    return findings


def _rank_trend(matrix: TopicPolarityMatrix, trend: Contrast) -> tuple:
    """Return a sort key: rises, then specific topics, recent changes and new complaints first."""
    later_count = (trend.breakdown.codes >= trend.codes.start).sum()
    return trend.gap < 0, trend.topic not in matrix.specific_topics, later_count, not trend.is_new


def _interleave_groups(differences: list[Contrast]) -> list[Contrast]:
    """Order each group's strongest difference before any group's second."""
    groups = [(contrast.breakdown.column, contrast.codes) for contrast in differences]
    ranks = [groups[:index].count(group) for index, group in enumerate(groups)]
    return [differences[index] for index in np.argsort(ranks, kind="stable")]


def _rank_topics(
    matrix: TopicPolarityMatrix, kind: str, polarity: str, opposite: str
) -> Iterator[Finding]:
    """Yield topics by their number of reviews with `polarity`. The sign test only annotates."""
    topics = matrix.specific_topics
    masks = np.stack([matrix.has_polarity(name)[:, topics] for name in (polarity, opposite)])
    counts, opposite_counts = masks.sum(axis=1)
    unique_counts = masks[:, ~matrix.is_duplicate].sum(axis=1)
    p_values = 2 * stats.binom.cdf(unique_counts.min(axis=0), unique_counts.sum(axis=0), 0.5)
    is_majority = apply_holm_correction(p_values, _SIGN_TEST_ALPHA)
    is_majority &= unique_counts[0] > unique_counts[1]
    for index in np.argsort(-counts, kind="stable"):
        topic = topics[index]
        name, total = matrix.topics[topic], matrix.is_mentioned[:, topic].sum()
        if counts[index] < MIN_RANKED_REVIEWS or counts[index] / total < MIN_RANKED_FRACTION:
            continue
        selection = Selection(topic, polarity, deduplicated=False)
        estimate = Estimate.from_counts(f"{kind[:-1]} it", selection, counts[index], total)
        details = [f"Mostly {kind}, beyond chance"] if is_majority[index] else []
        if percentage := round(100 * opposite_counts[index] / total):
            details.append(f"{percentage}% say the opposite")
        yield Finding(kind, name, name, "; ".join(details), [estimate], selection)


def _describe_trend(matrix: TopicPolarityMatrix, trend: Contrast) -> Finding:
    labels, codes, baseline = trend.breakdown.labels, trend.codes, trend.baseline or range(0)
    prefix = {VERSION: "version ", "week": "the week of "}.get(trend.breakdown.period or "", "")
    label = prefix + labels[codes.start]
    first, last = prefix + labels[baseline[0]], labels[baseline[-1]]
    preposition = {"day": "on ", "relative date": ""}.get(trend.breakdown.period or "", "in ")
    captions = (
        preposition + label if len(codes) == 1 else f"from {label} on",
        preposition + first if len(baseline) == 1 else f"from {first} to {last}",
    )
    subject = _format_subject(matrix, trend.topic)
    headline = f"Criticism {subject} has {'risen' if trend.gap > 0 else 'fallen'}"
    is_earlier = np.isin(trend.breakdown.codes, range(codes.start))
    if not matrix.is_negative[is_earlier, trend.topic].any():
        headline = f"Criticism {subject} is new"
    if trend.within:
        headline += f" for {trend.within[0].labels[trend.within[1]]}"
    return _describe_contrast(matrix, trend, "trend", headline, captions)


def _describe_difference(matrix: TopicPolarityMatrix, contrast: Contrast) -> Finding:
    label = contrast.breakdown.labels[contrast.codes.start]
    if not any(map(str.isalpha, label)) or label.lower() in _BOOLEAN_LABELS:
        label = f"{contrast.breakdown.column} {label}"  # "3" or "yes" is meaningless by itself.
    subject = _format_subject(matrix, contrast.topic)
    headline = f"{label} draws {'more' if contrast.gap > 0 else 'less'} criticism {subject}"
    return _describe_contrast(matrix, contrast, "difference", headline, (label, "the others"))


def _format_subject(matrix: TopicPolarityMatrix, topic: int) -> str:
    return "overall" if topic == matrix.overall_index else f"of {matrix.topics[topic]}"


def _describe_contrast(
    matrix: TopicPolarityMatrix,
    contrast: Contrast,
    kind: str,
    headline: str,
    captions: tuple[str, str],
) -> Finding:
    def select_codes(codes: range) -> Selection:
        names = [breakdown.column for breakdown in matrix.columns.breakdowns]
        ranges = [(names.index(contrast.breakdown.column), codes[0], codes[-1])]
        if contrast.within:
            groups, code = contrast.within
            ranges.append((names.index(groups.column), code, code))
        return Selection(contrast.topic, NEGATIVE, ranges)

    denominator = "all reviews" if contrast.of_all_reviews else "the reviews that mention it"
    detail = f"Of {denominator}, the share that criticise it"
    if contrast.topic == matrix.overall_index:
        detail = "The share of reviews with more criticism than praise"
    if controlled := " and ".join(contrast.controlled_columns):
        detail += f". It also holds when adjusted for {controlled}"
    if confounded := " and ".join(contrast.confounded_columns):
        detail += f". It coincides with a change of {confounded}, which may be the cause"
    selection = select_codes(contrast.codes)
    other = replace(selection, inverted=True)
    if contrast.baseline:
        other = select_codes(contrast.baseline)
    estimates = [
        Estimate.from_counts(captions[0], selection, contrast.count, contrast.total),
        Estimate.from_counts(captions[1], other, contrast.other_count, contrast.other_total),
    ]
    evidence = selection if contrast.gap > 0 else replace(selection, polarity=POSITIVE)
    return Finding(kind, matrix.column_names[contrast.topic], headline, detail, estimates, evidence)


def _describe_costs(matrix: TopicPolarityMatrix, costs: RatingCosts) -> Iterator[Finding]:
    rows: Any = costs.table[costs.table["is_significant"] & (costs.table["cost"] > 0)]
    for topic, row in rows.to_dict("index").items():
        name, selection = matrix.topics[topic], Selection(topic, NEGATIVE)
        cost, low, high, effect = (format_points(row[k]) for k in ("cost", "low", "high", "effect"))
        headline = f"Criticism of {name} costs {cost} {costs.unit}"
        detail = f"A review that criticises it rates {effect} {costs.unit} worse"
        values = row["count"], costs.review_count, row["cost"], row["low"], row["high"]
        estimate = Estimate(f"({low} to {high})", selection, *values)
        yield Finding("rating", name, headline, detail, [estimate], selection)


def _add_evidence(matrix: TopicPolarityMatrix, finding: Finding, used_quotes: set[str]) -> None:
    evidence, mentions = finding.evidence, matrix.mentions
    mask = matrix.has_polarity(evidence.polarity)[:, evidence.topic]
    mask &= ~(matrix.is_duplicate & evidence.deduplicated)
    for index, first_code, last_code in evidence.ranges:
        codes = matrix.columns.breakdowns[index].codes
        mask &= (codes >= first_code) & (codes <= last_code)
    mentions = mentions[mask[mentions["review"]] & (mentions["polarity"] == evidence.polarity)]
    if evidence.topic != matrix.overall_index:
        mentions = mentions[mentions["topic"] == finding.topic]
    if evidence == finding.estimates[0].selection:
        finding.issues = _count_issues(mentions)
    occurrences = {
        (normalize_quoted_term(opinion), review)
        for review, opinions in zip(mentions["review"], mentions["opinions"], strict=True)
        for opinion, _ in opinions
    }
    counts = Counter(sorted(text for text, _ in occurrences if len(text) <= _MAX_OPINION_LENGTH))
    finding.opinions = [pair for pair in counts.most_common(_MAX_OPINIONS) if pair[1] > 1]
    for _, review, quote in sorted(_score_quotes(matrix, mentions, counts)):
        is_new = "".join(quote) not in used_quotes and review not in finding.quotes
        if is_new and len(finding.quotes) < _MAX_QUOTES:
            used_quotes.add("".join(quote))
            finding.quotes[review] = quote


def _count_issues(mentions: pd.DataFrame) -> list[tuple[str, int]]:
    """Return the largest issues with their review counts, or none if they cover too few reviews."""
    counts = mentions.groupby(ISSUE)["review"].nunique().nlargest(_MAX_ISSUES)
    counts = counts[counts >= _MIN_ISSUE_REVIEWS]
    covered_count = mentions["review"][mentions[ISSUE].isin(counts.index)].nunique()
    if covered_count < _MIN_ISSUE_COVERAGE * mentions["review"].nunique():
        return []
    return [(str(name), int(count)) for name, count in counts.items()]


def _score_quotes(
    matrix: TopicPolarityMatrix, mentions: pd.DataFrame, opinion_counts: Counter[str]
) -> Iterator[tuple[float, int, Quote]]:
    """Yield (penalty, review, quote). Confident, complete sentences in frequent words are best."""
    term_counts = mentions["normalized_term"].value_counts()
    candidates: Any = mentions.sort_values("score", ascending=False, kind="stable")
    for mention in candidates[:_MAX_QUOTE_CANDIDATES].itertuples():
        spans = [mention.span, *(span for _, span in mention.opinions)]
        quote = extract_quote(matrix.reviews.texts[mention.review], spans, single_sentence=True)
        text = "".join(quote)
        opinions = [normalize_quoted_term(opinion) for opinion, _ in mention.opinions]
        penalty = abs(len(text) / _TARGET_QUOTE_LENGTH - 1) + text.count("…") + (not opinions)
        penalty += term_counts[mention.normalized_term] < term_counts.iloc[0] / 5
        penalty += all(opinion_counts[opinion] < 2 for opinion in opinions) / 2
        penalty += 5 * (1 - np.nan_to_num(mention.score, nan=1))
        yield penalty, mention.review, quote
