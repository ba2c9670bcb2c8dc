import logging
from argparse import Namespace
from collections import deque
from pathlib import Path

from ...core.annotation_schema import AnnotationSchema
from ...core.errors import AbsaError
from ...core.predictor import validate_threshold
from ...data.options import ReadOptions
from ...data.schema.column_aliases import format_names
from ...data.sources import Shard, Source, check_options_apply
from ...data.topic_files import find_topics_file, read_topics
from ...data.writers.dispatch import STDOUT, check_output, write_records
from ...inference.batch_prediction import PredictionJob, count_unreadable
from ...inference.distributed import get_launch_state
from ...inference.file_prediction import predict_to_file
from ...inference.loading import load_predictor
from ..inputs import log_topic_names, open_input, read_options

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    if bool(args.data) == (args.text is not None):
        raise AbsaError("pass either a FILE or --text (a FILE goes before --aspect and --topics)")
    options = read_options(args)
    topics = args.topics and read_topics(args.topics)
    log_topic_names(topics)
    topics_file = args.topics and find_topics_file(args.topics)
    if args.threshold is not None:
        validate_threshold(args.threshold)
    check_output(args.output, [*args.data, str(topics_file)] if topics_file else args.data)
    if args.data:
        source = open_input(args.data, options, args.split)
        check_options_apply([source], options)
    elif options != ReadOptions() or args.split:
        raise AbsaError("the flags for reading data apply to a FILE, and not to --text")
    else:
        rows = [("line 1", {"text": args.text})]
        source = Source("--text", [Shard("--text", lambda: (None, iter(rows)), logs_schema=False)])
    state = get_launch_state()
    predictor = load_predictor(args.model, state.device, args.dtype, args.batch_size)
    predictor = predictor.with_options(topics=topics, threshold=args.threshold)
    if state.is_main_process and not predictor.config.topic_head:
        _log_unknown_categories(args.aspect, predictor.config.annotation_schema)
    job = PredictionJob(predictor, source, options, args.aspect or None)
    if args.output != STDOUT:
        predict_to_file(job, Path(args.output), args.model, args.dtype, state)
    elif state.is_main_process:
        write_records(count_unreadable(job.predict_rows(state)), STDOUT)
    else:
        deque(job.predict_rows(state), maxlen=0)


def _log_unknown_categories(aspects: list[str], schema: AnnotationSchema) -> None:
    unknown = [name for name in aspects if schema.get_category_ids([name]) == {None}]
    if unknown and schema.categories:
        logger.info(
            "%s will be found only where the text has that word. The model's categories are %s.",
            format_names(unknown),
            format_names(schema.categories),
        )
