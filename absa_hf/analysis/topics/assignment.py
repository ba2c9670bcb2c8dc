"""Assigning a topic to each mention in a set of reviews."""

import heapq
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ...core.errors import AbsaError
from ...core.records import OTHER
from ...core.topic_list import MAX_TOPICS, Topic
from ...data.topic_files import (
    TopicsArgument,
    find_topics_file,
    normalize_term,
    read_topics,
    read_topics_file,
)
from ..reviews import ISSUE, MODEL_TOPIC, Reviews
from ..sections import find_translation_span
from .clustering import OVERALL, find_topics, match_topics
from .edits import TopicEdits
from .embeddings import TermEmbedder, load_embedder
from .term_normalization import get_normalized_term

CATEGORIES = "categories"
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_CONTEXT_WORDS_BEFORE, _CONTEXT_WORDS_AFTER, _CONTEXT_CHARACTERS = 5, 8, 150
_CATCH_ALL_NAME = re.compile(
    r"\W*(others?( topics)?|misc(ellaneous)?|uncategori[sz]ed|unsorted|everything else|sonstiges"
    r"|autres?|divers|otros|outros|altro|overige?)\W*",
    re.IGNORECASE,
)
_MIN_RENAMED_FRACTION = 0.7
_MIN_NEW_TOPIC_MENTIONS, _MIN_NEW_TOPIC_FRACTION = 3, 0.005


@dataclass(frozen=True)
class TopicOptions:
    """The source of topics: the user's list, the categories or, by default, clustering.

    A topic head takes the list as `topic_list`. Without one, terms are matched to `examples`, which
    has the topic of each name and example. `table_file` is the list's source, if that is a table.
    `table_edits` and `found_topics` (each name's generation) are inherited from that table.
    """

    examples: dict[str, str] | None = None
    by_category: bool = False
    topic_list: list[Topic] = field(default_factory=list, compare=False)
    table_file: Path | None = field(default=None, compare=False)
    table_edits: TopicEdits = field(default=TopicEdits({}, {OTHER: OTHER}), compare=False)
    found_topics: dict[str, int] = field(default_factory=dict, compare=False)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        options = cls(**values)
        topic_list = [Topic(*fields) for fields in options.topic_list]
        return replace(options, topic_list=topic_list, table_edits=TopicEdits(*options.table_edits))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"table_file": None}

    @classmethod
    def from_argument(cls, topics: TopicsArgument | None) -> "TopicOptions":
        if topics is None:
            return cls()
        if isinstance(topics, str | list) and topics in (CATEGORIES, [CATEGORIES]):
            return cls(by_category=True)
        topics = list(topics) if isinstance(topics, Iterator) else topics
        topic_list, path = read_topics(topics), find_topics_file(topics)
        if path and path.suffix.lower() in _TABLE_SUFFIXES:
            return cls(read_topics_file(path).topics, False, topic_list, path)
        examples = {
            normalize_term(term): name
            for name, text in topic_list
            for term in (name, *text.partition(":")[2].split(","))
            if term.strip()
        }
        names = {normalize_term(topic.name): topic.name for topic in topic_list}
        return cls(examples | names, False, topic_list)


class TopicAssigner:
    """Maps mentions to topics. `terms` has each mention's normalized term or category."""

    def __init__(self, reviews: Reviews, by_category: bool) -> None:
        self._reviews, self._by_category = reviews, by_category
        mentions = reviews.mentions
        if by_category and mentions["category"].isna().all():
            raise AbsaError(
                f"topics={CATEGORIES!r}, but the aspects of {reviews.name} have no categories; "
                "omit --topics, and delete the topics.csv of an earlier run with it"
            )
        self.terms = [
            get_topic_key(term, category, [opinion for opinion, _ in opinions], by_category)
            for term, category, opinions in mentions[["term", "category", "opinions"]].to_numpy()
        ]
        self.counts = Counter(self.terms)

    def assign_topics(self, examples: dict[str, str] | None) -> dict[str, str]:
        """Return the topic of each distinct term."""
        if examples:
            return match_topics(self.counts, examples, lambda: self._embedder)
        if self._by_category:
            largest = dict(self.counts.most_common(MAX_TOPICS))
            return {term: term if term in largest else OTHER for term in self.counts}
        return find_topics(self.counts, self._embedder, self._sample_contexts)

    def discover_topics(self, terms: set[str], max_topic_count: int) -> dict[str, str]:
        """Cluster `terms`, and return the topic of each one that is in a large enough cluster."""
        counts = Counter({term: count for term, count in self.counts.items() if term in terms})
        min_size = max(_MIN_NEW_TOPIC_MENTIONS, _MIN_NEW_TOPIC_FRACTION * self.counts.total())
        if counts.total() < min_size or max_topic_count <= 0:
            return {}
        topics = find_topics(counts, self._embedder, self._sample_contexts)
        sizes = Counter(topics[t] for t in counts.elements() if topics[t] not in (OTHER, OVERALL))
        names = {name for name, size in sizes.most_common(max_topic_count) if size >= min_size}
        return {term: topic for term, topic in topics.items() if topic in names}

    def label_reviews(self, topics: dict[str, str], catch_all: str = OTHER) -> Reviews:
        """Return the reviews with the topic that `topics` has for each mention's term."""
        return self._replace_topics([topics[term] for term in self.terms], catch_all)

    def apply_edits(self, edits: TopicEdits) -> Reviews:
        """Return the reviews with the topic head's topics, as `edits` changes them."""
        model_topics = self._reviews.mentions[MODEL_TOPIC].fillna(OTHER)
        issue_topics = [edits.renames.get(topic, topic) for topic in model_topics]
        topics = edits.apply(self.terms, model_topics)
        return self._replace_topics(topics, edits.renames[OTHER], issue_topics)

    def restore_topics(self, examples: dict[str, str] | None) -> Reviews | None:
        """Return the reviews with the input's topics, if each mention has one that `examples` has.

        The topics of `examples` that the input lacks are matched to the mentions under `OTHER`.
        """
        topics = self._reviews.mentions["topic"].tolist()
        if not all(topics) or len(names := {OTHER, *topics}) > MAX_TOPICS + 1:
            return None
        if examples and not names <= {OTHER, *examples.values()}:
            return None
        if unused := {term: name for term, name in (examples or {}).items() if name not in names}:
            matches = self.assign_topics(unused)
            pairs = zip(self.terms, topics, strict=True)
            topics = [matches[term] if topic == OTHER else topic for term, topic in pairs]
        return self._replace_topics(topics, OTHER, self._reviews.mentions["topic"].tolist())

    def _replace_topics(
        self, topics: list[str], catch_all: str, issue_topics: list[str] | None = None
    ) -> Reviews:
        """Keep a mention's issue if its topic is the one in `issue_topics`, under another name."""
        columns = pd.DataFrame({"normalized_term": self.terms, "topic": topics}, dtype=object)
        columns[ISSUE] = None
        if issue_topics:
            issues = self._reviews.mentions[ISSUE]
            is_valid = (columns["topic"] == issue_topics) & (columns["topic"].str.lower() != issues)
            columns.loc[is_valid, ISSUE] = issues
        return replace(
            self._reviews,
            mentions=self._reviews.mentions.assign(**columns),
            catch_all_topics=frozenset(
                {catch_all, *filter(_CATCH_ALL_NAME.fullmatch, set(topics))}
            ),
            is_grouped_by_spelling="_embedder" in vars(self) and not self._embedder.is_semantic,
        )

    def _sample_contexts(self, terms: list[str], count: int) -> list[str]:
        # Sampling by checksum is independent of the reviews' order.
        occurrences = (occurrence for term in terms for occurrence in self._occurrences[term])
        contexts = []
        for _, start, text in heapq.nsmallest(count, occurrences):
            before = text[max(0, start - _CONTEXT_CHARACTERS) : start].split()
            after = text[start : start + _CONTEXT_CHARACTERS].split()
            words = before[-_CONTEXT_WORDS_BEFORE:] + after[:_CONTEXT_WORDS_AFTER]
            contexts.append(" ".join(words))
        return contexts

    @cached_property
    def _occurrences(self) -> dict[str, list[tuple[int, int, str]]]:
        """The text's checksum, the start offset and the text, per explicit mention of a term."""
        texts, mentions = self._reviews.texts, self._reviews.mentions
        checksums = [zlib.crc32(text.encode(errors="replace")) for text in texts]
        occurrences = defaultdict(list)
        for term, index, span in zip(self.terms, mentions["review"], mentions["span"], strict=True):
            if span:
                occurrences[term].append((checksums[index], span[0], texts[index]))
        return occurrences

    @cached_property
    def _embedder(self) -> TermEmbedder:
        texts = self._reviews.texts
        return load_embedder([text[slice(*find_translation_span(text))] for text in texts])


def merge_topics(reviews: Reviews, parts: list[Reviews]) -> Reviews:
    """Return `reviews` with the topics of `parts`, of which it is the concatenation."""
    tables, review_offset, statement_offset = [], 0, 0
    for part in parts:
        table = part.mentions.copy()
        table[["review", "statement"]] += review_offset, statement_offset
        review_offset += len(part.texts)
        statement_offset = table["statement"].max() + 1
        tables.append(table)
    return replace(
        reviews,
        mentions=pd.concat(tables, ignore_index=True),
        catch_all_topics=frozenset().union(*(part.catch_all_topics for part in parts)),
        is_grouped_by_spelling=any(part.is_grouped_by_spelling for part in parts),
    )


def get_topic_key(term: str, category: str | None, opinions: list[str], by_category: bool) -> str:
    """Return the `term` cell of a mention's row in topics.csv."""
    return normalize_term(category or OTHER) if by_category else get_normalized_term(term, opinions)


def find_catch_all_topic(topics: Mapping[str, str], other_terms: Collection[str]) -> str:
    """Return the name that the user's `topics` use for the catch-all topic.

    That is the topic whose terms mostly coincide with `other_terms`, the terms that were assigned
    to "other", unless it is named after one of them.
    """
    sizes = Counter(topics.values())
    if OTHER in sizes:
        return OTHER
    overlaps = Counter(topics[term] for term in other_terms if term in topics)
    for topic, overlap in overlaps.most_common(1):
        is_renamed = overlap >= _MIN_RENAMED_FRACTION * max(overlaps.total(), sizes[topic])
        if is_renamed and topics.get(normalize_term(topic)) != topic:
            return topic
    return next(filter(_CATCH_ALL_NAME.fullmatch, sizes), OTHER)
