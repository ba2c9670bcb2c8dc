"""Explanations as an HTML page, or as a heatmap like Figure 3 of the PESA paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.figure import Figure
from transformers import Pipeline

from ...core.errors import AbsaError
from ...core.modeling_absa import AbsaModel
from ...core.processing_absa import AbsaProcessor
from ...core.record_validation import make_record
from ...data.writers.dispatch import check_output
from ...hub.loading import load_model
from ...inference.explanation import Explanation, WordAttributions
from ...inference.explanation import explain as explain_record
from ...inference.notebook import HtmlDict, HtmlList
from ...utils.html import Page, get_label_colors, render
from .plotting import format_axis_label, save_figure, with_figure_style

_MAX_HEATMAP_WORDS, _MAX_HEATMAP_ASPECTS = 150, 40


class ShadedSegment(NamedTuple):
    """`intensity` is `value` scaled to [-1, 1] within one aspect and attribution method."""

    text: str
    value: float
    intensity: float


def explain(
    model: str | Path | Pipeline,
    text: str,
    aspects: Sequence[str] | None = None,
    output: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Return each aspect's prediction, with attribution scores for its input `words`.

    A word's `occlusion` is the decrease in the label's log-odds when the word is masked.

    Args:
        model: A model's name or directory, or a pipeline from `load`.
        text: The text to explain.
        aspects: The aspects to explain. By default, those that the model extracts.
        output: An .html or .png file to write.

    Example:
        >>> [staff] = explain("general", "Great pizza, rude staff.", ["staff"])
        >>> max(staff["words"], key=lambda word: word["occlusion"])["word"]
        'rude'
    """
    explanations = explain_text(model, text, aspects, output)
    rows = list(map(_serialize_explanation, explanations))
    by_row_id = dict(zip(map(id, rows), explanations, strict=True))
    return HtmlList(rows, lambda rows: _render_html([by_row_id[id(row)] for row in rows]))


def explain_text(
    model: str | Path | Pipeline,
    text: str,
    aspects: Sequence[str] | None,
    output: str | Path | None,
) -> list[Explanation]:
    if output:
        check_output(str(output), [], (".html", ".png"), allow_stdout=False)
    record = make_record({"text": text, "aspects": aspects or None})
    if isinstance(model, str | Path):
        explanations = explain_record(*load_model(model), record)
    elif isinstance(module := getattr(model, "model", None), AbsaModel):
        attention = module.config.encoder_config._attn_implementation
        try:
            explanations = explain_record(module, cast(AbsaProcessor, model.processor), record)
        finally:  # The caller's pipeline keeps its faster attention implementation.
            module.set_attn_implementation(attention)
    else:
        raise AbsaError(
            "model must be a name, a directory or a PyTorch pipeline (not an ONNX export), "
            f"got {type(model).__name__}"
        )
    if output and Path(output).suffix.lower() == ".png":
        _save_heatmap(explanations, Path(output))
    elif output:
        Page(_render_html(explanations, "explanation.html")).save(output)
    return explanations


def compute_shading(explanation: Explanation, method: str) -> list[list[ShadedSegment]]:
    """Return the segments of the retrieved text, and those of the text near the aspect."""
    parts = (
        explanation.retrieved.crop_around((0, 0)),
        explanation.words.crop_around(explanation.aspect.span),
    )
    scale = max(np.abs(getattr(part, method)).max(initial=1e-9) for part in parts)
    segments = (part.iter_pieces(getattr(part, method)) for part in parts)
    return [[ShadedSegment(text, value, value / scale) for text, value in s] for s in segments]


def _render_html(explanations: list[Explanation], template: str = "explanation_body.html") -> str:
    labels = [label for explanation in explanations for label in explanation.prediction.scores]
    colors = get_label_colors(list(dict.fromkeys(labels)))
    return render(template, explanations=explanations, colors=colors, shade=compute_shading)


@with_figure_style()
def _save_heatmap(explanations: list[Explanation], path: Path) -> None:
    # There is a column for each input word of any aspect; retrieved words sort first.
    rows = [
        {
            (is_input, part.text, span): scores
            for is_input, part in enumerate((explanation.retrieved, explanation.words))
            for span, *scores in zip(part.words, part.attention, part.occlusion, strict=True)
        }
        for explanation in explanations
    ]
    columns = sorted(set().union(*rows))
    if not columns:
        raise AbsaError(f"the text mentions none of the aspects, so output={path} would be empty")
    if len(columns) > _MAX_HEATMAP_WORDS or len(rows) > _MAX_HEATMAP_ASPECTS:
        raise AbsaError(
            f"output={path} is limited to {_MAX_HEATMAP_WORDS} words and {_MAX_HEATMAP_ASPECTS} "
            f"aspects, got {len(columns)} and {len(rows)}; write .html"
        )
    table = np.array([[row.get(column, (0, 0)) for column in columns] for row in rows])
    attention, occlusion = table[..., 0], table[..., 1]
    words = [format_axis_label(text[start:end]) for _, text, (start, end) in columns]
    names = [f"{format_axis_label(e.aspect.name)}: {e.prediction.label}" for e in explanations]
    retrieved_count = sum(not is_input for is_input, *_ in columns)
    figure = Figure(figsize=(max(7, 3.5 + 0.4 * len(words)), 2.4 + 0.8 * len(rows)))
    limit = np.abs(occlusion).max(initial=1e-9)
    panels = [
        ("Attention from each aspect", attention, "Purples", 0, None),
        ("Decrease in log-odds when the word is masked", occlusion, "PuOr", -limit, limit),
    ]
    for axes, panel in zip(figure.subplots(2, sharex=True), panels, strict=True):
        title, values, colormap, low, high = panel
        figure.colorbar(axes.imshow(values, colormap, aspect="auto", vmin=low, vmax=high), aspect=8)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_yticks(range(len(names)), names)
        axes.set_xticks(range(len(words)), words, rotation=45, ha="right")
        if retrieved_count:
            axes.axvline(retrieved_count - 0.5, color="black")
            figure.supxlabel("Left of the line: the retrieved training text", fontsize=9)
    save_figure(figure, path)


def _serialize_explanation(explanation: Explanation) -> HtmlDict:
    fields = explanation.aspect.to_dict() | {"words": _serialize_words(explanation.words)}
    if (retrieved := explanation.retrieved).text:
        fields["retrieved"] = {"text": retrieved.text, "words": _serialize_words(retrieved)}
    return HtmlDict(fields, lambda _: _render_html([explanation]))


def _serialize_words(part: WordAttributions) -> list[dict[str, Any]]:
    keys = "word", "start", "end", "occlusion", "attention"
    rows = zip(part.words, part.occlusion.tolist(), part.attention.tolist(), strict=True)
    return [
        dict(zip(keys, (part.text[start:end], start, end, *scores), strict=True))
        for (start, end), *scores in rows
    ]
