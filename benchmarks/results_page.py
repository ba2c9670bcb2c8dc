"""Rebuild the results tables from the runs that are recorded in benchmarks/results/.

    python benchmarks/results_page.py                    # only rewrite the tables
    python benchmarks/results_page.py --train --jobs 8   # first train the runs that are missing
    python benchmarks/results_page.py --train twitter/pesa.json --seeds 1 2

Training resumes when the command is repeated. Delete a run's JSON file to train it again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PAGE, RUN_INDEX = ROOT / "docs" / "results.md", RESULTS / "README.md"
START, END = "<!-- generated -->\n", "<!-- end generated -->"

Run = dict[str, Any]
RunsByCommand = dict[str, list[Run]]
Table = list[list[str]]

DATASETS = {
    "semeval14-restaurant": "Restaurant",
    "semeval14-laptop": "Laptop",
    "twitter": "Twitter",
    "mams": "MAMS",
}
# Accuracy / macro-F1 in the order of DATASETS, from Feng et al. (2023) and Xie et al. (2023).
PUBLISHED = {
    "pconv-roberta": ["89.29 / 84.27", "83.54 / 80.89", "78.47 / 77.53", "85.55 / 85.05"],
    "pconv-bert": ["86.96 / 80.87", "81.66 / 78.33", "76.73 / 75.82", "84.36 / 83.95"],
    "pesa": ["85.36 / 77.93", "79.58 / 76.82", "74.58 / 73.57", ""],
    "sentence-pair": ["84.46 / 76.98", "78.99 / 75.03", "73.55 / 72.14", "82.82 / 81.90"],
}
# Each paper's full model, then its ablations, from the same sources.
ABLATIONS = {
    "semeval14-laptop/pconv-roberta.json": "83.54 / 80.89",
    "semeval14-laptop/pconv-roberta-no-lsfe.json": "82.29 / 79.31",
    "semeval14-laptop/pconv-roberta-no-focal.json": "82.45 / 79.72",
    "semeval14-laptop/pconv-roberta-no-fgm.json": "82.92 / 80.11",
    "semeval14-laptop/pconv-roberta-no-prompt.json": "83.07 / 80.13",
    "semeval14-restaurant/pesa.json": "85.36 / 77.93",
    "semeval14-restaurant/pesa-no-mim.json": "84.72 / 77.48",
    "semeval14-restaurant/pesa-no-sp.json": "84.53 / 77.02",
}
# The metric, the published method, and its score on each dataset.
TUPLE_BASELINES = [
    (
        "triplet_f1",
        "BDTF with RoBERTa-base",
        {"aste-14res": 75.2, "aste-14lap": 64.1, "aste-15res": 67.6, "aste-16res": 74.2},
    ),
    (
        "quad_f1",
        "MvP with T5-base",
        {"asqp-rest15": 51.0, "asqp-rest16": 60.4, "acos-restaurant": 61.5, "acos-laptop": 43.9},
    ),
]
# A cheaper schedule than the PConv recipes' own.
SHORT_SCHEDULE = "--num_train_epochs 5 --lr_scheduler_type linear --warmup_steps 0.1"
TRACK_TEST = "--track_test"
PROJECT_RECIPES = {
    "`default`": "default.json",
    "`default` with inline masks": "default.json --layout inline",
    "`default` from `general-0.2`, on 64 texts": (
        "default.json --model_name_or_path general-0.2 --max_train_texts 64 --anchor_weight 0.4"
    ),
    "`best`, one member without FGM": "best.json --ensemble_size 1 --fgm_epsilon 0",
    "`best`, one member": "best.json --ensemble_size 1",
    "`best`": "best.json",
}
METRICS = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "extraction_f1": "Extraction F1",
    "end_to_end_f1": "End-to-end F1",
    "category_f1": "Category F1",
    "triplet_f1": "Triplet F1",
    "quad_f1": "Quad F1",
    "calibration_error": "Calibration error",
}


def get_run_name(command: str, seed: int) -> str:
    name = command.replace(SHORT_SCHEDULE, "short").replace(".json", "").replace(" --", " ")
    return f"{name.replace('/', '-').replace(' ', '-')}-seed-{seed}"


def list_planned_runs() -> list[tuple[str, int]]:
    """Return the (command, seed) pairs of the main tables, every first seed before the others."""
    recipes = [get_paper_recipe(method) for method in PUBLISHED] + ["default.json"]
    commands = [f"{dataset}/{recipe}" for dataset in DATASETS for recipe in recipes]
    commands += [f"{name}/default.json" for *_, scores in TUPLE_BASELINES for name in scores]
    laptop = [command for command in commands if command.startswith("semeval14-laptop")]
    return [(c, 42) for c in commands] + [(c, seed) for seed in (1, 2) for c in laptop]


def get_paper_recipe(method: str) -> str:
    return f"{method}.json {TRACK_TEST}" if method.startswith("pconv") else f"{method}.json"


def train_and_record(command: str, seed: int, args: argparse.Namespace) -> None:
    """Train one run in a subprocess, and record its settings and metrics, without data or paths."""
    name = get_run_name(command, seed)
    if (RESULTS / f"{name}.json").exists():
        return
    recipe_path, *flags = command.split()
    output_directory = args.runs_dir.resolve() / name
    arguments = [f"recipes/{recipe_path}", *flags, "--seed", seed, "--output_dir", output_directory]
    subprocess.run(
        [sys.executable, "run_absa.py", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | ({"OMP_NUM_THREADS": "1"} if args.jobs > 1 else {}),
        check=True,
    )
    run: Run = {"command": command, "hardware": args.hardware}
    for key in ("recipe", "metrics"):
        run[key] = json.loads((output_directory / f"{key}.json").read_text())
    del run["recipe"]["output_dir"]
    (RESULTS / f"{name}.json").write_text(json.dumps(run, indent=1) + "\n")


def load_runs() -> RunsByCommand:
    runs = defaultdict(list)
    for path in sorted(RESULTS.glob("*.json")):
        run = json.loads(path.read_text())
        runs[run["command"]].append(run)
    return runs


def format_mean(fractions: list[float]) -> str:
    if len(fractions) < 2:
        return "".join(f"{100 * fraction:.2f}" for fraction in fractions)
    return f"{100 * statistics.mean(fractions):.2f} ± {100 * statistics.stdev(fractions):.2f}"


def format_metric(runs: list[Run], key: str, split: str = "test") -> str:
    metrics = [run["metrics"].get(split, {}) for run in runs]
    return format_mean([values[key] for values in metrics if key in values])


def format_scores(runs: list[Run]) -> str:
    if not runs:
        return "not run"
    return f"**{format_metric(runs, 'accuracy')} / {format_metric(runs, 'macro_f1')}**"


def format_oracle_accuracy(runs: list[Run]) -> str:
    histories = [run["metrics"]["test_by_epoch"] for run in runs]
    return format_mean([max(epoch["accuracy"] for epoch in history) for history in histories])


def format_table(rows: Table) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def build_polarity_table(runs: RunsByCommand) -> Table:
    rows = [["Accuracy / macro-F1", *DATASETS.values()]]

    def add_row(title: str, recipe: str, format_cell: Any = format_scores) -> None:
        rows.append([title, *(format_cell(runs[f"{name}/{recipe}"]) for name in DATASETS)])

    for method, published in PUBLISHED.items():
        recipe = get_paper_recipe(method)
        add_row(f"`{method}`", recipe)
        if TRACK_TEST in recipe:
            add_row("Best epoch on the test set (not a result)", recipe, format_oracle_accuracy)
            add_row(f"`{method}`, 5 epochs", f"{method}.json {SHORT_SCHEDULE}")
        rows.append([f"`{method}`, published", *published])
    for title, recipe in PROJECT_RECIPES.items():
        add_row(title, recipe)
    return rows


def build_tuple_table(runs: RunsByCommand) -> Table:
    rows = [["Dataset", "Metric", "Validation", "Test", "Published", "By"]]
    for key, method, published in TUPLE_BASELINES:
        for dataset, score in published.items():
            seeds = runs[f"{dataset}/default.json"]
            cells = [format_metric(seeds, key, "validation"), f"**{format_metric(seeds, key)}**"]
            rows.append([f"`{dataset}`", key.replace("_f", " F"), *cells, str(score), method])
    return rows


def build_ablation_table(runs: RunsByCommand) -> Table:
    rows = [["Accuracy / macro-F1", "Measured", "Published"]]
    for recipe, published in ABLATIONS.items():
        command = f"{recipe} {SHORT_SCHEDULE}" if "pconv" in recipe else recipe
        rows.append([f"`{recipe}`", format_scores(runs[command]), published])
    return rows


def render_page_tables() -> str:
    runs = load_runs()
    tables = {
        "Polarity": build_polarity_table(runs),
        "Triplets and quads": build_tuple_table(runs),
        "Ablations": build_ablation_table(runs),
    }
    return "\n".join(f"## {title}\n\n{format_table(rows)}" for title, rows in tables.items())


def render_run_index() -> str:
    rows = [["Recipe and flags", "Seed", "Validation accuracy", *METRICS.values(), "Hardware"]]
    for command, runs in sorted(load_runs().items()):
        for run in runs:
            scores = [format_metric([run], key) for key in METRICS]
            cells = [str(run["recipe"]["seed"]), format_metric([run], "accuracy", "validation")]
            rows.append([f"`{command}`", *cells, *scores, run["hardware"]])
    introduction = "Test scores in percent, written by `python benchmarks/results_page.py`."
    return f"# Every run\n\n{introduction}\n\n{format_table(rows)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--train", nargs="*", metavar="RECIPE_AND_FLAGS")
    parser.add_argument("--seeds", nargs="+", type=int, default=[42], help="for named recipes")
    parser.add_argument("--jobs", type=int, default=1, help="the number of concurrent runs")
    parser.add_argument("--runs_dir", type=Path, default=ROOT / "runs" / "results")
    parser.add_argument("--hardware", default="", help="recorded with each new run")
    args = parser.parse_args()
    if args.train is not None:
        named_runs = [(command, seed) for seed in args.seeds for command in args.train]
        with ThreadPoolExecutor(args.jobs) as executor:
            planned_runs = named_runs or list_planned_runs()
            futures = [executor.submit(train_and_record, *run, args) for run in planned_runs]
        for future in futures:
            future.result()
    head, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    tail = rest.partition(END)[2]
    PAGE.write_text(head + START + render_page_tables() + END + tail, encoding="utf-8")
    RUN_INDEX.write_text(render_run_index(), encoding="utf-8")
