"""Progress bars on stderr."""

import logging
import sys
from typing import Any

from tqdm.auto import tqdm


def create_progress_bar(description: str, unit: str, shown: bool = True, **options: Any) -> tqdm:
    """Return a bar that appears after a delay, and updates rarely if stderr is not a terminal."""
    interval = 0.2 if sys.stderr.isatty() else 30
    is_quiet = logging.getLogger("absa_hf").level > logging.INFO
    return tqdm(
        desc=description,
        unit=unit,
        disable=is_quiet or not shown,
        leave=False,
        delay=max(interval, 1),
        mininterval=interval,
        maxinterval=60,
        dynamic_ncols=True,
        **options,
    )
