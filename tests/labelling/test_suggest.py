"""Selecting texts, writing them for labelling, and reading the files back."""

import json
import math
import random
from xml.etree import ElementTree

import pandas
import pytest
from helpers import LABELS, read_json, read_lines, sample, spans_of, typed, write_lines

import absa_hf
from absa_hf.labelling.selection import rank_by_uncertainty
from absa_hf.labelling.tool_exports import create_doccano_task


@pytest.fixture
def texts(tmp_path):
    # The tiny model has memorized its texts, and may extract nothing from a modified text.
    reviews = ["😀 " * (n % 2) + row["text"] for n, row in enumerate(sample(30))]
    rows = [
        {"review": review, "label": 5, "email": f"{n}@example.com"}
        for n, review in enumerate(reviews)
    ]
    return write_lines(tmp_path / "texts.jsonl", [*rows, *rows[:5], {"review": " "}])


@pytest.mark.parametrize("seed", range(5))
def test_lazy_ranking_equals_greedy_ranking(seed):
    rng = random.Random(seed)
    scores = [{w: rng.random() for w in rng.sample("abcdefgh", n % 5 + 1)} for n in range(30)]
    order = []

    def compute_score(index):
        counts = {w: sum(w in scores[n] for n in order) for w in scores[index]}
        return sum(d / 2 ** counts[w] for w, d in scores[index].items()) / math.sqrt(len(counts))

    while remaining := set(range(30)) - set(order):
        order.append(max(remaining, key=compute_score))
    assert list(rank_by_uncertainty(scores)) == order


def test_rounds_never_repeat_a_text_or_replace_a_file(absa, span_model, texts, tmp_path):
    command = "suggest", texts, "--model", span_model, "--count", 20
    absa(*command, "--output", first := tmp_path / "1.xlsx")
    before = first.read_bytes()
    assert "someone's work" in absa(*command, "--output", first, status=2).error
    assert first.read_bytes() == before
    second = read_lines(absa(*command, "--labelled", first).out)
    selected = {row["text"] for row in absa_hf.load_records(first) + second}
    assert 0 < len(second) <= 10 and len(selected) == 20 + len(second)
    assert not any("opinions" in aspect for row in second for aspect in row["aspects"])
    assert "put yes" in absa("evaluate", span_model, first, status=2).error


def test_rounds_can_be_pasted_into_one_sheet(absa, span_model, texts, tmp_path):
    command = "suggest", texts, "--model", span_model, "--count", 3, "--output"
    first, second = tmp_path / "1.csv", tmp_path / "2.csv"
    absa(*command, first)
    assert "1.csv" not in absa(*command, second, "--labelled", first).err
    both = pandas.concat(map(pandas.read_csv, (first, second))).assign(checked="yes")
    assert [row["text_id"] for row in absa_hf.load_records(both)] == list("123456")


def test_texts_that_have_labels_are_skipped(span_model):
    rows = [*sample(8), *({"text": row["text"]} for row in sample(10))]
    selected = absa_hf.suggest(rows, 5, span_model)
    assert {row["text"] for row in selected} == {row["text"] for row in sample(10)[8:]}


def test_training_texts_of_the_model_are_skipped(span_model):
    new_text = "The kettle was loud, but the staff were friendly."
    assert [r["text"] for r in absa_hf.suggest([*sample(8), new_text], 5, span_model)] == [new_text]


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl", "doccano.jsonl"])
def test_user_columns_are_written_only_on_request(name, span_model, texts, tmp_path):
    format_name = "doccano" if "doccano" in name else None
    [record] = absa_hf.suggest(texts, 1, span_model, output=tmp_path / name, format=format_name)
    content = (tmp_path / name).read_text("utf-8")
    assert "example.com" not in content and str(tmp_path) not in content
    assert record["source_row"] in content
    rows = read_lines((tmp_path / "texts.jsonl").read_text("utf-8"))
    line_number = int(record["source_row"].removeprefix("texts.jsonl, line "))
    assert rows[line_number - 1]["review"] == record["text"]


def test_keep_columns_copies_the_named_columns(span_model, texts):
    [record] = absa_hf.suggest(texts, 1, span_model, keep_columns="label")
    assert record["input_label"] == 5 and "email" not in record
    with pytest.raises(absa_hf.AbsaError, match="did you mean 'email'"):
        absa_hf.suggest(texts, 1, span_model, keep_columns="e-mail")


def test_an_input_column_named_checked_does_not_approve_predictions(absa, span_model, tmp_path):
    rows = [{"text": "Hot tea.", "aspects": ["tea"], "checked": "yes"}]
    output = absa("predict", span_model, write_lines(tmp_path / "a.jsonl", rows)).out
    with pytest.raises(absa_hf.AbsaError, match="no gold labels"):
        absa_hf.to_dataset(read_lines(output))


def test_records_count_once_they_are_checked(span_model, texts):
    records = absa_hf.suggest(texts, 30, span_model, include="opinions")
    with_aspects = next(record for record in records if record["aspects"])
    with_aspects["checked"] = True
    [gold] = absa_hf.to_dataset(records)
    assert spans_of(gold) == spans_of(with_aspects)


def test_label_studio_tasks_count_once_they_are_submitted(span_model, texts, tmp_path):
    records = absa_hf.suggest(texts, 30, span_model, output=tmp_path / "t.json")
    tasks = read_json(tmp_path / "t.json")
    config = ElementTree.parse(tmp_path / "t.config.xml")
    assert [label.get("value") for label in config.iter("Label")] == LABELS
    with pytest.raises(absa_hf.AbsaError, match="no labelled tasks"):
        absa_hf.to_dataset(tmp_path / "t.json")
    for task in tasks[1:]:
        task["annotations"] = [{"result": task["predictions"][0]["result"]}]
    (tmp_path / "t.json").write_text(json.dumps(tasks))
    assert list(map(spans_of, absa_hf.load_records(tmp_path / "t.json"))) == list(
        map(spans_of, records[1:])
    )


def test_a_doccano_task_counts_an_emoji_as_two_and_a_line_break_as_one():
    [record] = typed(
        [{"text": "😀\r\nGood tea", "aspects": [{"term": "tea", "label": "positive"}]}]
    )
    task = create_doccano_task(record)
    assert (task["text"], task["label"]) == ("😀\nGood tea", [[8, 11, "positive"]])
    assert "aspects" not in absa_hf.load_records([task])[0]


def test_doccano_tasks_count_once_they_are_changed(span_model, texts, tmp_path):
    records = absa_hf.suggest(texts, 30, span_model, output=tmp_path / "d.jsonl", format="doccano")
    tasks = [task | {"Comments": []} for task in read_lines((tmp_path / "d.jsonl").read_text())]
    trusted = absa_hf.load_records(tasks, trust_predictions=True)
    assert list(map(spans_of, trusted)) == list(map(spans_of, records))
    changed = next(task for task in tasks if task["label"])
    changed["label"].pop()
    assert [row["text"] for row in absa_hf.load_records(tasks)] == [changed["text"]]


def test_a_model_without_extraction_is_rejected(absa, plain_model, texts):
    assert "cannot find aspects" in absa("suggest", texts, "--model", plain_model, status=2).error


@pytest.mark.parametrize("column", ["category", "opinions", "checked"])
def test_an_edit_in_any_column_makes_only_its_row_gold(column, absa, span_model, tmp_path):
    rows = [{"text": f"Hot tea, old cake {n}", "aspects": ["tea"]} for n in range(2)]
    path = tmp_path / "p.csv"
    absa("predict", span_model, write_lines(tmp_path / "a.jsonl", rows), "--output", path)
    frame = pandas.read_csv(path, dtype=str, keep_default_na=False)
    with pytest.raises(absa_hf.AbsaError, match="no gold labels"):
        absa_hf.to_dataset(frame.drop(columns="opinions"))
    # The tiny model may guess any word for the opinion.
    opinion = "old" if frame.opinions[0] == "cake" else "cake"
    frame.loc[0, column] = {"category": "other", "opinions": opinion, "checked": "x"}[column]
    assert len(absa_hf.to_dataset(frame)) == 1
