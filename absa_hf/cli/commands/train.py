from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from ...core.record_validation import make_record
from ...data.holdout import MIN_SCORED_TEXTS
from ...data.splits import EXCLUDED_TEXTS
from ...experiments.recipe import make_recipe, read_recipe
from ...experiments.recipe_schema import parse_flag_value
from ...experiments.run import run_recipe
from ...inference.loading import load_predictor
from ...utils.atomic_io import read_json
from ...utils.metric_names import describe_validation_model
from ..display import show, show_classes, show_comparison, show_headline, show_prediction
from ..runtime_setup import is_main_process


def run(args: Namespace) -> None:
    settings = read_recipe(args.recipe) if isinstance(args.recipe, str) else args.recipe or {}
    settings |= {key: parse_flag_value(key, words) for key, words in args.flags.items()}
    recipe = make_recipe(settings)
    metrics = run_recipe(recipe)
    if not is_main_process():
        return
    summary = "step {kept_step} of {steps}".format(**metrics["training"])
    if steps := [str(member["training"]["kept_step"]) for member in metrics.get("members", ())]:
        summary = f"{len(steps)} members, at steps {', '.join(steps)}"
    directory = recipe.output_directory
    show(f"Model: {recipe.run.output_dir} ({summary})")
    _show_scores(metrics, directory)
    if recipe.run.show_predictions:
        records = [make_record(example) for example in recipe.run.show_predictions]
        predictor = load_predictor(directory, torch.device("cpu"), "float32")
        for prediction in predictor.predict(records):
            show_prediction(prediction)


def _show_scores(metrics: dict[str, Any], directory: Path) -> None:
    scored = [split for split in ("cross_validation", "validation", "test") if split in metrics]
    if not scored:
        hint = "validation_fraction" if "members" in metrics else "cross_validation_folds to 5"
        show(f"Not scored: no text was held out. Set {hint}, or a test_file.")
        return
    for split in scored:
        show_headline(split.capitalize().replace("_", "-"), metrics[split])
        sizes = metrics["data"].get(split, metrics["data"]["train"])
        if count := sizes.get(EXCLUDED_TEXTS):
            show(f"  {count:,} {EXCLUDED_TEXTS}")
        if sizes["texts"] < MIN_SCORED_TEXTS:
            show(f"  {sizes['texts']} text(s) are too few for a score; use only the intervals")
        if model_name := describe_validation_model(metrics, split):
            show(f"  These are the scores of {model_name}, since the model trained on these texts")
        elif members := [member[split] for member in metrics.get("members", ()) if split in member]:
            accuracies = (f"{member['accuracy']:.1%}" for member in members)
            show("  Members alone: accuracy", ", ".join(accuracies))
        if "baseline" in metrics[split]:
            base_model = read_json(directory / "recipe.json")["model_name_or_path"]
            show_comparison(f"{base_model}, before training", metrics[split])
    if "per_class" in metrics[scored[-1]]:
        show_classes(metrics[scored[-1]])
