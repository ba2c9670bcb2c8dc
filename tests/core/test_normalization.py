"""Text normalization, segmentation and the selection of passages."""

import json
import textwrap

import pytest
from helpers import EXPORTS, INPUTS, LABELS, LAYOUTS, predict, read_lines, sample, scores_of
from hypothesis import given
from hypothesis import strategies as st

import absa_hf
from absa_hf.core.context_selection import Context, Mention, select_passages
from absa_hf.core.normalization import NormalizedText
from absa_hf.core.segmentation import normalize_words, split_sentences


@pytest.mark.parametrize(
    ("original", "expected"),
    [
        ("cake,awful;tea!no?yes", "cake, awful; tea! no? yes"),
        ("waiter.bland soup...cold (very)hot", "waiter. bland soup... cold (very) hot"),
        ("pizza😍rude ❤️nice", "pizza 😍 rude ❤️ nice"),
        ("view<br />stale<BR>old\\nbread", "view.\nstale.\nold.\nbread"),
        ("<p>Nice <b>tea</b></p><p>Cold soup</p>", "Nice tea.\nCold soup"),
        ("wine&hellip;dirty &amp;quot;cups&#34;", 'wine… dirty "cups"'),
        ("GREAT PIZZA, RUDE STAFF. I THINK I'M DONE", "Great pizza, rude staff. I think I'm done"),
        ("It was SO VERY COLD there", "It was so very cold there"),
        ("\ufeff cre\u0300me\xa0 ho\u00adt\r\ntea \n", "crème hot.\ntea"),
        ("&gt Lost&gt won&nbspit &amp caf&eacute &#39s", "> Lost> won it & café 's"),
        ("The terrace\nWine was overpriced", "The terrace.\nWine was overpriced"),
        ("Pros:\r\n- battery\r\n- screen!\u2028Cons:", "Pros:\n- battery.\n- screen!\nCons:"),
        ("great food\nslow service\n\nbye", "great food.\nslow service.\nbye"),
        ("The soup was\ncold,\nsalty\nand late", "The soup was cold, salty and late"),
        ("The tea and\n\ncake and\n- soup", "The tea and.\ncake and.\n- soup"),
    ],
)
def test_text_is_normalized(original, expected):
    assert NormalizedText(original).text == expected


@pytest.mark.parametrize(
    "text",
    [
        "The USB port is AWFUL, e.g. at 3.5 V or 1,000 mA :D",
        "See amazon.com or https://a.org/b?c=d,e in the U.S.A.",
        "a <b and c> d, R&D; this&not that, amp&amplifier, ask&quote, 屏幕很清楚，但是电池不耐用",
    ],
)
def test_normal_text_is_unchanged(text):
    assert NormalizedText(text).text == text


@given(st.lists(st.sampled_from([*" \t\n,.😍\u200b", "<br>", "&amp;", "e\u0301 ", "WOW ", "zq"])))
def test_offsets_round_trip(pieces):
    normalized = NormalizedText("".join(pieces))
    for index in (index for index, piece in enumerate(pieces) if piece == "zq"):
        start = len("".join(pieces[:index]))
        span = normalized.from_original_span((start, start + 2))
        assert normalized.text[slice(*span)].lower() == "zq"
        assert normalized.to_original_span(span) == (start, start + 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_space_or_uppercase_changes_no_prediction(layout, encoders):
    model, processor = absa_hf.create_model(encoders("roberta"), LABELS, layout=layout)
    original = [
        row["text"]
        for row in read_lines((EXPORTS / "no_space_after_mark.jsonl").read_text("utf-8"))
    ]
    original.append("GREAT PIZZA, RUDE STAFF.")
    spaced = [
        "Great pizza😍 rude staff",
        "Lovely view<br /> stale bread",
        "Superb cake, awful coffee",
    ]
    spaced += [
        "Friendly waiter. bland curry",
        "Nice wine… dirty tables",
        "Great pizza, rude staff.",
    ]
    first, second = (
        predict(
            model, processor, [{"text": t, "aspects": [t.split()[-1].strip(".")]} for t in texts]
        )
        for texts in (original, spaced)
    )
    assert scores_of(first).tolist() == scores_of(second).tolist()
    for row in first:
        [aspect] = row["aspects"]
        assert row["text"][aspect["start"] : aspect["end"]] == aspect["term"]


@pytest.mark.parametrize("width", [32, 40, 60, 72])
def test_hard_wrapped_prose_is_joined(width):
    text = " ".join(record["text"] for record in sample(30))
    wrapped = textwrap.fill(text, width, break_on_hyphens=False)
    assert NormalizedText(wrapped).text == NormalizedText(text).text


def test_words_with_vowel_signs_stay_whole(absa):
    assert normalize_words("सेवा सस्ती है, உணவு") == ["सेवा", "सस्ती", "है", "உணவு"]
    [summary] = json.loads(absa("data", EXPORTS / "vowel_signs.csv", "--json").out)["data"]
    assert (summary["duplicate_texts"], summary["clashing_labels"], summary["words"]["max"]) == (
        0,
        0,
        3,
    )


def test_sentence_splitting():
    parts = [
        "Dr. Lee came, e.g. late.",
        'He said "no."',
        "It was cold!!",
        "fine etc. and so on",
        "好。",
        "是",
    ]
    text = " ".join(parts[:4]) + "\n" + "".join(parts[4:])
    assert [text[start:end] for start, end in split_sentences(text)] == parts


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("retrieval", [False, True])
def test_a_sentence_at_the_end_of_a_long_review_is_read_as_by_itself(layout, retrieval, encoders):
    model, processor = absa_hf.create_model(
        encoders("roberta"), LABELS, layout=layout, retrieval=retrieval
    )
    absa_hf.fit_processor(processor, sample())
    long = absa_hf.load_records(INPUTS / "awkward_text.jsonl")[-1]
    alone = {"text": "The dessert was dreadful.", "aspects": ["dessert"]}
    first, second = (scores_of(predict(model, processor, [row])).tolist() for row in (long, alone))
    assert first == second


def test_passage_length_follows_the_context():
    padding = "We walked in and looked around for a while. " * 9

    def select_text(text, context):
        start = text.index("pizza")
        return select_passages(text, [Mention(0, "pizza", (start, start + 5))], context)[0].text

    text = f"{padding}I had pizza. It was awful. {padding}".strip()
    assert select_text(text, Context(30, 100)) == "I had pizza. It was awful."
    assert select_text(text, Context(5, 100)) == "I had pizza. It was awful."
    assert select_text(text.replace("It was", "Tea was"), Context(5, 100)) == "I had pizza."
    assert select_text(text, Context(300, 900)) == select_text(text, None) == text
    assert 250 < len(select_text(text, Context(300, 500))) <= 300
    run_on = select_text(text.replace(".", "").lower(), Context(30, 100))
    assert "pizza it was awful" in run_on and len(run_on) < 180
    sentence = f"The pizza, {'which we had waited for, ' * 8}was awful."
    assert select_text(sentence, Context(30, 50)) == sentence
