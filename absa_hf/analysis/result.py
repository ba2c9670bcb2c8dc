"""A finished analysis: its tables, its findings and its page."""

import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from ..utils.html import Page, get_label_colors, render
from .coverage import compute_coverage
from .findings import compute_findings
from .pages.formatting import format_count, format_points, format_source_title
from .pages.masking import mask_matrix, mask_text
from .pages.report_data import get_top_terms, serialize_report_data
from .polarity_matrix import TopicPolarityMatrix
from .rating_costs import estimate_rating_costs
from .reviews import ISSUE

logger = logging.getLogger(__name__)


class Analysis(Page):
    """Displays its report in a notebook. `save` writes the report as one HTML file.

    Attributes:
        mentions: One row per mention: its review's index, term, topic, label, score, opinions and
            offsets, its issue if it has one, and the review's text and other columns.
        topics: One row per topic: its review counts by polarity, and its most frequent terms.
            With a rating, also the points that its complaints cost the mean, with a 95% interval.
        summary: The same counts for all reviews, and for each group and period.
        findings: One row per finding that the report opens with. Only this table is masked.
    """

    def __init__(
        self,
        matrix: TopicPolarityMatrix,
        model: str | None,
        mask_personal_data: bool,
        merge_notice: str | None = None,
    ) -> None:
        notice = merge_notice or ""
        self._merge_notice = mask_text(notice) if mask_personal_data else notice
        self._matrix, self._model = matrix, model
        self._page_matrix = mask_matrix(matrix) if mask_personal_data else matrix
        self._costs = estimate_rating_costs(matrix)
        self._findings = compute_findings(self._page_matrix, self._costs)
        if duplicate_count := matrix.is_duplicate.sum():
            logger.warning(
                "The counts include %s of another review; the significance tests exclude repeats.",
                format_count(duplicate_count, "repeat"),
            )

    @cached_property
    def mentions(self) -> pd.DataFrame:
        mentions, reviews = self._matrix.mentions, self._matrix.reviews
        table = mentions[["review", "term", "topic", "label", "score", "category", ISSUE]].assign(
            term=[term or None for term in mentions["term"]],
            opinions=["; ".join(text for text, _ in pairs) for pairs in mentions["opinions"]],
            start=pd.array([span and span[0] for span in mentions["span"]], "Int64"),
            end=pd.array([span and span[1] for span in mentions["span"]], "Int64"),
        )
        for column in ("category", ISSUE):
            if table[column].isna().all():
                del table[column]
        columns = pd.DataFrame(reviews.rows).assign(text=reviews.texts)
        columns = columns.rename(columns=lambda name: f"input_{name}" if name in table else name)
        return table.join(columns, on="review").infer_objects()

    @cached_property
    def topics(self) -> pd.DataFrame:
        table = _build_topic_table(self._matrix)
        if not self._costs:
            return table
        names = {"cost": "rating_cost", "low": "rating_cost_low", "high": "rating_cost_high"}
        return table.join(self._costs.table[list(names)].rename(columns=names).round(4))

    @cached_property
    def summary(self) -> pd.DataFrame:
        tables = {("", "all"): self._matrix.count_by_topic()}
        for breakdown in self._matrix.columns.breakdowns:
            for code, label in enumerate(breakdown.labels):
                rows = breakdown.codes == code
                tables[breakdown.column, label] = self._matrix.count_by_topic(rows)
        summary = pd.concat(tables, names=["by", "group"]).reset_index(["by", "group"])
        return summary.reset_index(drop=True)

    @cached_property
    def findings(self) -> pd.DataFrame:
        rows = [
            (f.kind, f.topic, f.headline, f.estimates[0].count, f.estimates[0].total)
            for f in self._findings
        ]
        return pd.DataFrame(rows, columns=["kind", "topic", "headline", "reviews", "out_of"])

    @cached_property
    def html(self) -> str:  # type: ignore[override]
        matrix = self._page_matrix
        data, embedded_count = serialize_report_data(matrix, self._findings)
        return render(
            "analysis.html",
            source_name=format_source_title(matrix.reviews.name),
            merge_notice=self._merge_notice,
            format_count=format_count,
            format_points=format_points,
            model=self._model and Path(self._model).name,
            # The page's total counts a statement once, whatever its number of topics.
            matrix=replace(matrix, mentions=matrix.mentions.drop_duplicates("statement")),
            findings=self._findings,
            costs=self._costs,
            coverage=compute_coverage(matrix),
            colors=get_label_colors(matrix.polarity_names),
            topics=_build_topic_table(matrix),
            data=data,
            embedded_count=embedded_count,
            is_masked=matrix.reviews.texts != self._matrix.reviews.texts,
        )

    def __repr__(self) -> str:
        counts = f"{len(self._matrix.topics)} topics, {len(self._findings)} findings"
        return f"<Analysis of {len(self._matrix.reviews.texts):,} reviews: {counts}>"


def _build_topic_table(matrix: TopicPolarityMatrix) -> pd.DataFrame:
    table = matrix.count_by_topic()
    table.insert(1, "mentions", table["topic"].map(matrix.mentions["topic"].value_counts()))
    return table.assign(terms=[", ".join(terms) for terms in get_top_terms(matrix)])
