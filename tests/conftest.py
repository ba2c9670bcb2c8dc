import functools
import gc
import os
import shutil
from types import SimpleNamespace

import pytest

# Set before the libraries are imported: no test may reach a real Hub or read a real login.
os.environ |= {
    "HF_ENDPOINT": "http://127.0.0.1:9",
    "HF_HUB_DISABLE_XET": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_TOKEN_PATH": os.devnull,
    "OMP_NUM_THREADS": "1",  # The tests run in several processes, and their models are tiny.
}
os.environ.pop("HF_TOKEN", None)

from helpers import ALL_PARTS, quads, sample, save_tiny_encoder, topic_sample, write_lines
from hypothesis import HealthCheck, settings

import absa_hf
from absa_hf.analysis.topics import embeddings
from absa_hf.cli.main import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def freeze_imported_objects():
    """Each run calls `gc.collect` twice, and scanning the libraries would take a third of it."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # Native extensions would report their frozen objects as leaks.


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Return the directory of a tiny encoder, by architecture."""
    return functools.cache(lambda name: save_tiny_encoder(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="session")
def encoder(encoders):
    return encoders("bert")


@pytest.fixture(scope="session")
def quick(encoder):
    """A recipe that runs in a moment. It lacks only `output_dir`."""
    return {
        "model_name_or_path": encoder,
        "dataset_name": "sample",
        "validation_fraction": 0.1,
        "num_train_epochs": 1,
        "learning_rate": 5e-3,
        "use_cpu": True,
        "bf16": False,
    }


@pytest.fixture(scope="session")
def plain_model(quick, tmp_path_factory):
    """A finished run that has learned terms and their labels alone."""
    directory = tmp_path_factory.mktemp("plain") / "model"
    terms = write_lines(directory.parent / "terms.jsonl", sample())
    absa_hf.train(quick, train_file=terms, output_dir=directory, num_train_epochs=3)
    return directory


def train_on_all_records(recipe, records, directory, **keys):
    """Train a wider encoder without a hold-out, and return the run's directory."""
    absa_hf.train(
        recipe | {"validation_fraction": 0, "save_strategy": "no"} | keys,
        model_name_or_path=save_tiny_encoder("bert", directory / "encoder", width=32),
        train_file=write_lines(directory / "records.jsonl", records),
        output_dir=directory / "model",
        dataset_name=None,
    )
    return directory / "model"


@pytest.fixture(scope="session")
def span_model(quick, tmp_path_factory):
    """A finished run that has learned the sample's first quads. It substitutes for `general`."""
    directory = tmp_path_factory.mktemp("span")
    # Long enough to learn every label, however a processor rounds.
    return train_on_all_records(quick, quads()[:48], directory, num_train_epochs=100)


@pytest.fixture(scope="session")
def topic_model(quick, tmp_path_factory):
    """A finished run with a topic head, which has learned the first quads' categories as topics."""
    records, directory = topic_sample(48), tmp_path_factory.mktemp("topic")
    return train_on_all_records(quick, records, directory, num_train_epochs=60, topic_head=True)


@pytest.fixture(scope="session")
def full_model(quick, tmp_path_factory):
    """A finished run with every part switched on."""
    directory = tmp_path_factory.mktemp("full") / "model"
    absa_hf.train(
        quick, output_dir=directory, fgm_epsilon=0.05, focal_gamma=2, join_share=0.5, **ALL_PARTS
    )
    return directory


@pytest.fixture
def absa(capsys):
    """Run the command line in this process."""

    def run(*argv, status=0):
        capsys.readouterr()
        code = main([str(word) for word in argv])
        out, err = capsys.readouterr()
        assert code == status, err
        error = err.splitlines()[-1] if status else ""
        assert error.startswith("absa: error: ") == bool(status)
        return SimpleNamespace(out=out, err=err, error=error)

    return run


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver  # The GPU checks load this file too, and need no browser.

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    quiet = ("disable-background-networking", "disable-component-update")
    for flag in ("headless", "disable-gpu", *quiet):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(autouse=True)
def no_sentence_encoder(monkeypatch):
    """Cluster topics by spelling, whichever encoders happen to be in this machine's cache."""
    monkeypatch.setattr(embeddings, "try_to_load_from_cache", lambda *_, **__: None)
