"""Labels are read correctly or rejected with the cause. Ordinary reviews are unchanged."""

import json

import pytest
from helpers import saved

from absa_hf import AbsaError, load_records, to_dataset
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source
from absa_hf.data.writers.dispatch import write_records

TEXT = "Hot soup , slow waiter"
SOUP, WAITER = ("soup", 4, None, "positive"), ("waiter", 16, None, "negative")
FOOD, SERVICE = ("food", None, "food", "positive"), ("service", None, "service", "negative")


def read_aspects(data, **options):
    """Return each aspect as its term, start, category, label and opinions' words."""
    return [
        (
            *(aspect["term"], aspect["start"], aspect.get("category"), aspect.get("label")),
            *(opinion["term"] for opinion in aspect.get("opinions", ())),
        )
        for record in load_records(data, **options)
        for aspect in record["aspects"]
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Hot soup/p today\nA slow head/n waiter/n\nPlain bread/0 .", "words carry.*soup/p"),
        ("Hot soup#positive today", "words carry"),
        ("Hot/O soup/B-POS today/O", "words carry"),
        (f"{TEXT}\nsoup\n1\n{TEXT}\nwaiter\n-1", r"\$T\$"),
        (f"{TEXT}\nsoup\n2\na.jpg\n{TEXT}\nwaiter\n0\nb.jpg", r"\$T\$"),
        (f"{TEXT}\nfood\n1\n{TEXT}\nservice\n-1", r"\$T\$"),
        (f"{TEXT}\x01The sentiment polarity of food is positive .", "statement of their label"),
        (f"{TEXT}\tfood:positive service:negative", "column_names"),
    ],
)
def test_labelled_lines_are_not_plain_text(tmp_path, content, cause):
    with pytest.raises(AbsaError, match=cause):
        load_records(saved(tmp_path, "a.txt", content))


@pytest.mark.parametrize(
    "lines",
    [
        ["Came w/o a p/n", "Again? y/n", "10/0 would buy"],
        ["The positive/negative poles are swapped"],
        ["Lovely day #positive", "#1 in town"],
        ["Great soup here", "Great soup", "5", "Bad soup here", "Bad soup", "1"],
        ["1", "Great soup here", "2", "Bad soup here", "Ok", "Ok"],
        ["My sentiment is positive."],
        ["Lunch\tA very positive visit", "Dinner\tNothing negative"],
        ["Soup\t1,5 stars is too few 2,5"],
    ],
)
def test_ordinary_lines_stay_plain_text(tmp_path, lines):
    assert load_records(saved(tmp_path, "a.txt", "\n".join(lines))) == [{"text": t} for t in lines]


@pytest.mark.parametrize("column", ["label", "aspects", "Decisions"])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("food#positive, service#negative", [FOOD, SERVICE]),
        ("food:POS service:NEG", [FOOD, SERVICE]),
        ("{food, positive}, {service, negative}", [FOOD, SERVICE]),
        (["food#positive", "service#negative"], [FOOD, SERVICE]),
        ("{SOUP#Positive};{OTHERS};", [("SOUP", None, "SOUP", "positive")]),
        ("FOOD#STYLE#neutral", [("FOOD#STYLE", None, "FOOD#STYLE", "neutral")]),
        ("soup: positive; waiter: negative", [SOUP, WAITER]),
        ('{"soup": "positive", "waiter": "negative"}', [SOUP, WAITER]),
    ],
)
def test_cells_that_pair_names_with_polarities(column, cell, expected):
    assert read_aspects([{"text": TEXT, column: cell}, {"text": "At six", column: ""}]) == expected


def test_a_name_without_a_polarity_is_dropped_only_in_braces(tmp_path):
    rows = [{"text": TEXT, "label": "{FOOD#Positive};{OTHERS};"}]
    records = load_records(rows)
    assert [aspect["category"] for aspect in records[0]["dropped_aspects"]] == ["OTHERS"]
    for name in ("out.jsonl", "out.csv"):
        write_records(records, tmp_path / name)
        assert load_records(tmp_path / name) == records
    with pytest.raises(AbsaError, match=r"row 2.*'service' is no name with a polarity"):
        load_records([*rows, {"text": "Slow", "label": "food#positive, service"}])


@pytest.mark.parametrize(
    "cell",
    [
        *("#soup #positive", "colour: red", "Overall: positive", "very positive", "5: positive"),
        *({"sentiment": "positive"}, {"label": "positive", "score": 0.9}, ["Food", "Soups"]),
    ],
)
def test_other_cells_are_not_pairs(cell):
    assert load_records([{"text": TEXT, "notes": cell}]) == [{"text": TEXT, "notes": cell}]


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("sentence,target_tags\nHot soup,Hot\\O soup\\B", "target_tags"),
        ("sentence,food_presence,food_positive\nHot soup,1,1", "food_positive"),
        ("yes_no,aspect_sentiment,text\n1,food positive,Hot soup", "aspect_sentiment"),
        ("yes,polarity_pair,text\n1,food:pos,Hot soup\n0,food:neg,Hot soup", "polarity_pair"),
    ],
)
def test_the_column_of_unread_labels_is_named(tmp_path, table, column):
    source = open_source(saved(tmp_path, "a.csv", table), ReadOptions())
    with pytest.raises(AbsaError, match=f"labels seem to be under '{column}'"):
        read_corpus(source, ReadOptions())


def test_parallel_lists_keep_their_categories():
    row = {"text": TEXT, "aspects": ["soup", "waiter"], "opinions": ["Hot", "slow"]}
    row |= {"categories": ["food", "service"], "polarities": ["positive", "negative"]}
    assert read_aspects([row]) == [
        ("soup", 4, "food", "positive", "Hot"),
        ("waiter", 16, "service", "negative", "slow"),
    ]
    product_row = row | {"categories": ["Cafes"]}
    assert load_records([product_row])[0]["categories"] == ["Cafes"]
    with pytest.raises(AbsaError, match="1 under category"):
        load_records([row, row, product_row])


def read_triples(tmp_path, triples):
    lines = [
        f"{first} and {second}####{[[first, second, label]]}" for first, second, label in triples
    ]
    return read_aspects(saved(tmp_path, "a.txt", "\n".join(lines)))


def test_a_category_may_occur_in_the_text(tmp_path):
    overlapping = [("fit", "fit", "pos"), ("waist", "fit", "neg")]
    for triples in (overlapping, [(second, first, label) for first, second, label in overlapping]):
        assert [item[::2] for item in read_triples(tmp_path, triples)] == [
            ("fit", "fit"),
            ("waist", "fit"),
        ]
    assert read_triples(tmp_path, [("soup", "food", "pos")]) == [("soup", 0, "food", "positive")]
    few = [(f"part{n}", ["fit", "cloth"][n // 4], ["pos", "neg"][n % 2]) for n in range(8)]
    assert read_triples(tmp_path, few)[0] == ("part0", 0, "fit", "positive")
    with pytest.raises(AbsaError, match="a category or an opinion"):
        read_triples(tmp_path, [(term, second, "pos") for term, second, _ in few])


def test_a_few_repeated_opinions_are_still_opinions(tmp_path):
    triples = [(f"part{n}", ["snug", "baggy"][n % 2], ["pos", "neg"][n % 2]) for n in range(8)]
    assert read_triples(tmp_path, triples)[0] == ("part0", 0, None, "positive", "snug")


def create_span(first, **fields):
    term = ["NULL"] if first < 0 else [TEXT.split()[first]]
    return {"from": first, "to": first + (first >= 0), "term": term, **fields}


def test_an_index_pairs_opinions_with_their_aspects():
    aspects = [create_span(1, index=0, polarity="POS"), create_span(4, index=1, polarity="NEG")]
    row = {"raw_words": TEXT, "words": TEXT.split(), "aspects": aspects}
    opinions = [create_span(3, index=1), create_span(0, index=0)]
    assert read_aspects([row | {"opinions": opinions}]) == [(*SOUP, "Hot"), (*WAITER, "slow")]
    assert read_aspects([row | {"opinions": opinions[:1]}]) == [SOUP, (*WAITER, "slow")]
    with pytest.raises(AbsaError, match="index 7"):
        load_records([row | {"opinions": [create_span(0, index=7)]}])


def test_tuples_of_word_spans():
    quads = [
        {
            "aspect": create_span(1),
            "category": "food",
            "opinion": create_span(-1),
            "sentiment": "POS",
        },
        {
            "aspect": create_span(-1),
            "category": "service",
            "opinion": create_span(3),
            "sentiment": "NEG",
        },
    ]
    rows = [{"raw_words": TEXT, "quadruples": quads}, {"raw_words": "At six", "quadruples": []}]
    assert read_aspects(rows) == [("soup", 4, "food", "positive"), (*SERVICE, "slow")]


def test_an_acos_category_may_have_spaces(tmp_path):
    line = f"{TEXT}\t1,2 HOT FOOD#TASTE 2 0,1"
    assert read_aspects(saved(tmp_path, "a.tsv", line)) == [
        ("soup", 4, "HOT FOOD#TASTE", "positive", "Hot")
    ]
    with pytest.raises(AbsaError, match="is no quad"):
        load_records(saved(tmp_path, "a.tsv", f"{line} 4,5 STAFF 0 3,4"))


@pytest.mark.parametrize("count", [1, 2])
def test_a_text_may_be_a_list_of_one_string(tmp_path, count):
    row = json.dumps({"input": [TEXT], "output": "[['soup', 'food', 'positive', 'Hot']]"})
    path = saved(tmp_path, "a.jsonl", f"{row}\n" * count)
    assert (
        read_aspects(path, text_column="input") == [("soup", 4, "food", "positive", "Hot")] * count
    )


def test_file_names_are_not_taken_for_texts():
    with pytest.raises(AbsaError, match=r"'a\.txt'.*Path"):
        to_dataset(["a.txt", "b.csv"])
    assert load_records(["menu.pdf"]) == [{"text": "menu.pdf"}]


def test_an_implicit_prediction_with_one_cell_changed_is_rejected(tmp_path):
    def write_table(aspect):
        lines = ["text,aspect,start,end,label,score,score_negative,score_positive,category"]
        lines += [f"Slow,{aspect},,,negative,0.9,0.9,0.1,service"]
        lines += ["Dear,price,,,negative,0.9,0.9,0.1,price"]
        return saved(tmp_path, "a.csv", "\n".join(lines))

    with pytest.raises(AbsaError, match=r"line 2.*'price'.*'service'.*both cells"):
        load_records(write_table("price"))
    assert read_aspects(write_table("service"))[0] == read_aspects(write_table(""))[0] == SERVICE
