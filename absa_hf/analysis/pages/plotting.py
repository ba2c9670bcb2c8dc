"""Matplotlib helpers for pages and image files."""

import base64
import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ...utils.atomic_io import write_atomically
from ...utils.formatting import to_printable

_FIGURE_STYLE: Any = {
    "text.parse_math": False,  # "$5 or $6" in a user's text is not a formula.
    "svg.fonttype": "none",  # The browser's fonts cover more scripts.
    "svg.hashsalt": "absa",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def with_figure_style() -> Any:
    """Decorate a function that draws and saves figures."""
    return matplotlib.rc_context(_FIGURE_STYLE)


def format_axis_label(text: str, max_length: int = 24) -> str:
    label = to_printable(text)
    return label if len(label) <= max_length else label[: max_length - 1] + "…"


def to_data_uri(figure: Figure) -> str:
    """Return `figure` as the `src` of an <img> element, in which no script can run."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def save_figure(figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=150)
