"""Aspect-based sentiment analysis for Hugging Face. Importing registers `pipeline("absa")`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

import wrapt

from .utils.environment import limit_hub_timeouts, set_default_variables
from .utils.version import __version__ as __version__

if TYPE_CHECKING:
    from .analysis.api import analyze as analyze
    from .analysis.api import report as report
    from .analysis.pages.explanation import explain as explain
    from .core.configuration_absa import AbsaConfig as AbsaConfig
    from .core.errors import AbsaError as AbsaError
    from .core.modeling_absa import AbsaModel as AbsaModel
    from .core.processing_absa import AbsaProcessor as AbsaProcessor
    from .data.corpus import load_records as load_records
    from .evaluation.api import evaluate as evaluate
    from .experiments.run import train as train
    from .hub.upload import push as push
    from .inference.pipeline import load as load
    from .labelling.audit import audit as audit
    from .labelling.suggestions import suggest as suggest
    from .training.arguments import AbsaTrainingArguments as AbsaTrainingArguments
    from .training.model_factory import create_model as create_model
    from .training.preprocessing import add_bm25_prefix as add_bm25_prefix
    from .training.preprocessing import encode_records as encode_records
    from .training.preprocessing import to_dataset as to_dataset
    from .training.processor_fitting import fit_processor as fit_processor
    from .training.trainer import AbsaTrainer as AbsaTrainer

# Imported on first use, so that prediction does not wait for the training libraries.
_MODULE_BY_NAME = {
    "analyze": "analysis.api",
    "report": "analysis.api",
    "explain": "analysis.pages.explanation",
    "AbsaConfig": "core.configuration_absa",
    "AbsaError": "core.errors",
    "AbsaModel": "core.modeling_absa",
    "AbsaProcessor": "core.processing_absa",
    "load_records": "data.corpus",
    "evaluate": "evaluation.api",
    "train": "experiments.run",
    "push": "hub.upload",
    "load": "inference.pipeline",
    "audit": "labelling.audit",
    "suggest": "labelling.suggestions",
    "AbsaTrainingArguments": "training.arguments",
    "create_model": "training.model_factory",
    "add_bm25_prefix": "training.preprocessing",
    "encode_records": "training.preprocessing",
    "to_dataset": "training.preprocessing",
    "fit_processor": "training.processor_fitting",
    "AbsaTrainer": "training.trainer",
}
__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f".{_MODULE_BY_NAME[name]}", __name__)
    if "transformers" in sys.modules:
        _register_pipeline()
    return getattr(module, name)


def _register_pipeline(_imported_module: object = None) -> None:
    submodules = [module for name, module in sys.modules.copy().items() if "absa_hf." in name]
    # A partially initialized submodule may be what is importing transformers.
    if not any(getattr(module.__spec__, "_initializing", False) for module in submodules):
        importlib.import_module(".inference.pipeline", __name__)


set_default_variables()
wrapt.register_post_import_hook(limit_hub_timeouts, "huggingface_hub.constants")
# Registration imports torch, which takes seconds, so it is deferred until transformers is imported.
wrapt.register_post_import_hook(_register_pipeline, "transformers")
wrapt.register_post_import_hook(_register_pipeline, "transformers.pipelines")
