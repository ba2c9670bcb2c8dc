"""Mapping terms to topics, by clustering them or by matching them to the user's examples."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.preprocessing import normalize

from ...core.records import OTHER
from .embeddings import Embed, TermEmbedder
from .term_normalization import get_canonical_spellings, is_implicit, sort_by_count, strip_term
from .vocabulary import is_generic_term

OVERALL = "overall impression"
MAX_DISCOVERED_TOPICS = 20

_MAX_CLUSTERED_TERMS = 1_500
# A cluster that reaches both limits is merged only with a synonymous one.
_LARGE_CLUSTER_FRACTION, _LARGE_CLUSTER_MENTIONS = 0.015, 10
# Extra similarity required to join a topic: opinions are uninformative, and a misassigned
# frequent term is conspicuous.
_OPINION_MARGIN, _FREQUENT_TERM_MARGIN = 0.15, 0.1
_FREQUENT_TERM_FRACTION, _FREQUENT_TERM_MENTIONS = 0.0025, 5
_MAX_TERMS_WITH_CONTEXT, _CONTEXTS_PER_TERM, _CONTEXT_WEIGHT = 300, 6, 0.9
# A term's weight in the clustering is its count to this power.
_COUNT_EXPONENT, _MAX_REPEATS = 0.6, 1_500

# Takes a term's spellings and a count, and returns that many contexts of the term.
SampleContexts = Callable[[list[str], int], list[str]]


@dataclass
class TermCounts:
    """Mention counts per canonical spelling. `terms` is sorted by descending count."""

    spellings: dict[str, str]
    counts: Counter[str]
    terms: list[str]

    @classmethod
    def from_counts(cls, counts: Counter[str]) -> "TermCounts":
        spellings, merged = get_canonical_spellings(counts), Counter[str]()
        for term, count in counts.items():
            merged[spellings[term]] += count
        return cls(spellings, merged, sort_by_count(merged))

    def get_spellings(self, term: str) -> list[str]:
        return [spelling for spelling, canonical in self.spellings.items() if canonical == term]

    def expand_topics(self, topics: Mapping[str, str], implicit_topic: str) -> dict[str, str]:
        """Map every spelling to a topic. A term missing from `topics` is looked up by its words."""
        phrase_topics = {
            strip_term(term): topic for term, topic in topics.items() if not is_implicit(term)
        }

        def get_topic(term: str) -> str:
            if is_implicit(term):
                return implicit_topic if topics.get(term, OTHER) == OTHER else topics[term]
            words = strip_term(term).split()
            phrases = [" ".join(words[start:]) for start in range(len(words))] + words[::-1]
            candidates = (phrase_topics.get(phrase, OTHER) for phrase in phrases)
            return topics.get(term) or next((name for name in candidates if name != OTHER), OTHER)

        return {spelling: get_topic(term) for spelling, term in self.spellings.items()}


def find_topics(
    counts: Counter[str], embedder: TermEmbedder, sample_contexts: SampleContexts
) -> dict[str, str]:
    """Cluster the most frequent terms, and assign the others to the largest clusters."""
    generic = {term: OVERALL for term in counts if is_generic_term(term)}
    vocabulary = TermCounts.from_counts(Counter({t: counts[t] for t in counts if t not in generic}))
    terms = sorted(vocabulary.terms[: embedder.max_terms], key=is_implicit)
    clustered_count = min(sum(not is_implicit(term) for term in terms), _MAX_CLUSTERED_TERMS)
    if not clustered_count:
        return vocabulary.expand_topics({}, OVERALL) | generic
    vectors = embedder.embed([strip_term(term) for term in terms])
    weights = np.array([vocabulary.counts[term] for term in terms])
    if embedder.embed_contexts:
        contexts = [
            sample_contexts(vocabulary.get_spellings(term), _CONTEXTS_PER_TERM)
            for term in terms[: min(clustered_count, _MAX_TERMS_WITH_CONTEXT)]
            if vocabulary.counts[term] > 1
        ]
        context_vectors = _embed_contexts(contexts, embedder.embed_contexts)
        vectors[: len(contexts)] += _CONTEXT_WEIGHT * context_vectors
        vectors = normalize(vectors)
    clusters = _cluster_terms(vectors[:clustered_count], weights[:clustered_count], embedder)
    clusters = clusters[:MAX_DISCOVERED_TOPICS]
    centroids = normalize([np.sqrt(weights[cluster]) @ vectors[cluster] for cluster in clusters])
    # The most frequent term names the topic. On a tie, the one nearest to the centroid does.
    names = [
        terms[cluster[np.argmax(weights[cluster] + (vectors[cluster] @ centroid).round(3) / 4)]]
        for cluster, centroid in zip(clusters, centroids, strict=True)
    ]
    # The centroid misses a broad topic's periphery and the nearest member is noisy, so use both.
    nearest = np.stack([(vectors @ vectors[cluster].T).max(axis=1) for cluster in clusters], axis=1)
    frequent_count = _FREQUENT_TERM_FRACTION * vocabulary.counts.total()
    is_frequent = weights >= max(frequent_count, _FREQUENT_TERM_MENTIONS)
    cosines = (vectors @ centroids.T + nearest) / 2 - _FREQUENT_TERM_MARGIN * is_frequent[:, None]
    topics = _assign_nearest(terms, cosines, names, embedder.cluster_threshold)
    for name, cluster in zip(names, clusters, strict=True):
        topics |= {terms[index]: name for index in cluster}
    return vocabulary.expand_topics(topics, OVERALL) | generic


def match_topics(
    counts: Counter[str], examples: Mapping[str, str], load_embedder: Callable[[], TermEmbedder]
) -> dict[str, str]:
    """Map each term to its topic in `examples`, or else to that of the nearest example."""
    vocabulary = TermCounts.from_counts(counts + Counter(examples.keys()))
    topics = {vocabulary.spellings[term]: topic for term, topic in reversed(list(examples.items()))}
    if queries := [term for term in vocabulary.terms if term not in topics]:
        embedder = load_embedder()
        frequent = set(vocabulary.terms[: embedder.max_terms])
        queries = [term for term in queries if term in frequent] or queries[: embedder.max_terms]
        keys = [term for term in vocabulary.terms if term in topics][:_MAX_CLUSTERED_TERMS]
        keys = [term for term in keys if not is_implicit(term)] or keys
        vectors = embedder.embed([strip_term(term) for term in queries + keys])
        cosines = vectors[: len(queries)] @ vectors[len(queries) :].T
        names = [topics[term] for term in keys]
        topics |= _assign_nearest(queries, cosines, names, embedder.example_threshold)
    expanded = vocabulary.expand_topics(topics, OVERALL if OVERALL in examples.values() else OTHER)
    return {term: examples.get(term) or expanded[term] for term in counts}


def _embed_contexts(contexts: list[list[str]], embed: Embed) -> np.ndarray | float:
    """Return a mean context vector per term, which disambiguates words such as "room"."""
    if not (passages := list(chain.from_iterable(contexts))):
        return 0.0
    vectors = embed(passages)
    vectors -= vectors.mean(axis=0)  # The component that all reviews share is uninformative.
    groups = np.split(vectors, np.cumsum(list(map(len, contexts)))[:-1])
    # A mean of few passages is noisy, so it is shrunk towards zero.
    return np.stack([group.sum(axis=0) / (len(group) + 2) for group in groups])


def _assign_nearest(
    terms: list[str], cosines: np.ndarray, names: list[str], threshold: float
) -> dict[str, str]:
    return {
        term: names[row.argmax()]
        if row.max() >= threshold + _OPINION_MARGIN * is_implicit(term)
        else OTHER
        for term, row in zip(terms, cosines, strict=True)
    }


def _cluster_terms(
    vectors: np.ndarray, weights: np.ndarray, embedder: TermEmbedder
) -> list[list[int]]:
    """Cut an average-linkage tree, and return its clusters by descending mention count.

    A single threshold would merge "recline" into "seat", or else split "pizza" from "crust". So
    two large clusters need a higher similarity to be merged.
    """
    if len(vectors) == 1:
        return [[0]]
    # scipy's linkage takes no sample weights, so frequent terms are repeated.
    repeats = weights**_COUNT_EXPONENT - 1
    repeats = 1 + np.round(repeats * min(1, _MAX_REPEATS / max(repeats.sum(), 1))).astype(int)
    term_indices = np.repeat(np.arange(len(weights)), repeats)
    cosines = vectors[term_indices] @ vectors[term_indices].T
    tree = linkage(squareform((1 - cosines).clip(0), checks=False), "average")
    large_size = max(_LARGE_CLUSTER_FRACTION * weights.sum(), _LARGE_CLUSTER_MENTIONS)
    sizes, is_cut = (weights / repeats)[term_indices].tolist(), [False] * len(term_indices)
    for (left, right), distance in zip(tree[:, :2].astype(int), tree[:, 2], strict=True):
        are_large = min(sizes[left], sizes[right]) >= large_size
        threshold = embedder.synonym_threshold if are_large else embedder.related_threshold
        is_cut.append(is_cut[left] or is_cut[right] or 1 - distance < threshold)
        sizes.append(sizes[left] + sizes[right])
    labels = fcluster(tree, 0, "monocrit", monocrit=np.array(is_cut[len(term_indices) :], float))
    clusters = [np.unique(term_indices[labels == label]).tolist() for label in np.unique(labels)]
    return sorted(clusters, key=lambda cluster: (-weights[cluster].sum(), min(cluster)))
