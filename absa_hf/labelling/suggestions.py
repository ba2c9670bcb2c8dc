"""The texts most worth labelling, with a model's predictions filled in."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError, quote
from ..core.extraction_tasks import TERMS
from ..core.language_detection import LANGUAGE_HINT
from ..core.predictor import CHUNK_RECORDS, Predictor
from ..core.records import Aspect, Record
from ..data.options import ReadOptions
from ..data.record_reader import log_repair_counts
from ..data.review.topic_sheet import format_topic
from ..data.sources import open_source
from ..data.text_hashes import exclude_trained_texts, load_text_hashes
from ..data.topic_files import TopicsArgument, read_topics
from ..hub.pretrained import resolve_model_path, select_general_model
from ..inference.distributed import get_launch_state, map_chunks
from ..inference.loading import load_predictor
from .defaults import DEFAULT_COUNT, DEFAULT_POOL_SIZE, OPTIONAL_FIELDS
from .pool import create_candidates, read_pool, read_text_keys
from .selection import rank_by_uncertainty
from .tool_exports import Suggestions, create_editable_records
from .topic_suggestions import compute_topic_uncertainties, merge_topic_aspects
from .uncertainty import Uncertainties, compute_uncertainties
from .writers import check_new_file, resolve_format, write_suggestions

logger = logging.getLogger(__name__)


def suggest(
    data: Any,
    count: int = DEFAULT_COUNT,
    model: str | Path | None = None,
    labelled: Sequence[Any] | str | Path = (),
    output: str | Path | None = None,
    format: str | None = None,
    include: Collection[str] | str = (),
    pool_size: int = DEFAULT_POOL_SIZE,
    split: str | None = None,
    keep_columns: Sequence[str] | str = (),
    topics: TopicsArgument | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Return the texts most worth labelling, with predictions, as `absa suggest` does.

    Args:
        data: Texts in any form that `load_records` takes.
        count: The number of texts to select.
        model: The model that selects and predicts. By default the general model for the language.
        labelled: A file, or a list of files or DataFrames, whose texts are not selected.
        output: A new .xlsx, .csv, .tsv, .json or .jsonl file to write them to.
        format: "sheet", "records", "label-studio" or "doccano". By default the suffix decides.
        include: "opinions" or "categories" or both, to have those checked too.
        pool_size: The maximum number of texts that the model scores.
        split: The split of a named dataset.
        keep_columns: Columns to copy to the result. By default it has only `source_row`.
        topics: Names, "name: description" strings or a file of them. Each text's topics are then
            checked instead of its terms.
        options: A recipe's keys for reading, such as `text_column`.

    Example:
        >>> records = suggest("reviews.csv", 50, labelled="labelled.jsonl", output="sheet.xlsx")
    """
    if min(count, pool_size) < 1:
        raise AbsaError(f"count and pool_size must be above 0, got {count=} and {pool_size=}")
    include = [include] if isinstance(include, str) else include
    keep_columns = [keep_columns] if isinstance(keep_columns, str) else keep_columns
    output = None if output is None else str(output)
    if unknown := set(include).difference(OPTIONAL_FIELDS):
        raise AbsaError(f"include takes opinions or categories, got {quote(min(unknown))}")
    topic_list = None if topics is None else read_topics(topics)
    entries = list(map(format_topic, topic_list or ()))
    if entries and include:
        raise AbsaError(f"include={list(include)} cannot be combined with topics; remove one")
    resolve_format(output, format, bool(include or entries))
    check_new_file(output)
    read_options, counts = ReadOptions(**options), Counter[str]()
    source = open_source(data, read_options, split)
    labelled_keys = read_text_keys(labelled, read_options)
    rows = read_pool(source, read_options, labelled_keys, max(pool_size, count), counts)
    pool = create_candidates(rows, keep_columns)
    name = str(model or select_general_model([record.text for record in pool]))
    state = get_launch_state()
    predictor = load_predictor(name, state.device).with_options(topics=topic_list)
    fields = _resolve_included_fields(predictor, name, include)
    format_name = resolve_format(output, format, bool(fields))
    pool = _filter_by_language(_filter_by_training(pool, name, counts), predictor, counts)

    def score_chunk(chunk: list[Record]) -> list[Uncertainties]:
        compute = compute_topic_uncertainties if entries else compute_uncertainties
        return compute(predictor, [record.text for record in chunk])

    chunks = map_chunks(score_chunk, map(list, batched(pool, CHUNK_RECORDS)), state, len(pool))
    ranking = rank_by_uncertainty([text_scores for _, scores in chunks for text_scores in scores])
    selected = [pool[index] for index in islice(ranking, count)]
    suggestions = Suggestions(
        [
            merge_topic_aspects(record) if entries else _keep_included_fields(record, fields)
            for record in predictor.predict(selected)
        ],
        predictor.config.labels,
        list(predictor.config.annotation_schema.categories) if "categories" in fields else None,
        "opinions" in fields,
        first_id=len(labelled_keys) + 1,  # So that rounds can be pasted into one sheet.
        topics=entries,
    )
    log_repair_counts(counts)
    if len(selected) < count:
        logger.info("Only %s texts are left to label.", f"{len(selected):,}")
    if output and state.is_main_process:
        write_suggestions(suggestions, output, format_name)
    return create_editable_records(suggestions)


def _resolve_included_fields(
    predictor: Predictor, model: str, include: Collection[str]
) -> set[str]:
    if not predictor.can_extract:
        raise AbsaError(f"{model=} cannot find aspects; use general, or train with extract_aspects")
    for field in include:
        if not getattr(predictor.config.annotation_schema, field):
            raise AbsaError(f"{model=} predicts no {field}; remove {field!r} from include")
    return {*include} if TERMS.is_enabled(predictor.config) else {*include, "categories"}


def _filter_by_training(pool: list[Record], model: str, counts: Counter[str]) -> list[Record]:
    """Drop the model's training texts: they are labelled already, and it has memorized them."""
    records = exclude_trained_texts(pool, load_text_hashes(resolve_model_path(model)))
    if not records:
        logger.warning("The model was trained on every text, so it repeats their training labels.")
        return pool
    counts["texts skipped that the model was trained on"] = len(pool) - len(records)
    return records


def _filter_by_language(
    pool: list[Record], predictor: Predictor, counts: Counter[str]
) -> list[Record]:
    """Drop texts in an unsupported language, which have high uncertainty and no training value."""
    flags = predictor.detect_unreadable(pool)
    if all(flags):
        raise AbsaError(f"the model cannot read any of the {len(pool):,} texts; {LANGUAGE_HINT}")
    counts["texts skipped that the model cannot read"] = sum(flags)
    return [record for record, flag in zip(pool, flags, strict=True) if not flag]


def _keep_included_fields(record: Record, fields: set[str]) -> Record:
    """Return `record` with only the fields to be reviewed, so that no other can become gold."""
    aspects: dict[tuple, Aspect] = {}
    for aspect in record.aspects_or_empty:
        category = aspect.category if "categories" in fields else None
        opinions = aspect.opinions if "opinions" in fields else None
        if aspect.span or category or opinions:
            term = aspect.term if aspect.span else category or ""
            reduced = replace(aspect, term=term, category=category, opinions=opinions)
            aspects.setdefault((aspect.span, category, aspect.label if fields else None), reduced)
    return record.with_aspects(list(aspects.values()))
