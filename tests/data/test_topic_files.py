"""Reading a topic list from the value of a flag or a parameter."""

import pytest

from absa_hf.core.errors import AbsaError
from absa_hf.core.topic_list import Topic, parse_topics
from absa_hf.data.topic_files import read_topics, read_topics_file

EXPECTED = parse_topics(["Food: pizza, pasta", "price"])
FILES = {
    "list.txt": "Topics\nFood: pizza, pasta\n\nprice\n",
    "table.csv": "term;topic\nfood;Food\npizza;Food\n(implicit) pasta;food\n;price\nwall;other\n",
}


@pytest.mark.parametrize("argument", ["a b, c", ["a b,c"], ["a b,", "c"], iter(["a b", "c"])])
def test_names(argument):
    assert read_topics(argument) == [Topic("a b", "a b"), Topic("c", "c")]


def test_examples():
    assert read_topics({"Food": ["pizza", "pasta"], "price": None}) == EXPECTED
    assert read_topics("Food: pizza, pasta") == EXPECTED[:1]
    assert read_topics(EXPECTED) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_files(tmp_path, name, encoding):
    path = tmp_path / name
    path.write_text(FILES[name], encoding, newline="\r\n")
    assert read_topics(path) == read_topics([str(path)]) == EXPECTED
    assert read_topics_file(path).topics["pizza"] == "Food"


def test_a_generated_table_has_no_examples(tmp_path):
    path = tmp_path / "topics.csv"
    path.write_text("term,topic,mentions\napp,crashes,7\nfee,price,2\nbug,crashes,\n")
    assert read_topics(path) == parse_topics(["crashes", "price"])
    assert read_topics_file(path).topics["app"] == "crashes"


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("mistyped.csv", "mistyped.csv does not exist"),
        (["price", "topics.txt"], "names or one file"),
        (",", "topics is empty"),
        ([3], "got"),
        ([": late parcels"], "has no name"),
        ("price, delivery: late, lost", "description or more names"),
        (3, "must be a list"),
    ],
)
def test_invalid_values(argument, message):
    with pytest.raises(AbsaError, match=message):
        read_topics(argument)
