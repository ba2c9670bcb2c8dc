"""Loading from the Hub's cache without the retries that take minutes when there is no network."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import constants, get_session, try_to_load_from_cache

_PROBE_TIMEOUT_SECONDS = 3
_PROBE_LIFETIME_SECONDS = 60


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Return `loader.from_pretrained(name, **options)`, from the cache if the Hub is down."""
    return loader.from_pretrained(name, **add_offline_option(name, options))


def add_offline_option(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return `options`, with `local_files_only` if `name` is cached and the Hub is unreachable."""
    if options.get("local_files_only") or Path(name).exists():
        return options
    location = {key: options.get(key) for key in ("cache_dir", "revision")}
    is_cached = isinstance(try_to_load_from_cache(name, "config.json", **location), str)
    return options | {"local_files_only": True} if is_cached and not is_hub_reachable() else options


def is_hub_reachable() -> bool:
    """Return whether the Hub responds, by at most one short request per minute."""
    return _check_hub(time.monotonic() // _PROBE_LIFETIME_SECONDS)


@lru_cache(maxsize=1)
def _check_hub(cache_key: float) -> bool:
    try:
        response = get_session().head(constants.ENDPOINT, timeout=_PROBE_TIMEOUT_SECONDS)
    except Exception:  # Offline mode and the HTTP library's errors share no base class.
        return False
    return response.status_code not in (502, 503, 504)  # A proxy without a route to the Hub.
