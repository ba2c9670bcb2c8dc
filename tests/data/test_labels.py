import pytest
from helpers import spans_of

from absa_hf import AbsaError, load_records
from absa_hf.data.corpus import load_corpora
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source


def load_labels(raw_labels, known=None, **options):
    rows = [{"text": f"t{i}", "aspect": "x", "label": label} for i, label in enumerate(raw_labels)]
    read_options = ReadOptions(**options)
    [corpus], label_set = load_corpora([open_source(rows, read_options)], read_options, known)
    return [a.gold for r in corpus.records for a in r.aspects], label_set, corpus.repair_counts


@pytest.mark.parametrize(
    ("raw_labels", "options", "label_set"),
    [
        ([" NEG", "Neutral ", "pos"], {}, ["negative", "neutral", "positive"]),
        ([-1.0, "0", "+1"], {}, ["negative", "neutral", "positive"]),
        ([0, 1, 2], {}, ["0", "1", "2"]),
        ([0, 1], {}, ["0", "1"]),
        ([-2, -1, 0, 1, 10], {}, ["-2", "-1", "0", "1", "10"]),
        ([0, 1], {"label_map": {"0": "neg", "1": "Positive"}}, ["negative", "positive"]),
        (["negative", "positive", "Conflict"], {}, ["negative", "positive", "conflict"]),
        (["Bad", "good"], {}, ["bad", "good"]),
        (["positive", "MIXED"], {"labels": ["positive", "Mixed"]}, ["positive", "Mixed"]),
    ],
)
def test_label_sets(raw_labels, options, label_set):
    assert load_labels(raw_labels, **options)[:2] == (label_set, label_set)


def test_an_unknown_label_is_an_error_that_names_its_row():
    with pytest.raises(AbsaError, match=r"row 3: the label 'mixed'.*labels"):
        load_labels(["positive", "negative", "mixed"])


def test_numbers_are_never_guessed_onto_a_models_labels():
    with pytest.raises(AbsaError, match="label_map"):
        load_labels([0, 1], known=["negative", "neutral", "positive"])
    assert load_labels([-1, 1], known=["-2", "-1", "0", "1", "2"])[0] == ["-1", "1"]


def test_dropped_labels_are_counted():
    kept, label_set, counts = load_labels(["pos", "neg", "n/a", "N/A"], drop_labels=["n/a"])
    assert (kept, len(label_set), counts.total()) == (["positive", "negative"], 2, 2)


def test_a_missing_label_is_an_error():
    with pytest.raises(AbsaError, match=r"row 2.*no label"):
        load_labels(["positive", ""])


def test_absent_label_marks_the_categories_that_a_text_lacks():
    rows = [
        {"text": "Tasty.", "category": "food", "label": "positive"},
        {"text": "Too dear.", "category": "price", "label": "negative"},
    ]
    first, second = load_records(rows, absent_label="not mentioned")
    assert spans_of(first)[1:] == [("price", None, None, "not mentioned")]
    assert spans_of(second)[1:] == [("food", None, None, "not mentioned")]
