"""Parsing the words that follow `--topics`, which a shell splits at spaces."""

import argparse
import os
from itertools import groupby
from typing import Any

from ...core.errors import AbsaError, quote


class TopicsAction(argparse.Action):
    """Appends the topics of one flag, each as "name" or "name: description"."""

    def __call__(self, parser: Any, args: Any, values: Any, flag: str | None = None) -> None:
        topics = _parse_words(values)
        for topic in topics:
            name, colon, description = topic.partition(":")
            if colon and not (name.strip() and description.strip(", ")):
                raise AbsaError(
                    f"--topics got {quote(topic)}, without a name or a description around ':'; "
                    'quote each topic, as in price "delivery: late, lost parcels"'
                )
        setattr(args, self.dest, [*(getattr(args, self.dest) or ()), *topics])


def _parse_words(words: list[str]) -> list[str]:
    """Return the topics in `words`. A word with a space was quoted, so is not joined to others."""
    from ...core.topic_list import split_topic_list  # Deferred, since it imports numpy.

    if len(words) == 1:
        is_file = os.path.isfile(os.path.expanduser(words[0]))  # noqa: PTH111, PTH113
        return words if is_file else split_topic_list(words[0]) or words
    topics: list[str] = []
    for is_quoted, group in groupby(words, lambda word: " " in word):
        run = list(group)
        has_separator = any(word.endswith(",") or "," in word.partition(":")[0] for word in run)
        if is_quoted or not has_separator:
            topics += run
            continue
        items = split_topic_list(" ".join(run))
        # Unquoted, "a: b, c" may be two topics. The word "a:" is then reported.
        topics += run if any("," in item for item in items) else items
    return topics
