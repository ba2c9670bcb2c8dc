"""Evaluation of a saved model on labelled data, alone or against another."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import AbsaError, quote
from ..core.records import Record, collect_aspects
from ..data.corpus import Corpus, load_corpora
from ..data.labels import normalize_label
from ..data.options import ReadOptions
from ..data.record_reader import log_repair_counts
from ..data.schema.row_converter import ReadMode
from ..data.sources import Source, open_source
from ..data.text_hashes import exclude_trained_texts, load_text_hashes
from ..hub.pretrained import resolve_model_path
from ..inference.batch_prediction import warn_unreadable
from ..inference.distributed import get_launch_state
from ..inference.loading import load_predictor
from ..utils.formatting import to_printable
from .evaluator import Evaluation, find_unknown_label, get_scorable_labels
from .match_counts import compare_with_baseline
from .topic_matching import CONFLICT

logger = logging.getLogger(__name__)

# Published splits repeat a few training texts. These stay in, so that scores are comparable.
_MAX_BENCHMARK_OVERLAP = 0.01


def evaluate(
    model: str | Path,
    data: Any,
    split: str | None = None,
    baseline: str | Path | None = None,
    dtype: str = "float32",
    batch_size: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Evaluate a model on labelled data, and return what `absa evaluate --json` prints.

    Args:
        model: `general`, a model directory, a Hub id or an ONNX export.
        data: Labelled data in any form that `load_records` takes.
        split: The split of a named data set. By default it is the test split.
        baseline: Another model, to compare with by a paired test.
        dtype: The precision in which the models run.
        batch_size: Sequences per batch. By default a token budget decides.
        options: A recipe's keys for reading, such as `text_column` and `drop_labels`.

    Example:
        >>> metrics = evaluate("my-model", "sample")
        >>> lower, upper = metrics["intervals"]["accuracy"]
        >>> lower <= metrics["accuracy"] <= upper
        True
    """
    read_options = ReadOptions(**options)
    source = open_source(data, read_options, split)
    return evaluate_source(model, source, read_options, baseline, dtype, batch_size)[0]


def evaluate_source(
    model: str | Path,
    source: Source,
    options: ReadOptions,
    baseline: str | Path | None,
    dtype: str,
    batch_size: int | None,
) -> tuple[dict[str, Any], list[Record]]:
    """Return the metrics and the predictions of `model`."""
    if options.labels:
        raise AbsaError(
            f"labels={quote(options.labels)} does not apply to evaluation, which uses the model's "
            "labels; remove it"
        )
    state = get_launch_state()
    predictor = load_predictor(model, state.device, dtype, batch_size)
    if predictor.config.topic_head and CONFLICT not in map(
        normalize_label, options.label_map or {}
    ):
        # Unless the model has this label, such aspects count for `topic_f1` alone.
        source = replace(source, drop_labels=(*source.drop_labels, CONFLICT))
    mode = ReadMode(labelled=True, keeps_text_column=True)
    [corpus], _ = load_corpora([source], options, get_scorable_labels(predictor.config), True, mode)
    records = _exclude_training_texts(corpus, source, [model, baseline] if baseline else [model])
    log_repair_counts(corpus.repair_counts)
    warn_unreadable(sum(predictor.detect_unreadable(records)))
    other = load_predictor(baseline, state.device, dtype, batch_size) if baseline else None
    if other and (label := find_unknown_label(other.config, collect_aspects(records))):
        raise AbsaError(
            f"baseline={quote(str(baseline))} lacks the label {quote(label)}; "
            "exclude it with drop_labels"
        )
    evaluation = Evaluation.from_predictor(predictor, records, state)
    metrics = evaluation.compute_metrics_with_intervals() | {"notes": dict(corpus.repair_counts)}
    if other:
        baseline_counts = Evaluation.from_predictor(other, records, state).count_matches()
        metrics["baseline"] = compare_with_baseline(evaluation.count_matches(), baseline_counts)
    return metrics, evaluation.predictions


def _exclude_training_texts(
    corpus: Corpus, source: Source, models: list[str | Path]
) -> list[Record]:
    """Return the records that none of `models` was trained on, or all if that leaves no aspect."""
    hashes = {digest for model in models for digest in load_text_hashes(resolve_model_path(model))}
    records = exclude_trained_texts(corpus.records, hashes)
    seen_count = len(corpus.records) - len(records)
    is_official = source.has_splits and seen_count <= _MAX_BENCHMARK_OVERLAP * len(corpus.records)
    if is_official or not seen_count:
        return corpus.records
    if collect_aspects(records):
        corpus.repair_counts["texts left out because a model was trained on them"] = seen_count
        return records
    corpus.repair_counts["texts scored although a model was trained on them"] = seen_count
    logger.warning(
        "%s was trained on %s. These are training scores, and overstate the accuracy on new texts.",
        to_printable(" or ".join(map(str, models))),
        to_printable(source.name),
    )
    return corpus.records
