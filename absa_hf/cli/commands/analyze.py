from argparse import Namespace

from ...analysis.api import AnalysisOptions, analyze_source
from ...analysis.output_directory import AnalysisDirectory
from ...analysis.row_merging import MergeOptions
from ..inputs import log_topic_names, open_input, read_options


def run(args: Namespace) -> None:
    options = read_options(args)
    settings = AnalysisOptions(
        args.topics, args.by, args.rating, args.date_order, args.mask_personal_data
    )
    log_topic_names(settings.topics.topic_list)
    directory = AnalysisDirectory(args.output)
    directory.check_writable(args.data)
    source = open_input(args.data, options, args.split)
    merge_options = MergeOptions(
        args.id_column, args.replace, args.remove, args.allow_column_mismatch
    )
    analyze_source(
        source, options, settings, merge_options, directory, args.model, args.dtype, args.batch_size
    )
    print(directory.report_file)
