"""Each format, and each way of saving it, reads as the same records."""

import json
import os
from collections import Counter
from pathlib import Path

import datasets
import openpyxl
import pandas
import pyarrow
import pytest
from helpers import EXPORTS, INPUTS, needs_benchmarks, read_json, saved, spans_of

from absa_hf import AbsaError, load_records

TEXT = "Great pizza, rude staff."
EXPECTED = [(TEXT, [("pizza", 6, 11, "positive"), ("staff", 18, 23, "negative")])]
TERMS, LABELS = ["pizza", "staff"], ["positive", "negative"]
ROWS = [{"text": TEXT, "aspect": t, "label": n} for t, n in zip(TERMS, LABELS, strict=True)]
STUDIO_SPANS = [
    {"start": 6, "end": 11, "text": "pizza", "labels": ["Positive"]},
    {"start": 18, "end": 23, "text": "staff", "labels": ["Negative"]},
]
STUDIO_ANNOTATION = {"result": [{"value": span} for span in STUDIO_SPANS]}
SEMEVAL_14 = f"""<sentences><sentence id="1"><text>{TEXT}</text><aspectTerms>
<aspectTerm term="pizza" polarity="positive" from="6" to="11"/>
<aspectTerm term="staff" polarity="negative" from="18" to="23"/></aspectTerms>
<aspectCategories><aspectCategory category="food" polarity="positive"/></aspectCategories>
</sentence></sentences>"""
SEMEVAL_16 = f"""<Reviews><Review><sentences><sentence><text>{TEXT}</text><Opinions>
<Opinion target="pizza" category="FOOD#QUALITY" polarity="positive" from="6" to="11"/>
<Opinion target="staff" category="SERVICE#GENERAL" polarity="negative" from="18" to="23"/>
</Opinions></sentence></sentences></Review></Reviews>"""
THREE_LINE = "Great $T$, rude staff.\npizza\n1\n\nGreat pizza, rude $T$.\nstaff\n-1"
TAB_ROWS = f"Review\tTerm\tPolarity\n{TEXT}\tpizza\tpos\n{TEXT}\tstaff\tneg\n"

FILES = {
    "offsets.csv": f'Text,from,to,label\n"{TEXT}",6,11.0,pos\n"{TEXT}",18,23,neg\n',
    "spaced.csv": f'text, aspect, label\n"{TEXT}", "pizza", pos\n"{TEXT}", staff, neg\n',
    "sep.csv": f"sep=;\ntext;term;label;\n{TEXT};pizza;pos;\ntext;term;label;\n{TEXT};staff;neg;",
    "titled.csv": f'Reviews\n\n,text,aspect,label\n0,"{TEXT}",pizza,pos\n1,"{TEXT}",staff,neg',
    "typed_lists.csv": f'text,aspects,labels\n"{TEXT}",pizza; staff,pos; neg\n',
    "python_lists.csv": f'text,terms,labels\n"{TEXT}","{TERMS}","[1, -1]"\n',
    "numpy_lists.csv": f"text,terms,labels\n\"{TEXT}\",['pizza' 'staff'],['pos' 'neg']\n",
    "instruct.csv": (
        f"raw_text,aspectTerms\n\"{TEXT}\",\"[{{'term': 'pizza', 'polarity': 'positive'}}, "
        "{'term': 'staff', 'polarity': 'negative'}]\""
    ),
    "fenced.csv": f"```csv\n{TAB_ROWS}```\n",
    "r.csv": f'text,term,from,to,label\n"{TEXT}",pizza,NA,,Pos.\n"{TEXT}",staff,1.8E+01,23,ｎｅｇ',
    "excel.txt": TAB_ROWS,
    "tabs.csv": TAB_ROWS,
    "rows.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "columns.json": pandas.DataFrame(ROWS).to_json(),
    "split.json": pandas.DataFrame(ROWS).to_json(orient="split"),
    "index.json": pandas.DataFrame(ROWS).to_json(orient="index"),
    "lines.json": "\n\n".join(map(json.dumps, ROWS)),
    "parallel.jsonl": json.dumps({"sentence": TEXT, "terms": TERMS, "polarities": LABELS}),
    "sequence.jsonl": json.dumps({"text": TEXT, "aspects": {"term": TERMS, "label": LABELS}}),
    "by_term.jsonl": json.dumps({"text": TEXT, "aspects": {"pizza": "pos", "staff": "neg"}}),
    "pairs.jsonl": json.dumps({"text": TEXT, "aspects": [["pizza", "pos"], ["staff", "neg"]]}),
    "doccano.jsonl": json.dumps({"text": TEXT, "label": [[6, 11, "pos"], [18, 23, "neg"]]}),
    "doccano_relations.jsonl": json.dumps(
        {
            "text": TEXT,
            "entities": [
                {"id": 1, "label": "pos", "start_offset": 6, "end_offset": 11},
                {"id": 2, "label": "neg", "start_offset": 18, "end_offset": 23},
            ],
            "Comments": [],
        }
    ),
    "studio.json": json.dumps(
        [{"id": 1, "data": {"text": TEXT}, "annotations": [STUDIO_ANNOTATION]}]
    ),
    "studio_min.json": json.dumps([{"text": TEXT, "label": STUDIO_SPANS, "annotator": 1}]),
    "semeval14.xml": SEMEVAL_14,
    "semeval16.xml": '<?xml version="1.0" encoding="UTF-8"?>\n' + SEMEVAL_16,
    "three.xml.seg": THREE_LINE,
    "three.csv": THREE_LINE,
}


def read_spans(data, **options):
    return [(record["text"], spans_of(record)) for record in load_records(data, **options)]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("with_bom_and_crlf", [False, True])
def test_text_formats(name, with_bom_and_crlf, tmp_path):
    content = "\ufeff" + FILES[name].replace("\n", "\r\n") if with_bom_and_crlf else FILES[name]
    assert read_spans(saved(tmp_path, f"d[1] {name}", content)) == EXPECTED


@pytest.mark.parametrize("name", read_json(INPUTS / "expected.json"))
def test_inputs_with_known_answers(name):
    expected = read_json(INPUTS / "expected.json")[name]
    actual = {text: Counter(spans) for text, spans in read_spans(INPUTS / name)}
    assert actual == {record["text"]: Counter(spans_of(record)) for record in expected}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("offsets_miss_term.jsonl", ["line 2", "pillow", "bed wa"]),
        ("misspelt_label.csv", ["line 6", "postive", "with labels"]),
        ("no_text_column.csv", ["q1", "q3", "text_column"]),
        ("cut_short.seg", ["line 4"]),
    ],
)
def test_invalid_inputs_are_rejected(name, words, absa):
    result = absa("data", INPUTS / "refused" / name, status=2)
    assert all(word in result.error for word in [name, *words]) and not result.out


def test_binary_tables_and_objects(tmp_path):
    frame = pandas.DataFrame(ROWS)
    frame.to_parquet(tmp_path / "rows.parquet")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on this file"])
    sheet = workbook.create_sheet("March")
    for row in [["Guest feedback"], [], list(frame), *frame.values.tolist(), [None, " "]]:
        sheet.append(row)
    workbook.save(tmp_path / "rows.xlsx")
    encoded = datasets.Dataset.from_list(ROWS).class_encode_column("label")
    encoded.to_parquet(tmp_path / "class_labels.parquet")
    nested = datasets.Dataset.from_list(load_records(ROWS))
    tables = [frame, encoded, nested, nested.to_pandas(), pyarrow.Table.from_pylist(ROWS)]
    for data in [*tmp_path.iterdir(), *tables, ROWS]:
        assert read_spans(data) == EXPECTED


def test_a_hub_dataset_is_read_by_split(monkeypatch):
    splits = {"train": ROWS[:1], "dev": ROWS[1:], "test": ROWS}
    loaded = {name: datasets.Dataset.from_list(rows) for name, rows in splits.items()}
    monkeypatch.setattr(datasets, "load_dataset", lambda *key: {("org/data", "en"): loaded}[key])
    assert read_spans("org/data", dataset_config_name="en") == EXPECTED
    [(_, [staff])] = read_spans("org/data", dataset_config_name="en", split="validation")
    assert staff == EXPECTED[0][1][1]


def test_triplets_count_a_term_with_two_opinions_once(tmp_path):
    line = "a hot  fresh pizza base####[([3, 4], [1], 'POS'), ([3, 4], [2], 'POS')]"
    assert read_spans(saved(tmp_path, "t.txt", line))[0][1] == [("pizza base", 13, 23, "positive")]


def test_arts_offsets_take_precedence_over_the_term(tmp_path):
    row = {
        "sentence": TEXT,
        "term": "staff",
        "polarity": "positive",
        "id": "g",
        "from": 6,
        "to": 11,
    }
    [record] = load_records(saved(tmp_path, "arts.json", json.dumps({"g_adv1": row})))
    assert (record["variant_of"], spans_of(record)) == ("g", [("pizza", 6, 11, "positive")])


def test_xml_categories(tmp_path):
    path = saved(tmp_path, "a.xml", SEMEVAL_14)
    assert read_spans(path, aspect_column="aspectCategories")[0][1] == [
        ("food", None, None, "positive")
    ]
    path = saved(tmp_path, "b.xml", SEMEVAL_16.replace('target="pizza"', 'target="NULL"'))
    assert read_spans(path)[0][1][0] == ("FOOD#QUALITY", None, None, "positive")


def test_named_columns_and_encoding(tmp_path):
    path = saved(tmp_path, "d.csv", "text,q1,q2,q3\nother,Café!,café,pos\n", "cp1252")
    with pytest.raises(AbsaError, match=r"d\.csv.*encoding"):
        load_records(path)
    columns = {"text_column": "Q1", "aspect_column": "q2", "label_column": "q3"}
    [record] = load_records(path, encoding="cp1252", **columns)
    assert (record["input_text"], spans_of(record)) == ("other", [("Café", 0, 4, "positive")])


def test_one_column_of_reviews_keeps_commas_and_blank_rows(tmp_path):
    for name, header in (("r.csv", "Review\n"), ("r.txt", "")):
        records = load_records(saved(tmp_path, name, f"{header}{TEXT}\n\nNA\n"))
        assert records == [{"text": TEXT}, {"text": ""}, {"text": "NA"}]


def test_rows_of_one_text_merge_and_copies_stay_apart():
    rows = [row | {"shop": "A", "id": index} for index, row in enumerate(ROWS * 2)]
    first, second = load_records(rows)
    assert spans_of(first) == spans_of(second) == EXPECTED[0][1]
    assert (second["shop"], [aspect["id"] for aspect in second["aspects"]]) == ("A", [2, 3])


ENTITY_EXPANSION = '<!DOCTYPE a [<!ENTITY b "ha"><!ENTITY c "&b;&b;">]><sentences>&c;</sentences>'
DISAGREEING = {"data": {"text": TEXT}, "annotations": [STUDIO_ANNOTATION, {"result": []}]}
BAD_FILES = {
    "comma.csv": (f"text,aspect,label\n{TEXT},pizza,pos\n", "line 2.*double quotes"),
    "open_quote.csv": ('text,aspect,label\na,a,pos\n"b,b,pos\nc,c,neg\n', "line 3.*quote"),
    "two_texts.csv": ("text,Text\na,b\n", "could each hold the text"),
    "two_labels.csv": ("text,term,label,polarity\na,a,pos,neg\n", "label_column"),
    "no_aspect.csv": ("text,aspect,label\na,,pos\n", "line 2.*no aspect"),
    "no_text.csv": ("text,aspect,label\na,a,pos\n,b,neg\n", "line 3.*text is empty"),
    "offset.csv": ("text,term,start,end\na,a,x,1\n", "line 2.*an integer"),
    "units.csv": ("text,aspect,start,end\n,,-,-\n", "line 2.*an integer"),
    "lists.csv": ("text,terms,labels\na b,\"['a', 'b']\",['pos']\n", "differ in length"),
    "cut_list.csv": ("text,aspects\na,[{'term': \n", "line 2.*brackets"),
    "empty.csv": ("", "no rows"),
    "broken.jsonl": ('{"text": "a"}\n{"text": \n', "line 2.*JSON"),
    "number.jsonl": ('{"text": "a"}\n5\n', "line 2.*expected"),
    "deep.json": ("[" * 100_000, "nested past"),
    "deeper_than_allowed.jsonl": ('{"text": "a", "b": ' + "[" * 60 + "]" * 60 + "}", "nested past"),
    "long.txt": ("a" * 1_000_001, "line 1.*limit"),
    "studio.json": (json.dumps([DISAGREEING]), "row 1.*disagree"),
    "laughs.xml": (ENTITY_EXPANSION, "entity"),
    "deep.xml": ("<a>" * 100_000, "nested past"),
    "ampersand.xml": ("<sentences>\n<text>a & b</text>", "line 2.*&amp;"),
    "triplets.txt": ("a b####[([2], [0], 'POS')]", "line 1.*2 words"),
    "not_a_book.xlsx": ("text\na", "not a readable xlsx"),
    "not.parquet": ("text\na", "not a readable Parquet"),
    "old.xls": ("", "save it as"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files_name_the_file_and_the_cause(name, tmp_path):
    content, message = BAD_FILES[name]
    with pytest.raises(AbsaError, match=f"{name}.*{message}"):
        load_records(saved(tmp_path, name, content))


@needs_benchmarks
@pytest.mark.parametrize(
    ("name", "counts", "categories"),
    [
        ("Laptops_Test_Gold.xml.seg", (341, 169, 128, 0), 0),
        ("camera.test.txt", (405, 0, 173, 0), 0),
        ("ABSA15_Restaurants_Test.xml", (454, 45, 346, 0), 248),
        ("Restaurants_Test.csv", (728, 196, 196, 14), 0),
    ],
)
def test_real_files(name, counts, categories):
    records = load_records(Path(os.environ["ABSA_DATA_DIR"]) / "formats" / name)
    aspects = [aspect for record in records for aspect in record["aspects"]]
    actual = Counter(aspect["label"] for aspect in aspects)
    assert tuple(actual[name] for name in ("positive", "neutral", "negative", "conflict")) == counts
    assert sum(aspect["start"] is None for aspect in aspects) == categories


@needs_benchmarks
def test_real_triplets():
    records = load_records(Path(os.environ["ABSA_DATA_DIR"]) / "formats" / "dev_triplets.txt")
    assert (len(records), sum(len(record["aspects"]) for record in records)) == (310, 500)


def test_records_read_back_the_same_whatever_their_other_columns_are_called():
    rows = [row | {"label_text": row["aspect"], "polarity": 3, "sentiment": 4} for row in ROWS]
    records = load_records(rows, label_column="label")
    assert spans_of(records[0]) == EXPECTED[0][1] and load_records(records) == records


def test_xml_with_documents_instead_of_sentences():
    assert read_spans(EXPORTS / "germeval.xml") == [
        ("Die Sitze sind viel zu hart.", [("Sitze", 4, 9, "negative")]),
        ("Gerne wieder!", [("Allgemein#Haupt", None, None, "positive")]),
        ("Heute ist Montag.", []),
    ]


def test_brat_files_are_not_read_as_plain_text(tmp_path):
    saved(tmp_path, "r1.txt", TEXT)
    saved(tmp_path, "r1.ann", "T1\tAspect 6 11\tpizza\nA1\tPolarity T1 Positive\n")
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(AbsaError, match=r"r1\.ann holds brat"):
            load_records(path)
