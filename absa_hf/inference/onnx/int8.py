"""Static int8 quantization, after smoothing the channels as in SmoothQuant (Xiao et al., 2023)."""

import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...core.backend import TorchBackend
from ...core.modeling_absa import AbsaModel
from ...core.predictor import Predictor
from ...core.processing_absa import AbsaProcessor
from ...core.records import Record
from ...core.task import Batch
from ...utils.imports import import_extra
from .runtime import create_input_feed, open_session

_MAX_LEVEL = 255
# Activations on other texts may exceed the calibrated range.
_HEADROOM = 1.1


def is_quantized(path: str) -> bool:
    """Return whether the module at `path` is an encoder layer, not a head or a low-rank delta."""
    return "backbone" in path and "difference" not in path


@torch.no_grad()
def smooth_activations(
    model: AbsaModel,
    processor: AbsaProcessor,
    records: list[Record],
    topics: list[str] | None = None,
) -> list[Batch]:
    """Move the square root of each input channel's peak into the weights, and return the batches.

    The outputs do not change. A few channels of an encoder are tens of times larger than the
    rest, and under one int8 scale they would leave the others only a few levels.
    """
    peaks: dict[str, Tensor] = {}

    def record_peak(name: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peak = inputs[0].abs().flatten(0, -2).amax(0)
        peaks[name] = torch.maximum(peak, peaks.get(name, peak))

    backend = TorchBackend(model)
    for name, module in backend.model.named_modules():
        if isinstance(module, nn.Linear) and is_quantized(name):
            module.register_forward_pre_hook(partial(record_peak, name))
    batches: list[Batch] = []
    backend.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
    # Topic names run through the same graph, and are shorter than any text.
    Predictor(backend, processor).with_options(topics=topics).predict(records)
    for name, peak in peaks.items():
        layer = model.get_submodule(name)
        # A channel that is near zero on these texts may be larger on others.
        scale = peak.clamp(min=max(peak.median().item(), 1e-3)).sqrt()
        layer.get_parameter("weight").mul_(scale)
        layer.register_buffer("input_scale", 1 / scale)
        layer.register_forward_pre_hook(lambda linear, inputs: inputs[0] * linear.input_scale)
    return batches


def quantize(path: Path, excluded_nodes: list[str], batches: list[Batch]) -> None:
    """Quantize the weights of matrix products. Embeddings stay float32, as they cost no time."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    graph = import_extra("onnx", "onnx").load(path)
    del graph.graph.value_info[:]  # The quantizer infers shapes again, and fails on these.
    has_external_data = path.with_name(f"{path.name}.data").exists()
    _remove_graph(path)
    quantization.quantize_dynamic(
        graph,
        path,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=excluded_nodes,
        per_channel=True,
        reduce_range=True,  # Full 8-bit weights saturate on x86 CPUs without VNNI.
        use_external_data_format=has_external_data,
    )
    _calibrate_scales(path, batches, has_external_data)


def _calibrate_scales(path: Path, batches: list[Batch], has_external_data: bool) -> None:
    """Replace each activation's per-batch range by its range over all `batches`.

    A prediction then does not depend on the other texts in its batch.
    """
    onnx = import_extra("onnx", "onnx")
    model = onnx.load(path)
    graph, output_count = model.graph, len(model.graph.output)
    nodes = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    names = [name for node in nodes for name in node.output[1:]]  # Its scale and its zero point.
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    save = partial(onnx.save, save_as_external_data=has_external_data, location=f"{path.name}.data")
    _remove_graph(path)
    save(copy.deepcopy(model), path)
    session = open_session(path)
    values = np.array([session.run(names, create_input_feed(session, batch)) for batch in batches])
    scales, zero_points = values[:, ::2], values[:, 1::2]
    lows, highs = (-zero_points * scales).min(0), ((_MAX_LEVEL - zero_points) * scales).max(0)
    for node, low, high in zip(nodes, lows, highs, strict=True):
        scale = np.float32(_HEADROOM * (high - low) / _MAX_LEVEL)
        zero = np.uint8(round(-low / (high - low) * _MAX_LEVEL))
        graph.initializer.extend(map(onnx.numpy_helper.from_array, (scale, zero), node.output[1:]))
        node.op_type = "QuantizeLinear"
        node.input.extend(node.output[1:])
        del node.output[1:]
    del graph.output[output_count:], session
    _remove_graph(path)
    save(model, path)


def _remove_graph(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
