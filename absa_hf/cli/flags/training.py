"""The commands that train."""

import json
from dataclasses import fields

from ...data.options import DataOptions
from ...training.options import ModelOptions, RunOptions, TrainingOptions
from .shared import AddCommand


def add_commands(add: AddCommand) -> None:
    train = add(
        "train",
        "train a model from a recipe",
        usage="absa train [RECIPE.json] [--key value ...]",
        epilog=_format_recipe_keys(),
    )
    train.add_argument("recipe", nargs="?", metavar="RECIPE.json", help="flags override it")

    sweep = add("sweep", "run a recipe over seeds and a grid, and tabulate the scores")
    sweep.add_argument("sweep", metavar="SWEEP.json")
    sweep.add_argument("--output_dir", help="overrides the sweep file's output_dir")


def _format_recipe_keys() -> str:
    sections = {
        "run": RunOptions,
        "data": DataOptions,
        "model": ModelOptions,
        "training (any other TrainingArguments key works too)": TrainingOptions,
    }
    lines = []
    for title, group in sections.items():
        lines.append(f"\n{title}:")
        for field in fields(group):
            default = "" if field.default is None else f" [{json.dumps(field.default)}]"
            lines.append(f"  --{field.name:28} {field.metadata['help']}{default}")
    return "\n".join(lines).strip()
