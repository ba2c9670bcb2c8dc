from argparse import Namespace

from ...data.topic_files import read_topics
from ...data.writers.dispatch import STDOUT
from ...labelling.suggestions import suggest
from ...utils.formatting import to_printable
from ..display import show
from ..inputs import log_topic_names, open_input, read_options
from ..runtime_setup import is_main_process

_PARAMETERS = "count model labelled output format include pool_size keep_columns topics"


def run(args: Namespace) -> None:
    options = read_options(args)
    log_topic_names(args.topics and read_topics(args.topics))
    parameters = {name: getattr(args, name) for name in _PARAMETERS.split()}
    records = suggest(open_input(args.data, options, args.split), **parameters, **vars(options))
    if args.output != STDOUT and is_main_process():
        aspect_count = sum(len(record["aspects"]) for record in records)
        show(
            f"{to_printable(args.output)}: {len(records):,} texts, "
            f"with {aspect_count:,} {'topics' if args.topics else 'aspects'} to check"
        )
