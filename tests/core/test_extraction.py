import functools
import json
from dataclasses import replace

import pytest
import torch
from helpers import INPUTS, make_trainer, spans_of, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer, pipeline

import absa_hf
from absa_hf.core.context_selection import Context
from absa_hf.core.decoding import decode_terms
from absa_hf.core.extraction_tasks import BEGINS, TERMS
from absa_hf.core.processing_absa import AbsaProcessor
from absa_hf.core.task import NO_LABEL

FAMILIES = ["bert", "roberta", "xlm-roberta"]


@pytest.fixture(scope="module")
def processors(encoders):
    def create_processor(name, layout):
        tokenizer = AutoTokenizer.from_pretrained(encoders(name))
        return AbsaProcessor(tokenizer, layout, max_length=32, context=vars(Context(20, 40)))

    return functools.cache(create_processor)


@pytest.mark.parametrize("layout", ["span", "inline"])
@pytest.mark.parametrize("architecture", FAMILIES)
@settings(max_examples=30)
@given(text=st.lists(st.text(max_size=9) | st.sampled_from(["Pizza. ", "好。"]), max_size=40))
def test_each_word_is_tagged_once_within_the_length_limit(architecture, layout, processors, text):
    text, processor = "".join(text), processors(architecture, layout)
    [windows], tagged, seen = processor.strategy.create_windows(processor, [text]), [], set()
    for window in windows:
        tags = TERMS.create_tags(window, set()).get("tags", [])
        tagged += [span for span, (first, _) in window.words if tags[first] != NO_LABEL]
        seen |= {span for span, _ in window.words}
        length = len(window.row["input_ids"])
        assert all(0 < first < last < length <= 32 for _, (first, last) in window.words)
    assert tagged == sorted(seen)
    for start in range(len(text)):
        [owner] = [window for window in windows if window.is_owner((start, start + 1))]
        first, last = owner.get_positions((start, start + 1))
        assert 0 < first < last <= len(owner.row["input_ids"])


@pytest.mark.parametrize("layout", ["span", "inline"])
@pytest.mark.parametrize("architecture", ["bert", "roberta"])
def test_spans_round_trip_through_tags(architecture, layout, processors):
    text = "We walked on " * 40 + "to 😀 the old stall. Pizza pasta!\n屏幕很清楚但是电池不耐用"
    terms = ["old stall", "Pizza", "pasta", "屏幕"]
    spans = [(text.index(term), text.index(term) + len(term)) for term in terms]
    processor, decoded = processors(architecture, layout), []
    for window in processor.strategy.create_windows(processor, [text])[0]:
        unbounded = replace(window, owned_span=(0, len(text)))
        logits = (
            20
            * torch.eye(3)[
                torch.tensor([TERMS.create_tags(unbounded, set(spans))["tags"]]).clamp(min=0)
            ]
        )
        decoded += decode_terms([window], logits)[0]
    assert decoded == spans


@pytest.mark.parametrize("layout", ["span", "inline"])
def test_empty_texts_and_dropped_spans_train_the_extractor(layout, encoder, tmp_path):
    rows = [
        {"text": "the pizza", "aspects": [{"term": "pizza", "label": "positive"}]},
        {"text": "the staff", "aspects": [{"term": "staff", "label": "conflict"}]},
        {"text": "we went", "aspects": []},
    ]
    records = absa_hf.load_records(rows, drop_labels=["conflict"])
    trainer = make_trainer(encoder, tmp_path, records, {"extract_aspects": True, "layout": layout})
    trainer.prepare()
    tags = [[tag for tag in row if tag != NO_LABEL] for row in trainer.train_dataset["tags"] if row]
    assert tags == [[0, BEGINS], [0, BEGINS], [0, 0]]


@pytest.mark.parametrize("layout", ["span", "inline"])
def test_one_model_learns_to_extract_and_classify(layout, absa, quick, tmp_path):
    data, model = INPUTS / "clean.csv", tmp_path / "model"
    recipe = quick | {
        "dataset_name": None,
        "extract_aspects": True,
        "num_train_epochs": 60,
        "layout": layout,
    }
    absa_hf.train(recipe, train_file=data, output_dir=model, save_strategy="no", learning_rate=2e-2)
    records = absa_hf.load_records(data)
    texts = [record["text"] for record in records]
    find = pipeline("absa", model=str(model))
    assert list(map(spans_of, find(texts))) == list(map(spans_of, records))
    review = find(" ".join(texts * 30))
    assert [a["term"] for a in review["aspects"]] == ["crème brûlée", "waiter", "soup", "room"] * 30
    scores = json.loads(absa("evaluate", model, data, "--json").out)
    assert scores["extraction_f1"] == scores["end_to_end_f1"] == 1
    unannotated = write_lines(
        tmp_path / "unannotated.jsonl", [{"text": texts[1]}, {"text": texts[1], "aspects": []}]
    )
    lines = absa("predict", model, unannotated).out.splitlines()
    assert [len(json.loads(line)["aspects"]) for line in lines] == [1, 0]


def test_data_without_terms_gets_no_extraction_scores(absa, full_model, tmp_path):
    data = write_lines(tmp_path / "d.jsonl", [{"text": "Dear.", "aspects": {"price": "negative"}}])
    assert "extraction_f1" not in json.loads(absa("evaluate", full_model, data, "--json").out)
