"""The ONNX Runtime backend of the predictor."""

from pathlib import Path
from typing import Any

import torch

from ...core.configuration_absa import AbsaConfig
from ...core.errors import AbsaError
from ...core.strategies import get_tasks
from ...core.task import Batch
from ...hub.loading import ONNX_FILE
from ...utils.imports import import_extra


def open_session(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()  # It may have been imported before absa_hf.
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        return runtime.InferenceSession(
            path,
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # Slower than the two steps it fuses.
        )
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise AbsaError(f"{path} does not load ({error}); export it again") from None


def create_input_feed(session: Any, batch: Batch) -> dict[str, Any]:
    # A mask layout's graph computes its last layer only at `mask_positions`; tagging needs all.
    row_count, length = batch["input_ids"].shape
    inputs = {"mask_positions": torch.arange(length).repeat(row_count, 1), **batch}
    return {node.name: inputs[node.name].numpy() for node in session.get_inputs()}


class OnnxBackend:
    """Runs on the CPU, with as many threads as torch would use."""

    device = torch.device("cpu")

    def __init__(self, directory: Path, config: AbsaConfig, dtype: Any = None) -> None:
        if dtype not in ("auto", "float32", torch.float32, None):
            raise AbsaError(f"dtype={dtype} does not apply to the ONNX export {directory}; omit it")
        self.config, self._session = config, open_session(directory / ONNX_FILE)
        self._output_names = [node.name for node in self._session.get_outputs()]
        label_count = self._session.get_outputs()[0].shape[-1]
        expected_names = [task.output for task in get_tasks(config)]
        if self._output_names != expected_names or label_count != len(config.labels):
            raise AbsaError(f"{directory} does not match its config.json; export it again")

    def __call__(self, batch: dict[str, torch.Tensor]) -> dict[str, Any]:
        outputs = self._session.run(None, create_input_feed(self._session, batch))
        return dict(zip(self._output_names, map(torch.from_numpy, outputs), strict=True))

    def to(self, device: Any) -> "OnnxBackend":
        """Return `self`, which stays on the CPU when `pipeline` selects a GPU."""
        return self

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        raise AbsaError("an ONNX export only predicts; save its source model instead")
