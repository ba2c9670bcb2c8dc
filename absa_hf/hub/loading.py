"""Loading a trained model, with one-line errors. Importing this registers the Auto classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoProcessor

from ..core import publishing
from ..core.configuration_absa import AbsaConfig
from ..core.errors import AbsaError
from ..core.modeling_absa import AbsaModel
from ..core.processing_absa import AbsaProcessor
from .download import load_pretrained
from .pretrained import resolve_model_path

ONNX_FILE = "model.onnx"

AutoConfig.register(AbsaConfig.model_type, AbsaConfig)
AutoModel.register(AbsaConfig, AbsaModel)
AutoProcessor.register(AbsaConfig, AbsaProcessor)


def _render_card(directory: Path, repo_id: str) -> str:
    from .card import render_model_card  # Deferred, to keep loading fast.

    return render_model_card(directory, repo_id)


publishing.card_renderer = _render_card


def is_onnx_export(name: str | Path) -> bool:
    return (Path(resolve_model_path(name)) / ONNX_FILE).exists()


@contextmanager
def wrap_load_errors(name: str) -> Iterator[None]:
    """Raise a one-line `AbsaError` if the block fails to load `name`, a directory or a Hub id."""
    directory = Path(name)
    is_finished = any((directory / file).exists() for file in ("config.json", "metrics.json"))
    if (directory / "run.json").exists() and not is_finished:
        raise AbsaError(f"the run in {name} is not finished; repeat its command to resume it")
    try:
        yield
    except AbsaError:
        raise
    except Exception as error:  # A damaged file can raise nearly any type, from Rust code too.
        expected = "a complete model directory" if directory.exists() else "a directory or a Hub id"
        reason = str(error).strip().partition("\n")[0]
        raise AbsaError(f"model {name} is not {expected}: {reason}") from error


def load_config(name: str | Path, **hub_arguments: Any) -> AbsaConfig:
    config = _load_component(AutoConfig, name, trust_remote_code=False, **hub_arguments)
    if not isinstance(config, AbsaConfig):
        raise AbsaError(f"{name} is a plain {config.model_type} model; run absa train on it")
    return config


def load_processor(name: str | Path, **hub_arguments: Any) -> AbsaProcessor:
    config = load_config(name, **hub_arguments)
    processor: AbsaProcessor = _load_component(AbsaProcessor, name, **hub_arguments)
    processor.validate_config(config)
    return processor


def load_model(name: str | Path, token: str | None = None) -> tuple[AbsaModel, AbsaProcessor]:
    """Return a model and its processor, from the package, a directory or the Hub."""
    if is_onnx_export(name):
        raise AbsaError(f"{name} is an ONNX export, which only predicts; pass its source model")
    processor = load_processor(name, token=token)
    return _load_component(AbsaModel, name, token=token), processor


def _load_component(loader: Any, name: str | Path, **options: Any) -> Any:
    path = resolve_model_path(name)
    with wrap_load_errors(path):
        return load_pretrained(loader, path, **options)
