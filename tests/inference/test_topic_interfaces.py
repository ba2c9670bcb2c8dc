"""`topics` and `threshold` in the command line, the pipeline and explanations."""

import math

import pandas
import pytest
from datasets import Dataset
from helpers import read_lines, sample, saved, write_lines

import absa_hf
from absa_hf.core.predictor import Predictor
from absa_hf.inference import explanation

TOPICS = ["food", "service", "performance"]
TEXTS = [record["text"] for record in sample(12)]


@pytest.fixture(scope="module")
def topic_pipeline(topic_model):
    return absa_hf.load(topic_model)


def list_topics(rows):
    return [aspect["topic"] for row in rows for aspect in row["aspects"]]


def test_predict_matches_the_pipeline(absa, topic_model, topic_pipeline, tmp_path):
    expected = topic_pipeline(TEXTS, topics=TOPICS, threshold=0.4)
    assert "food" in list_topics(expected) and "topic: food" in expected._repr_html_()
    topics_file = saved(tmp_path, "topics.csv", "\n".join(TOPICS))
    assert absa_hf.load(topic_model, topics=topics_file, threshold=0.4)(TEXTS) == expected
    data = write_lines(tmp_path / "in.jsonl", [{"text": text} for text in TEXTS])
    command = ["predict", topic_model, data, "--threshold", 0.4, "--topics"]
    assert read_lines(absa(*command, *TOPICS).out) == expected
    absa(*command, topics_file, "--output", tmp_path / "out.csv")
    assert list(pandas.read_csv(tmp_path / "out.csv")["topic"].dropna()) == list_topics(expected)
    assert "is the input" in absa(*command, topics_file, "--output", topics_file, status=2).error


@pytest.mark.parametrize(
    ("flags", "is_reused"), [([], True), (["drinks"], False), (["--threshold", 0.1], False)]
)
def test_a_journal_is_reused_only_with_the_same_options(
    flags, is_reused, absa, topic_model, tmp_path
):
    rows = sample(3)
    invalid_row = {"text": "Tea.", "aspects": [{"term": "soup", "start": 0, "end": 3}]}
    data, output = write_lines(tmp_path / "in.jsonl", [*rows, invalid_row]), tmp_path / "o.jsonl"
    command = ["predict", topic_model, data, "--output", output, "--topics", *TOPICS]
    assert "3 finished row(s)" in absa(*command, status=2).error
    write_lines(tmp_path / "in.jsonl", [*rows, {"text": "Tea.", "aspects": []}])
    assert ("Resuming" in absa(*command, *flags).err) == is_reused
    assert read_lines(output.read_text("utf-8"))[0]["aspects"][1]["topic"] == "service"


def test_dataset_map_keeps_topics(topic_pipeline):
    dataset = Dataset.from_dict({"text": [" ", *TEXTS]}).map(
        topic_pipeline,
        batched=True,
        features=topic_pipeline.features,
        fn_kwargs={"topics": TOPICS},
        new_fingerprint="topics",
    )
    assert list_topics(dataset) == list_topics(topic_pipeline(TEXTS, topics=TOPICS))


def test_a_higher_threshold_extracts_less(topic_pipeline):
    texts = [record["text"] for record in sample(80)[48:]]  # Not in the training data.
    low, default, high = (
        topic_pipeline(texts, topics=TOPICS, threshold=threshold) for threshold in (0.05, 0.5, 0.99)
    )
    assert default == topic_pipeline(texts, topics=TOPICS)
    for key in ("term", "topic"):
        counts = [
            sum(len({a[key] for a in row["aspects"]} - {None, "other"}) for row in rows)
            for rows in (low, default, high)
        ]
        assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize("threshold", [-0.1, 50, math.nan, "0.5", True])
def test_an_invalid_threshold_is_rejected(threshold, topic_pipeline):
    with pytest.raises(absa_hf.AbsaError, match="threshold must be a number from 0 to 1"):
        topic_pipeline("Tea.", threshold=threshold)


def test_a_topic_is_explained_by_its_evidence_weights(topic_pipeline, monkeypatch):
    # The tiny model may not find the name at the default threshold.
    monkeypatch.setattr(
        explanation, "Predictor", lambda *args: Predictor(*args).with_options(threshold=0)
    )
    [result] = absa_hf.explain(topic_pipeline, "Great pizza, rude staff.", ["food"])
    word = max(result["words"], key=lambda word: word["attention"])
    [evidence] = result["opinions"]
    assert result["start"] is None and evidence["start"] <= word["start"] < evidence["end"]
    assert any(word["occlusion"] for word in result["words"])
