"""The review status of a row, which determines whether its labels are gold."""

from collections.abc import Mapping
from enum import Enum
from functools import cached_property
from typing import Any

from ...core.annotation_schema import AnnotationSchema

# The `source_annotation` of a text whose gold aspects may be incomplete. It trains and scores
# polarity, and is skipped for extraction, where an unlisted aspect would count as a negative.
POLARITY_ONLY = AnnotationSchema().to_dict()


class ReviewStatus(Enum):
    """The value of an excluded status is its key in `repair_counts`."""

    UNTRACKED = "the format does not record reviews"
    REVIEWED = "checked or submitted"
    EDITED = "different from the spans that were suggested"
    PARTIAL = "some aspects are gold, and the rest of the text is not reviewed"

    UNLABELLED = "skipped or unlabelled tasks left out"
    REJECTED = "rejected or ignored tasks left out"
    UNCHECKED = "unchecked texts left out"
    PARTLY_CHECKED = "edited or partly checked texts left out"
    MISSING_CHECK_COLUMN = "texts left out of a sheet without the column 'checked'"
    PREDICTED = "texts with only unchecked predictions left out"
    UNCHANGED = "unchanged doccano tasks left out (if all are approved, set trust_predictions)"
    EMPTY = "doccano tasks without spans left out (if all are approved, set trust_predictions)"

    @cached_property
    def is_excluded(self) -> bool:
        return self.name not in ("UNTRACKED", "REVIEWED", "EDITED", "PARTIAL")


class SourceRow(dict[str, Any]):
    """A row with what its format records beside the cells, which no user's column can imitate.

    With an excluded `status`, its aspects are unknown. `group_id` becomes `Record.group_id`.
    `source_columns` has the file's column of each role from which the aspects were built.
    """

    def __init__(
        self,
        cells: Mapping[str, Any],
        status: ReviewStatus,
        group_id: str | None = None,
        source_columns: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(cells)
        self.status, self.group_id = status, group_id
        self.source_columns = source_columns or {}
