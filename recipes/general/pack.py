"""Put a finished run into the package: python recipes/general/pack.py runs/general general"""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load_file, save

from absa_hf.core.decoding import Thresholds
from absa_hf.data.text_hashes import TEXT_HASHES_FILE
from absa_hf.hub.adapter import extract_adapter
from absa_hf.hub.card import render_model_card
from absa_hf.hub.pretrained import ADAPTER_FILE, ENCODERS, PACKAGED
from absa_hf.utils.atomic_io import read_json, write_json


class Tuning(NamedTuple):
    """Values tuned after training, on the validation data of benchmarks/general.py.

    The shift is added to the logit of "neutral", of which training has more than most reviews do.
    """

    neutral_shift: float
    thresholds: Thresholds


TUNING = Tuning(-1.0, Thresholds(term=0.6, implicit=0.25))


def pack(run: Path, name: str, tuning: Tuning = TUNING) -> None:
    recipe, config, processor = (
        read_json(run / f"{file}.json") for file in ("recipe", "config", "processor_config")
    )
    weights = load_file(run / "model.safetensors")
    weights["head.bias"][processor["labels"].index("neutral")] += tuning.neutral_shift
    adapter = extract_adapter(weights, ENCODERS[name].load_weights(), recipe["lora_rank"])
    directory = PACKAGED / name
    directory.mkdir(parents=True, exist_ok=True)
    (directory / ADAPTER_FILE).write_bytes(save(adapter))
    shutil.copyfile(run / TEXT_HASHES_FILE, directory / TEXT_HASHES_FILE)
    write_json(directory / "recipe.json", recipe)
    write_json(directory / "config.json", config | {"general_model": name})
    processor["thresholds"] = tuning.thresholds._asdict()
    write_json(directory / "processor_config.json", processor)
    (directory / "README.md").write_text(render_model_card(directory), encoding="utf-8")


if __name__ == "__main__":
    pack(Path(sys.argv[1]), sys.argv[2])
