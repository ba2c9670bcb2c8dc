"""Keeping clustered topics stable when reviews are added."""

from collections import Counter, defaultdict

from ...core.records import OTHER
from ...core.topic_list import MAX_TOPICS
from .clustering import OVERALL

_MIN_KNOWN_FRACTION = 0.25  # Of a cluster's mentions, for it to continue a previous topic.
_UNSPECIFIC_TOPICS = (OTHER, OVERALL)


def keep_previous_topics(
    clustered: dict[str, str], previous: dict[str, str], counts: Counter[str]
) -> dict[str, str]:
    """Return the topic per term: its `previous` one, or else the one that its cluster continues.

    A cluster of mostly new or unassigned terms becomes a new topic.
    """
    known = {term: topic for term, topic in previous.items() if topic not in _UNSPECIFIC_TOPICS}
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for term, cluster in clustered.items():
        votes[cluster][known.get(term, OTHER)] += counts[term]
    names = {topic: topic for topic in _UNSPECIFIC_TOPICS}
    for cluster in sorted(votes.keys() - names.keys()):
        total = votes[cluster].total()
        del votes[cluster][OTHER]
        if cluster in known or votes[cluster].total() >= _MIN_KNOWN_FRACTION * total:
            names[cluster] = known.get(cluster) or votes[cluster].most_common(1)[0][0]
        else:
            is_full = len({*known.values(), *names.values()}) >= MAX_TOPICS
            names[cluster] = OTHER if is_full else cluster
    return {term: known.get(term) or names[cluster] for term, cluster in clustered.items()}
