"""The entry point. A command's module is imported only when it runs, so `--help` is instant."""

import gc
import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable

from ..core.errors import AbsaError
from .parser import parse_arguments
from .runtime_setup import configure_logging, hide_loading_bars, use_all_cores

_EXIT_USER_ERROR = 2
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141
# At the default threshold, scanning torch's objects takes a third of the time outside the model.
_GC_THRESHOLD = 100_000


def main(argv: list[str] | None = None) -> int:
    return run_command(lambda: parse_arguments(sys.argv[1:] if argv is None else argv))


def run_command(get_arguments: Callable[[], Namespace]) -> int:
    """Run a command, and return its exit status. A user error is printed as one line."""
    try:
        args = get_arguments()
        use_all_cores()
        gc.set_threshold(_GC_THRESHOLD)
        configure_logging()
        if args.command != "data":  # It runs without the slow import of transformers.
            hide_loading_bars()
        importlib.import_module(f".commands.{args.command}", __package__).run(args)
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Flushing at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except (AbsaError, OSError) as error:
        print("absa: error:", *str(error).split(), file=sys.stderr)
        return _EXIT_USER_ERROR
    except KeyboardInterrupt:
        print("absa: interrupted", file=sys.stderr)
        return _EXIT_INTERRUPTED
    return 0
