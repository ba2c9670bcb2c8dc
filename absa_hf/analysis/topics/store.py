"""The topics of an analysis directory: topics.csv, the user's edits, and the found names."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.annotation_schema import NOT_MENTIONED
from ...core.errors import AbsaError
from ...core.records import OTHER
from ...core.topic_list import MAX_TOPICS, Topic, parse_topics
from ...data.schema.column_aliases import format_names
from ...data.topic_files import TopicTable, normalize_term, read_topics, read_topics_file
from ...data.writers.dispatch import write_records
from ..output_directory import AnalysisDirectory, is_analysis_directory
from ..pages.formatting import format_count
from ..reviews import Reviews
from ..stored_rows import compute_digest
from .assignment import TopicAssigner, TopicOptions, find_catch_all_topic, get_topic_key
from .continuity import keep_previous_topics
from .edits import TopicEdits, get_majority_topics
from .files import create_topic_rows, has_generated_columns, has_generated_header
from .mention_merging import merge_mentions
from .statement_clustering import StatementClusterer

logger = logging.getLogger(__name__)


class TopicStore:
    """With a topic head, the changed rows of topics.csv apply. Without one, all its rows do."""

    def __init__(self, directory: AnalysisDirectory) -> None:
        self._directory = directory
        self.topics_file, self._new_terms_file = directory.topics_file, directory.new_terms_file

    @property
    def _state(self) -> dict[str, Any]:
        return self._directory.state

    def migrate_state(self) -> None:
        """Add the lists that version 0.2 did not save, before its predictions are replaced."""
        self._state["other_terms"] = self._read_other_terms()
        if "written_terms" not in self._state:
            self._state["written_terms"] = sorted(self._read_predicted_topics())

    @property
    def _saved_options(self) -> TopicOptions:
        return TopicOptions.from_dict(self._state.get("topic_options", {}))

    def resolve_options(self, options: TopicOptions) -> TopicOptions:
        """Return the options of a run. By default they are the saved ones, if topics.csv exists."""
        if self.topics_file.exists():
            uses_head, is_edited = self._directory.uses_topic_head, bool(self.read_edits())
            table = TopicOptions(read_topics_file(self.topics_file).topics)
            if options == TopicOptions() or (options == table and (uses_head or is_edited)):
                return self._saved_options
            is_new_request = _hash_options(options) != self._state.get("topics_asked")
            if is_edited and is_new_request and (options.by_category or not uses_head):
                raise AbsaError(
                    f"{self.topics_file} has your edits, which a different --topics would replace; "
                    "omit --topics to keep them, or move that file"
                )
        return _inherit_table(options, options.table_file) if options.table_file else options

    def select_topic_list(
        self, options: TopicOptions, trained_topics: Sequence[str]
    ) -> list[Topic]:
        """Return the list for a topic head: the user's, that of topics.csv, or its own, if any."""
        if options.topic_list or options.found_topics:
            return options.topic_list
        was_named = self._state.get("topics_asked") != _hash_options(TopicOptions())
        if was_named and not self._state.get("by_category") and self.topics_file.exists():
            # The table is from version 0.2, or the user wrote it.
            return self._get_topic_list() or read_topics(self.topics_file)
        return parse_topics(trained_topics) if trained_topics else []

    def find_topics(self, clusterer: StatementClusterer, is_new: np.ndarray) -> list[list[Topic]]:
        """Return the topics that each run added. This run's come from statements with `is_new`."""
        found, listed = self._saved_options.found_topics, []
        if not found:
            found = self._state.get("topic_generations", {}) if self.topics_file.exists() else {}
            found = {name: found[name] for name in clusterer.drop_unsupported(list(found))}
            if self.read_edits() and not self._state.get("model_topics"):
                listed = read_topics(self.topics_file)  # An edited table of clustered terms.
            known = listed + [Topic(name, name) for name in found]
            added = clusterer.find_topics(known, is_new if found else np.ones_like(is_new))
            if known and added:
                logger.info("New topics: %s.", format_names(added))
            found |= dict.fromkeys(added, max(found.values(), default=-1) + 1)
        self._directory.update_state(topic_generations=found)
        generations = defaultdict(list, {0: listed})
        for name, generation in found.items():
            generations[generation].append(Topic(name, name))
        return list(generations.values())

    def read_edits(self) -> TopicOptions | None:
        """Return the user's topics if topics.csv is edited or annotated. Resaving is no edit."""
        if not self.topics_file.exists():
            return None
        topics, notes = read_topics_file(self.topics_file)
        is_annotated = notes or not has_generated_header(self.topics_file)
        if not is_annotated and _hash_topics(topics) == self._state.get("topics_written"):
            return None
        names = {normalize_term(topic): topic for topic in topics.values()}
        for term, topic in self._read_corrections().topics.items():
            topics.setdefault(term, names.get(normalize_term(topic), topic))
        return TopicOptions(topics, bool(self._state.get("by_category")))

    def apply_edits(self, assigner: TopicAssigner, edits: TopicOptions) -> Reviews:
        logger.info("Using your topics in %s.", self.topics_file)
        catch_all = find_catch_all_topic(edits.examples or {}, self._read_other_terms())
        if catch_all != OTHER:
            logger.info("%r replaces %r, so it has no findings.", catch_all, OTHER)
        if self._directory.uses_topic_head:
            return assigner.apply_edits(self._compute_edits(edits.examples or {}))
        topics = assigner.assign_topics(self._get_examples(edits))
        topics |= {term: catch_all for term, topic in topics.items() if topic == OTHER}
        return assigner.label_reviews(topics, catch_all)

    def update_topics(self, reviews: Reviews, options: TopicOptions) -> Reviews:
        """Assign and save the topics. An edited topics.csv is applied and never written."""
        edits = self.read_edits()
        assigner = TopicAssigner(reviews, (edits or options).by_category)
        if edits:
            if edits.examples and self._has_clustered_topics(options):
                self._discover_topics(assigner, edits)
            labelled = self.apply_edits(assigner, edits)
        elif self._directory.uses_topic_head:
            labelled = assigner.apply_edits(options.table_edits)
        else:
            topics = assigner.assign_topics(options.examples)
            if self._has_clustered_topics(options):
                previous = read_topics_file(self.topics_file).topics
                topics = keep_previous_topics(topics, previous, assigner.counts)
            labelled = assigner.label_reviews(topics)
        if self.read_edits() != edits:  # The user saved an edit during the embedding.
            return self.update_topics(reviews, options)
        topics = get_majority_topics(assigner.terms, labelled.mentions["topic"])
        if edits and edits.examples:
            new_topics = {term: topics[term] for term in topics if term not in edits.examples}
            self._write_new_terms(assigner, new_topics)
        else:
            self._state["model_topics"] = topics if self._directory.uses_topic_head else {}
            self._write_topics(assigner, topics, options)
        if not self._directory.uses_topic_head:
            self._directory.add_topics_to_predictions(labelled, {})
            return labelled
        merged, merge_targets = merge_mentions(labelled)
        # The merged mentions come last, since they may have taken the issue of a removed one.
        mentions = pd.concat([labelled.mentions, merged.mentions])
        self._directory.add_topics_to_predictions(replace(merged, mentions=mentions), merge_targets)
        return merged

    def export_options(self, options: TopicOptions, path: Path) -> TopicOptions | None:
        """Return `options` with this analysis's topic list and edits, if `path` is its table."""
        is_topics_file = path.name == self.topics_file.name
        edits = self.read_edits() if is_topics_file else None
        is_copy = not is_topics_file and has_generated_columns(path)
        if not (edits or (self._directory.uses_topic_head and (is_topics_file or is_copy))):
            return None
        topic_list = self._get_topic_list()
        found = {} if topic_list else self._state.get("topic_generations", {})
        if not self._state.get("model_topics"):  # The table has no topics from a topic head.
            topic_list, found = topic_list or options.topic_list, {}
        table_edits = self._compute_edits((edits or options).examples or {})
        return replace(options, topic_list=topic_list, table_edits=table_edits, found_topics=found)

    def _get_topic_list(self) -> list[Topic]:
        return [Topic(*fields) for fields in self._state.get("topic_list", ())]

    def _compute_edits(self, table: dict[str, str]) -> TopicEdits:
        """Return the inherited edits, followed by the changes from the generated `table`."""
        catch_all = find_catch_all_topic(table, self._read_other_terms())
        changes = TopicEdits.from_tables(table, self._state.get("model_topics", {}), catch_all)
        return self._saved_options.table_edits.compose(changes)

    def _get_examples(self, edits: TopicOptions) -> dict[str, str]:
        """Return the user's topic per term, followed by those that later runs discovered."""
        examples, discovered = edits.examples or {}, self._state.get("discovered_topics", {})
        return examples | {term: discovered[term] for term in discovered if term not in examples}

    def _discover_topics(self, assigner: TopicAssigner, edits: TopicOptions) -> None:
        """Cluster the new terms that fit no topic, since the catch-all topic has no findings.

        A term that the user deleted from topics.csv is not new.
        """
        examples = self._get_examples(edits)
        terms = set(assigner.counts).difference(examples, self._state["written_terms"])
        if not terms:
            return
        catch_all = find_catch_all_topic(edits.examples or {}, self._read_other_terms())
        assigned = assigner.assign_topics(examples)
        terms = {term for term in terms if assigned[term] in (OTHER, catch_all)}
        names = {normalize_term(topic): topic for topic in examples.values()}
        if topics := assigner.discover_topics(terms, MAX_TOPICS - len({OTHER, *examples.values()})):
            topics = {term: names.get(topic, topic) for term, topic in topics.items()}
            self._state["discovered_topics"] = self._state.get("discovered_topics", {}) | topics
            logger.info("New topics: %s.", format_names(sorted(set(topics.values()))))

    def _has_clustered_topics(self, options: TopicOptions) -> bool:
        """Return whether both this run and the one that wrote topics.csv use clustering."""
        is_same_request = _hash_options(options) == self._state.get("topics_asked")
        is_clustered = options == TopicOptions() and not self._directory.uses_topic_head
        return is_same_request and is_clustered and self.topics_file.exists()

    def _write_topics(
        self, assigner: TopicAssigner, topics: dict[str, str], options: TopicOptions
    ) -> None:
        write_records(create_topic_rows(topics, assigner.counts), self.topics_file)
        self._directory.update_state(
            topics_written=_hash_topics(read_topics_file(self.topics_file).topics),
            topics_asked=_hash_options(options),
            by_category=options.by_category,
            written_terms=list(topics),
            discovered_topics={},
            other_terms=[term for term, topic in topics.items() if topic == OTHER],
        )
        if self._read_corrections().topics:
            logger.warning("%s applies only beside an edited topics.csv.", self._new_terms_file)
        else:
            self._new_terms_file.unlink(missing_ok=True)

    def _write_new_terms(self, assigner: TopicAssigner, new_topics: dict[str, str]) -> None:
        """Write the terms that the edited topics.csv lacks, keeping the user's rows."""
        corrections, notes = self._read_corrections()
        rows = create_topic_rows(new_topics | corrections, assigner.counts)
        if rows:
            write_records([row | notes.get(row["term"], {}) for row in rows], self._new_terms_file)
            count = format_count(len(rows), "term")
            logger.info("%s lists %s missing from topics.csv.", self._new_terms_file, count)
        else:
            self._new_terms_file.unlink(missing_ok=True)
        self._directory.update_state(new_terms=new_topics)

    def _read_corrections(self) -> TopicTable:
        """Return the rows of new_terms.csv that the user changed, added or annotated."""
        if not self._new_terms_file.exists():
            return TopicTable({}, {})
        topics, notes = read_topics_file(self._new_terms_file, allow_empty=True)
        generated = self._state.get("new_terms", {})
        corrections = {
            term: topic
            for term, topic in topics.items()
            if term in notes or generated.get(term) != topic
        }
        return TopicTable(corrections, notes)

    def _read_other_terms(self) -> list[str]:
        """Return the terms that were generated under "other". Version 0.2 did not list them."""
        if "other_terms" in self._state:
            return self._state["other_terms"]
        return sorted(t for t, topic in self._read_predicted_topics().items() if topic == OTHER)

    def _read_predicted_topics(self) -> dict[str, str | None]:
        """Return the topic that predictions.jsonl has for each term."""
        rows = self._directory.iter_prediction_rows()
        aspects = (item for row in rows for item in self._iter_aspects(row))
        return {key: aspect.get("topic") for key, aspect in aspects}

    def _iter_aspects(self, row: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each mentioned aspect of a prediction with its key in topics.csv."""
        by_category = bool(self._state.get("by_category"))
        for aspect in row.get("aspects") or ():
            if aspect.get("label") != NOT_MENTIONED:
                opinions = [opinion["term"] for opinion in aspect.get("opinions") or ()]
                term, category = aspect.get("term") or "", aspect.get("category")
                yield get_topic_key(term, category, opinions, by_category), aspect


def _inherit_table(options: TopicOptions, path: Path) -> TopicOptions:
    """Add the edits of the table at `path`. Outside its analysis, a generated table has none."""
    if is_analysis_directory(path.parent):
        store = TopicStore(AnalysisDirectory(path.parent))
        if inherited := store.export_options(options, path):
            return inherited
    table = {} if has_generated_columns(path) else options.examples or {}
    return replace(options, table_edits=TopicEdits.from_tables(table, {}))


def _hash_options(options: TopicOptions) -> str:
    return compute_digest({"examples": options.examples, "by_category": options.by_category})


def _hash_topics(topics: dict[str, str]) -> str:
    return compute_digest(sorted(topics.items()))
