"""Merging the mentions of one statement that have the same final topic and label."""

import re
from dataclasses import replace

import pandas as pd

from ..reviews import ISSUE, Reviews

_CLAUSE_END = re.compile(r"[.,;:!?…。，；！？\n]")


def merge_mentions(reviews: Reviews) -> tuple[Reviews, dict[tuple[int, int], tuple[int, int]]]:
    """Return the merged reviews, and each removed mention's position with its target's position.

    A statement is a term's span or, without one, the clause in which its first opinion starts.
    """
    rows = reviews.mentions.to_dict("records")
    first_indices: dict[tuple, int] = {}
    targets = {}
    for index, row in enumerate(rows):
        location = row["span"]
        if not location and (spans := [span for _, span in row["opinions"] if span]):
            location = len(_CLAUSE_END.findall(reviews.texts[row["review"]], 0, spans[0][0]))
        key = location, *(row[name] for name in ("review", "term", "category", "label", "topic"))
        first = rows[first_indices.setdefault(key, index)]
        if first is not row:
            targets[row["position"]] = first["position"]
            first["opinions"] = tuple(dict.fromkeys(first["opinions"] + row["opinions"]))
            first[ISSUE] = first[ISSUE] or row[ISSUE]
    mentions = reviews.mentions.iloc[list(first_indices.values())].reset_index(drop=True)
    for name in ("opinions", ISSUE):
        mentions[name] = pd.Series([rows[i][name] for i in first_indices.values()], dtype=object)
    return replace(reviews, mentions=mentions), targets
