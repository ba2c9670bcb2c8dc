"""Defaults that native libraries read from the environment, once, when they are loaded."""

import os
from typing import Any

_DEFAULT_VARIABLES = {
    # Spinning OpenMP threads make a step up to 30 times slower beside other busy processes.
    "OMP_WAIT_POLICY": "PASSIVE",
    # In bf16, oneDNN and ideep each cache about 3 MB per input shape, by default for 1,024 shapes.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",
    "LRU_CACHE_CAPACITY": "32",
    "ORT_DISABLE_TELEMETRY": "1",
}
_MAX_HUB_TIMEOUT_SECONDS = 3_600


def set_default_variables() -> None:
    for name, value in _DEFAULT_VARIABLES.items():
        os.environ.setdefault(name, value)


def limit_hub_timeouts(constants: Any) -> None:
    """Cap the timeouts in `huggingface_hub.constants`, since a huge one overflows in a socket."""
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, name, min(getattr(constants, name), _MAX_HUB_TIMEOUT_SECONDS))
