"""`analyze` and `report`: from reviews or labelled aspects to an `Analysis`."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..core.errors import AbsaError, format_suggestion
from ..data.options import LABEL_KEYS, ReadOptions
from ..data.sources import Source, check_options_apply, open_source, open_sources
from ..data.topic_files import TopicsArgument
from ..data.writers.dispatch import check_output, write_records
from ..hub.loading import load_config
from ..hub.pretrained import select_general_model
from ..inference.distributed import get_launch_state
from ..utils.html import Page
from .columns import ColumnOptions
from .model_run import ModelRun
from .output_directory import AnalysisDirectory, is_analysis_directory
from .pages.formatting import format_count
from .pages.training_run import render_run_page
from .polarity_matrix import TopicPolarityMatrix
from .result import Analysis
from .reviews import Reviews, collect_reviews, read_reviews
from .row_merging import MergeOptions, describe_merge, merge_exports
from .sections import join_sections
from .stored_rows import StoredRow, read_exports
from .topics.assignment import TopicAssigner, TopicOptions, merge_topics
from .topics.mention_merging import merge_mentions
from .topics.store import TopicStore

logger = logging.getLogger(__name__)

_RUN_FILES = ("run.json", "metrics.json", "config.json")


class AnalysisOptions:
    """The arguments that `analyze` and `report` share."""

    def __init__(
        self,
        topics: TopicsArgument | None,
        by: str | Sequence[str] | None,
        rating: str | None,
        date_order: str | None,
        mask_personal_data: bool,
    ) -> None:
        self.topics = TopicOptions.from_argument(topics)
        self.columns = ColumnOptions(by, rating, date_order)
        self.mask_personal_data = mask_personal_data


def analyze(
    data: Any,
    model: str | Path | None = None,
    *,
    output: str | Path | None = None,
    topics: TopicsArgument | None = None,
    by: str | Sequence[str] | None = None,
    rating: str | None = None,
    date_order: str | None = None,
    mask_personal_data: bool = True,
    id_column: str | None = None,
    replace: bool = False,
    remove: str | Path | Sequence[str | Path] = (),
    allow_column_mismatch: bool = False,
    split: str | None = None,
    **options: Any,
) -> Analysis:
    """Find what reviews praise and criticise, by topic, by group and over time.

    Args:
        data: A DataFrame, a `Dataset`, a list of texts or rows, a file, or a named data set.
        model: A model's name or directory. By default the general model for the texts' language.
        output: A directory for the files of `absa analyze`. A later call adds its rows to them.
        topics: Names, a dict of names to descriptions or examples, a file, or "categories" for the
            model's categories. By default those of the last call with `output`, else those that the
            model was trained on, or found ones.
        by: Columns of groups or dates, or [] for none. By default they are detected by name.
        rating: The column of ratings, or "none". By default it is detected by name.
        date_order: "dmy", "mdy" or "ymd", for ambiguous dates such as 3/4/2024.
        mask_personal_data: Whether the page masks e-mail addresses, phone and card numbers.
        id_column: The column that identifies a review across files, or "none". By default it is
            detected by name.
        replace: Whether to drop the rows that earlier calls added to `output`.
        remove: Files that earlier calls added to `output`, whose rows are dropped.
        allow_column_mismatch: Whether to add data whose columns differ from those in `output`.
        split: The split of a named data set.
        options: The reading options, such as `text_column` and `label_map`.

    Example:
        >>> analysis = analyze("reviews.csv", by=["product", "date"])
        >>> top_topics = analysis.topics.head()
        >>> analysis.save("report.html")
    """
    read_options = _create_read_options(options)
    source = open_source(list(data) if isinstance(data, Iterator) else data, read_options, split)
    settings = AnalysisOptions(topics, by, rating, date_order, mask_personal_data)
    with nullcontext(output) if output else TemporaryDirectory() as path:
        directory = AnalysisDirectory(path)
        directory.check_writable(_get_paths([data]))
        removed_paths = _get_paths([remove] if isinstance(remove, str | Path) else list(remove))
        merge_options = MergeOptions(id_column, replace, removed_paths, allow_column_mismatch)
        return analyze_source(source, read_options, settings, merge_options, directory, model)


def report(
    data: Any,
    output: str | Path | None = None,
    *,
    topics: TopicsArgument | None = None,
    by: str | Sequence[str] | None = None,
    rating: str | None = None,
    date_order: str | None = None,
    mask_personal_data: bool = True,
    split: str | None = None,
    **options: Any,
) -> Page:
    """Return the `Analysis` of aspects that are already labelled, or the page of a training run.

    Args:
        data: Predictions or labelled data, in memory or in a file; or the output directory of
            `analyze` or of a finished run.
        output: An .html file to write.
        topics, by, rating, date_order, mask_personal_data, split, options: As for `analyze`.

    Example:
        >>> import absa_hf
        >>> predictions = absa_hf.load()(absa_hf.load_records("reviews.csv"))
        >>> topics = report(predictions, by="product").topics
        >>> page = report("my-model", "training.html")
    """
    settings = AnalysisOptions(topics, by, rating, date_order, mask_personal_data)
    return create_report([data], output, _create_read_options(options), settings, split)


def analyze_source(
    source: Source,
    options: ReadOptions,
    settings: AnalysisOptions,
    merge_options: MergeOptions,
    directory: AnalysisDirectory,
    model: str | Path | None,
    dtype: str = "auto",
    batch_size: int | None = None,
) -> Analysis:
    # All arguments are validated before the slow prediction.
    check_options_apply([source], options)
    exports = read_exports(source, options)
    _validate_input(source.name, exports, settings.columns)
    state = get_launch_state()
    if state.num_processes > 1:
        raise AbsaError(
            f"analyze runs in one process; got num_processes={state.num_processes}; launch absa "
            "predict, then run absa report"
        )
    with directory.lock():
        store = TopicStore(directory)
        topics = store.resolve_options(settings.topics)
        store.migrate_state()
        stored, unpaired = directory.load_rows()
        rows, superseded = merge_exports(stored, exports, merge_options, settings.columns)
        model = model or select_general_model([join_sections(row.record) for row in rows])
        config = load_config(model)
        uses_head = config.topic_head and not (store.read_edits() or topics).by_category
        trained_topics = config.annotation_schema.topics
        topic_list = store.select_topic_list(topics, trained_topics) if uses_head else []
        run = ModelRun(model, dtype, batch_size, uses_head, topic_list, directory, state)
        run.predict_rows(rows, source, options)
        outputs = unpaired + [row.get_output() for row in superseded]
        directory.save_rows(
            rows,
            outputs,
            run.job_id,
            topic_list=topic_list,
            uses_topic_head=uses_head,
            topic_options=topics.to_dict(),
        )
        if merge_notice := describe_merge(rows, stored):
            logger.warning("%s To drop an unrelated file, pass --remove FILE.", merge_notice)
        name = source.name + " and earlier data" * bool(merge_notice)
        label_options = ReadOptions(**{key: getattr(options, key) for key in LABEL_KEYS})
        reviews = collect_reviews(name, directory.iter_predictions(), label_options)
        reviews = run.cluster_statements(reviews, store) if uses_head else reviews
        reviews = store.update_topics(reviews, topics)
        analysis = _create_analysis(reviews, settings, str(model), merge_notice)
        write_records(analysis.summary.to_dict("records"), directory.summary_file)
        analysis.save(directory.report_file)
    return analysis


def create_report(
    inputs: list[Any],
    output: str | Path | None,
    options: ReadOptions,
    settings: AnalysisOptions,
    split: str | None,
    open_inputs: Callable[[list[Any], ReadOptions, str | None], Source] = open_sources,
) -> Page:
    def read_inputs(inputs: list[Any]) -> Reviews:
        source = open_inputs(list(map(_resolve_input, inputs)), options, split)
        check_options_apply([source], options)
        return read_reviews(source, options)

    paths = _get_paths(inputs)
    if output:
        check_output(str(output), paths, [".html"], allow_stdout=False)
    if paths and any((Path(paths[0]) / name).exists() for name in _RUN_FILES):
        defaults = ReadOptions(), TopicOptions(), ColumnOptions()
        if (options, settings.topics, settings.columns) != defaults or split or paths[1:]:
            raise AbsaError(
                f"{paths[0]} is a training run, whose report takes no other input, and no flag for "
                "topics, columns or reading"
            )
        page = render_run_page(Path(paths[0]), settings.mask_personal_data)
    elif len(paths) > 1 and any(_read_edits(path, settings.topics) for path in paths):
        # The edits in a directory apply to the reviews of that directory.
        parts = [
            _assign_topics(read_inputs([path]), settings.topics, path, options) for path in paths
        ]
        page = _create_analysis(merge_topics(read_inputs(inputs), parts), settings)
    else:
        reviews = _assign_topics(read_inputs(inputs), settings.topics, inputs[0], options)
        page = _create_analysis(reviews, settings)
    if output:
        page.save(output)
    return page


def _get_paths(inputs: list[Any]) -> list[str]:
    return [os.fspath(data) for data in inputs if isinstance(data, str | os.PathLike)]


def _resolve_input(data: Any) -> Any:
    return str(AnalysisDirectory(data).predictions_file) if is_analysis_directory(data) else data


def _create_read_options(options: dict[str, Any]) -> ReadOptions:
    names = [field.name for field in fields(ReadOptions)]
    for key in options.keys() - set(names):
        suggestion = format_suggestion(key, [*names, "topics", "by", "rating", "output"])
        raise AbsaError(f"unknown key {key!r}{suggestion}")
    return ReadOptions(**options)


def _read_edits(data: Any, options: TopicOptions) -> TopicOptions | None:
    is_applicable = options == TopicOptions() and is_analysis_directory(data)
    return TopicStore(AnalysisDirectory(data)).read_edits() if is_applicable else None


def _assign_topics(
    reviews: Reviews, options: TopicOptions, data: Any, read_options: ReadOptions
) -> Reviews:
    """Use `options`, or by default the edited or the saved topics of `data`, or else clustering."""
    if edits := _read_edits(data, options):
        directory = AnalysisDirectory(data)
        if directory.uses_topic_head:  # The edits may separate aspects that were merged.
            reviews = collect_reviews(reviews.name, directory.iter_predictions(), read_options)
        assigner = TopicAssigner(reviews, edits.by_category)
        reviews = TopicStore(directory).apply_edits(assigner, edits)
        return merge_mentions(reviews)[0] if directory.uses_topic_head else reviews
    assigner = TopicAssigner(reviews, options.by_category)
    restored = None if options.by_category else assigner.restore_topics(options.examples)
    return restored or assigner.label_reviews(assigner.assign_topics(options.examples))


def _create_analysis(
    reviews: Reviews,
    settings: AnalysisOptions,
    model: str | None = None,
    merge_notice: str | None = None,
) -> Analysis:
    if reviews.non_answer_count:
        count = format_count(reviews.non_answer_count, "non-answer")
        logger.info('The figures exclude %s, such as "Nothing" or "N/A".', count)
    columns = settings.columns.read(reviews.name, reviews.rows)
    columns.log()
    matrix = TopicPolarityMatrix.from_reviews(reviews, columns)
    return Analysis(matrix, model, settings.mask_personal_data, merge_notice)


def _validate_input(name: str, exports: list[list[StoredRow]], columns: ColumnOptions) -> None:
    records = [row.record for export in exports for row in export]
    if not any(join_sections(record).strip() for record in records):
        raise AbsaError(f"{name} has no texts besides blanks and non-answers")
    named_columns = ColumnOptions(columns.by or [], columns.rating, columns.date_order)
    named_columns.read(name, [record.columns for record in records])
