from argparse import Namespace
from pathlib import Path

from ...core.errors import AbsaError
from ...experiments.sweeps.plan import read_sweep
from ...experiments.sweeps.runner import run_sweep
from ...experiments.sweeps.table import format_markdown_table
from ..sweep_subprocess import train_in_subprocess


def run(args: Namespace) -> None:
    results = run_sweep(read_sweep(Path(args.sweep), args.output_dir), train_in_subprocess)
    print(format_markdown_table(results), end="")
    failures = [reason for row in results["rows"] for reason in row["failures"].values()]
    if failures:
        raise AbsaError(
            f"{len(failures)} run(s) failed, the first because {failures[0]}; "
            "repeat the command to retry them"
        )
