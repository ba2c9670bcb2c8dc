import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, read_json, topic_sample

import absa_hf
from absa_hf.analysis.sections import SectionPredictor, merge_statements
from absa_hf.analysis.topics.statement_clustering import StatementClusterer
from absa_hf.analysis.topics.statement_vectors import VECTOR_SCALE, Statement, VectorPredictor
from absa_hf.core.backend import TorchBackend
from absa_hf.core.records import Aspect, Opinion, Prediction
from absa_hf.core.topic_list import Topic

TEXTS = list(dict.fromkeys(record["text"] for record in topic_sample(12)))
AXES = ["stability", "crashes", "price", "armrests", "overall satisfaction", "app", "👌"]
CRASH, FREEZE = {"stability": 0.45, "crashes": 0.45}, {"stability": 0.5}


def embed_on_axes(names):
    return np.array([[name == axis for axis in AXES] for name in names], np.float32)


def create_clusterer(statements):
    """Take (term, cosine by axis) pairs."""
    vectors = np.array([[cosines.get(axis, 0) for axis in AXES] for _, cosines in statements])
    terms = [term for term, _ in statements]
    return StatementClusterer((vectors * VECTOR_SCALE).astype(np.int8), terms, embed_on_axes)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model with a topic head and no trained topics."""
    directory = tmp_path_factory.mktemp("found") / "model"
    shutil.copytree(FIXTURES / "format-3" / "topics", directory)
    for path in (directory / "config.json", directory / "processor_config.json"):
        config = read_json(path)
        config["annotation"]["topics"] = []
        path.write_text(json.dumps(config))
    return directory


def test_topics_are_named_from_the_vocabulary_and_the_specific_terms():
    statements = [("app", CRASH), ("", FREEZE), ("the Armrests", {"armrests": 0.5})]
    statements += [("app", {"app": 0.5, "overall satisfaction": 0.3}), ("👌", {"👌": 0.5})]
    clusterer = create_clusterer(statements * 5)
    names = clusterer.find_topics([], np.ones(25, bool))
    assert names == ["stability", "armrests"]
    topics = clusterer.assign_topics([Topic(name, name) for name in names])
    assert list(topics[:5]) == [*["stability"] * 2, "armrests", "overall impression", "other"]
    assert list(clusterer.assign_issues(topics)[:5]) == ["crashes", None, None, None, None]


def test_only_new_statements_add_a_topic():
    clusterer = create_clusterer([("", {"price": 0.5})] * 500 + [("", FREEZE)] * 5)
    known = [Topic("price", "price")]
    assert clusterer.find_topics(known, np.arange(505) >= 490) == ["stability"]
    assert clusterer.find_topics(known, np.zeros(505, bool)) == []


def test_an_added_topic_takes_a_statement_from_an_older_one_only_by_a_margin():
    cosines = [(0.29, 0.31), (0.29, 0.4), (0.19, 0.21), (0, 0)]
    clusterer = create_clusterer([("", {"price": old, "crashes": new}) for old, new in cosines])
    topics = clusterer.assign_topics([Topic("price", "price")], [Topic("crashes", "crashes")])
    assert list(topics) == ["price", "crashes", "crashes", "other"]


def test_found_topics_are_reused_from_their_table(model, tmp_path):
    absa_hf.analyze(TEXTS[:-2], model, output=tmp_path)
    expected = absa_hf.analyze(TEXTS, model, output=tmp_path).mentions
    assert absa_hf.analyze(TEXTS, model, topics=tmp_path / "topics.csv").mentions.equals(expected)


def test_implicit_aspects_of_one_clause_topic_and_label_are_merged(model, tmp_path, monkeypatch):
    text = "great range of products, nice"

    def create_aspect(word):
        span = text.index(word), text.index(word) + len(word)
        prediction = Prediction("positive", {"positive": 0.9})
        return Aspect("", opinions=[Opinion(word, span)], prediction=prediction)

    def predict_aspects(self, records):
        aspects = [create_aspect(word) for word in ("range", "products", "nice")]
        return [record.with_aspects(aspects) for record in records]

    def assign_one_topic(self, *generations):
        return np.full(3, "choice", object)

    monkeypatch.setattr(SectionPredictor, "predict", predict_aspects)
    monkeypatch.setattr(StatementClusterer, "assign_topics", assign_one_topic)
    for _ in range(2):
        mentions = absa_hf.analyze([text], model, output=tmp_path).mentions
        assert mentions["opinions"].tolist() == ["range; products", "nice"]
        assert absa_hf.report(tmp_path).mentions["opinions"].equals(mentions["opinions"])
    path = tmp_path / "topics.csv"
    path.write_bytes(path.read_bytes().replace(b"products,choice", b"products,stock"))
    for analysis in (absa_hf.report(tmp_path), absa_hf.analyze([text], model, output=tmp_path)):
        assert analysis.mentions["topic"].tolist() == ["choice", "stock", "choice"]


@pytest.mark.parametrize("term", ["The app", "aap", "it", "👌"])
def test_a_generic_term_is_not_part_of_its_statement(term):
    opinion_span = len(term) + 1, len(term) + 8
    statement = Statement.from_spans(f"{term} crashes", (0, len(term)), [opinion_span])
    assert statement.spans == (opinion_span,)


def test_the_copies_of_a_statement_are_merged():
    slow, ugly, crash = (
        Opinion("slow", (4, 8)),
        Opinion("ugly", (9, 13)),
        Opinion("crash", (15, 20)),
    )
    aspects = [Aspect("app", (0, 3), opinions=[opinion]) for opinion in (ugly, slow)]
    aspects += [Aspect("", opinions=[ugly, crash]), Aspect("", opinions=[crash])]
    assert merge_statements(aspects) == [
        Aspect("app", (0, 3), opinions=[slow, ugly]),
        Aspect("", opinions=[crash]),
    ]


def test_each_text_is_encoded_once_and_names_are_kept(model, tmp_path, monkeypatch):
    encoded_rows, forward = [], TorchBackend.forward

    def record_and_forward(self, batch):
        encoded_rows.extend(batch["input_ids"])
        return forward(self, batch)

    embed_names = VectorPredictor.embed_names

    def embed_unrecorded(self, names):
        row_count, vectors = len(encoded_rows), embed_names(self, names)
        del encoded_rows[row_count:]
        return vectors

    monkeypatch.setattr(TorchBackend, "forward", record_and_forward)
    monkeypatch.setattr(VectorPredictor, "embed_names", embed_unrecorded)
    absa_hf.analyze(TEXTS[:-2], model, output=tmp_path)
    generations = read_json(tmp_path / "analysis.json")["topic_generations"]
    mentions = absa_hf.analyze(TEXTS, model, output=tmp_path).mentions
    assert len(encoded_rows) == len(TEXTS)
    later_generations = read_json(tmp_path / "analysis.json")["topic_generations"]
    assert generations and later_generations.items() >= generations.items()
    assert absa_hf.report(tmp_path).mentions["topic"].equals(mentions["topic"])
    assert absa_hf.analyze(TEXTS, model, output=tmp_path).mentions.equals(mentions)
    (tmp_path / "analysis_vectors.npz").write_text("damaged")
    assert len(absa_hf.analyze(TEXTS, model, output=tmp_path).mentions) == len(mentions)
    assert len(encoded_rows) == len(TEXTS) + mentions["review"].nunique()


def test_the_edited_table_of_version_0_2_overrides_found_topics(model, tmp_path):
    fixture = shutil.copytree(FIXTURES / "analysis-0.2", tmp_path / "copy")
    directory = fixture / "results"
    with (directory / "topics.csv").open("a", encoding="utf-8") as file:
        file.write("pizza,Dinner,1\n")
    rows = [{"text": "A loose lid and cold pizza.", "aspects": ["lid", "pizza"]}]
    mentions = absa_hf.analyze(rows, model, output=directory, allow_column_mismatch=True).mentions
    assert mentions["topic"].tolist()[:3] == ["parts"] * 3
    assert mentions["topic"].tolist()[-2:] == ["parts", "Dinner"]


def test_issues_are_listed_in_findings_and_proposed_as_topics():
    def create_row(index, topic, issue):
        aspect = {"term": "app", "label": "negative", "topic": topic, "issue": issue}
        return {"text": f"The app fails in way {index}", "aspects": [aspect]}

    pairs = [("stability", "crashes"), ("other", "login"), ("other", None)] * 3
    analysis = absa_hf.report([create_row(index, *pair) for index, pair in enumerate(pairs)])
    assert analysis.html.index("of 3 reviews") < analysis.html.index("In particular: crashes (3)")
    rows = [create_row(index, "stability", "crashes" * (index < 3)) for index in range(10)]
    assert "In particular" not in absa_hf.report(rows).html
    assert "<bdi>login</bdi></b>" in analysis.html and "<bdi>app</bdi></b>" not in analysis.html
