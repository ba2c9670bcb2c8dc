"""Creating a predictor from a model's name, on torch or on ONNX Runtime."""

from pathlib import Path

import torch

from ..core.backend import TorchBackend, resolve_prediction_dtype
from ..core.predictor import Predictor
from ..hub.loading import is_onnx_export, load_config, load_model, load_processor
from ..hub.pretrained import resolve_model_path
from .onnx.runtime import OnnxBackend


def load_predictor(
    name: str | Path,
    device: torch.device,
    dtype: str = "auto",
    batch_size: int | None = None,
    token: str | None = None,
) -> Predictor:
    if is_onnx_export(name):
        backend = OnnxBackend(Path(resolve_model_path(name)), load_config(name), dtype)
        return Predictor(backend, load_processor(name), batch_size)
    model, processor = load_model(name, token)
    torch_dtype = resolve_prediction_dtype(dtype, model.config.encoder_config, device)
    return Predictor(TorchBackend(model, torch_dtype).to(device), processor, batch_size)
