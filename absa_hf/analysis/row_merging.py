"""Adding exports to the rows of an analysis."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import AbsaError, quote
from ..core.language_detection import UNREADABLE
from ..data.schema.column_aliases import format_names
from .columns import ColumnOptions, has_analysis_column_name
from .pages.formatting import format_count
from .row_matching import RowMatcher, find_source_rows
from .stored_rows import StoredRow

logger = logging.getLogger(__name__)

_MAX_LISTED_SOURCES = 12


@dataclass(frozen=True)
class MergeOptions:
    """With `replace`, the stored rows only supply predictions."""

    id_column: str | None = None
    replace: bool = False
    remove: Sequence[str] = ()
    allow_column_mismatch: bool = False


def merge_exports(
    stored: list[StoredRow],
    exports: list[list[StoredRow]],
    options: MergeOptions,
    columns: ColumnOptions,
) -> tuple[list[StoredRow], list[StoredRow]]:
    """Return the rows of the analysis, and the `stored` rows that were changed or removed."""
    removed = {index for name in options.remove for index in _find_rows_to_remove(stored, name)}
    rows = [row for index, row in enumerate(stored) if index not in removed]
    superseded = [stored[index] for index in sorted(removed)]
    schemas = _list_schemas(rows)
    for export in exports:
        matcher = RowMatcher(rows, export)
        matcher.match(options.id_column, columns)
        removed = _find_removed_rows(matcher, columns)
        superseded += [rows[index] for index in sorted(removed)]
        same_file = set(matcher.same_file)
        for index, stored_index in matcher.pairs.items():
            names = set(rows[stored_index].earlier_source_names)
            if stored_index not in same_file:
                names.add(str(rows[stored_index].source_name))
            export[index].earlier_source_names = tuple(sorted(names - {export[index].source_name}))
            if not export[index].inherit_prediction(rows[stored_index]):
                superseded.append(rows[stored_index])
        if rows:
            logger.info(
                "%s: %s; %s already in the analysis%s.",
                export[0].source_name,
                format_count(len(export) - len(matcher.pairs), "new row"),
                f"{len(matcher.pairs):,}",
                f"; {len(removed):,} removed, since the file was corrected" if removed else "",
            )
        excluded = removed.union(matcher.pairs.values())
        rows = [row for index, row in enumerate(rows) if index not in excluded] + export
    stored_ids = set(map(id, stored))
    if options.replace:
        superseded += rows
        rows = [row for row in rows if id(row) not in stored_ids]
    if not options.allow_column_mismatch and not stored_ids.isdisjoint(map(id, rows)):
        for export in exports:
            _check_columns(export, schemas)
    return rows, [row for row in superseded if id(row) in stored_ids]


def describe_merge(rows: list[StoredRow], stored: list[StoredRow]) -> str | None:
    """Return which files the analysis combines, or None if it keeps none of the `stored` rows."""
    stored_ids = set(map(id, stored))
    earlier = [row for row in rows if id(row) in stored_ids]
    if not earlier:
        return None
    latest = [row for row in rows if id(row) not in stored_ids]
    shared_counts = Counter(name for row in rows for name in row.earlier_source_names)
    description = (
        f"This report combines {_format_sources(latest, shared_counts)} with earlier data: "
        f"{_format_sources(earlier, shared_counts)}."
    )
    if any(row.source_name is None for row in earlier):
        description += (
            " The rows from version 0.2 keep its predictions, which can look like a trend, until"
            " their file is analyzed again."
        )
    return description


def _format_sources(rows: list[StoredRow], shared_counts: Counter[str]) -> str:
    counts = Counter(row.source_name for row in rows)
    items = [
        f"{format_count(count, 'row')} from {Path(name).name if name else 'version 0.2'}"
        + (
            f" (plus {shared_counts[name]:,} shared with a later file)"
            if name and name in shared_counts
            else ""
        )
        for name, count in counts.items()
    ]
    if (unlisted_count := len(items) - _MAX_LISTED_SOURCES) > 0:
        items[:unlisted_count] = [format_count(unlisted_count, "older file")]
    return ", ".join(items)


def _find_rows_to_remove(stored: list[StoredRow], source_name: str) -> list[int]:
    if indices := find_source_rows(stored, source_name):
        return indices
    names = dict.fromkeys(row.source_name for row in stored if row.source_name)
    raise AbsaError(
        f"--remove: the analysis has no rows from {quote(source_name)}; its files are "
        f"{format_names(names) or 'not recorded'}"
    )


def _list_schemas(rows: list[StoredRow]) -> list[set[str]]:
    """Return the column names of each file among `rows`."""
    schemas: dict[str | None, set[str]] = defaultdict(set)
    for row in rows:
        schemas[row.source_name].update(row.record.columns)
    return [schema - {"text", UNREADABLE} for schema in schemas.values()]


def _check_columns(export: list[StoredRow], schemas: list[set[str]]) -> None:
    """Reject an export unless it has most columns of an earlier file, and all that reports use."""
    (actual,) = _list_schemas(export)
    for expected in schemas:
        is_similar = len(actual & expected) >= len(actual | expected) / 2
        if is_similar and not any(map(has_analysis_column_name, expected - actual)):
            return
    differences = {"lacks": schemas[-1] - actual, "adds": actual - schemas[-1]}
    details = (f"{verb} {format_names(sorted(n))}" for verb, n in differences.items() if n)
    raise AbsaError(
        f"{export[0].source_name} has other columns than the earlier rows in --output (it "
        f"{' and '.join(details)}), so nothing was changed; for unrelated data choose another "
        "--output or pass --replace, else rename the columns or pass --allow_column_mismatch"
    )


def _find_removed_rows(matcher: RowMatcher, columns: ColumnOptions) -> set[int]:
    """Return the stored rows that a corrected file lacks, after pairing its rows by text alone.

    A file is a correction if it repeats most of the rows that were read under its name.
    """
    candidates = set(matcher.same_file).difference(matcher.pairs.values())
    if not candidates:
        return set()
    candidates -= _find_expired_rows(matcher, columns)
    pairs = matcher.pairs.copy()
    matcher.pair_rows(lambda row: row.record.text, candidates)
    if (
        len(set(matcher.same_file).intersection(matcher.pairs.values()))
        > len(matcher.same_file) / 2
    ):
        return candidates.difference(matcher.pairs.values())
    matcher.pairs = pairs
    return set()


def _find_expired_rows(matcher: RowMatcher, columns: ColumnOptions) -> set[int]:
    """Return the stored rows up to the export's first date or version, if it has later ones."""
    indices = matcher.same_file
    rows = [matcher.stored[index] for index in indices] + matcher.export
    cells = [row.record.columns for row in rows]
    options = ColumnOptions(rating="none", date_order=columns.date_order)
    for breakdown in options.read("", cells).breakdowns:
        if (ranks := breakdown.date_ranks) is not None:
            old, new = ranks[: len(indices)], ranks[len(indices) :]
            if new.max() > old.max():
                first = new[new >= 0].min()
                return {index for index, rank in zip(indices, old, strict=True) if rank <= first}
    return set()
