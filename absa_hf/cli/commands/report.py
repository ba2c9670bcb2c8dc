from argparse import Namespace

from ...analysis.api import AnalysisOptions, create_report
from ..inputs import log_topic_names, open_input, read_options


def run(args: Namespace) -> None:
    settings = AnalysisOptions(
        args.topics, args.by, args.rating, args.date_order, args.mask_personal_data
    )
    log_topic_names(settings.topics.topic_list)
    create_report(args.data, args.output, read_options(args), settings, args.split, open_input)
    print(args.output)
