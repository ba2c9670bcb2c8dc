"""The formats of public ABSA datasets."""

import json
from pathlib import Path

import pytest
from helpers import read_json, saved

from absa_hf import AbsaError, load_records

FIELD = Path(__file__).parents[1] / "fixtures" / "field"
EXPECTED = read_json(FIELD / "expected.json")
OPTIONS = {"wide_signed.csv": {"absent_value": -2}}


def sort_records(records):
    def serialize_aspect(aspect):
        return json.dumps(aspect, sort_keys=True)

    return sorted(
        (record["text"], sorted(map(serialize_aspect, record["aspects"]))) for record in records
    )


def get_tuples(record):
    """Return each aspect as its term, start, category, label and opinions' words."""
    return [
        (
            *(aspect["term"], aspect["start"], aspect.get("category"), aspect.get("label")),
            *(opinion["term"] for opinion in aspect.get("opinions", ())),
        )
        for aspect in record["aspects"]
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_file_reads_as_expected(name):
    records = load_records(FIELD / name, **OPTIONS.get(name, {}))
    assert sort_records(records) == sort_records(EXPECTED[name])


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("numbered_blocks.txt", ("FOOD#QUALITY", None, "FOOD#QUALITY", "positive")),
        ("entity_and_category.json", ("LOCATION1", 0, "safety", "negative")),
        ("wide_blank_cells.json", ("cleanliness", None, "cleanliness", "positive")),
        ("structured_sentiment.json", ("lentil soup", 4, None, "positive", "rich")),
    ],
)
def test_rare_formats_are_read(name, first):
    assert get_tuples(load_records(FIELD / "read_or_refuse" / name)[0])[0] == first


def test_numbers_are_not_labels_without_an_option(absa):
    with pytest.raises(AbsaError, match=r"'sentiment_score'.*score"):
        load_records(FIELD / "read_or_refuse" / "scored_targets.json")
    with pytest.raises(AbsaError, match=r"'parking'.*absent_value"):
        load_records(FIELD / "wide_signed.csv")
    flags = ["--wide_columns", "breakfast,parking", "--absent_value", "-2"]
    [summary] = json.loads(absa("data", FIELD / "wide_signed.csv", *flags, "--json").out)["data"]
    assert summary["categories"] == {"parking": 2, "breakfast": 1}


def test_the_summary_counts_opinions_and_implicit_aspects(absa):
    [summary] = json.loads(absa("data", FIELD / "asqp_quads.txt", "--json").out)["data"]
    assert (summary["opinions"], summary["implicit_aspects"], summary["not_in_text"]) == (5, 1, 0)


TEXT = "The food was good ."
TERM = ("food", 4, None, "positive")
QUAD = ("food", 4, "meal quality", "positive", "good")
WORDS = TEXT.split()
GTS = {"target_tags": "The\\O food\\B was\\O good\\O .\\O", "sentiment": "positive"}
GTS["opinion_tags"] = "The\\O food\\O was\\O good\\B .\\O"
VARIANTS = [
    (f"{TEXT}####[['meal quality', 'food', 'good', 'POS']]", QUAD),
    (f"{TEXT}####[('food', 'meal quality', 'great', 'good')]", QUAD),
    (f"{TEXT}\t[['food', 'good', 'meal quality', 'Positive']]", QUAD),
    (f"{TEXT}####[['food', 'good', 'positive']]", (*TERM, "good")),
    (f"{TEXT}####[['food', 'positive']]", TERM),
    (f"{TEXT}####[['food', 'food', 'positive', 'good']]", ("food", 4, "food", "positive", "good")),
    (f"{TEXT}####[['NULL', 'food', 'positive', 'NULL']]", ("food", None, "food", "positive")),
    (f"{TEXT}####[([1], [3], 'POS')]####Grocery", (*TERM, "good")),
    (
        f"{TEXT}####The=O food=TT-POS was=O good=O .=O####The=O food=O was=O good=SS .=O",
        (*TERM, "good"),
    ),
    ("-DOCSTART- O\n\nThe\tDT\tO\nfood\tNN\tS-POS\nwas\tVB\tO\n", TERM),
    ("The O\nfood B-positive\nhere E-positive\nwas O\n", ("food here", 4, None, "positive")),
    ("The O -1\nfood B-ASP Positive\nwas O -1\n", TERM),
    ("The [ASP]food[ASP] was good . !sent! Positive", TERM),
    ({"tokens": WORDS, "tags": ["O", "B-POS", "O", "O", "O"]}, TERM),
    ({"tokens": WORDS, "aspects": [{"term": "food", "from": 1, "to": 1, "label": "pos"}]}, TERM),
    ({"text": TEXT, "labels": [["food", "meal quality", "positive", "good"]]}, QUAD),
    ({"sentence": TEXT, "triples": [GTS]}, (*TERM, "good")),
    (f"text,term,category,opinion,label\n{TEXT},food,meal quality,good,pos", QUAD),
    (f"opinions,text,aspect,start,end,label\ngood (13:17),{TEXT},food,4,8,pos", (*TERM, "good")),
    (f"text,aspect,start,end,label,opinion\n{TEXT},food,4,8,pos,good", (*TERM, "good")),
    ({"token": WORDS, "aspects": [{"from": 1.0, "to": "2", "polarity": "pos"}]}, TERM),
    (f"text,term,category,label\n{TEXT},food,food,pos", ("food", 4, "food", "positive")),
    (f"text,category,label\n{TEXT},food,pos", ("food", None, "food", "positive")),
]


@pytest.mark.parametrize(("content", "expected"), VARIANTS, ids=range(len(VARIANTS)))
def test_format_variants(tmp_path, content, expected):
    serialized = content if isinstance(content, str) else json.dumps(content)
    assert list(map(get_tuples, load_records(saved(tmp_path, "data.txt", serialized)))) == [
        [expected]
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{TEXT}\tfood\tpositive\n" * 3, "column_names"),
        (f"{TEXT}\nfood\npositive\n" * 3, r"\$T\$"),
        (f"One.\nTwo.\nThree.\n{TEXT}####[([1], [3], 'POS')]", "line 4.*looks like a label"),
        (f"{TEXT} $LABEL$ Positive", "looks like a label"),
        (f"food[+2]##{TEXT}", "looks like a label"),
        (f"{TEXT}####[['food', 'good']]", "needs a label"),
        (f"{TEXT}####[([1], [9], 'POS')]", "5 words"),
        ("The O\nfood B-ASP\ngood B-OP\n", "whose aspect"),
        (json.dumps({"text": TEXT, "pairs": [[1, 2, 3, 4, "POS"]]}), "'pairs' holds labels"),
    ],
)
def test_unreadable_labels_are_an_error(tmp_path, content, cause):
    with pytest.raises(AbsaError, match=cause):
        load_records(saved(tmp_path, "data.txt", content))


def test_ordinary_texts_and_ratings_are_not_taken_for_labels(tmp_path):
    texts = ["Nice T-shirt", "Thin T-shirt", "#### Pros", "Positive, mostly.", "Plan B"]
    for lines in (texts[:2], texts):
        records = load_records(saved(tmp_path, "a.txt", "\n".join(lines)))
        assert records == [{"text": text} for text in lines]
    table = f"text,stars,legroom,sentiment,model_sentiment\n{TEXT},1,2,positive,negative"
    assert "aspects" not in load_records(saved(tmp_path, "a.csv", table))[0]


def test_a_repeated_term_is_aligned_by_its_opinions_and_missing_words_are_kept(tmp_path, absa):
    quads = [["tea", "drinks", "negative", "cold"], ["tea", "drinks", "positive", "hot"]]
    quads += [["tea", "drinks", "negative", "weak"], ["cake", "food", "neutral", "dry"]]
    path = saved(tmp_path, "a.txt", f"Steam, hot tea, then tea gone cold and weak####{quads}")
    assert get_tuples(load_records(path)[0]) == [
        ("tea", 21, "drinks", "negative", "cold", "weak"),
        ("tea", 11, "drinks", "positive", "hot"),
        ("cake", None, "food", "neutral", "dry"),
    ]
    notes = json.loads(absa("data", path, "--json").out)["data"][0]["notes"]
    assert list(notes.values()) == [1, 1]
