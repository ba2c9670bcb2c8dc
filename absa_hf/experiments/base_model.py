"""The model that a run starts from, and what the run inherits from it."""

from accelerate import PartialState

from ..core.configuration_absa import AbsaConfig
from ..core.predictor import Predictor
from ..core.records import Record
from ..data.benchmarks import BENCHMARKS
from ..data.labels import normalize_label, sort_labels
from ..data.options import DataOptions, as_list
from ..hub.pretrained import GENERAL, MULTILINGUAL, select_general_model
from ..inference.loading import load_predictor
from ..training.model_factory import load_base_config
from .recipe import Recipe

MASKED_LMS = {GENERAL: "FacebookAI/roberta-base", MULTILINGUAL: "FacebookAI/xlm-roberta-base"}


def select_base_model(recipe: Recipe, records: list[Record]) -> str:
    """Return the recipe's `model_name_or_path`, or the general model for the records' language.

    A masked LM is used instead if its heads do not apply, or if its data would affect a benchmark.
    """
    if "model_name_or_path" in recipe.overrides:
        return recipe.model.model_name_or_path
    general = select_general_model([record.text for record in records])
    sources = as_list(recipe.data.train_file or recipe.data.dataset_name)
    is_benchmark = all(name in BENCHMARKS for name in sources)
    has_new_head = recipe.model.layout != "span" or recipe.model.label_words is not True
    return MASKED_LMS[general] if is_benchmark or has_new_head else general


def load_base_predictor(recipe: Recipe) -> Predictor | None:
    """Return a predictor for the starting model, or None if that is a plain encoder."""
    name = recipe.model.model_name_or_path
    if not isinstance(load_base_config(name, recipe.hub_token), AbsaConfig):
        return None
    return load_predictor(name, PartialState().device, "float32", token=recipe.hub_token)


def inherit_labels(labels: list[str], base: AbsaConfig, options: DataOptions) -> list[str]:
    """Return the data's `labels` with those of `base`, if both follow one label scheme.

    That holds if `base` has at least half of `labels`: good, neutral and bad are another scheme.
    An explicit `options.labels` is final, and labels that the options drop or rename stay out.
    """
    data_labels = set(map(normalize_label, labels))
    base_labels = {normalize_label(label): label for label in base.labels}
    base_labels.pop(normalize_label(base.absent_label), None)
    if options.labels or 2 * len(data_labels & base_labels.keys()) < len(data_labels):
        return labels
    removed = map(normalize_label, [*(options.drop_labels or ()), *(options.label_map or ())])
    added = base_labels.keys() - data_labels - set(removed)
    return sort_labels([*labels, *(base_labels[key] for key in added)]) if added else labels
