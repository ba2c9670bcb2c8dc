import pytest
from helpers import saved, write_lines

import absa_hf
from absa_hf.core.errors import AbsaError
from absa_hf.data.corpus import read_corpus
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source

TEXT = "Great pizza, rude staff."


def read_topic_labels(path, **keys):
    options = ReadOptions(**keys)
    records = read_corpus(open_source(path, options), options).records
    return [(record.topics, [aspect.topics for aspect in record.aspects]) for record in records]


def create_record(first=None, second=None, **columns):
    aspects = [
        {"term": "pizza", "label": "positive", **(first or {})},
        {"term": "staff", "label": "negative", **(second or {})},
    ]
    return {"text": TEXT, "aspects": aspects, **columns}


@pytest.mark.parametrize(
    ("second", "column", "expected"),
    [
        ("service", None, [[("food",), ("service",)], [("drinks",)]]),
        ("food", None, [[(), ()], [()]]),
        ("food", "topic", [[("food",), ("food",)], [("drinks",)]]),
        ("service", "none", [[(), ()], [()]]),
    ],
)
def test_a_topic_column_is_read_if_it_varies_within_a_text(tmp_path, second, column, expected):
    rows = f'"{TEXT}",pizza,positive,food\n"{TEXT}",staff,negative,{second}\n'
    content = f"text,aspect,label,topic\n{rows}Cold tea.,tea,negative,drinks\n"
    labels = read_topic_labels(saved(tmp_path, "a.csv", content), topic_column=column)
    assert [topics for _, topics in labels] == expected


def test_a_topic_that_is_constant_per_review_is_not_a_label(tmp_path):
    rows = [create_record({"topic": f"shop {n}"}, {"topic": f"shop {n}"}) for n in range(10)]
    assert read_topic_labels(write_lines(tmp_path / "a.jsonl", rows)) == [((), [(), ()])] * 10


def test_a_list_of_tags_is_not_a_topic_list(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [create_record({"topic": "food"}, topics=["travel"])])
    assert read_topic_labels(path) == [((), [("food",), ()])]
    assert absa_hf.load_records(path)[0]["topics"] == ["travel"]


def test_a_list_that_names_an_aspects_topic_is_kept(tmp_path):
    topics = ("food: dishes", "price")
    path = write_lines(tmp_path / "a.jsonl", [create_record({"topic": "Food"}, topics=topics)])
    assert read_topic_labels(path) == [(topics, [("Food",), ()])]
    path = write_lines(tmp_path / "b.jsonl", [create_record({"category": "food"}, topics=topics)])
    assert read_topic_labels(path) == [(topics, [(), ()])]
    with pytest.raises(AbsaError, match="topic_column='theme' is not a column"):
        read_topic_labels(path, topic_column="theme")


@pytest.mark.parametrize(("name", "column"), [("topic", None), ("theme", "theme")])
def test_a_term_with_two_topics_is_one_record(tmp_path, name, column):
    rows = "".join(f'"{TEXT}",pizza,positive,{topic}\n' for topic in ("food", "quality"))
    path = saved(tmp_path, "a.csv", f"text,aspect,label,{name}\n{rows}")
    assert read_topic_labels(path, topic_column=column) == [((), [("food",), ("quality",)])]


@pytest.mark.parametrize("column", [None, "topic"])
def test_the_log_names_the_columns_of_a_topic_sheet(tmp_path, monkeypatch, column):
    content = f'text,topic,label,checked,all_topics\n"{TEXT}",food,positive,yes,food\n'
    path = saved(tmp_path, "a.csv", content)
    messages = []
    monkeypatch.setattr("logging.Logger.info", lambda _, text, *args: messages.append(text % args))
    assert read_topic_labels(path, topic_column=column) == [(("food",), [("food",)])]
    assert messages == [
        f"{path}: text from 'text', topics from 'topic', labels from 'label'.",
        f"{path}: topics from 'topic'.",
    ]
