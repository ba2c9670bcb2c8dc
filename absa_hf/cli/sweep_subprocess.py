"""A sweep's run, in a subprocess that exits when the sweep does, even if the sweep is killed."""

import json
import os
import subprocess
import sys
import threading
import time
from argparse import Namespace
from contextlib import suppress
from typing import Any

from .main import run_command

_POLL_INTERVAL_SECONDS = 0.2


def train_in_subprocess(settings: dict[str, Any]) -> int:
    """Run a recipe and return the exit status. `settings` is piped, since it may hold a token."""
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        assert child.stdin
        child.stdin.write(json.dumps(settings).encode() + b"\n")
        child.stdin.flush()
        return child.wait()


def _wait_for_parent_exit() -> None:
    # On Windows, a thread that blocks on the stdin pipe can deadlock the import of numpy.
    os.set_blocking(0, False)
    while True:
        with suppress(BlockingIOError):
            os.read(0, 1)  # This returns once the parent's end of the pipe is closed.
            os._exit(1)
        time.sleep(_POLL_INTERVAL_SECONDS)


if __name__ == "__main__":
    recipe = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_wait_for_parent_exit, daemon=True).start()
    sys.exit(run_command(lambda: Namespace(command="train", recipe=recipe, flags={})))
