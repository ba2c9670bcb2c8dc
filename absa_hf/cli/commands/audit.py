import logging
from argparse import Namespace
from collections import Counter

from ...data.writers.dispatch import check_output, write_records
from ...labelling.audit import audit
from ..inputs import open_input, read_options
from ..runtime_setup import is_main_process

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    check_output(args.output, args.data, (".jsonl", ".json"))
    options = read_options(args)
    source = open_input(args.data, options, args.split)
    records = audit(source, args.model, args.folds, args.epochs, **vars(options))
    if not is_main_process():
        return
    kinds = Counter(issue["kind"] for record in records for issue in record["suspects"])
    logger.info(
        "%d texts: the model disagrees on %d label(s) and %d span(s), and finds %d more aspect(s).",
        *(len(records), kinds["label"], kinds["span"], kinds["missed"]),
    )
    write_records(records[: args.count], args.output)
