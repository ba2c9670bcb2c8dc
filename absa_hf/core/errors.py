"""The errors that are shown to a user as one line."""

import difflib
from collections.abc import Iterable


class AbsaError(ValueError):
    """Bad input or settings. The message is one line that names the cause and the fix."""


class BrokenModelError(AbsaError):
    """The model is at fault, and no change to the input would help."""


def quote(value: object, limit: int = 60) -> str:
    """Return `repr(value)`, shortened to `limit` characters for a one-line message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 4]}...{text[-1]}"


def format_suggestion(value: str, choices: Iterable[str], cutoff: float = 0) -> str:
    """Return "; did you mean ...?" for the closest of `choices`, or "" if none reaches `cutoff`."""
    matches = difflib.get_close_matches(value, list(choices), 1, cutoff)
    return f"; did you mean {matches[0]!r}?" if matches else ""
