"""Inference of one `Schema` from a sample of a file's rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from ...core.errors import AbsaError
from ..labels import is_polarity
from ..options import ReadOptions
from .aspect_fields import OPINION_WITH_OFFSETS, find_opinion_offsets
from .cell_encodings import (
    Cell,
    detect_encoding,
    parse_cell,
    parse_scores,
    select_encoding,
    split_list,
)
from .cell_parsing import Row, as_probability, get_cell, has_column, is_null, join_text
from .column_aliases import (
    FIELD_BY_ROLE,
    STRONG_NAMES,
    WEAK_NAMES,
    create_missing_column_error,
    filter_names,
    find_candidate_columns,
    find_column,
    get_column_polarity,
    is_text_name,
    select_column,
)
from .column_inference import (
    SCORE_COLUMN,
    find_aspect_column,
    find_category_columns,
    find_configured_column,
    find_field_columns,
    find_output_columns,
    find_predicted_topic_column,
    infer_pair_role,
    infer_text_columns,
)
from .file_schema import COLUMN_ENCODINGS, Schema
from .offsets import UNIT_RULES, OffsetConvention, WrittenSpan, find_spans, infer_offset_convention
from .sample import MAX_PROFILED_ROWS, Sample, add_encodings, is_majority, iter_cells
from .wide_format import infer_wide_columns


def infer_schema(sample: Sample, options: ReadOptions, is_text_only: bool = False) -> Schema:
    """Return the schema of `sample`. Whatever `options` set is not inferred."""
    text_columns, typical_columns = infer_text_columns(sample, options)
    schema = Schema(
        tuple(text_columns),
        object_keys=tuple(getattr(options, f"{role}_column", None) for role in FIELD_BY_ROLE),
        typical_columns=typical_columns,
    )
    names = [name for name in sample.names if name not in text_columns]
    if not (is_text_only or _is_disabled(options.aspect_column, names)):
        if not options.wide_columns:
            schema = _add_aspect_columns(schema, names, sample, options)
        if schema.encodings:
            schema = replace(schema, offset_convention=_infer_offsets(schema, sample, options))
        elif wide_columns := tuple(infer_wide_columns(sample, options)):
            schema = replace(schema, wide_columns=wide_columns, absent_value=options.absent_value)
    if not schema.has_aspects and (options.label_column or options.start_column):
        error = create_missing_column_error("aspect", sample.names)
        raise AbsaError(f"label_column and start_column require aspects: {error}")
    aspect_names = () if is_text_only or schema.encodings else WEAK_NAMES["aspect"]
    unread_columns = (
        name
        for name in names
        if name not in (*schema.columns.values(), *schema.wide_columns)
        if (aspect_names and filter_names([name], *aspect_names, *WEAK_NAMES["category"]))
        or (is_text_name(name) and not sample.has_equal_columns(name, text_columns[0]))
        or (get_column_polarity(name) and sample.has_prose(name))
    )
    return replace(schema, unread_columns=tuple(unread_columns))


def require_labels(schema: Schema, sample: Sample, options: ReadOptions) -> Schema:
    """Return the schema for a command that cannot run without labelled aspects.

    It differs from `schema` only if that has no aspects, and the file has a label and a column
    named "category". With one category per text, the column may as well describe the product.
    """
    names = [name for name in sample.names if name not in schema.text_columns]
    if "label" not in schema.columns and COLUMN_ENCODINGS.intersection(schema.encodings):
        find_column("label", [name for name in names if name not in schema.columns.values()])
    if schema.has_aspects or options.aspect_column is not None:
        return schema
    if len(find_candidate_columns("label", names)) == 1 and (
        column := select_column("aspect", find_category_columns(names, sample))
    ):
        return infer_schema(sample, replace(options, aspect_column=column))
    return schema


def add_topic_column(schema: Schema, sample: Sample, options: ReadOptions) -> Schema:
    """Add the column of topic labels, in a table with one row per aspect."""
    if schema.encodings != ("term",):
        return schema
    column = options.topic_column
    if column is None and not (schema.score_columns or "score" in schema.columns):
        name = find_output_columns(sample.names).get("topic", "topic")
        column = name if sample.has_several_values_per_text(name, schema) else None
    if column is None or column not in sample.names:
        return schema
    return replace(schema, columns={**schema.columns, "topic": column})


def has_new_evidence(row: Row, schema: Schema, sample: Sample, options: ReadOptions) -> bool:
    """Return whether `row` has a column, an encoding or offsets that `sample` left undecided."""
    if not sample.name_set.issuperset(row):
        new_names = row.keys() - sample.name_set
        if any(find_candidate_columns(role, new_names) for role in FIELD_BY_ROLE):
            return True
    if not schema.encodings:
        return False
    cell = Cell.from_row(row, join_text(row, schema.text_columns), schema)
    is_inferred = not options.aspect_encoding and "pairs" not in schema.encodings
    if is_inferred and cell.value and detect_encoding(cell) not in schema.encodings:
        return True
    if cell.text.isascii() and "\r" not in cell.text:  # No unit rule changes its offsets.
        return False
    open_rules = schema.offset_convention.open_rules
    return any(any(_iter_spans([row], schema, rule)) for rule in open_rules)


def _is_disabled(configured: str | None, names: list[str]) -> bool:
    return configured in ("none", "") and configured not in names


def _add_aspect_columns(
    schema: Schema, names: list[str], sample: Sample, options: ReadOptions
) -> Schema:
    output_columns = find_output_columns(names)
    columns = find_field_columns(names, sample, options, output_columns)
    trial = replace(schema, columns=columns)
    aspect: str | None
    if options.aspect_column:
        aspect = find_configured_column("aspect", options.aspect_column, names, sample)
    else:
        aspect = output_columns.get("aspect") or find_aspect_column(names, sample, trial)
    if aspect is None:
        return schema
    if aspect:
        columns = {role: name for role, name in columns.items() if name != aspect}
        others = Sample([row for row in sample.rows if not has_column(row, aspect)])
        free_names = [
            name for name in others.names if not find_candidate_columns("category", [name])
        ]
        fallback = find_aspect_column(
            [name for name in free_names if name in names], others, schema
        )
        trial = replace(schema, columns=columns | {"aspect": aspect}, fallback_column=fallback)
    schema, is_category = _add_aspect_encodings(trial, sample, options)
    if COLUMN_ENCODINGS.isdisjoint(schema.encodings):
        schema = replace(schema, columns={"aspect": aspect})
    else:
        if output_columns.get("aspect") == aspect:
            schema = _add_output_columns(schema, sample, output_columns)
        elif renamed_columns := _find_renamed_output_columns(names, columns.get("label")):
            schema = _add_output_columns(schema, sample, renamed_columns)
        schema = _add_tuple_columns(schema, names, sample, options, bool(output_columns))
        schema = _validate_field_columns(schema, names, sample, options)
    if options.category_column == aspect or (is_category and options.category_column is None):
        return replace(schema, columns={**schema.columns, "category": aspect})
    return schema


def _validate_field_columns(
    schema: Schema, names: list[str], sample: Sample, options: ReadOptions
) -> Schema:
    """Require the configured columns, and remove inferred ones that describe the whole text."""
    columns = dict(schema.columns)
    for role in ("label", "start", "end", "category", "opinion"):
        if configured := getattr(options, f"{role}_column"):
            if role in ("label", "start", "end"):
                find_configured_column(role, configured, names, sample)
        elif role in columns.keys() - {"start", "end"} and not _is_parallel(role, schema, sample):
            del columns[role]
    return replace(schema, columns=columns)


def _add_aspect_encodings(
    schema: Schema, sample: Sample, options: ReadOptions
) -> tuple[Schema, bool]:
    """Return `schema` with its encodings, and whether its aspect column names categories."""
    column = schema.columns.get("aspect", "")
    # The keys of "aspects": {"soup": "negative"} are terms, even if they are not in the text.
    is_mapping = find_candidate_columns("aspect", [column]) and any(
        isinstance(value, dict) or (isinstance(value, str) and value.startswith(('{"', "{'")))
        for value in sample.get_values(column)
    )
    may_be_pairs = options.aspect_encoding == "pairs" or not (options.aspect_encoding or is_mapping)
    if may_be_pairs and (role := infer_pair_role(column, sample, schema)):
        return replace(schema, encodings=("pairs",)), role == "category"
    is_category = bool(find_candidate_columns("category", [column]))
    return add_encodings(schema, sample.rows, options), is_category


def _find_renamed_output_columns(names: list[str], label: str | None) -> dict[str, str]:
    """Return the columns by field, if scores remain in a table whose other columns were renamed."""
    scores = list(filter(SCORE_COLUMN.match, names))
    if len(scores) < 2 or not label or (label != "label" and "label" in names):
        return {}
    return {n: n for n in names if n in (*scores, "score", "gold_label")} | {"label": label}


def _add_output_columns(schema: Schema, sample: Sample, output: Mapping[str, str]) -> Schema:
    """Add the other columns of a table that `--output` wrote."""
    roles = {"category": "category", "opinions": "opinion", "occurrences": "occurrences"}
    scores = {}
    if schema.columns.get("label") == output["label"]:
        roles["gold_label"] = "gold_label"
        scores = {match[1]: output[f] for f in output if (match := SCORE_COLUMN.match(f))}
        has_values = any(map(sample.get_rows, scores.values()))
        if has_values and not any(parse_scores(row, scores) for row in sample.rows):
            scores = {}
        cells = (row.get(output["score"]) for row in sample.rows if "score" in output)
        if scores or any(0 < (as_probability(str(cell)) or 0) < 1 for cell in cells):
            roles["score"] = "score"
    columns = {roles[field]: name for field, name in output.items() if field in roles}
    has_predictions = scores or "score" in columns
    if has_predictions and schema.encodings == ("term",):
        topic = find_predicted_topic_column(sample, output)
        columns |= {"topic": topic} if topic else {}
    return replace(schema, columns={**schema.columns, **columns}, score_columns=scores)


def _add_tuple_columns(
    schema: Schema, names: list[str], sample: Sample, options: ReadOptions, is_output: bool
) -> Schema:
    """Add the columns of the categories and the opinions."""
    columns = dict(schema.columns)
    free_names = [name for name in names if name not in columns.values()]
    for role in ("category", "opinion"):
        configured = getattr(options, f"{role}_column")
        if _is_disabled(configured, names):
            columns.pop(role, None)
        elif configured:
            columns[role] = find_configured_column(role, configured, names, sample)
        elif role not in columns:
            matches = find_candidate_columns(role, free_names)
            matches = [name for name in matches if _has_role(name, role, schema, sample, is_output)]
            if role == "category" and filter_names([columns.get("aspect", "")], "targetentity"):
                matches = matches or filter_names(free_names, "aspect")  # As in SentiHood.
            columns |= {role: column} if (column := select_column(role, matches)) else {}
    if "opinion" in columns and "term" in schema.encodings:
        offset_columns = find_opinion_offsets(names, columns["opinion"])
        columns |= dict(zip(("opinion_start", "opinion_end"), offset_columns, strict=False))
    rows = sample.rows if schema.score_columns and {"category", "start"} <= columns.keys() else ()
    category_names = frozenset(str(row.get(columns["category"])) for row in rows)
    return replace(schema, columns=columns, category_names=category_names)


def _has_role(name: str, role: str, schema: Schema, sample: Sample, is_output: bool) -> bool:
    """Return whether a column describes the aspects, and not the product or the review."""
    columns = schema.columns
    if filter_names([name], *STRONG_NAMES[role]) and not schema.score_columns:
        return True
    if role == "opinion":
        if any(OPINION_WITH_OFFSETS.fullmatch(str(v).strip()) for v in sample.get_values(name)):
            return True
        return not schema.score_columns and sample.has_terms(name, schema)
    if "parallel" in schema.encodings:
        return "label" in columns
    if not sample.has_words(name):
        return False
    if "label" in columns and not is_output:
        return True
    for row in sample.get_rows(name):
        term, label = (row.get(columns.get(other, "")) for other in ("aspect", "label"))
        if term == row[name] or (is_null(term) and not is_null(label)):
            return True  # The category stands in for a missing term.
    return sample.has_several_values_per_text(name, schema)


def _is_parallel(role: str, schema: Schema, sample: Sample) -> bool:
    """Return whether a column has one item per listed term, and is not about the whole text."""
    matches = []
    for cell in iter_cells(sample.get_rows(schema.columns[role]), schema):
        with suppress(AbsaError):
            if cell.value and select_encoding(cell) in ("parallel", "separated"):
                value = cell.get_fields()[FIELD_BY_ROLE[role]]
                items = split_list(value)
                if role == "label" and items != [value] and any(map(is_polarity, items)):
                    return True
                is_same_syntax = isinstance(value, str) == isinstance(cell.value, str)
                is_comparable = is_same_syntax or role == "label"
                matches.append(is_comparable and len(items) == len(split_list(cell.value)))
                if role == "label" and matches[-1] and len(items) > 1:
                    return True
    return all(matches) or (role != "label" and is_majority(matches))


def _infer_offsets(schema: Schema, sample: Sample, options: ReadOptions) -> OffsetConvention:
    spans = list(islice(_iter_spans(sample.rows[:MAX_PROFILED_ROWS], schema), MAX_PROFILED_ROWS))
    for rule in UNIT_RULES:
        spans += islice(_iter_spans(sample.rows, schema, rule), MAX_PROFILED_ROWS)
    # Offsets count characters by default. Only "spans" comes from tools that differ in this, and
    # of those only doccano, which runs in a browser, exports "Comments".
    tie_rules: tuple[str, ...] | None = ()
    if "spans" in schema.encodings:
        tie_rules = tuple(UNIT_RULES) if "Comments" in sample.names else None
    return infer_offset_convention(list(dict.fromkeys(spans)), options, tie_rules)


def _iter_spans(rows: Sequence[Row], schema: Schema, rule: str = "") -> Iterator[WrittenSpan]:
    """Yield the spans of `rows`, or only those that the unit rule `rule` changes."""
    if rule:
        pattern, column = UNIT_RULES[rule], schema.text_columns[0]
        rows = [row for row in rows if pattern.search(str(get_cell(row, column)))]
    for cell in iter_cells(rows, schema):
        with suppress(AbsaError):
            spans = (span for _, span in find_spans(cell.text, parse_cell(cell)[1]))
            yield from (span for span in spans if not rule or span.is_changed_by(rule))
