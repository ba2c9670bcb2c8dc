"""HTML from the package's templates: standalone pages and notebook output."""

from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .atomic_io import write_atomically

_POLARITY_COLORS = {
    "very negative": "#8f2318",
    "negative": "#d1493a",
    "neutral": "#9aa3ad",
    "positive": "#1f8a70",
    "very positive": "#11594a",
    "conflict": "#d99a25",
    "mixed": "#e0b252",
}
_FALLBACK_COLORS = ("#3f6fb5", "#d99a25", "#8a5fb0", "#2aa3b8", "#b5603f", "#6c8f2e", "#c25a94")


class Page:
    """A self-contained HTML page, which a notebook displays inline."""

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: str | Path) -> None:
        with write_atomically(Path(path).expanduser()) as temporary_path:
            temporary_path.write_text(self.html, encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        # The iframe isolates the page's style and script from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts allow-downloads" srcdoc="{escape(self.html)}" '
            'title="Report" style="width: 100%; height: 46rem; border: 0"></iframe>'
        )


def get_label_colors(labels: list[str]) -> dict[str, str]:
    return {
        label: _POLARITY_COLORS.get(label, _FALLBACK_COLORS[index % len(_FALLBACK_COLORS)])
        for index, label in enumerate(labels)
    }


def render(template: str, **values: Any) -> str:
    html = _create_environment().get_template(template).render(values)
    return html.encode(errors="replace").decode()


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("absa_hf", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    return environment
