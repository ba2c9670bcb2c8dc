"""The topic head: its loss, its topic lists, and the assignment of statements."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import predict, topic_sample, typed
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from absa_hf import AbsaError
from absa_hf.core.backend import TorchBackend
from absa_hf.core.modeling_absa import AbsaEnsemble
from absa_hf.core.predictor import Predictor
from absa_hf.core.records import Record
from absa_hf.core.task import NO_LABEL
from absa_hf.core.topic_assignment import _apply_competition
from absa_hf.core.topic_decoding import find_evidence_span
from absa_hf.core.topic_list import MAX_TOPICS, Topic, parse_topics
from absa_hf.core.topic_task import TOPICS, pool_presence, score_topics
from absa_hf.hub.loading import load_model

ROWS = topic_sample(48)
TEXTS = [row["text"] for row in ROWS]
NAMES = sorted({aspect["topic"] for row in ROWS for aspect in row["aspects"]})


@pytest.fixture(scope="module")
def predictor(topic_model):
    model, processor = load_model(topic_model)
    return Predictor(TorchBackend(model), processor)


def predict_topics(predictor, texts, names=NAMES, batch_size=None):
    records = predictor.with_options(batch_size, names).predict([Record(text) for text in texts])
    return [record.aspects for record in records]


def assert_same_aspects(actual, expected):
    for first, second in zip(actual, expected, strict=True):
        assert replace(first, prediction=None) == replace(second, prediction=None)
        assert first.prediction.scores == pytest.approx(second.prediction.scores, abs=1e-4)


def create_loss_inputs(seed):
    """Return random unit vectors and a padded batch of texts, names and unlabelled rows."""
    torch.manual_seed(seed)
    row_count, length, topic_count = 6, 9, 4
    lengths = torch.randint(3, length + 1, (row_count,))
    labels = torch.full((row_count, topic_count), NO_LABEL)
    spans = torch.tensor(TOPICS.fields["topic_spans"]).repeat(row_count, 4, 1)
    for row in range(4):
        labels[row, : row + 1] = torch.randint(2, (row + 1,))
        first = int(torch.randint(1, lengths[row] - 1, ()))
        items = [(first, first + 2, row), (first, first + 2, 0), (1, 2, NO_LABEL), (2, 3, 0)]
        for index, item in enumerate(list(dict.fromkeys(items))[: (seed + row) % 5]):
            spans[row, index] = torch.tensor(item)
    batch = {
        "attention_mask": (torch.arange(length) < lengths[:, None]).long(),
        "topic_presence": labels,
        "topic_ids": torch.randint(7, labels.shape),
        "topic_spans": spans,
        "name_id": torch.tensor([[NO_LABEL]] * 4 + [[5], [NO_LABEL]]),
        "name_vectors": functional.normalize(torch.randn(7, 5), dim=1),
    }
    return functional.normalize(torch.randn(row_count, length, 5), dim=2), batch


def compute_reference_loss(vectors, batch):
    def compute_cross_entropy(logit, is_positive):
        return math.log1p(math.exp(-logit if is_positive else logit))

    total = 0.0
    for row, row_vectors in enumerate(vectors):
        if (name_id := int(batch["name_id"][row])) != NO_LABEL:
            total += 10 * (1 - float(row_vectors[0] @ batch["name_vectors"][name_id]))
        topics_by_span = {}
        for first, last, topic in batch["topic_spans"][row].tolist():
            if last:
                topics_by_span.setdefault(range(first, last), set()).add(topic)
        for topic, label in enumerate(batch["topic_presence"][row].tolist()):
            if label == NO_LABEL:
                continue
            name = batch["name_vectors"][batch["topic_ids"][row, topic]]
            positions = range(1, int(batch["attention_mask"][row].sum()))
            scores = {i: 20 * float(row_vectors[i] @ name) - 6 for i in positions}
            denominator = sum(map(math.exp, scores.values()))
            attention = {i: math.exp(score) / denominator for i, score in scores.items()}
            total += compute_cross_entropy(sum(attention[i] * scores[i] for i in scores), label)
            for span, topics in topics_by_span.items():
                mean = sum(scores[i] for i in span) / len(span)
                total += 0.5 * compute_cross_entropy(mean, topic in topics)
            spans = [span for span, topics in topics_by_span.items() if topic in topics]
            if spans:
                total -= 0.5 * math.log(sum(attention[i] for i in set().union(*spans)))
    return total


@pytest.mark.parametrize("seed", range(5))
def test_the_loss_matches_a_plain_loop(seed):
    vectors, batch = create_loss_inputs(seed)
    loss = TOPICS.compute_loss(vectors.requires_grad_(), batch, None)
    assert loss.item() == pytest.approx(compute_reference_loss(vectors.detach(), batch), rel=1e-4)
    assert TOPICS.count_items(batch) == 5
    loss.backward()
    assert vectors.grad.isfinite().all()
    assert not vectors.grad[batch["attention_mask"] == 0].any() and not vectors.grad[5].any()


def test_presence_ignores_padding_and_the_first_token():
    vectors, batch = create_loss_inputs(0)
    names, mask = batch["name_vectors"], batch["attention_mask"]
    padded = pool_presence(score_topics(vectors, names, mask))
    for row, length in enumerate(mask.sum(1).tolist()):
        alone = vectors[row : row + 1, :length].clone()
        alone[:, 0] = names[0]
        scores = score_topics(alone, names, torch.ones(1, length))
        torch.testing.assert_close(pool_presence(scores)[0], padded[row])


@pytest.mark.parametrize("key", ["topic", "category"])
def test_a_record_is_trained_against_its_topic_list(topic_model, key):
    _, processor = load_model(topic_model)
    processor.topic_ids = {"food: meals": 0, "price": 1, "service": 2}
    aspects = [{"term": "pasta", "label": "positive", key: "Food"}]
    records = typed(
        [{"text": "Great pasta.", "aspects": aspects, "topics": ["price", "FOOD: meals"]}]
    )
    *_, (_, row) = processor.encode_training_rows(records)
    assert (row["topic_ids"], row["topic_presence"]) == ([1, 0], [0, 1])
    [(first, last, index)] = row["topic_spans"]
    assert (processor.tokenizer.decode(row["input_ids"][first:last]), index) == ("pasta", 1)


@pytest.mark.parametrize(
    "topics",
    [
        [" Wait  time: slow, late", "FOOD#QUALITY", "food quality", "Other", ""],
        {"Wait time": ["slow", "late"], "FOOD#QUALITY": None},
        iter([("Wait time", "slow, late"), "FOOD#QUALITY: "]),
    ],
)
def test_every_form_of_a_topic_list_is_parsed(topics):
    expected = [Topic("Wait time", "wait time: slow, late"), Topic("FOOD#QUALITY", "food quality")]
    assert parse_topics(topics) == expected == parse_topics(expected)


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ("price", "must be a list of names.*'price'"),
        (3, "must be a list of names"),
        ([], "topics is empty"),
        (["other", " "], "topics is empty"),
        ([None], "a topic must be a name"),
        ({"price": 3}, "a topic must be a name"),
        (["price: cost", "Price: fee"], "'Price' twice"),
        (["price: " + "cost " * 500], "'price' has more than"),
        ([f"name {index}" for index in range(MAX_TOPICS + 1)], f"more than {MAX_TOPICS} names"),
    ],
)
def test_an_invalid_topic_list_is_rejected(topics, message):
    with pytest.raises(AbsaError, match=message):
        parse_topics(topics)


def test_a_tiny_model_learns_its_topics(predictor):
    expected = {(i, a["topic"]) for i, row in enumerate(ROWS) for a in row["aspects"]}
    results = enumerate(predict_topics(predictor, TEXTS))
    actual = {(i, aspect.extras["topic"]) for i, aspects in results for aspect in aspects}
    assert 2 * len(expected & actual) / (len(expected) + len(actual)) > 0.7


def test_predictions_do_not_depend_on_the_batch(predictor):
    texts = [*TEXTS[:12], " ".join(TEXTS[:4])]
    together = predict_topics(predictor, texts, batch_size=len(texts))
    for text, aspects in zip(texts, together, strict=True):
        assert_same_aspects(*predict_topics(predictor, [text]), aspects)


@settings(max_examples=6)
@given(st.lists(st.sampled_from([*NAMES, "wifi: network"]), min_size=1, unique=True))
def test_a_topic_does_not_depend_on_the_order_of_the_list(predictor, names):
    [topic] = parse_topics(names[-1:])
    results = (predict_topics(predictor, TEXTS[:12], topics) for topics in (names, names[::-1]))
    assert_same_aspects(
        *([a for row in rows for a in row if a.topics == (topic.name,)] for rows in results)
    )


def test_a_better_name_lowers_the_scores_of_the_others():
    scores = np.array([[9.0, 1.0, -3.0], [8.0, 0.5, 4.0], [3.0, 1.0, 0.5]])
    expected = [[9.0, 1.0, -13.5], [6.5, -0.25, 4.0], [-6.0, 1.0, -4.75]]
    np.testing.assert_allclose(_apply_competition(scores), expected)
    np.testing.assert_array_equal(_apply_competition(scores[:1]), scores[:1])


_FRAGMENTS = [*TEXTS[:6], "price", "\n", " ", "<br>", "&amp;", "👌", "ﬁne", "\u200b", "服务", "..."]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(_FRAGMENTS), max_size=30).map("".join))
@pytest.mark.filterwarnings("error")
def test_evidence_is_a_span_of_one_line_of_the_text(predictor, text):
    [aspects] = predict_topics(predictor, [text])
    assert {aspect.extras["topic"] for aspect in aspects} <= {*NAMES, "other"}
    assert all(aspect.span or aspect.opinions for aspect in aspects if aspect.topics != ("other",))
    for opinion in (opinion for aspect in aspects for opinion in aspect.opinions or ()):
        assert opinion.term == text[slice(*opinion.span)]
        assert opinion.term.strip() and "\n" not in opinion.term


class KeywordBackend(TorchBackend):
    """Extracts nothing, and matches a topic at exactly the tokens of its name."""

    def forward(self, batch):
        outputs = dict(super().forward(batch))
        for name in ("tag_logits", "opinion_tag_logits"):
            outputs[name] = torch.tensor([20.0, 0, 0]).expand_as(outputs[name])
        outputs["link_logits"] = torch.full_like(outputs["link_logits"], -20)
        vectors = functional.one_hot(batch["input_ids"], self.config.encoder_config.vocab_size)
        vectors[:, 0] = vectors[:, 1]
        return outputs | {TOPICS.output: vectors.float()}


@pytest.fixture(scope="module")
def keyword_predictor(topic_model):
    model, processor = load_model(topic_model)
    return Predictor(KeywordBackend(model), processor)


@pytest.mark.parametrize("padding", ["the ", "It was there. "])
def test_a_long_text_reports_each_mention_once(keyword_predictor, padding):
    count = 200 // len(padding.split())
    texts = [f"{padding * index}price {padding * (count - index)}" for index in range(0, count, 6)]
    [windows] = keyword_predictor.strategy.create_windows(keyword_predictor.processor, texts[:1])
    assert len(windows) > 1
    results = predict_topics(keyword_predictor, texts, ["service", "price"])
    for text, aspects in zip(texts, results, strict=True):
        start = text.index("price")
        assert [(a.topics, a.opinion_spans) for a in aspects] == [
            (("price",), [(start, start + 5)])
        ]


def test_given_aspects_keep_their_number(keyword_predictor):
    rows = [{"text": "The price and the staff.", "aspects": ["price and", "staff", "Service"]}]
    [record] = keyword_predictor.with_options(topics=["service", "price"]).predict(typed(rows))
    assert [aspect.extras["topic"] for aspect in record.aspects] == ["price", "other", "service"]
    assert [aspect.label == "not mentioned" for aspect in record.aspects] == [False, False, True]


def test_a_saved_ensemble_of_copies_equals_its_member(topic_model, predictor, tmp_path):
    (first, processor), (second, _) = load_model(topic_model), load_model(topic_model)
    queries = [{"text": text, "aspects": ["comfort"]} for text in TEXTS[:8]]
    expected = predict(first, processor, queries)
    AbsaEnsemble.from_members(first, [second], 2).save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, processor = load_model(tmp_path)
    assert len(model.others) == 1 and predict(model, processor, queries) == expected
    ensemble = Predictor(TorchBackend(model), processor)
    assert predict_topics(ensemble, TEXTS[:8]) == predict_topics(predictor, TEXTS[:8])
    with torch.no_grad():
        model.others[0].topic_head.residual.bias += 5
    assert predict_topics(ensemble, TEXTS[:8]) != predict_topics(predictor, TEXTS[:8])


@pytest.mark.parametrize(
    ("text", "probable_words", "expected"),
    [
        ("I can't log in. Who cares", ["t", "log", "in", ".", "Who"], "can't log in"),
        ("It costs 4.99, sadly", ["costs", "4"], "costs 4.99"),
        ("Fine. Slow check-in!", [".", "Slow", "check"], "Slow check-in"),
        ("?!", ["?"], None),
    ],
)
def test_evidence_has_whole_words_of_one_clause(predictor, text, probable_words, expected):
    [[window]] = predictor.strategy.create_windows(predictor.processor, [text])
    scores = np.full(len(window.row["input_ids"]), -9.0)
    for span, positions in window.words:
        if text[slice(*span)] in probable_words:
            scores[slice(*positions)] = 3.0
    span = find_evidence_span(window, scores)
    assert (span and text[slice(*span)]) == expected
