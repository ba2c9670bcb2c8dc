"""One schema per file: its flags, its offset convention, and its independence of the command."""

import itertools
import json
import random
import shlex

import pytest
from helpers import EXPORTS, FIXTURES, INPUTS, read_lines, saved, spans_of, write_lines

from absa_hf import AbsaError, load_records
from absa_hf.cli.inputs import format_flags
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.record_reader import RecordReader
from absa_hf.data.schema.column_aliases import get_column_polarity
from absa_hf.data.schema.row_converter import ReadMode
from absa_hf.data.sources import open_source

TEXT = "Hot soup, slow waiter"
FILES = sorted(
    path
    for directory in (EXPORTS, INPUTS, FIXTURES / "field")
    for path in directory.rglob("*.*")
    if path.name != "expected.json"
)


def read_rows(data, mode=None, sample_rows=None, **options):
    """Return the records of the rows, and the schema."""
    options = ReadOptions(**options)
    reader = RecordReader(options, mode or ReadMode(), sample_rows)
    [shard] = open_source(data, options).shards
    return [row.record for row in reader.iter_shard_rows(shard)], reader.schemas[shard.name]


def test_the_printed_flags_reproduce_the_records_of_every_fixture(absa):
    checked_count = 0
    for path in FILES:
        options = {"absent_value": -2} if path.stem.startswith(("wide_s", "wide_a")) else {}
        try:
            expected = load_records(path, **options)
        except AbsaError:
            continue
        printed = absa("data", path, *format_flags(options)).out.partition(f"Schema of {path}: ")[2]
        output = absa("data", path, "--output", "-", *shlex.split(printed)).out
        assert read_lines(output) == expected, (path.name, printed)
        checked_count += bool(printed)
    assert checked_count > 30


def test_the_schema_is_printed_as_flags(absa, tmp_path):
    path = saved(tmp_path, "a.csv", f'-my review,term,polarity\n"{TEXT}",soup,pos')
    [summary] = json.loads(absa("data", path, "--text_column=-my review", "--json").out)["data"]
    flags = "'--text_column=-my review' --aspect_column term --label_column polarity"
    expected = [*shlex.split(flags), "--aspect_encoding", "term"]
    assert summary["schemas"] == [{"files": [str(path)], "flags": expected}]


@pytest.mark.parametrize(
    "table",
    [
        f'text,aspects,sentiment\n"{TEXT}",soup; waiter,positive',
        f'text,aspects,labels,category\n"{TEXT}",soup; waiter,pos; neg,Cafes',
        f'text,aspect,category\n"{TEXT}",soup,food\n"{TEXT}",waiter,service',
        f'text,category,label\n"{TEXT}",food,pos\n"{TEXT}",service,neg',
        f'text,category,label,food,service\n"{TEXT}",Cafes,pos,pos,neg',
    ],
)
def test_a_table_reads_the_same_for_training_and_prediction(tmp_path, table):
    path = saved(tmp_path, "a.csv", table)
    records, schema = read_rows(path, ReadMode(labelled=True))
    assert (records, schema) == read_rows(path, ReadMode(keeps_text_column=True))
    assert sum(len(record.aspects) for record in records) == 2


@pytest.mark.parametrize(
    ("first", "late"),
    [
        ({}, {"aspects": ["soup"]}),
        ({"aspects": ["soup"]}, {"aspects": [{"term": "soup", "label": "pos"}]}),
        ({"aspects": "soup"}, {"aspects": "soup; waiter"}),
        ({"aspect": "soup"}, {"aspects": ["soup"]}),
        ({"label": [[4, 8, "pos"]]}, {"text": "😍 Hot soup", "label": [[7, 11, "pos"]]}),
    ],
)
def test_rows_after_the_sample_read_as_if_they_were_in_it(first, late):
    rows = [{"text": TEXT} | first, {"text": TEXT} | late]
    records, _ = read_rows(rows, sample_rows=1)
    assert records == read_rows(rows)[0]
    assert records[1].aspects[0].term == "soup"


def test_json_rows_may_omit_a_term_or_use_another_aspect_column():
    implicit = {"text": TEXT, "aspect_category": "soup", "label": "neg"}
    [record] = load_records([implicit | {"aspect": "waiter"}, implicit])
    assert spans_of(record) == [("waiter", 15, 21, "negative"), ("soup", None, None, "negative")]
    entities = [{"start_offset": 4, "end_offset": 8, "label": "pos"}]
    rows = [{"text": TEXT, "label": [[4, 8, "pos"]]}, {"text": TEXT, "entities": entities}]
    assert list(map(spans_of, load_records(rows))) == [[("soup", 4, 8, "positive")]] * 2


def test_options_override_the_inferred_encoding_and_tuple_order():
    rows = [{"text": "Salt and pepper", "aspects": "salt, pepper"}]
    assert len(load_records(rows)[0]["aspects"]) == 2
    assert load_records(rows, aspect_encoding="term")[0]["aspects"][0]["term"] == "salt, pepper"
    with pytest.raises(AbsaError, match=r"row 1.*aspect_encoding='objects'"):
        load_records(rows, aspect_encoding="objects")
    with pytest.raises(AbsaError, match=r"aspect_encoding takes.*got 'list'"):
        load_records(rows, aspect_encoding="list")
    rows = [{"text": TEXT, "labels": [["soup", "Hot", "positive"]]}]
    [aspect] = load_records(rows, tuple_order="category,opinion,label")[0]["aspects"]
    assert (aspect["category"], aspect["start"]) == ("soup", None)


@pytest.mark.parametrize("has_terms", [False, True])
def test_every_offset_convention_is_inferred(has_terms):
    rng = random.Random(0)
    for is_utf16, is_crlf_one, base, is_inclusive in itertools.product([0, 1], repeat=4):
        rows, expected = [], []
        for _ in range(12):
            prefix = "".join(rng.choices(["😍 ", "Warm coat.\r\n", "very ", "a "], k=4))
            term = rng.choice(["hood", "hood cord", "zip"])
            start = len(prefix) + is_utf16 * prefix.count("😍") - is_crlf_one * prefix.count("\r")
            span = {"start": start + base, "end": start + base + len(term) - is_inclusive}
            span |= {"term": term} if has_terms else {}
            rows.append({"text": f"{prefix}{term} and {term}", "aspects": [span]})
            expected.append([(term, len(prefix), len(prefix) + len(term), None)])
        assert list(map(spans_of, load_records(rows))) == expected
        _, schema = read_rows(rows)
        options = schema.offset_convention.to_options()
        assert spans_of(load_records(rows[:1], **options)[0]) == expected[0]


def test_crlf_counted_as_one_moves_terms_and_opinions():
    [record] = load_records(EXPORTS / "doccano_crlf.jsonl")
    assert spans_of(record) == [("hood", 17, 21, "positive"), ("hood cord", 28, 37, "negative")]
    opinions = [{"start_offset": 11, "end_offset": 15}]
    entity = {"start_offset": 16, "end_offset": 20, "label": "pos", "opinions": opinions}
    [record] = load_records([{"text": record["text"], "entities": [entity]}])
    assert record["aspects"][0]["opinions"] == [{"term": "Good", "start": 12, "end": 16}]


def test_one_based_offsets_are_moved_and_counted():
    corpus = read_corpus(
        open_source(EXPORTS / "one_based_offsets.csv", ReadOptions()), ReadOptions()
    )
    aspects = [aspect for record in corpus.records for aspect in record.aspects]
    assert [(a.term, a.span) for a in aspects[:2]] == [("sync", (4, 8)), ("design", (8, 14))]
    assert (len(aspects), aspects[-1].is_implicit, aspects[-1].category) == (9, True, "general")
    assert corpus.repair_counts.total() == 8


def test_a_few_spans_inside_words_do_not_shift_a_file():
    [record] = load_records([{"text": "Soft beds", "label": [[5, 8, "pos"]]}])
    assert spans_of(record) == [("bed", 5, 8, "positive")]


def test_a_tie_between_offset_conventions_lists_the_candidates():
    rows = [{"text": "很好\r\n屏幕很清楚", "label": [[4, 6, "pos"]]}]
    with pytest.raises(AbsaError, match=r"standard or crlf-as-one.*offset_convention"):
        load_records(rows)
    assert load_records(rows, offset_convention="standard")[0]["aspects"][0]["term"] == "屏幕"


def test_a_category_column_without_negative_or_absent_codes_is_read(tmp_path):
    records = load_records(EXPORTS / "wide_always_mentioned.csv", absent_value=-2)
    categories = [aspect["category"] for record in records for aspect in record["aspects"]]
    assert (len(categories), set(categories)) == (8, {"wait", "taste", "overall"})
    path = saved(tmp_path, "a.csv", "verified,text,id,wait,mood,stars\n1,Slow,1,-1,0,5")
    assert read_rows(path, absent_value=-2)[1].wide_columns == ("wait", "mood")
    path = saved(tmp_path, "b.csv", "text,Verified,wait,mood,isLocal\nSlow,1,-1,0,1")
    assert read_rows(path, absent_value=-2)[1].wide_columns == ("wait", "mood")


def test_pros_and_cons_are_both_read_with_their_spans():
    rows = [{"pros": "The sea view", "cons": "Cold shower"}, {"cons": "Noise"}]
    first, second = read_rows([row | {"likes": 3, "dislikes": 0} for row in rows])[0]
    assert first.text == "The sea view\n\nCold shower"
    assert first.text_spans == {"pros": (0, 12), "cons": (14, 25)}
    assert (second.text, second.text_spans) == ("Noise", {"cons": (0, 5)})
    assert read_rows(EXPORTS / "liked_disliked.csv")[1].text_columns == ("liked", "disliked")
    with pytest.raises(AbsaError, match="text_column"):
        read_rows([{"is_positive": "yes", "is_negative": "no"}])


@pytest.mark.parametrize(
    ("polarity", "names"),
    [
        ("positive", ["Pros", "Positive_Review", "likedText", "What did you like best?"]),
        ("negative", ["CONS", "What didn't you like?", "What did you like least?"]),
        ("negative", ["What could we improve?", "What did not go well?"]),
        ("negative", ["What could have been better?", "Was hat Ihnen nicht gefallen?"]),
        ("negative", ["Nachteile", "Inconvénients", "¿Qué no le gustó?"]),
        ("positive", ["Was hat Ihnen gefallen?", "Avantages", "¿Qué le gustó?"]),
        (None, ["Pros and cons", "content", "Would you like to add anything?", "product"]),
    ],
)
def test_the_polarity_of_a_column_name(polarity, names):
    assert set(map(get_column_polarity, names)) == {polarity}


def test_only_the_arts_format_sets_a_group(tmp_path):
    rows = [
        {"text": TEXT, "aspect": term, "label": "pos", "variant_of": term}
        for term in ("soup", "waiter")
    ]
    source = open_source(write_lines(tmp_path / "a.jsonl", rows), ReadOptions())
    [record] = read_corpus(source, ReadOptions()).records
    assert (record.group_id, len(record.aspects)) == (None, 2)
    row = {"sentence": TEXT, "term": "soup", "polarity": "pos", "id": "7", "from": 4, "to": 8}
    [record], _ = read_rows(saved(tmp_path, "arts.json", json.dumps({"7_adv1": row})))
    assert record.group_id == "7"


def test_a_prediction_whose_score_was_rounded_to_one_is_not_gold():
    rows = [{"text": TEXT, "aspect": "soup", "label": "pos", "score": s} for s in ("0.9", "1.00")]
    assert [record.aspects[0].gold for record in read_rows(rows)[0]] == [None, None]
