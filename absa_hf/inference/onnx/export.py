"""Exporting a model to ONNX, and verifying the export against its source."""

import copy
import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.annotation_schema import normalize_category
from ...core.backend import TorchBackend
from ...core.errors import AbsaError
from ...core.modeling_absa import AbsaModel
from ...core.postprocessing import pool_aspect_logits
from ...core.predictor import Predictor
from ...core.processing_absa import AbsaProcessor
from ...core.record_validation import make_record
from ...core.records import Aspect, Record, collect_aspects
from ...core.strategies import SPAN_STRATEGY
from ...data.corpus import load_records
from ...hub.loading import ONNX_FILE, load_model
from ...utils.atomic_io import write_atomically, write_json
from ...utils.imports import import_extra
from .int8 import is_quantized, quantize, smooth_activations
from .runtime import OnnxBackend

logger = logging.getLogger(__name__)

_FLOAT_TOLERANCE = 1e-3
_LONG_TEXT_CHARACTERS = 4_000
_MIN_CALIBRATION_TEXTS = 70
_MAX_DATA_TOPICS = 20
_DEFAULT_TOPICS = ("price", "quality", "customer service", "delivery")


class _ExportWrapper(nn.Module):
    def __init__(self, model: AbsaModel) -> None:
        super().__init__()
        self.model = TorchBackend(model)
        self.input_names = list(model.strategy.input_names)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(dict(zip(self.input_names, inputs, strict=True))).values())


def export(name: str, output: Path, records: list[Record], int8: bool) -> dict[str, Any]:
    """Export into a new directory, and return its agreement with the source on `records`."""
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise AbsaError(f"--output {output} exists and is not empty; choose another directory")
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx")
    model, processor = load_model(name)
    model.set_attn_implementation("eager")  # It exports to fewer operations.
    text = " ".join(record.text for record in records[:200])[:_LONG_TEXT_CHARACTERS]
    long_text = Record(text, [Aspect("price")])
    topics = _select_topics(records) if model.config.topic_head else None
    with write_atomically(output.resolve()) as directory:
        directory.mkdir()
        model.config.save_pretrained(directory)
        processor.save_pretrained(directory)
        logger.info("Exporting the graph.")
        prepared, batches = model, []
        if int8:
            prepared = copy.deepcopy(model)  # Verification needs the unsmoothed model.
            calibration_records = [*records, long_text, *_load_extra_records(len(records))]
            batches = smooth_activations(prepared, processor, calibration_records, topics)
        float_nodes = _write_graph(prepared, processor, directory / ONNX_FILE)
        logger.info("Checking it against the source model.")
        # A length that tracing made constant would show only on a long text.
        source = Predictor(TorchBackend(model), processor)
        agreement = _measure_agreement(source, directory, [*records[:16], long_text], topics)
        difference = max(agreement["largest_score_gap"], agreement.get("largest_topic_gap", 0))
        if difference > _FLOAT_TOLERANCE:
            raise AbsaError(f"{name} cannot be exported: its scores change by {difference:.3f}")
        if int8:
            quantize(directory / ONNX_FILE, float_nodes, batches)
        agreement = {"int8": int8} | _measure_agreement(source, directory, records, topics)
        write_json(directory / "export.json", agreement)
    return agreement


def _select_topics(records: list[Record]) -> list[str]:
    """Return generic names, and the most frequent topics or categories of `records`."""
    counts = Counter(
        normalize_category(name.replace(":", " "))
        for aspect in collect_aspects(records)
        for name in aspect.topics or filter(None, [aspect.category])
    )
    return [*_DEFAULT_TOPICS, *(name for name, _ in counts.most_common(_MAX_DATA_TOPICS))]


def _load_extra_records(record_count: int) -> list[Record]:
    """Return sample records to add if `record_count` is too low to calibrate activation ranges."""
    missing = _MIN_CALIBRATION_TEXTS - record_count
    if missing <= 0:
        return []
    logger.info("Adding %d sample text(s) to your %d, to calibrate int8.", missing, record_count)
    return list(map(make_record, load_records("sample")[:missing]))


def _write_graph(model: AbsaModel, processor: AbsaProcessor, path: Path) -> list[str]:
    """Save the model's graph, and return the names of the nodes that stay in float32."""
    # Sizes of 0 or 1, or two equal sizes, would become constants in the graph.
    rows = [
        {"input_ids": [processor.text_encoder.mask_id] * length, "token_type_ids": [0] * length}
        for length in (17, 11)
    ]
    example = processor.collate([row | {"mask_positions": [1, 2, 3]} for row in rows])
    dynamic_axes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    graph = _ExportWrapper(model).eval()
    program: Any = torch.onnx.export(
        graph,
        tuple(example[name] for name in graph.input_names),
        input_names=graph.input_names,
        output_names=[task.output for task in model.tasks],
        dynamic_shapes={"inputs": (dynamic_axes,) * len(graph.input_names)},
        verbose=False,
    )
    float_nodes = []
    for node in program.model.graph.all_nodes():
        if not is_quantized(node.metadata_props.get("namespace", "backbone")):
            float_nodes.append(node.name)
        node.metadata_props.clear()  # Stack traces, which contain local paths.
    program.save(path)
    return float_nodes


def _measure_agreement(
    source: Predictor, directory: Path, records: list[Record], topics: list[str] | None
) -> dict[str, Any]:
    exported = Predictor(OnnxBackend(directory, source.config), source.processor)
    queries, config = source.extract_aspects(records), source.config
    expected, actual = (
        pool_aspect_logits(queries, predictor.compute_logits(queries).mention_logits, config.labels)
        .div(config.temperature)
        .softmax(-1)
        for predictor in (source, exported)
    )
    if not len(expected):
        raise AbsaError("--data has no aspects to verify the export on; choose other data")
    agreement = {
        "aspects": len(expected),
        "same_label": (expected.argmax(-1) == actual.argmax(-1)).double().mean().item(),
        "largest_score_gap": round((expected - actual).abs().max().item(), 6),
    }
    if source.can_extract:
        raw_records = [Record(record.text) for record in records]
        pairs = zip(
            *(predictor.extract_aspects(raw_records) for predictor in (source, exported)),
            strict=True,
        )
        agreement["same_found_aspects"] = sum(a == b for a, b in pairs) / len(raw_records)
    if topics:
        predictors = [predictor.with_options(topics=topics) for predictor in (source, exported)]
        agreement |= _measure_topic_agreement(predictors, queries)
    return agreement


def _measure_topic_agreement(predictors: list[Predictor], queries: list[Record]) -> dict[str, Any]:
    """Compare each text's set of topics, and each topic's probability per window."""
    raw_records = [Record(record.text) for record in queries if record.text.strip()]
    topics, presence = [], []
    for predictor in predictors:
        # A given category would match its topic by name, without the model.
        predictions = predictor.predict(raw_records if predictor.can_extract else queries)
        topics.append([{aspect.topics for aspect in r.aspects_or_empty} for r in predictions])
        texts = SPAN_STRATEGY.decode_texts(predictor, raw_records).values()
        presence.append([output.presence for text in texts for output in text.topic_outputs])
    return {
        "same_topics": sum(a == b for a, b in zip(*topics, strict=True)) / len(topics[0]),
        "largest_topic_gap": round(float(np.abs(np.subtract(*presence)).max()), 6),
    }
