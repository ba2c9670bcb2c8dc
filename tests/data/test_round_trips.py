"""What `predict` writes reads back unchanged, and gold and predicted labels never mix."""

import json

import pytest
from helpers import EXPORTS, LABELS, read_lines, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st

import absa_hf

SUFFIXES = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]
TERMS = ["pizza", "staff", "tea", "price"]
OTHER_COLUMNS = ["score", "sentiment", "label", "gold_label", "category", "aspect_label", "start"]


@st.composite
def generate_rows(draw):
    others = dict.fromkeys(draw(st.lists(st.sampled_from(OTHER_COLUMNS))), "neutral")
    text_name, rows = draw(st.sampled_from(["text", "Review"])), []
    for index in range(draw(st.integers(1, 4))):
        words = draw(
            st.lists(st.sampled_from([*TERMS[:3], "=rude,", "😍", '"great"\n']), max_size=6)
        )
        terms = draw(st.lists(st.sampled_from(TERMS), min_size=not index, unique=True))
        aspects = [{"term": term, "label": draw(st.sampled_from(LABELS))} for term in terms]
        rows.append({text_name: " ".join([*words, f"row{index}"]), "aspects": aspects} | others)
    return rows


def get_annotations(records):
    keys = ("term", "start", "label", "gold_label", "scores", "occurrences")
    return [(r["text"], [[a.get(key) for key in keys] for a in r["aspects"]]) for r in records]


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=3)
@given(rows=generate_rows())
def test_predictions_read_back_unchanged(suffix, absa, plain_model, tmp_path, rows):
    source, output = write_lines(tmp_path / "in.jsonl", rows), tmp_path / f"out.{suffix}"
    absa("predict", plain_model, source, "--output", output)
    predictions = read_lines(absa("predict", plain_model, source).out)
    assert get_annotations(
        read_lines(absa("data", output, "--output", "-").out)
    ) == get_annotations(predictions)
    first, second = (absa("evaluate", plain_model, data, "--json").out for data in (source, output))
    assert first == second
    assert absa_hf.to_dataset(output).to_list() == absa_hf.to_dataset(source).to_list()


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet"])
def test_unreviewed_predictions_are_never_gold(suffix, absa, quick, plain_model, tmp_path):
    source, output = EXPORTS / "export_with_sentiment.csv", tmp_path / f"out.{suffix}"
    absa("predict", plain_model, source, "--aspect", "pizza", "staff", "--output", output)
    assert "trust_predictions" in absa("evaluate", plain_model, output, status=2).error
    with pytest.raises(absa_hf.AbsaError, match="no gold labels"):
        absa_hf.train(quick, train_file=output, output_dir=tmp_path / "m")
    result = absa("evaluate", plain_model, output, "--json", "--trust_predictions")
    assert json.loads(result.out)["accuracy"] == 1
    absa("report", output, "--output", tmp_path / "r.html")
    assert "1 review, with 2 mentions" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_edited_labels_are_gold_in_every_format(suffix, absa, tmp_path):
    absa("data", EXPORTS / "corrected_predictions.jsonl", "--output", tmp_path / f"a.{suffix}")
    [record] = absa_hf.to_dataset(tmp_path / f"a.{suffix}")
    assert [aspect["label"] for aspect in record["aspects"]] == ["negative", "positive"]
    stale = absa(
        "data", EXPORTS / "stale_gold.jsonl", "--output", tmp_path / f"b.{suffix}", status=2
    )
    assert "gold_label" in stale.error


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_table_holds_a_long_text_once(suffix, absa, tmp_path):
    aspects = [{"start": 4 * n, "end": 4 * n + 3, "label": "neutral"} for n in range(500)]
    source = write_lines(tmp_path / "in.jsonl", [{"text": "tea " * 5000, "aspects": aspects}])
    absa("data", source, "--output", output := tmp_path / f"out.{suffix}")
    assert output.stat().st_size < 100_000
    assert absa_hf.load_records(output) == absa_hf.load_records(source)


@pytest.mark.parametrize(
    ("columns", "gold"),
    [
        ({"gold_label": "negative", "label": "positive", "aspect": "tea"}, "negative"),
        ({"ASPECT": "tea", "Label": "positive", "Gold Label": "negative"}, "negative"),
        ({"aspect": "tea", "label": "positive", "score": "0.9"}, None),
        (
            {"term": "tea", "label": "positive", "scores.negative": 0.1, "scores.positive": 0.9},
            None,
        ),
        ({"aspect": "tea", "label": "positive", "score": "5"}, "positive"),
    ],
)
def test_moving_or_deleting_columns_makes_no_prediction_gold(columns, gold):
    rows = [{"text": "Hot tea", **columns}]
    if gold:
        assert absa_hf.to_dataset(rows)[0]["aspects"][0]["label"] == gold
    else:
        with pytest.raises(absa_hf.AbsaError, match="no gold labels"):
            absa_hf.to_dataset(rows)
