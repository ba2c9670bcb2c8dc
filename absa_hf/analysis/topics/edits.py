"""Applying an edited table of terms to topics that were assigned per statement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from ...core.records import OTHER


class TopicEdits(NamedTuple):
    """`overrides` maps terms to topics, and `renames` maps assigned topics to their new names."""

    overrides: dict[str, str]
    renames: dict[str, str]

    @classmethod
    def from_tables(
        cls, edited: Mapping[str, str], generated: Mapping[str, str], catch_all: str = OTHER
    ) -> Self:
        """Compare two tables of each term's topic. An unchanged row has no effect.

        A topic whose rows have all changed is renamed, so that its terms keep their other topics.
        """
        new_names = defaultdict(list)
        for term, topic in generated.items():
            new_names[topic].append(edited.get(term, topic))
        renames = {
            topic: Counter(names).most_common(1)[0][0]
            for topic, names in new_names.items()
            if topic not in names
        } | {OTHER: catch_all}
        overrides = {}
        for term, topic in edited.items():
            original = generated.get(term, "")
            is_only_row = len(new_names[original]) == 1 and topic != original
            if topic != renames.get(original, original) or is_only_row:
                overrides[term] = topic
        return cls(overrides, renames)

    def compose(self, later: Self) -> Self:
        """Return the edits that are equivalent to these, followed by `later`."""
        overrides, renames = (
            {key: later.renames.get(topic, topic) for key, topic in mapping.items()}
            for mapping in self
        )
        return type(self)(overrides | later.overrides, later.renames | renames)

    def apply(self, terms: Iterable[str], topics: Iterable[str]) -> list[str]:
        return [
            self.overrides.get(term) or self.renames.get(topic, topic)
            for term, topic in zip(terms, topics, strict=True)
        ]


def get_majority_topics(terms: Iterable[str], topics: Iterable[str]) -> dict[str, str]:
    """Return each term's most frequent topic. `OTHER` loses a tie."""
    counts = Counter(zip(terms, topics, strict=True))
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair[1] != OTHER, pair[1])))
