"""The commands for labelled data."""

from typing import Any

from ...data.options import LABEL_KEYS
from ...labelling.defaults import (
    DEFAULT_COUNT,
    DEFAULT_EPOCHS,
    DEFAULT_FOLDS,
    DEFAULT_POOL_SIZE,
    OPTIONAL_FIELDS,
)
from .shared import (
    FILES_HELP,
    MODEL_HELP,
    OUTPUT_HELP,
    AddCommand,
    add_batch_size_flag,
    add_dtype_flag,
    add_read_flags,
    parse_positive_integer,
)
from .topics import TopicsAction


def add_commands(add: AddCommand) -> None:
    data = add("data", "summarize, compare or convert data")
    data.add_argument("data", nargs="+", metavar="FILE", help="with several, their overlap too")
    data.add_argument("--json", action="store_true", help="print the summary as JSON")
    data.add_argument("--output", help=f"write the records to {OUTPUT_HELP}")
    add_read_flags(data)

    evaluate = add("evaluate", "score a model on labelled data")
    evaluate.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    evaluate.add_argument("data", nargs="+", metavar="DATA", help=FILES_HELP)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    evaluate.add_argument("--output", help="also write the predictions to this file")
    evaluate.add_argument("--baseline", metavar="MODEL", help="compare with it, by a paired test")
    add_dtype_flag(evaluate, "float32")
    add_batch_size_flag(evaluate)
    add_read_flags(evaluate)

    _declare_suggest(add)
    _declare_audit(add)


def _declare_suggest(add: AddCommand) -> None:
    suggest = add("suggest", "select the texts most worth labelling, and add predictions")
    flag = suggest.add_argument
    flag("data", nargs="+", metavar="FILE", help=FILES_HELP)
    flag("--model", help=f"{MODEL_HELP}; by default the general model for the language")
    flag(
        "--count",
        type=parse_positive_integer,
        default=DEFAULT_COUNT,
        help="texts; by default %(default)s",
    )
    flag("--output", default="-", help="a new .xlsx, .csv, .tsv, .json or .jsonl file")
    flag(
        "--format",
        choices=["sheet", "records", "label-studio", "doccano"],
        help="by default .jsonl is records, .json is label-studio, and the rest are sheets",
    )
    list_options: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    flag("--labelled", metavar="FILE", help="skip the texts in these files", **list_options)
    flag(
        "--topics",
        action=TopicsAction,
        nargs="+",
        metavar="NAME",
        help='have these checked instead of terms: price "delivery: late parcels", or a file',
    )
    flag("--include", choices=OPTIONAL_FIELDS, help="have these checked too", **list_options)
    flag("--keep_columns", metavar="COLUMN", help="copy these columns too", **list_options)
    flag(
        "--pool_size",
        type=parse_positive_integer,
        default=DEFAULT_POOL_SIZE,
        help="the maximum number of texts scored; by default %(default)s",
    )
    add_read_flags(suggest, without=LABEL_KEYS)


def _declare_audit(add: AddCommand) -> None:
    audit = add("audit", "list labelled texts, the most probable label errors first")
    flag = audit.add_argument
    flag("data", nargs="+", metavar="FILE", help=FILES_HELP)
    flag("--model", help="the model to start from; by default a general model")
    flag("--count", type=parse_positive_integer, help="list only this many texts")
    flag("--output", default="-", help="a .jsonl or .json file; by default stdout")
    flag(
        "--folds",
        type=parse_positive_integer,
        default=DEFAULT_FOLDS,
        help="models; by default %(default)s",
    )
    flag(
        "--epochs",
        type=parse_positive_integer,
        default=DEFAULT_EPOCHS,
        help="per model; by default %(default)s",
    )
    add_read_flags(audit)
