"""Opinions, categories and implicit aspects, through every writer and back."""

import csv
import random

import pytest

from absa_hf import load_records
from absa_hf.data.writers.dispatch import write_records

SUFFIXES = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]
WORDS = ["food", "=1+1", "so; so", "far (1:2)", "['x", "NULL", "café", "😀", "-", "7", "dear"]


def create_random_record(rng, record_index, has_tuples, is_predicted):
    words = rng.sample(WORDS, 6)
    text = " ".join(words) + f" #{record_index}"

    def create_span(index):
        start = sum(len(word) + 1 for word in words[:index])
        return {"term": words[index], "start": start, "end": start + len(words[index])}

    aspects = []
    for index, label in enumerate(rng.sample(["positive", "negative"], rng.randrange(3))):
        aspect = create_span(index) | {"label": label}
        if has_tuples:
            if rng.random() < 0.6:
                aspect["category"] = "food"
            if rng.random() < 0.4:
                aspect |= {"term": aspect.get("category"), "start": None, "end": None}
            if rng.random() < 0.8 or aspect["term"] is None:
                unaligned = {"term": "elsewhere", "start": None, "end": None}
                aspect["opinions"] = rng.sample(
                    [create_span(3), create_span(4), unaligned], rng.randrange(3)
                )
        if is_predicted:
            scores = {"positive": 0.25, "negative": 0.25} | {label: 0.75}
            aspect |= {"score": 0.75, "scores": scores}
        aspects.append(aspect)
    if has_tuples and is_predicted:
        scores = {"positive": 0.0, "negative": 0.0, "not mentioned": 1.0}
        unmentioned = {"term": "wifi", "start": None, "end": None, "label": "not mentioned"}
        aspects.append(unmentioned | {"score": 1.0, "scores": scores})
    return {"text": text, "aspects": aspects}


@pytest.mark.parametrize("is_predicted", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_tuples_read_back_even_if_only_late_records_have_them(
    tmp_path, monkeypatch, suffix, is_predicted
):
    monkeypatch.setattr("absa_hf.data.writers.spool._BATCH_SIZE", 4)
    rng = random.Random(0)
    records = [
        create_random_record(rng, record_index, record_index > 9, is_predicted)
        for record_index in range(120)
    ]
    write_records(records, tmp_path / f"out.{suffix}")
    assert load_records(tmp_path / f"out.{suffix}") == records


def test_the_opinions_cell_has_terms_and_offsets(tmp_path):
    rows = [
        {"text": "Hot, fresh bread", "aspect": "bread", "opinion": "hot; fresh", "label": "pos"},
    ]
    write_records(load_records(rows), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["opinions"] for row in csv.DictReader(file)] == ["Hot (0:3); fresh (5:10)"]
