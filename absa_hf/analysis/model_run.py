"""The model's work in one run of `analyze`: predicting rows, and clustering their statements."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from accelerate import PartialState

from ..core.records import OTHER
from ..core.topic_list import Topic
from ..data.options import ReadOptions
from ..data.sources import Source
from ..inference.file_prediction import predict_to_file
from ..inference.journal import hash_job
from ..inference.loading import load_predictor
from .output_directory import AnalysisDirectory
from .pages.formatting import format_count
from .reviews import ISSUE, MODEL_TOPIC, Reviews
from .sections import SectionPredictor
from .stored_rows import StoredRow, StoredRowJob, parse_prediction
from .topics.statement_clustering import StatementClusterer
from .topics.statement_vectors import Statement, load_vectors, save_vectors
from .topics.store import TopicStore
from .topics.vocabulary import TOPIC_NAMES

logger = logging.getLogger(__name__)


@dataclass
class ModelRun:
    """Loads `model` when it is first needed. Its topic head assigns `topic_list`, if any."""

    model: str | Path
    dtype: str
    batch_size: int | None
    uses_topic_head: bool
    topic_list: list[Topic]
    directory: AnalysisDirectory
    state: PartialState

    @cached_property
    def job_id(self) -> str:
        settings = [self.topic_list] if self.uses_topic_head else []
        return hash_job(self.model, self.dtype, *settings)

    @cached_property
    def _predictor(self) -> SectionPredictor:
        base = load_predictor(self.model, self.state.device, self.dtype, self.batch_size)
        predictor = SectionPredictor(base.backend, base.processor, self.batch_size)
        predictor.topics = self.topic_list
        if self.uses_topic_head and not self.topic_list:
            predictor.topics = [Topic(name, name) for name in TOPIC_NAMES]
            predictor.only_detects_statements = True
        return predictor

    def predict_rows(self, rows: list[StoredRow], source: Source, options: ReadOptions) -> None:
        """Set the prediction of each row that lacks a current one."""
        directory = self.directory
        is_same_job = directory.is_predicted_by(self.job_id)
        stale = [row for row in rows if self.topic_list and row.needs_topics(is_same_job)]
        if pending := [row for row in rows if row.needs_prediction(is_same_job)]:
            count = format_count(len(pending), "text")
            logger.info("Reading %s with the model %s.", count, self.model)
            job = StoredRowJob(self._predictor, source, options, rows=pending)
            predict_to_file(job, directory.pending_file, self.model, self.dtype, self.state)
            for row, prediction in zip(pending, directory.read_pending_predictions(), strict=True):
                row.set_prediction(prediction)
        else:
            logger.info("Reusing %s: it has every row.", directory.predictions_file)
        if stale:
            records = [parse_prediction(row.get_output()) for row in stale]
            for row, topics in zip(stale, self._predictor.predict_topics(records), strict=True):
                row.set_topics(topics)

    def cluster_statements(self, reviews: Reviews, store: TopicStore) -> Reviews:
        """Return `reviews` with each mention's issue and, without a `topic_list`, found topic."""
        mentions, predictor = reviews.mentions, self._predictor
        statements = [
            Statement.from_spans(reviews.texts[review], span, [s for _, s in opinions if s])
            for review, span, opinions in mentions[["review", "span", "opinions"]].to_numpy()
        ]
        keys = np.array([statement.compute_key() for statement in statements], np.uint64)
        path, model_id = self.directory.vectors_file, hash_job(self.model, self.dtype)
        saved_vectors = load_vectors(path, model_id)
        predictor.statement_vectors |= saved_vectors
        terms = mentions["term"].tolist()
        vectors = predictor.get_vectors(statements, terms)
        clusterer = StatementClusterer(
            vectors, terms, lambda names: predictor.embed_names(names).float().cpu().numpy()
        )
        topics = mentions[MODEL_TOPIC].fillna(OTHER).to_numpy()
        if not self.topic_list:
            is_new = np.array([key not in saved_vectors for key in keys.tolist()])
            topics = clusterer.assign_topics(*store.find_topics(clusterer, is_new))
        has_spans = [bool(statement.spans) for statement in statements]
        save_vectors(path, model_id, keys[has_spans], vectors[has_spans])
        columns = {MODEL_TOPIC: topics, ISSUE: clusterer.assign_issues(topics)}
        return replace(reviews, mentions=mentions.assign(**pd.DataFrame(columns, dtype=object)))
