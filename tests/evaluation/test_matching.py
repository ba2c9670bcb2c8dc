import pytest
from helpers import typed
from hypothesis import given
from hypothesis import strategies as st

from absa_hf.core.records import Aspect, Opinion, Record
from absa_hf.evaluation.intervals import compute_f1
from absa_hf.evaluation.matching import count_extraction_matches

TEXT = "Hot fresh soup and bread, far too dear."


def compute_metrics(gold, predicted, *names):
    return {
        name: compute_f1(count_extraction_matches(gold, predicted, name, "not mentioned"))
        for name in names
    }


def create_record(*rows):
    keys = ("term", "category", "label", "opinions")
    return {"text": TEXT, "aspects": [dict(zip(keys, row, strict=True)) for row in rows]}


def test_extraction_scores_by_hand():
    def create_aspects(*rows):
        return [Aspect("", span, gold=label) for span, label in rows]

    gold = [
        Record("", create_aspects(((0, 2), "a"), ((3, 5), "b"), (None, "a"))),
        Record("", [], dropped=create_aspects(((0, 2), "conflict"))),
        Record("", []),
    ]
    predicted = [
        create_aspects(((0, 2), "a"), ((3, 5), "a")),
        create_aspects(((0, 2), "a")),
        create_aspects(((0, 1), "a")),
    ]
    result = compute_metrics(
        gold, [Record("", row) for row in predicted], "extraction_f1", "end_to_end_f1"
    )
    assert result == pytest.approx({"extraction_f1": 2 * 3 / (3 + 4), "end_to_end_f1": 2 / (2 + 3)})


def test_triplets_and_quads_by_hand():
    gold = [
        create_record(
            ("soup", "FOOD#QUALITY", "positive", ["Hot", "fresh"]),
            ("bread", "food quality", "neutral", []),
            (None, "price", "negative", ["too dear"]),
            ("waiter", "service", "negative", ["rude"]),  # Not in the text, and still to be found.
        ),
        create_record(),
        create_record(("soup", None, "positive", None)),  # Its source labels no opinions.
    ]
    predicted = [
        create_record(
            ("soup", "food quality", "positive", ["Hot"]),  # Correct.
            ("bread", "price", "neutral", []),  # The wrong category.
            (None, "price", "negative", ["far too dear"]),  # The wrong words.
        ),
        create_record(("soup", "price", "negative", ["dear"])),
        create_record(("soup", "price", "positive", ["Hot"])),
    ]
    result = compute_metrics(typed(gold), typed(predicted), "triplet_f1", "quad_f1", "category_f1")
    assert len(count_extraction_matches(typed(gold), typed(predicted), "quad_f1", "")) == 2
    assert result == pytest.approx(
        {"triplet_f1": 2 * 2 / (5 + 4), "quad_f1": 2 * 1 / (5 + 4), "category_f1": 2 * 2 / (4 + 4)}
    )


SPANS = st.none() | st.sampled_from([(0, 1), (2, 3)])
QUADS = st.sets(st.tuples(st.integers(0, 2), SPANS, SPANS, *[st.sampled_from("ab")] * 2))


@given(gold=QUADS, predicted=QUADS)
def test_quad_f1_is_that_of_two_sets(gold, predicted):
    def create_records(quads):
        texts = [Record("x y", []) for _ in range(3)]
        for index, span, opinion, category, label in quads:
            opinions = [Opinion("y", opinion)] if opinion else []
            texts[index].aspects.append(Aspect(category, span, category, opinions, label))
        return texts

    expected = 2 * len(gold & predicted) / max(1, len(gold) + len(predicted))
    assert compute_metrics(create_records(gold), create_records(predicted), "quad_f1") == {
        "quad_f1": expected
    }
