"""Topic F1, topic-sentiment F1 and complaint recall, and accuracy on queried topics."""

import json

import pytest
from helpers import FIXTURES, LABELS, quads, topic_sample, typed, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, recall_score

import absa_hf
from absa_hf.core.annotation_schema import AnnotationSchema
from absa_hf.core.backend import TorchBackend
from absa_hf.core.configuration_absa import AbsaConfig
from absa_hf.data.review.review_status import POLARITY_ONLY
from absa_hf.evaluation.intervals import compute_f1
from absa_hf.evaluation.topic_matching import TopicScorer
from absa_hf.utils.metric_names import TOPIC_METRICS

NAMES = ["delivery", "price", "staff"]


def create_row(*mentions, key="topic", **columns):
    aspects = [{"term": None, key: topic, "label": label} for topic, label in mentions]
    return {"text": "Some text.", "aspects": aspects, **columns}


def create_scorer(records, labels=LABELS):
    return TopicScorer(records, AbsaConfig(id2label=dict(enumerate(labels))))


def compute_metrics(gold, predicted):
    counts = create_scorer(typed(gold)).count_matches(typed(predicted))
    return {name: compute_f1(value) for name, value in counts.items()}


def compute_reference(gold, predicted, topic_lists):
    """Score one cell per text and listed topic with scikit-learn."""

    def get_label(row, name):
        labels = [a["label"] for a in row["aspects"] if a.get("topic", a.get("category")) == name]
        if not labels or "conflict" in labels:
            return "conflict" if labels else "absent"
        if labels.count("positive") > labels.count("negative"):
            return "positive"
        return "negative" if "negative" in labels else "neutral"

    rows = zip(gold, predicted, topic_lists, strict=True)
    cells = [(get_label(g, name), get_label(p, name)) for g, p, names in rows for name in names]
    is_mentioned = [[label != "absent" for label in column] for column in zip(*cells, strict=True)]
    columns = list(zip(*(cell for cell in cells if cell[0] != "conflict"), strict=True))
    return {
        "topic_f1": f1_score(*is_mentioned),
        "topic_sentiment_f1": f1_score(*columns, labels=LABELS, average="micro"),
        "complaint_recall": recall_score(*columns, labels=["negative"], average="micro"),
    }


def test_metrics_by_hand():
    gold = [
        create_row(("price", "positive"), ("price", "negative"), ("staff", "conflict")),
        create_row(("delivery", "negative"), ("price", "neutral"), ("price", "positive")),
        create_row(),
    ]
    predicted = [
        create_row(("price", "negative"), ("staff", "positive"), ("other", "negative")),
        create_row(("price", "neutral")),
        create_row(("staff", "negative")),
    ]
    assert compute_metrics(gold, predicted) == pytest.approx(
        {"topic_f1": 6 / (4 + 4), "topic_sentiment_f1": 2 / (3 + 3), "complaint_recall": 1 / 2}
    )


def create_mentions(labels):
    mention = st.tuples(st.sampled_from([*NAMES, "other"]), st.sampled_from(labels))
    return st.lists(mention, max_size=6)


@settings(max_examples=20)
@given(st.lists(st.tuples(create_mentions([*LABELS, "conflict"]), create_mentions(LABELS))))
@pytest.mark.filterwarnings("error")
def test_metrics_match_scikit_learn(pairs):
    pairs = [([("price", "negative")], []), *pairs]
    gold = [create_row(*mentions, topics=NAMES) for mentions, _ in pairs]
    predicted = [create_row(*mentions) for _, mentions in pairs]
    expected = compute_reference(gold, predicted, [NAMES] * len(pairs))
    assert compute_metrics(gold, predicted) == pytest.approx(expected)


def test_each_record_has_its_own_list_or_that_of_its_source():
    rows = [
        create_row(("FOOD#QUALITY", "positive"), key="category"),
        create_row(("wait: time", "negative"), key="category"),
        create_row(("price", "negative"), key="category", topics=["Price: cost", "other"]),
        {"text": "Nice tea.", "aspects": [{"term": "tea", "label": "positive"}]},
        create_row(),
        create_row(),
    ]
    *_, from_mixture, partly_reviewed = records = typed(rows)
    from_mixture.source_annotation = AnnotationSchema(topics=("battery",)).to_dict()
    partly_reviewed.source_annotation = POLARITY_ONLY
    scorer, shared = create_scorer(records), ["FOOD#QUALITY", "wait: time"]
    lists = [[topic.name for topic in scorer.get_topics(record)] for record in records]
    assert lists == [shared, shared, ["Price"], [], ["battery"], []]
    counts = scorer.count_matches(typed([create_row(("Price", "negative"))] * 6))["topic_f1"]
    assert [count[1:3] for count in counts] == [(0, 1), (0, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize(
    ("mentions", "labels", "metric_count"),
    [
        ([("price", "very negative")], ["very negative", "positive"], 3),
        ([("price", "positive")], LABELS, 2),
        ([("price", "bug")], ["bug", "request"], 1),
        ([("other", "negative")], LABELS, 0),
        ([(f"name {index}", "negative") for index in range(201)], LABELS, 0),
    ],
)
def test_a_metric_needs_gold_items(mentions, labels, metric_count):
    scorer = create_scorer(typed([create_row(*mentions)]), labels)
    assert scorer.list_metrics() == list(TOPIC_METRICS[:metric_count])


@pytest.fixture(scope="module")
def pipeline(topic_model):
    return absa_hf.load(topic_model)


@pytest.fixture
def category_rows():
    """Unseen texts with category labels alone, one of which is `conflict`."""
    rows = [
        {
            "text": row["text"],
            "aspects": [{key: a[key] for key in ("category", "label")} for a in row["aspects"]],
        }
        for row in quads()[48:88]
    ]
    rows[0]["aspects"][0]["label"] = "conflict"
    return rows


def test_evaluate_takes_categories_as_topics(absa, topic_model, pipeline, category_rows, tmp_path):
    data = write_lines(tmp_path / "data.jsonl", category_rows)
    result = absa("evaluate", topic_model, data, "--json", "--baseline", topic_model)
    metrics = json.loads(result.out)
    names = sorted({aspect["category"] for row in category_rows for aspect in row["aspects"]})
    predicted = pipeline([row["text"] for row in category_rows], topics=names)
    expected = compute_reference(category_rows, predicted, [names] * len(predicted))
    for name, value in expected.items():
        lower, upper = metrics["intervals"][name]
        assert lower <= metrics[name] == pytest.approx(value) and value < upper
        assert metrics["baseline"]["lead"][name]["difference"] == 0
    assert metrics["topic_f1"] > 0 and metrics["notes"]["aspects dropped as 'conflict'"] == 1
    renamed = absa_hf.evaluate(topic_model, data, label_map={"conflict": "neutral"})
    assert renamed["count"] == metrics["count"] + 1


def test_accuracy_on_queried_topics_is_that_of_predict(topic_model, pipeline, category_rows):
    rows = category_rows[1:]
    aspects = [aspect for row in pipeline(rows) for aspect in row["aspects"]]
    assert "not mentioned" in {aspect["label"] for aspect in aspects}
    expected = sum(aspect["label"] == aspect["gold_label"] for aspect in aspects) / len(aspects)
    assert absa_hf.evaluate(topic_model, rows)["accuracy"] == pytest.approx(expected)


def test_own_lists_are_scored_in_the_same_pass(topic_model, pipeline, monkeypatch):
    rows = topic_sample(72)[48:]
    lists = [[["food", "price"], ["service", "quality"]][index % 2] for index in range(len(rows))]
    predicted = [pipeline(r["text"], topics=names) for r, names in zip(rows, lists, strict=True)]
    terms_only = [row | {"aspects": [a | {"topic": None} for a in row["aspects"]]} for row in rows]
    without_topics = absa_hf.evaluate(topic_model, terms_only)

    forward, row_counts = TorchBackend.forward, []

    def count_rows(self, batch):
        row_counts.append(len(batch["input_ids"]))
        return forward(self, batch)

    monkeypatch.setattr(TorchBackend, "forward", count_rows)
    listed = [row | {"topics": names} for row, names in zip(rows, lists, strict=True)]
    metrics = absa_hf.evaluate(topic_model, listed)
    assert sum(row_counts) == len(rows) + 4
    expected = compute_reference(rows, predicted, lists)
    assert {name: metrics[name] for name in TOPIC_METRICS} == pytest.approx(expected)
    assert "topic_f1" not in without_topics
    for name in ("accuracy", "end_to_end_f1", "triplet_f1"):
        assert metrics[name] == without_topics[name]


def test_a_model_without_the_head_has_no_topic_metrics(topic_model):
    metrics = absa_hf.evaluate(topic_model, quads()[48:60], baseline=FIXTURES / "format-2" / "span")
    assert "topic_f1" in metrics and metrics["baseline"].keys().isdisjoint(TOPIC_METRICS)


def test_a_topic_metric_selects_the_checkpoint(quick, tmp_path):
    recipe = quick | {"dataset_name": None, "metric_for_best_model": "topic_sentiment_f1"}
    recipe["train_file"] = write_lines(tmp_path / "train.jsonl", topic_sample(16))
    recipe["validation_file"] = write_lines(tmp_path / "validation.jsonl", topic_sample(24)[16:])
    metrics = absa_hf.train(recipe, topic_head=True, output_dir=tmp_path / "model")
    assert set(TOPIC_METRICS) <= metrics["validation"]["intervals"].keys()
    with pytest.raises(absa_hf.AbsaError, match="metric_for_best_model='topic_sentiment_f1' needs"):
        absa_hf.train(recipe, topic_head=False, output_dir=tmp_path / "headless")
