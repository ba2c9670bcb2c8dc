"""Importing optional dependencies."""

import importlib
import sys
from types import ModuleType

from ..core.errors import AbsaError


def import_extra(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        hint = f'install the {extra} extra, as in pip install ".[{extra}]"'
        if extra == "onnx" and sys.version_info >= (3, 15):
            hint += ". If pip finds no onnxruntime for this Python, use Python 3.14"
        raise AbsaError(f"{name} is not installed; {hint}") from None
