"""Formatting of a paired test. It has no heavy imports, because every command loads it."""

from typing import Any


def format_comparison(comparison: dict[str, Any]) -> str:
    lower, upper = comparison["interval"]
    conclusion = "better" if lower > 0 else "worse" if upper < 0 else "could be luck"
    return (
        f"{100 * comparison['difference']:+.1f} points [{100 * lower:+.1f}, {100 * upper:+.1f}], "
        f"p = {comparison['p_value']:.2g}: {conclusion}"
    )
