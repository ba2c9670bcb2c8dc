"""Human-readable results on stdout."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..core.errors import quote
from ..core.records import Aspect, Record
from ..evaluation.formatting import format_comparison
from ..utils.formatting import to_printable
from ..utils.metric_names import HEADLINE_METRICS, format_interval, format_metric

_LABEL_COLORS = {"positive": "green", "negative": "red"}
_MAX_MATRIX_LABELS = 10
_MAX_LISTED_CATEGORIES = 5


def show(*parts: Any) -> None:
    """Print without interpreting markup, since `parts` may contain user text."""
    is_table = any(isinstance(part, Table) for part in parts)
    Console(markup=False, emoji=False, highlight=False).print(*parts, soft_wrap=not is_table)


def show_headline(title: str, scores: dict[str, Any]) -> None:
    metrics = [
        f"{name} {format_metric(scores, key, '%')}"
        for key, name in HEADLINE_METRICS.items()
        if key in scores
    ]
    size = f"{scores['count']:,} aspects" + "; 95% intervals" * ("intervals" in scores)
    show(Text(f"{to_printable(title)}:", "bold"), f"{', '.join(metrics)} ({size})")
    for key, count in scores.get("skipped_texts", {}).items():
        show(f"  {HEADLINE_METRICS[key]} leaves out {count:,} text(s) that are not labelled for it")


def show_comparison(name: str, scores: dict[str, Any]) -> None:
    """Print the baseline's metrics, if there are any, and the model's difference from each."""
    if "baseline" not in scores:
        return
    baseline = scores["baseline"]
    show(f"  Against {to_printable(name)}:")
    width = max(len(HEADLINE_METRICS[key]) for key in baseline["lead"])
    for key, difference in baseline["lead"].items():
        before, after = format_metric(baseline, key, "%"), format_metric(scores, key, "%")
        metric = HEADLINE_METRICS[key].ljust(width)
        show(f"    {metric} {before} -> {after}, {format_comparison(difference)}")


def show_classes(scores: dict[str, Any]) -> None:
    """Print each gold label's metrics and its row of the confusion matrix."""
    labels = [to_printable(label) for label in scores["per_class"]]
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    column_count = len(labels) if len(labels) <= _MAX_MATRIX_LABELS else 0
    for title in ("precision", "recall", "F1", *(f"as {label}" for label in labels[:column_count])):
        table.add_column(title, justify="right", no_wrap=" " not in title, overflow="fold")
    rows = zip(labels, scores["per_class"].values(), scores["confusion_matrix"], strict=True)
    for label, metrics, counts in rows:
        cells = [f"{metrics[key]:.1%}" for key in ("precision", "recall", "f1")]
        cells[-1] += format_interval(metrics.get("f1_interval"))
        table.add_row(label, *cells, *map(str, counts[:column_count]))
    show()
    show(table)


def show_prediction(record: Record) -> None:
    show(to_printable(record.text))
    for aspect in record.aspects_or_empty:
        show_aspect(aspect)


def show_aspect(aspect: Aspect) -> None:
    assert aspect.prediction
    label = Text(to_printable(aspect.label), _LABEL_COLORS.get(aspect.prediction.label, ""))
    topics = aspect.topics and f"topic: {', '.join(aspect.topics)}"
    details = filter(None, [f"({aspect.prediction.score:.2f})", aspect.details, topics])
    show(f"  {to_printable(aspect.name)}:", label, *map(to_printable, details))


def show_summary(summary: dict[str, Any]) -> None:
    words = summary["words"]
    rows = {
        "texts": f"{summary['texts']:,} ({summary['texts_without_aspects']:,} without aspects)",
        "aspects": f"{summary['aspects']:,}",
    }
    for label, count in summary["labels"].items():
        rows[f"  {to_printable(label)}"] = f"{count:,} ({count / max(summary['aspects'], 1):.1%})"
    if summary["unlabelled"]:
        rows["  without a gold label"] = f"{summary['unlabelled']:,}"
    for label, count in summary["predicted_labels"].items():
        rows[f"  predicted {to_printable(label)}"] = f"{count:,}"
    for key in ("opinions", "implicit_aspects"):
        if key in summary:
            rows[key.replace("_", " ")] = f"{summary[key]:,}"
    if categories := list(summary.get("categories", ())):
        examples = ", ".join(quote(name, 30) for name in categories[:_MAX_LISTED_CATEGORIES])
        rows["categories"] = f"{len(categories):,} ({examples})"
    terms = ", ".join(quote(term, 30) for term in summary["not_in_text_examples"])
    rows |= {
        "words per text": f"median {words['median']}, 95% {words['p95']}, longest {words['max']}",
        "aspects not in their text": f"{summary['not_in_text']:,}" + (terms and f" ({terms})"),
        "duplicate texts": f"{summary['duplicate_texts']:,}",
        "clashing labels": f"{summary['clashing_labels']:,}",
    }
    show(Text(to_printable(summary["name"]), "bold"))
    for name, value in rows.items():
        show(f"  {name:27} {value}")
    for clash in summary["clashing_examples"]:
        labels = to_printable(" and ".join(clash["labels"]))
        show(f"    {quote(clash['term'])} is {labels} in {quote(clash['text'])}")
    for description, count in summary["notes"].items():
        show(f"  {count:,} {description}")
