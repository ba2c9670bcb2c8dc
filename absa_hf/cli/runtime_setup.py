"""Configuring a command's process, before the heavy libraries are imported."""

import io
import logging
import os
import sys
import warnings

import psutil


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def use_all_cores() -> None:
    """Override the `OMP_NUM_THREADS=1` that a launcher sets if the user has set no value."""
    is_launched = "ACCELERATE_MIXED_PRECISION" in os.environ or "TORCHELASTIC_RUN_ID" in os.environ
    if not is_launched or os.environ.get("OMP_NUM_THREADS") != "1":
        return
    try:
        launcher = psutil.Process(os.getppid())
        command_line = " ".join(launcher.cmdline()).replace("-", "_")
        if "OMP_NUM_THREADS" in launcher.environ() or "num_cpu_threads_per_process" in command_line:
            return
    except psutil.Error:
        return
    core_count = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        core_count = min(core_count, len(os.sched_getaffinity(0)))
    process_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    os.environ["OMP_NUM_THREADS"] = str(max(1, core_count // process_count))


def configure_logging() -> None:
    """Log to stderr, and silence the libraries unless their environment variables are set."""
    if os.name == "nt" and isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, redirected output has a code page that lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("DATASETS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    logger = logging.getLogger("absa_hf")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO if is_main_process() else logging.WARNING)
    logger.propagate = False


def hide_loading_bars() -> None:
    """Hide the progress bars for reading and writing weights, and keep those for downloads."""
    from huggingface_hub import utils
    from transformers.utils import logging as transformers_logging

    were_disabled = utils.are_progress_bars_disabled()
    transformers_logging.disable_progress_bar()
    if not were_disabled and sys.stderr.isatty():
        utils.enable_progress_bars()
