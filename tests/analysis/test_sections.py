import pytest
from helpers import LABELS
from hypothesis import given, settings
from hypothesis import strategies as st

import absa_hf
from absa_hf.analysis.non_answers import is_non_answer
from absa_hf.analysis.sections import apply_polarity, split_sections
from absa_hf.core.records import Aspect, Opinion, Prediction, Record


def get_sections(text, **fields):
    sections = split_sections(Record(text, **fields))
    return [(text[start:end].strip(), polarity) for start, end, polarity in sections]


def create_aspect(text, term, label, opinion=None, score=0.9):
    start, opinion_start = text.index(term), text.index(opinion or "")
    opinions = [Opinion(opinion, (opinion_start, opinion_start + len(opinion)))] if opinion else []
    prediction = Prediction(label, {label: score})
    return Aspect(term, (start, start + len(term)), opinions=opinions, prediction=prediction)


@pytest.mark.parametrize(
    "text",
    [
        *("Nothing", "None.", "N/A", "-", "Did not answer", "No Negative", "Nothing to add!"),
        *("I can’t think of anything", "No, nothing at all, thanks", "Nothing\n\nNone", "Nichts"),
        *("Nothing to complain about :)", "I don't dislike anything.", "(blank)", "k.A.", "-99"),
        *("Respondent skipped this question", "None at this time", "No answer given", "[deleted]"),
        *("There are no comments available for this review", "This user didn't write a review"),
    ],
)
def test_non_answers_are_detected(text):
    assert is_non_answer(text) and not get_sections(text)


@pytest.mark.parametrize(
    "text",
    [
        *("No staff", "Nothing works", "Not much legroom", "No response from support", "👍"),
        *("...meh", "Not for me", "I don't like it", "Nothing to like", "- lid\n- price"),
    ],
)
def test_short_answers_are_kept(text):
    assert not is_non_answer(text) and get_sections(text) == [(text, None)]


@pytest.mark.parametrize(
    "text",
    [
        "Pros:\n- battery\n- screen\nCons:\n- price",
        "**PROS**\r\n1. battery\r\n\r\n2. screen\r\n\r\n**CONS**\r\n1. price",
        "+ battery\n+ screen\n- price",
        "👍 battery\n👍 screen\n👎 price",
        "Liked · battery\nscreen\nDisliked · price",
        "Pros: battery<br />screen Cons: price",
        "Vorteile: battery\nscreen\nWhat I didn't like: price\nCons: none",
    ],
)
def test_headings_give_their_items_a_polarity(text):
    expected = [("battery", "positive"), ("screen", "positive"), ("price", "negative")]
    assert get_sections(text) == expected


def test_a_heading_ends_at_a_summary_or_a_paragraph():
    for ending in ("\nOverall: The lid is fine.", "\n\nThe lid is fine."):
        expected = [("Hi.", None), ("price", "negative"), ("The lid is fine.", None)]
        assert get_sections(f"Hi. Cons: price{ending}") == expected
    for text in ("My pros and cons: none of note", "Good\nThe lid", "It sounds bad: tinny"):
        assert get_sections(text) == [(text, None)]


def test_cells_are_separate_sections():
    spans = {"title": (0, 2), "liked": (4, 11), "disliked": (13, 30)}
    sections = get_sections("Hi\n\nParking\n\nNothing. The wifi", text_spans=spans)
    assert sections == [("Hi", None), ("Parking", "positive"), ("The wifi", "negative")]


@pytest.mark.parametrize(
    "text",
    [
        "(Translated by Google) Cold soup  (Original) Sopa fría",
        "Sopa fría\n\n(Translated by Google)\nCold soup",
    ],
)
def test_a_translated_review_is_read_once(text):
    assert get_sections(text) == [("Cold soup", None)]
    aspects = [create_aspect(text, term, "negative") for term in ("soup", "Sopa")]
    assert absa_hf.report([Record(text, aspects).to_dict()]).mentions["term"].tolist() == ["soup"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["Pros:", "Cons", "\n", "\r\n", "- ", " ", "lid", "None", "."])))
def test_sections_are_ordered_and_lose_no_content(parts):
    text = "".join(parts)
    sections = split_sections(Record(text))
    offsets = [offset for start, end, _ in sections for offset in (start, end)]
    assert offsets == sorted(offsets)
    assert sum(text[start:end].count("lid") for start, end, _ in sections) == text.count("lid")


@pytest.mark.parametrize(
    ("text", "predicted", "expected"),
    [
        ("The pillows", [("pillows", "positive")], {"pillows": "negative"}),
        ("The pillows", [], {"pillows": "negative"}),
        ("price, weight", [("price", "neutral")], {"price": "negative", "weight": "negative"}),
        ("Lovely room", [("room", "positive", "Lovely")], {"room": "positive"}),
        ("Better wifi", [("wifi", "positive", "Better")], {"wifi": "negative"}),
        ("We would go back for the pool", [("pool", "positive")], {"pool": "positive"}),
        ("Everything", [("Everything", "positive", "Every")], {"Everything": "negative"}),
        ("Long hours", [("hours", "positive", "Long", 0.6)], {"hours": "negative"}),
        ("We went there in May", [], {}),
    ],
)
def test_the_polarity_applies_to_mentions_without_sentiment(text, predicted, expected):
    record = Record(text, [create_aspect(text, *fields) for fields in predicted])
    aspects = apply_polarity(record, "negative", LABELS).aspects
    assert {aspect.term: aspect.label for aspect in aspects} == expected


def test_report_applies_the_polarity_of_columns_to_predictions_only():
    cells = {"cons": "Nothing. The shower", "pros": "Lovely garden"}
    text = "Lovely garden\n\nNothing. The shower"
    aspects = [create_aspect(text, term, "positive", "Lovely") for term in ("garden", "shower")]
    aspects.append(create_aspect(text, "Nothing", "negative"))
    mentions = absa_hf.report([Record(text, aspects, cells).to_dict()]).mentions
    expected = [["garden", "positive"], ["shower", "negative"]]
    assert mentions[["term", "label"]].values.tolist() == expected
    gold_row = {"text": text, "aspects": {"shower": "positive"}, **cells}
    assert absa_hf.report([gold_row]).mentions["label"].tolist() == ["positive"]
