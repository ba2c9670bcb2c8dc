"""Dataclass fields that carry their help text and their bounds."""

from dataclasses import field
from typing import Any


def create_option(default: Any, help: str, **bounds: float) -> Any:
    """Return the field for a recipe key. `bounds` are pydantic's: `ge`, `gt`, `le` and `lt`."""
    return field(default=default, metadata={"help": help, "bounds": bounds})
