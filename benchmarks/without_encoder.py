"""`absa predict` with the model's work taken out, which bounds what any accelerator can give.

It takes `absa predict`'s arguments, and runs under torchrun too. Each batch gets the outputs that
the model gave for it in a first pass, so decoding has real outputs to work on.
"""

import sys
import time
from typing import Any

from absa_hf.cli.commands import predict
from absa_hf.cli.main import main
from absa_hf.inference.distributed import get_launch_state, wait_for_all_processes


class CachingBackend:
    def __init__(self, backend: Any) -> None:
        self.backend, self.config, self.device = backend, backend.config, backend.device
        self.outputs: dict[bytes, Any] = {}

    def __call__(self, batch: dict[str, Any]) -> Any:
        key = batch["input_ids"].cpu().numpy().tobytes()
        if key not in self.outputs:
            self.outputs[key] = self.backend(batch)
        return self.outputs[key]


if __name__ == "__main__":
    state = get_launch_state()
    predictor = predict.load_predictor(sys.argv[1], state.device)
    predictor.backend = CachingBackend(predictor.backend)
    predict.load_predictor = lambda *_: predictor
    for _ in range(2):
        wait_for_all_processes()
        started = time.perf_counter()
        assert main(["predict", *sys.argv[1:]]) == 0
    if state.is_main_process:
        print(time.perf_counter() - started)
