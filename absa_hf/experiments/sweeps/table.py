"""A sweep's results as JSON, as a Markdown table, and as a plot for each numeric axis."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from ...analysis.pages.plotting import save_figure, with_figure_style
from ...utils.atomic_io import write_atomically, write_json
from ...utils.metric_names import HEADLINE_METRICS
from .plan import Sweep

_SIGNIFICANCE_LEVEL = 0.05
_MAX_LINEAR_AXIS_RATIO = 20


def write_results(sweep: Sweep, results: dict[str, Any]) -> None:
    directory = Path(sweep.config.output_dir).expanduser()
    write_json(directory / "results.json", results)
    with write_atomically(directory / "results.md") as temporary_path:
        temporary_path.write_text(format_markdown_table(results), encoding="utf-8")
    for key, values in sweep.config.grid.items():
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            _plot_grid_axis(results, key, values, directory / f"{key}.png")


def format_markdown_table(results: dict[str, Any]) -> str:
    rows, baseline = results["rows"], results["baseline"]
    test_metrics = [key for key in HEADLINE_METRICS if any(key in row["test"] for row in rows)]
    columns = [("validation", results["select_by"]), *(("test", key) for key in test_metrics)]
    header = ["data", "run", "seeds"]
    header += [f"{split} {HEADLINE_METRICS[key]}" for split, key in columns]
    header += [f"against {_escape_markdown(baseline)}"] if baseline else []
    table = [header, ["---"] * len(header)]
    for row in rows:
        data, name = _escape_markdown(row["data"]), _escape_markdown(row["name"])
        seeds = [*map(str, row["seeds"]), *(f"{seed} failed" for seed in row["failures"])]
        cells = [_format_mean(row[split].get(key)) for split, key in columns]
        cells[0] += " †" if row["is_stand_in"] else ""
        cells += [_format_comparison(row.get("against_baseline"))] if baseline else []
        name = f"**{name}**" if row["selected"] else name
        table.append([data, name, ", ".join(seeds) or "not run", *cells])
    tests = {row["against_baseline"]["test"] for row in rows if row.get("against_baseline")}
    note = "Percent, mean ± standard deviation over seeds. Bold: the best on validation."
    if any(row["is_stand_in"] for row in rows):
        note += " †: of single members or of the model before refit, not of the saved model."
    for test in sorted(filter(None, tests)):
        note += f" p: {test}, adjusted for the number of rows (Benjamini-Hochberg)."
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table) + f"\n{note}\n"


def _format_mean(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return ""
    deviation = "" if summary["std"] is None else f" ± {100 * summary['std']:.2f}"
    return f"{100 * summary['mean']:.2f}{deviation}"


def _format_comparison(comparison: dict[str, Any] | None) -> str:
    if comparison is None:
        return ""
    difference = f"{100 * comparison['difference']:+.2f} on {comparison['split']}"
    if comparison["p"] is None:
        return difference
    noise = ", within noise" if comparison["p_adjusted"] >= _SIGNIFICANCE_LEVEL else ""
    return f"{difference} (p = {comparison['p_adjusted']:.2g}{noise})"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*|<\[&]|\b_|_\b)", r"\\\1", " ".join(text.split()))


@with_figure_style()
def _plot_grid_axis(results: dict[str, Any], key: str, values: list[float], path: Path) -> None:
    metric = results["select_by"]
    series = defaultdict(list)
    for row in results["rows"]:
        if summary := row["validation"].get(metric):
            fixed = [f"{name}={value}" for name, value in row["point"].items() if name != key]
            point = row["point"][key], 100 * summary["mean"], 100 * (summary["std"] or 0)
            series[", ".join(filter(None, [row["variant"], *fixed]))].append(point)
    figure = Figure(figsize=(6, 3.6))
    axes = figure.subplots()
    for name, points in series.items():
        axes.errorbar(*zip(*sorted(points), strict=True), marker="o", capsize=3, label=name)
    if 0 < _MAX_LINEAR_AXIS_RATIO * min(values) < max(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=key, ylabel=f"validation {HEADLINE_METRICS[metric]} (%)")
    if len(series) > 1:
        axes.legend()
    save_figure(figure, path)
