"""The examples in the manual and in docstrings run on tiny models, and links resolve."""

import doctest
import importlib
import json
import re
import runpy
import shlex
import shutil

import openpyxl
import pandas as pd
import pytest
from helpers import LABELS, ROOT, quads, write_lines
from transformers import AutoTokenizer

import absa_hf
from absa_hf.cli.commands import sweep
from absa_hf.hub import pretrained

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def read_code_blocks(page):
    return CODE_BLOCK.findall(page.read_text(encoding="utf-8"))


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_links(page):
    """Return the (path, anchor) of each relative link."""
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", read_prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings."""
    headings = re.findall(r"^#+ (.+)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


FORMAT_EXAMPLES = [
    body for language, body in read_code_blocks(DOCS / "reference" / "formats.md") if not language
]
DOCTEST_MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "absa_hf").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("example", FORMAT_EXAMPLES, ids=range(len(FORMAT_EXAMPLES)))
def test_format_example_is_parsed(example, tmp_path):
    # No extension, so that the format is detected from the content.
    path = tmp_path / ("example.json" if example.startswith(('[{"', '{"7')) else "example")
    path.write_text(example, encoding="utf-8")
    record = absa_hf.load_records(path)[0]
    assert re.match("(Great|Good|Awful) pizza|Far too dear", record["text"])
    is_plain_text = example == FORMAT_EXAMPLES[-1]
    assert is_plain_text or record["aspects"][0]["label"] in ("positive", "negative")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_anchors_resolve(page):
    broken_links = [
        f"{path}#{anchor}"
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken_links == []


def test_index_links_to_every_page():
    index = DOCS / "README.md"
    linked_pages = {path for path, _ in list_links(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} <= linked_pages


def test_results_page_matches_the_recorded_runs():
    script = runpy.run_path(str(ROOT / "benchmarks" / "results_page.py"))
    assert script["render_page_tables"]() in script["PAGE"].read_text(encoding="utf-8")
    assert script["render_run_index"]() == script["RUN_INDEX"].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", absa_hf.__all__)
def test_public_name_is_documented(name):
    assert f"`{name}" in (DOCS / "reference" / "api.md").read_text(encoding="utf-8")
    docstring = getattr(absa_hf, name).__doc__
    assert name == "AbsaError" or ("Args:" in docstring and ">>>" in docstring)


@pytest.fixture(scope="module")
def example_model(quick, span_model, tmp_path_factory):
    """A finished run that has memorized the examples' text, and variants with other opinions."""
    records = [
        {
            "text": f"{food_opinion} pizza, {staff_opinion} staff.",
            "aspects": [
                create_aspect("pizza", "food", food_opinion, food_label),
                create_aspect("staff", "service", staff_opinion, staff_label),
            ],
        }
        for food_opinion, food_label in [("Great", "positive"), ("Awful", "negative")]
        for staff_opinion, staff_label in [("friendly", "positive"), ("rude", "negative")]
    ]
    records.append({"text": "Great pizza.", "aspects": records[0]["aspects"][:1]})
    directory = tmp_path_factory.mktemp("examples") / "model"
    absa_hf.train(
        quick,
        model_name_or_path=str(span_model),
        train_file=write_lines(directory.parent / "examples.jsonl", records),
        dataset_name=None,
        output_dir=directory,
        num_train_epochs=40,
        validation_fraction=0,
        save_strategy="no",
    )
    return directory


def create_aspect(term, category, opinion, label):
    return {"term": term, "category": category, "opinions": [{"term": opinion}], "label": label}


@pytest.fixture
def example_directory(example_model, tmp_path, monkeypatch):
    """Change to an empty directory, and substitute a tiny model for the packaged ones."""
    monkeypatch.setattr(pretrained, "cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr(
        pretrained, "_build_merged_model", lambda _, __, path: shutil.copytree(example_model, path)
    )
    monkeypatch.setattr(
        pretrained.Encoder, "load_tokenizer", lambda _: AutoTokenizer.from_pretrained(example_model)
    )
    directory = tmp_path / "work"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


def label_first_words(path):
    """Edit a sheet so that each text's first word is its only aspect."""
    workbook = openpyxl.load_workbook(path)
    for text_id, text, aspect, label, checked, *_ in workbook.active.iter_rows(min_row=2):
        label.value = "(remove)" if aspect.value else LABELS[text_id.value % 3]
        aspect.value, checked.value = text.value.split()[0], "yes"
    workbook.save(path)


@pytest.mark.parametrize(
    "name", ["quickstart.md", "tutorials/fine-tune.md", "tutorials/research.md"]
)
def test_tutorial_runs(name, absa, encoder, example_directory, monkeypatch):
    shutil.copytree(ROOT / "recipes", "recipes")
    monkeypatch.setattr(sweep, "train_in_subprocess", lambda recipe: not absa_hf.train(recipe))
    for language, body in read_code_blocks(DOCS / name):
        if language == "python":
            exec(body.replace("FacebookAI/roberta-base", encoder), {"__name__": "tutorial"})
        elif language == "json":
            config = json.loads(body)
            config["settings"] |= {"model_name_or_path": encoder, "max_steps": 2}
            (example_directory / "ablation.json").write_text(json.dumps(config))
        else:
            for line in body.replace("accelerate launch run_absa.py", "absa train").splitlines():
                _, command, *argv = shlex.split(line)
                if command == "train":
                    argv += ["--max_steps", 2]
                    if argv[0].startswith("recipes/"):
                        argv += ["--model_name_or_path", encoder]
                absa(command, *argv)
                if command == "suggest":
                    label_first_words(argv[argv.index("--output") + 1])
    assert list(example_directory.rglob("metrics.json"))


def test_readme_example_predicts(example_model):
    [body] = [body for language, body in read_code_blocks(PAGES[0]) if language == "python"]
    namespace = {}
    exec(body.replace("my-org/my-model", example_model.as_posix()), namespace)
    aspects = namespace["absa"]("Great pizza, rude staff.")["aspects"]
    assert {aspect["term"]: aspect["label"] for aspect in aspects} == {
        "pizza": "positive",
        "staff": "negative",
    }


@pytest.mark.parametrize("module_name", DOCTEST_MODULES)
def test_docstring_examples_run(module_name, example_model, example_directory):
    records = quads()[48:64]
    reviews = pd.DataFrame({"text": [record["text"] for record in records]})
    reviews.assign(product=["A", "B"] * 8, date="2024-03-04").to_csv("reviews.csv", index=False)
    write_lines(example_directory / "labelled.jsonl", records[:8])
    shutil.copytree(example_model, "my-model")

    runner, failures = doctest.DocTestRunner(verbose=False), []
    module = importlib.import_module(module_name)
    for docstring in doctest.DocTestFinder().find(module):
        runner.run(docstring, out=failures.append)
    assert not failures, "".join(failures)
    assert runner.tries + runner.skips > 0
