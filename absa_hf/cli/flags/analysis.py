"""The flags of the commands that create reports."""

from argparse import ArgumentParser

from .shared import (
    FILES_HELP,
    MODEL_HELP,
    AddCommand,
    add_batch_size_flag,
    add_dtype_flag,
    add_read_flags,
)
from .topics import TopicsAction


def add_commands(add: AddCommand) -> None:
    analyze = add("analyze", "turn reviews into a report of topics, trends and comparisons")
    analyze.add_argument("data", nargs="+", metavar="FILE", help=FILES_HELP)
    analyze.add_argument(
        "--output",
        required=True,
        metavar="DIR",
        help="the output directory; a later run adds its rows",
    )
    analyze.add_argument("--model", help=f"{MODEL_HELP}; by default chosen by language")
    analyze.add_argument(
        "--id_column",
        metavar="COLUMN",
        help="the column that identifies a review across files, or none; by default detected",
    )
    analyze.add_argument(
        "--replace", action="store_true", help="drop the rows that earlier runs added to --output"
    )
    analyze.add_argument(
        "--remove",
        action="append",
        default=[],
        metavar="FILE",
        help="drop the rows that an earlier run added from FILE; may be repeated",
    )
    analyze.add_argument(
        "--allow_column_mismatch",
        action="store_true",
        help="add a file although its columns differ from those of the rows in --output",
    )
    add_dtype_flag(analyze)
    add_batch_size_flag(analyze)
    _add_analysis_flags(analyze)

    report = add("report", "make an HTML report of predictions or of a training run")
    report.add_argument(
        "data",
        nargs="+",
        metavar="FILE|DIR",
        help="labelled aspects, or the output directory of an analysis or a run",
    )
    report.add_argument("--output", default="report.html", help="by default report.html")
    _add_analysis_flags(report)

    explain = add("explain", "show which words a prediction depends on")
    explain.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    explain.add_argument("--text", required=True, help="the text to explain")
    explain.add_argument("--aspect", action="extend", nargs="+", help="by default all extracted")
    explain.add_argument("--output", help="also write an .html or .png file")


def _add_analysis_flags(command: ArgumentParser) -> None:
    command.add_argument(
        "--topics",
        action=TopicsAction,
        nargs="+",
        metavar="NAME",
        help='names such as price "crashes: freezes, will not open", a file of them, or categories '
        "for the model's categories; by default the directory's, or they are found",
    )
    command.add_argument(
        "--by",
        action="extend",
        nargs="+",
        metavar="COLUMN",
        help="columns of groups or dates to compare, or none; by default detected by name",
    )
    command.add_argument(
        "--rating", metavar="COLUMN", help="the column of ratings, or none; by default detected"
    )
    command.add_argument(
        "--date_order", choices=["dmy", "mdy", "ymd"], help="for dates such as 3/4/2024"
    )
    command.add_argument(
        "--keep_personal_data",
        action="store_false",
        dest="mask_personal_data",
        help="do not mask e-mail addresses, phone numbers and card numbers in the report",
    )
    add_read_flags(command, without=("absent_label", "trust_predictions"))
