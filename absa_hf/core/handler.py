"""The Inference Endpoints handler. Endpoints import this file alone, from the model directory."""

import os
from typing import Any

from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = ".") -> None:
        # In bf16 on a CPU, each of these caches would grow by about 3 MB per input shape.
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")
        os.environ.setdefault("LRU_CACHE_CAPACITY", "32")
        self.absa = pipeline("absa", model=path, trust_remote_code=True)  # type: ignore[call-overload]

    def __call__(self, data: dict[str, Any]) -> Any:
        """Predict for `inputs`, with `aspects`, `topics` and `threshold` in `parameters`."""
        parameters = data.get("parameters") or {}
        options = {key: parameters.get(key) for key in ("aspects", "topics", "threshold")}
        if isinstance(options["topics"], str):  # With absa_hf imported, it could name a file.
            raise ValueError(f"topics must be a list of names, got {options['topics']!r}")
        return self.absa(data["inputs"], **options)
