"""`absa data`: summarize or convert data, and print how it was read."""

import json
import logging
import shlex
from argparse import Namespace
from collections import defaultdict
from itertools import combinations
from typing import Any

from ...data.benchmarks import BENCHMARKS
from ...data.corpus import Corpus, load_corpora
from ...data.options import ReadOptions
from ...data.record_reader import log_repair_counts
from ...data.sources import Source, check_unambiguous_name, open_splits
from ...data.splits import count_shared_texts
from ...data.summary import summarize
from ...data.writers.dispatch import STDOUT, check_output, write_records
from ...utils.formatting import to_printable
from ..display import show, show_summary
from ..inputs import format_flags, open_input, read_options

logger = logging.getLogger(__name__)

# Options that a format applies before there is a schema.
_FILE_OPTIONS = ("column_names", "encoding", "field", "sheet", "tuple_order")


def run(args: Namespace) -> None:
    options = read_options(args)
    corpora, labels = load_corpora(_open_sources(args, options), options, need_labels=False)
    if args.output:
        records = (record.with_aspects(record.aspects).to_dict() for record in corpora[0].records)
        write_records(records, args.output)
    if args.output == STDOUT:
        log_repair_counts(corpora[0].repair_counts)
        for schema in _describe_schemas(corpora[0], options):
            logger.info("%s", _format_schema(schema))
        return
    summaries = [
        summarize(corpus, labels) | {"schemas": _describe_schemas(corpus, options)}
        for corpus in corpora
    ]
    overlaps: list[dict[str, Any]] = [
        {
            "between": [first.name, second.name],
            "texts": count_shared_texts(first.records, second.records),
        }
        for first, second in combinations(corpora, 2)
    ]
    if args.json:
        print(json.dumps({"data": summaries, "overlap": overlaps}))
        return
    for summary in summaries:
        show_summary(summary)
        for schema in summary["schemas"]:
            show(f"  {_format_schema(schema)}")
    for overlap in overlaps:
        names = " and ".join(overlap["between"])
        show(to_printable(f"Overlap of {names}: {overlap['texts']} texts"))


def _open_sources(args: Namespace, options: ReadOptions) -> list[Source]:
    if args.output:
        check_output(args.output, args.data)
        return [open_input(args.data, options, args.split)]
    sources: list[Source] = []
    for name in args.data:
        if name in BENCHMARKS and not args.split:
            check_unambiguous_name(name)
            sources += open_splits(name, options).values()
        else:
            sources.append(open_input([name], options, args.split))
    return sources


def _describe_schemas(corpus: Corpus, options: ReadOptions) -> list[dict[str, list[str]]]:
    """Return each distinct schema as its files and the flags that reproduce it."""
    file_options = {name: getattr(options, name) for name in _FILE_OPTIONS}
    files_by_flags = defaultdict(list)
    for name, schema in corpus.schemas.items():
        if flags := format_flags(file_options | schema.to_options()):
            files_by_flags[tuple(flags)].append(name)
    return [{"files": files, "flags": list(flags)} for flags, files in files_by_flags.items()]


def _format_schema(schema: dict[str, list[str]]) -> str:
    first, *others = schema["files"]
    files = f"{first} and {len(others)} more" if others else first
    return to_printable(f"Schema of {files}: {shlex.join(schema['flags'])}")
