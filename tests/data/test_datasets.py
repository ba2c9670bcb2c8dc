import ast
import functools
import hashlib
import os
import random
import threading
from collections import Counter
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from helpers import needs_benchmarks, sample, typed

from absa_hf import AbsaError, load_records
from absa_hf.data import benchmarks
from absa_hf.data.holdout import split_holdout
from absa_hf.data.options import DataOptions
from absa_hf.data.run_data import load_splits
from absa_hf.data.sources import open_splits
from absa_hf.data.splits import count_shared_texts


@needs_benchmarks
@pytest.mark.parametrize(
    ("name", "split", "counts"),
    [
        ("semeval14-restaurant", "train", (2164, 633, 805)),
        ("semeval14-restaurant", "test", (728, 196, 196)),
        ("semeval14-laptop", "train", (987, 460, 866)),
        ("semeval14-laptop", "test", (341, 169, 128)),
        ("twitter", "train", (1561, 3127, 1560)),
        ("twitter", "test", (173, 346, 173)),
        ("mams", "train", (3380, 5042, 2764)),
        ("mams", "validation", (403, 604, 325)),
        ("mams", "test", (400, 607, 329)),
        ("mams-category", "train", (1929, 3077, 2084)),
        ("mams-category", "validation", (241, 388, 259)),
        ("mams-category", "test", (245, 393, 263)),
        ("arts-restaurant", "test", (1953, 473, 1104)),
    ],
)
def test_benchmark_counts(name, split, counts):
    records = load_records(name, split)
    actual = Counter(aspect["label"] for record in records for aspect in record["aspects"])
    assert actual == dict(zip(("positive", "neutral", "negative"), counts, strict=True))
    if name == "arts-restaurant":
        assert len({record["variant_of"] for record in records}) == 1120


TUPLE_SETS = {f"aste-{name}": f"aste/{name}" for name in ("14res", "14lap", "15res", "16res")}
TUPLE_SETS |= {"asqp-rest15": "asqp/rest15", "asqp-rest16": "asqp/rest16"}
TUPLE_SETS |= {"acos-restaurant": "acos/rest16", "acos-laptop": "acos/laptop16"}


def parse_raw_tuples(line):
    text, tuples = line.split("####")
    for elements in ast.literal_eval(tuples):
        if len(elements) == 4:
            yield tuple(element.strip().lower() for element in elements)
        else:
            term, opinion = (
                " ".join(text.lower().split()[n] for n in part) for part in elements[:2]
            )
            label = {"POS": "positive", "NEU": "neutral", "NEG": "negative"}[elements[2]]
            yield term, "null", label, opinion


def read_tuples(record):
    for aspect in record["aspects"]:
        category = aspect.get("category", "null")
        term = "null" if aspect["start"] is None and aspect["term"] == category else aspect["term"]
        for opinion in aspect["opinions"] or [{"term": "null"}]:
            yield term.lower(), category.lower(), aspect["label"], opinion["term"].lower()


@needs_benchmarks
@pytest.mark.parametrize("name", TUPLE_SETS)
@pytest.mark.parametrize(("split", "file"), [("validation", "dev.txt"), ("test", "test.txt")])
def test_every_gold_tuple_survives_reading(name, split, file):
    lines = Path(os.environ["ABSA_DATA_DIR"], TUPLE_SETS[name], file).read_text().splitlines()
    actual = [set(read_tuples(record)) for record in load_records(name, split)]
    assert actual == [set(parse_raw_tuples(line)) for line in lines]


@needs_benchmarks
def test_dmaste_joins_its_domains_and_tsa_md_keeps_its_offsets():
    records = load_records("dmaste", "validation")
    assert (len(records), len({record["domain"] for record in records})) == (1222, 8)
    aspects = [a for record in load_records("tsa-md", "validation") for a in record["aspects"]]
    assert len(aspects) == 311 and all(aspect["start"] is not None for aspect in aspects)


@pytest.fixture
def served_file(tmp_path, monkeypatch):
    """Serve a mock of Twitter's test file on loopback."""
    content = b"nice $T$\nphone\n1\n"
    (tmp_path / "test.raw").write_bytes(content)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/test.raw"
        pinned = {"url": url, "sha256": hashlib.sha256(content).hexdigest()}
        monkeypatch.setitem(benchmarks.FILES, "twitter/test.raw", pinned)
        monkeypatch.delenv("ABSA_DATA_DIR", raising=False)
        monkeypatch.setenv("ABSA_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield tmp_path / "test.raw"
        server.shutdown()


def test_a_benchmark_is_downloaded_once_and_its_terms_shown(served_file, absa):
    first = absa("data", "twitter", "--output", "-")
    assert "nice phone" in first.out and "no licence stated" in first.err
    served_file.unlink()
    assert absa("data", "twitter", "--output", "-").out == first.out


def test_a_changed_or_missing_download_is_rejected(served_file):
    served_file.write_text("nice $T$\nphone\n-1\n")
    with pytest.raises(AbsaError, match="SHA-256"):
        load_records("twitter")
    assert not [path for path in (served_file.parent / "cache").rglob("*") if path.is_file()]
    served_file.unlink()
    with pytest.raises(AbsaError, match=r"cannot be fetched.*ABSA_DATA_DIR"):
        load_records("twitter")


def test_a_data_directory_without_the_file_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("ABSA_DATA_DIR", str(tmp_path))
    with pytest.raises(AbsaError, match=r"test\.raw is missing"):
        load_records("twitter")


def test_the_hold_out_keeps_copies_together_whatever_the_order():
    records = typed(sample() + [row | {"text": row["text"].upper() + "!"} for row in sample()])
    train, validation = split_holdout(records, 0.1)
    assert count_shared_texts(train, validation) == 0 and len(train) + len(validation) == len(
        records
    )
    assert len(validation) / len(records) == pytest.approx(0.1, abs=0.02)
    random.Random(0).shuffle(records)
    assert {r.text for r in split_holdout(records, 0.1)[1]} == {r.text for r in validation}


def test_the_seed_changes_only_the_draw_of_a_subset():
    def compute_fingerprints(**options):
        settings = DataOptions(dataset_name="sample", **options)
        return {load_splits(settings, seed).compute_fingerprint() for seed in (1, 2)}

    assert len(compute_fingerprints()) == 1 and len(compute_fingerprints(max_train_texts=64)) == 2
    splits = load_splits(DataOptions(dataset_name="sample", max_train_texts=64), 1)
    assert (
        sum(bool(r.aspects) for r in splits.get_records("train") + splits.get_records("validation"))
        == 64
    )


@pytest.mark.parametrize("file_name", ["sample", "sample/part-1.txt"])
def test_a_path_with_the_name_of_a_dataset_is_ambiguous(file_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(file_name).parent.mkdir(exist_ok=True)
    Path(file_name).write_text("Local text.")
    with pytest.raises(AbsaError, match=r"both a named dataset.*\./sample"):
        load_records("sample")
    assert load_records("./sample") == load_records(Path("sample")) == [{"text": "Local text."}]


def test_a_model_directory_does_not_shadow_a_dataset(tmp_path, monkeypatch):
    expected = load_records("sample")
    monkeypatch.chdir(tmp_path)
    Path("sample").mkdir()
    Path("sample/processor_config.json").write_text("{}")
    assert load_records("sample") == expected


def test_a_local_directory_is_not_loaded_as_a_hub_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("org/reviews").mkdir(parents=True)
    with pytest.raises(AbsaError, match="'org/reviews' is also a local path"):
        open_splits("org/reviews", DataOptions())
