"""The page of a training run: curves, scores and the most confident errors."""

import heapq
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ...core.errors import AbsaError
from ...core.records import Aspect
from ...data.holdout import MIN_SCORED_TEXTS
from ...evaluation.formatting import format_comparison
from ...evaluation.prediction_files import read_saved_predictions
from ...utils.atomic_io import read_json
from ...utils.html import Page, get_label_colors, render
from ...utils.metric_names import HEADLINE_METRICS, describe_validation_model, format_interval
from .masking import mask_term, mask_text
from .plotting import format_axis_label, to_data_uri, with_figure_style
from .snippets import Quote, extract_quote, select_evidence_span

_MAX_ERRORS, _MAX_MATRIX_LABELS, _MAX_MARKERS = 25, 20, 40
_PANELS = {
    "Loss": {"loss": "training", "eval_loss": "validation (cross-entropy)"},
    "Validation scores": {f"eval_{key}": name for key, name in HEADLINE_METRICS.items()},
}


def render_run_page(directory: Path, mask_personal_data: bool = True) -> Page:
    if not (directory / "metrics.json").is_file():
        raise AbsaError(f"{directory} contains no finished run: metrics.json is missing")
    metrics = read_json(directory / "metrics.json")
    split = next((name for name in ("test", "validation") if name in metrics), None)
    log, trial = read_json(directory / "training_log.json"), metrics.get("trial")
    html = render(
        "run.html",
        run_name=directory.resolve().name,
        metrics=metrics,
        final_split=split,
        min_scored_texts=MIN_SCORED_TEXTS,
        metric_names=HEADLINE_METRICS,
        format_interval=format_interval,
        describe_validation_model=describe_validation_model,
        format_comparison=format_comparison,
        colors=get_label_colors(metrics["labels"]),
        curves=_plot_curves(log["steps"], metrics["training"]),
        trial_curves=trial and _plot_curves(log["trial"]["steps"], trial["training"]),
        confusion_matrix=split and _plot_confusion_matrix(metrics[split], metrics["labels"]),
        errors=split and list(_quote_errors(directory, split, mask_personal_data)),
    )
    return Page(html)


def _quote_errors(directory: Path, split: str, mask: bool) -> Iterator[tuple[Quote, str, Aspect]]:
    """Yield the quote, the aspect name and the aspect of the most confident errors."""
    errors = (
        (aspect.prediction.score or 0, record.text, aspect)
        for record in read_saved_predictions(directory, split)
        for aspect in record.aspects_or_empty
        if aspect.prediction and aspect.label != aspect.gold
    )
    for _, text, aspect in heapq.nlargest(_MAX_ERRORS, errors, key=lambda error: error[0]):
        spans = [select_evidence_span(aspect), *(opinion.span for opinion in aspect.opinions or ())]
        text = mask_text(text) if mask else text
        name = mask_term(aspect.name, aspect.span, text) if mask else aspect.name
        yield extract_quote(text, spans), name, aspect


@with_figure_style()
def _plot_curves(log: list[dict[str, Any]], training: dict[str, Any]) -> dict[str, str]:
    """Return one image per panel with logged values, so that a narrow screen can stack them."""
    images = {}
    for title, series in _PANELS.items():
        figure = Figure(figsize=(4.6, 3))
        axes = figure.subplots(subplot_kw={"title": title, "xlabel": "step"})
        for key, name in series.items():
            if points := [(entry["step"], entry[key]) for entry in log if key in entry]:
                marker = "." if len(points) < _MAX_MARKERS else ""
                axes.plot(*zip(*points, strict=True), marker=marker, label=name)
        if axes.lines:
            axes.axvline(training["kept_step"], color="grey", ls=":", label="kept checkpoint")
            axes.legend(fontsize=8)
            images[title] = to_data_uri(figure)
    return images


@with_figure_style()
def _plot_confusion_matrix(scores: dict[str, Any], labels: list[str]) -> str:
    counts = np.array(scores["confusion_matrix"])
    rates = counts / counts.sum(axis=1, keepdims=True).clip(1)
    indices = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MAX_MATRIX_LABELS])
    counts, rates = (matrix[np.ix_(indices, indices)] for matrix in (counts, rates))
    size = 2 + 0.5 * len(indices)
    figure = Figure(figsize=(size + 0.6, size))
    axes = figure.subplots()
    axes.pcolormesh(rates, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if rates[row, column] > 0.5 else "black"
        axes.text(column + 0.5, row + 0.5, str(count), ha="center", va="center", color=color)
    centers, names = np.arange(len(indices)) + 0.5, [format_axis_label(labels[i]) for i in indices]
    axes.set_xticks(centers, names, rotation=30, ha="right")
    axes.set_yticks(centers, names)
    axes.set(xlabel="predicted", ylabel="gold")
    axes.invert_yaxis()
    if len(indices) < len(labels):
        axes.set_title(f"The {len(indices)} most frequent of {len(labels):,} labels")
    return to_data_uri(figure)
