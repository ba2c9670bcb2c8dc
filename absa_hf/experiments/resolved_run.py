"""From a recipe to a run's data, starting model and resolved settings."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from ..core.configuration_absa import AbsaConfig
from ..core.errors import AbsaError
from ..core.records import collect_aspects
from ..data.run_data import read_run_data
from ..data.splits import RunData, Splits
from ..data.text_hashes import TEXT_HASHES_FILE, load_text_hashes
from ..evaluation.evaluator import list_extraction_metrics
from ..hub.pretrained import resolve_model_path
from ..training.model_factory import load_base_config, resolve_model_options
from ..training.options import ModelOptions
from ..training.processor_fitting import infer_annotation_schema, resolve_heads
from ..training.run_config import DataStatistics, RunConfig, resolve_run_config
from ..training.topic_names import has_only_topics
from .base_model import inherit_labels, select_base_model
from .recipe import Recipe, make_recipe
from .run_directory import RunDirectory
from .run_manifest import RunManifest

logger = logging.getLogger(__name__)

MAX_LABELS = 1_000


@dataclass
class ResolvedRun:
    """`inherited_hashes` covers the training texts of the starting model and of the teacher."""

    recipe: Recipe
    data: RunData
    splits: Splits
    config: RunConfig
    inherited_hashes: frozenset[str]
    directory: RunDirectory


def resolve_run(recipe: Recipe, process_count: int) -> ResolvedRun:
    """Read the data, resolve the settings, and check that `output_dir` belongs to this run."""
    path = recipe.output_directory
    # A run keeps the behavior of the release that started it.
    stored = RunManifest.load(path) or RunManifest({})
    recipe = make_recipe(
        stored.implied_settings | recipe.overrides | stored.rename_models(recipe.overrides)
    )
    data = read_run_data(recipe.data, recipe.to_dict()["seed"], stored.sample_sizes)
    name = select_base_model(recipe, data.corpora["train"].records)
    options = replace(recipe.model, model_name_or_path=name)
    recipe.model = resolve_model_options(options, recipe.overrides, recipe.hub_token)

    data.labels = _resolve_labels(recipe, data)
    inherited_hashes = _load_inherited_hashes(recipe)
    if stored.excludes_trained_texts:
        data = data.exclude_trained_texts(inherited_hashes)
    splits = data.split(recipe.data.validation_fraction)

    settings = recipe.to_dict()
    statistics, extract_aspects = _compute_statistics(splits, recipe.model)
    if not getattr(load_base_config(name, recipe.hub_token), "topic_head", False):
        statistics = replace(statistics, adapts_topics=False)
    config = resolve_run_config(settings, statistics)
    resolved = config.settings | _get_static_defaults(recipe)
    resolved["extract_aspects"] = extract_aspects
    resolved["validation_fraction"] = data.resolve_holdout_fraction(recipe.data.validation_fraction)
    fingerprint = stored.compute_fingerprint(splits, recipe.model.topic_head)
    manifest = RunManifest(settings, fingerprint, process_count, resolved=resolved)
    directory = RunDirectory(path, manifest, settings | resolved)
    directory.check()
    if _is_extraction_implied(recipe, splits):
        # An explicit True creates the term head earlier, and so changes the random initialization.
        recipe.model = replace(recipe.model, extract_aspects=None)
    return ResolvedRun(recipe, data, splits, config, inherited_hashes, directory)


def _resolve_labels(recipe: Recipe, data: RunData) -> list[str]:
    labels = data.labels
    # A student must have its teacher's labels.
    base = load_base_config(recipe.run.teacher or recipe.model.model_name_or_path, recipe.hub_token)
    if isinstance(base, AbsaConfig) and recipe.to_dict()["keep_heads"]:
        labels = inherit_labels(labels, base, recipe.data)
    if not 2 <= len(labels) <= MAX_LABELS:
        raise AbsaError(
            f"{data.corpora['train'].name} has {len(labels):,} distinct label(s), and training "
            f"needs 2 to {MAX_LABELS:,}; check label_column, or declare the set with labels"
        )
    return labels


def _load_inherited_hashes(recipe: Recipe) -> frozenset[str]:
    inherited_hashes = frozenset[str]()
    for name in filter(None, (recipe.model.model_name_or_path, recipe.run.teacher)):
        hashes = load_text_hashes(resolve_model_path(name))
        if not hashes and isinstance(load_base_config(name, recipe.hub_token), AbsaConfig):
            logger.warning(
                "%s has no %s, so its training texts cannot be kept out of the scores. If your "
                "data has any of them, pass the directory that it was trained in instead.",
                *(name, TEXT_HASHES_FILE),
            )
        inherited_hashes |= hashes
    return inherited_hashes


def _compute_statistics(splits: Splits, options: ModelOptions) -> tuple[DataStatistics, bool]:
    """Return the statistics of the splits, and whether the model will extract aspects."""
    train, validation = splits.corpora["train"], splits.get_records("validation")
    config = AbsaConfig(
        extract_aspects=options.extract_aspects,
        topic_head=options.topic_head,
        id2label=dict(enumerate(splits.labels)),
    )
    if options.layout == "span":
        schema = infer_annotation_schema(train.records, train.absent_label)
        schema, config.extract_aspects = resolve_heads(schema, options.extract_aspects)
        config.annotation = schema.to_dict()
    is_held_out = len(splits.holdout) == len(validation)
    statistics = DataStatistics(
        text_count=sum(bool(record.aspects) for record in train.records),
        has_tuples=config.annotation_schema.has_tuples,
        extraction_metrics=list_extraction_metrics(config, validation),
        holdout_aspect_count=len(collect_aspects(validation)) if is_held_out else 0,
        adapts_topics=options.topic_head and has_only_topics(config.annotation_schema),
    )
    return statistics, bool(config.extract_aspects)


def _is_extraction_implied(recipe: Recipe, splits: Splits) -> bool:
    """Return whether `extract_aspects=True` only repeats what the data implies."""
    base = load_base_config(recipe.model.model_name_or_path, recipe.hub_token)
    if not recipe.model.extract_aspects or getattr(base, "extract_aspects", False):
        return False
    return _compute_statistics(splits, replace(recipe.model, extract_aspects=None))[1]


def _get_static_defaults(recipe: Recipe) -> dict[str, Any]:
    """Return the values of the keys that other keys or the hardware determine."""
    args, model = recipe.create_arguments(), recipe.model
    values: dict[str, Any] = {"bf16": args.bf16}
    values |= {key: getattr(args, key).value for key in ("eval_strategy", "save_strategy")}
    if args.save_strategy == "steps":
        values["save_steps"] = args.save_steps
    if model.lora_rank:
        values["lora_alpha"] = model.lora_alpha or 2 * model.lora_rank
    return values
