import numpy as np
from helpers import make_trainer, quads, read_json, sample, typed
from rank_bm25 import BM25Okapi
from transformers import AutoProcessor

from absa_hf import load_records
from absa_hf.core.segmentation import normalize_words
from absa_hf.core.tokenization import TextEncoder
from absa_hf.data.holdout import split_holdout
from absa_hf.training.bm25_index import build_retriever


def test_scores_equal_rank_bm25s():
    texts = [record["text"] for record in sample()]
    retriever = build_retriever(texts)
    reference = BM25Okapi([normalize_words(text) for text in texts], epsilon=0)
    for query in [*texts[:40], "but but the pizza", "unheard", ""]:
        expected = reference.get_scores(normalize_words(query))
        np.testing.assert_allclose(retriever.compute_scores(query), expected, rtol=1e-5)


def test_a_text_never_retrieves_itself_or_a_copy():
    others = ["Cold soup.", "Warm bread.", "Stale cake.", "Weak tea."]
    retriever = build_retriever(["Great pizza!", "great  PIZZA", "Pizza again.", *others])
    assert retriever.find_nearest("GREAT, pizza") == "Pizza again."
    assert retriever.find_nearest("Cold soup") is None
    assert retriever.find_nearest("Nothing alike") is None


def test_a_run_retrieves_from_its_training_split_alone(full_model):
    train, validation = split_holdout(typed(quads()), 0.1)
    texts = {record.text for record in train}
    assert set(read_json(full_model / "retrieval.json")["texts"]) == texts
    processor = AutoProcessor.from_pretrained(full_model)
    for record in train + validation + typed(load_records("sample", "test")):
        assert processor.retrieve(record.text) in (texts - {record.text}) | {None}


def test_a_training_set_is_never_tokenized_whole(encoder, tmp_path, monkeypatch):
    sizes, tokenize = [], TextEncoder.tokenize

    def count_texts(self, texts, add_prefix_space=False):
        sizes.append(len(texts))
        return tokenize(self, texts, add_prefix_space)

    monkeypatch.setattr(TextEncoder, "tokenize", count_texts)
    pizza = {"term": "pizza", "label": "positive"}
    records = [{"text": f"Great pizza at {n // 2}, {n}.", "aspects": [pizza]} for n in range(1200)]
    make_trainer(encoder, tmp_path, records, {"retrieval": True}).prepare()
    assert sum(sizes) >= 2 * len(records) and max(sizes) <= 1000
