"""Teaching topics: from `absa suggest --topics` through a corrected sheet to a trained model."""

import csv

import openpyxl
import pytest
import torch
from helpers import LABELS, read_json, sample, write_lines

import absa_hf
from absa_hf.core.errors import AbsaError
from absa_hf.core.records import Aspect, Prediction, Record
from absa_hf.data.corpus import load_corpora
from absa_hf.data.label_conflicts import find_label_conflicts
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source
from absa_hf.labelling.sheet import iter_sheet_rows
from absa_hf.labelling.tool_exports import Suggestions, create_editable_records
from absa_hf.labelling.topic_suggestions import merge_topic_aspects

TOPICS = ["Food: dishes, taste", "price", "=parking"]


def create_suggestions():
    def predict(term, start, label, topic):
        span, prediction = (start, start + len(term)), Prediction(label, {})
        return Aspect(term, span, prediction=prediction, extras={"topic": topic})

    aspects = [
        predict("soup", 5, "positive", "Food"),
        predict("bread", 14, "positive", "Food"),
        predict("view", 24, "positive", "other"),
    ]
    records = [Record("Good soup and bread, no view, too dear.", aspects), Record("We came.", [])]
    return Suggestions(list(map(merge_topic_aspects, records)), LABELS, topics=TOPICS)


@pytest.fixture
def rows():
    """Return unchecked rows: food, blank; blank."""
    header, *cells = iter_sheet_rows(create_suggestions())
    return [dict(zip(header, row, strict=True)) for row in cells]


def read_records(path):
    return load_corpora([open_source(path, ReadOptions())], ReadOptions())[0][0].records


def read_sheet(rows, directory, without=()):
    with (directory / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        names = [name for name in rows[0] if name not in without]
        writer = csv.DictWriter(file, names, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return read_records(directory / "sheet.csv")


def list_labels(records):
    return [[(*aspect.topics, aspect.gold) for aspect in record.aspects] for record in records]


def test_checked_texts_keep_the_whole_topic_list(rows, tmp_path):
    assert (rows[0]["topic"], rows[0]["evidence"]) == ("Food", "soup; bread")
    rows[0]["checked"] = rows[2]["checked"] = "yes"
    rows[1] |= {"topic": "PRICE ", "label": "negative"}
    records = read_sheet(rows[::-1], tmp_path)
    assert list_labels(records) == [[], [(TOPICS[0], "positive"), ("price", "negative")]]
    assert {record.topics for record in records} == {tuple(TOPICS)}
    assert find_label_conflicts(records) == []


def test_an_unchecked_topic_never_becomes_gold(rows, tmp_path):
    rows[1] |= {"topic": "price", "label": "negative", "checked": "yes"}
    for without in (["evidence"], ["checked"], ["checked", "model_said", "text_id"]):
        with pytest.raises(AbsaError, match="has no labelled tasks"):
            read_sheet(rows, tmp_path, without)
    rows[0]["label"] = "(remove)"
    assert list_labels(read_sheet(rows, tmp_path)) == [[("price", "negative")]]


@pytest.mark.parametrize(
    ("cells", "without", "message"),
    [
        ({"topic": "prise", "label": "negative"}, (), "line .*'prise' is not in .*mean 'price'"),
        ({"topic": "price"}, (), "topic 'price' has no label"),
        ({"label": "negative"}, (), "label 'negative' has no topic"),
        ({}, ["all_topics"], "lost its column 'all_topics'"),
        ({}, ["topic"], "lost its column 'topic'"),
    ],
)
def test_a_mistake_in_the_sheet_is_named(rows, tmp_path, cells, without, message):
    with pytest.raises(AbsaError, match=message):
        read_sheet([rows[0] | {"checked": "yes"}, rows[1] | cells], tmp_path, without)


def test_records_are_checked_as_a_whole(tmp_path):
    records = create_editable_records(create_suggestions())
    records[0]["aspects"][0]["topic"] = "price"
    with pytest.raises(AbsaError, match="has no labelled tasks"):
        read_records(write_lines(tmp_path / "a.jsonl", records))
    records[0]["checked"] = True
    [record] = read_records(write_lines(tmp_path / "a.jsonl", records))
    assert (list_labels([record]), record.topics) == ([[("price", "positive")]], tuple(TOPICS))


def test_a_corrected_sheet_trains_only_the_heads(absa, topic_model, encoder, tmp_path):
    texts = write_lines(tmp_path / "a.jsonl", [{"text": r["text"]} for r in sample()[-12:]])
    sheet, output = tmp_path / "labels.xlsx", tmp_path / "model"
    flags = "--model", topic_model, "--count", 8, "--topics", *TOPICS
    assert "8 texts" in absa("suggest", texts, *flags, "--output", sheet).out
    workbook = openpyxl.load_workbook(sheet)
    assert all(cell.data_type != "f" for tab in workbook for row in tab.rows for cell in row)
    for text_id, _, topic, label, checked, *_ in workbook.active.iter_rows(min_row=2):
        label.value = "(remove)" if topic.value else LABELS[text_id.value % 3]
        topic.value, checked.value = "price", "yes"
    workbook.save(sheet)

    recipe = {"train_file": sheet, "use_cpu": True, "bf16": False, "save_strategy": "no"}
    absa_hf.train(recipe, model_name_or_path=topic_model, output_dir=output)
    before, after = absa_hf.load(topic_model), absa_hf.load(output)
    assert after.model.config.annotation_schema.topics == tuple(sorted(TOPICS, key=str.lower))
    assert read_json(output / "recipe.json")["freeze_encoder"] is True
    assert after.processor.tasks == before.processor.tasks
    old, new = before.model.state_dict(), after.model.state_dict()
    changed = {key.split(".")[0] for key in old if not torch.allclose(old[key], new[key], 1e-3)}
    assert changed == {"head", "topic_head"}
    with pytest.raises(AbsaError, match="has only topics"):
        absa_hf.audit(sheet, topic_model)
    with pytest.raises(AbsaError, match="labels only topics, and the model has topic_head=False"):
        absa_hf.train(recipe, model_name_or_path=encoder, output_dir=tmp_path / "other")
