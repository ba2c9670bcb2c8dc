import json
from argparse import Namespace

from ...data.writers.dispatch import check_output, write_records
from ...evaluation.api import evaluate_source
from ..display import show_classes, show_comparison, show_headline
from ..inputs import open_input, read_options
from ..runtime_setup import is_main_process


def run(args: Namespace) -> None:
    if args.output:
        check_output(args.output, args.data)
    options = read_options(args)
    source = open_input(args.data, options, args.split)
    metrics, predictions = evaluate_source(
        args.model, source, options, args.baseline, args.dtype, args.batch_size
    )
    if not is_main_process():
        return
    if args.output:
        write_records((record.to_dict() for record in predictions), args.output)
    if args.json:
        print(json.dumps(metrics))
    else:
        show_headline(source.name, metrics)
        show_comparison(args.baseline, metrics)
        show_classes(metrics)
