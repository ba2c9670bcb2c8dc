import pandas as pd
import pytest
from helpers import FIXTURES, read_lines, topic_sample, write_lines

import absa_hf
from absa_hf.analysis.output_directory import AnalysisDirectory
from absa_hf.analysis.sections import SectionPredictor, apply_polarity
from absa_hf.analysis.topics.assignment import TopicAssigner, TopicOptions
from absa_hf.analysis.topics.edits import TopicEdits
from absa_hf.analysis.topics.mention_merging import merge_mentions
from absa_hf.analysis.topics.store import TopicStore
from absa_hf.core.records import Aspect, Opinion, Prediction, Record
from absa_hf.data.writers.dispatch import write_records

MODEL = FIXTURES / "format-3" / "topics"
TEXTS = list(dict.fromkeys(record["text"] for record in topic_sample(12)))


def get_topics(rows):
    return [aspect["topic"] for row in rows for aspect in row["aspects"]]


def read_predictions(directory):
    return read_lines((directory / "predictions.jsonl").read_text("utf-8"))


def edit_table(path, renames, overrides):
    table = pd.read_csv(path)
    table["topic"] = list(map(overrides.get, table["term"], table["topic"].replace(renames)))
    table.to_csv(path, index=False)


@pytest.fixture(scope="module")
def pipeline():
    return absa_hf.load(MODEL)


@pytest.fixture(scope="module")
def names(pipeline):
    return list(pipeline.model.config.annotation_schema.topics)


@pytest.fixture
def analyze(tmp_path):
    def run(texts=TEXTS, **options):
        return absa_hf.analyze(texts, MODEL, output=tmp_path, **options).mentions

    return run


def test_the_head_assigns_the_trained_or_the_named_topics(analyze, pipeline, names, tmp_path):
    for topics in (None, names[:2]):
        expected = get_topics(pipeline(TEXTS, topics=topics or names))
        assert analyze(topics=topics)["topic"].tolist() == expected
        assert get_topics(read_predictions(tmp_path)) == expected
        assert absa_hf.report(tmp_path, topics=topics).mentions["topic"].tolist() == expected


def test_only_new_rows_are_predicted_until_the_list_changes(analyze, names, tmp_path, monkeypatch):
    analyze(TEXTS[:-1], topics=names)
    corrected, *others = read_predictions(tmp_path)
    corrected["aspects"][0] |= {"label": "conflict", "topic": "obsolete"}
    write_lines(tmp_path / "predictions.jsonl", [corrected, *others])
    counts, predict = [], SectionPredictor.predict
    monkeypatch.setattr(
        SectionPredictor,
        "predict",
        lambda self, rows: counts.append(len(rows)) or predict(self, rows),
    )
    analyze(topics=names)
    mentions = analyze(topics=names[:1])
    assert counts == [1, len(TEXTS) - 1]
    assert mentions["label"][0] == "conflict" and set(mentions["topic"]) <= {names[0], "other"}


def test_an_edited_row_overrides_the_head_until_the_file_is_deleted(analyze, names, tmp_path):
    before, path = analyze(topics=names), tmp_path / "topics.csv"
    table = pd.read_csv(path)
    term = before["term"].dropna().iloc[0].lower()
    table.loc[table["term"] == term, "topic"] = "Mine"
    table.to_csv(path, index=False)
    overridden = before.assign(
        topic=before["topic"].mask(before["term"].str.lower() == term, "Mine")
    )
    expected = overridden.drop_duplicates(["review", "start", "opinions", "topic"])[
        "topic"
    ].tolist()
    assert absa_hf.report(tmp_path).mentions["topic"].tolist() == expected
    assert analyze()["topic"].tolist() == get_topics(read_predictions(tmp_path)) == expected
    path.unlink()
    assert analyze(topics=names)["topic"].equals(before["topic"])


def test_the_list_is_kept_until_the_table_is_deleted(analyze, names, tmp_path, monkeypatch):
    expected = analyze(topics=names[:1])
    with monkeypatch.context() as context:
        context.setattr(SectionPredictor, "predict", None)
        assert analyze().equals(expected)
    (tmp_path / "topics.csv").unlink()
    assert analyze().equals(analyze(topics=names))


def test_a_name_is_added_beside_an_edited_table(analyze, names, tmp_path):
    expected = analyze(topics=names)["topic"]
    first = expected[expected != "other"].iloc[0]
    analyze(topics=[first])
    edit_table(tmp_path / "topics.csv", {first: "Renamed"}, {})
    for topics in (names, None):
        assert set(analyze(topics=topics)["topic"]) == set(expected.replace(first, "Renamed"))


def test_a_reused_table_gives_the_topics_of_its_analysis(analyze, names, tmp_path):
    original, path = analyze(topics=names), tmp_path / "topics.csv"
    table = pd.read_csv(path)
    edit_table(path, {table["topic"][0]: "Renamed"}, {table["term"].iloc[-1]: "Moved"})
    expected, output = analyze(), tmp_path / "reused"
    assert {"Renamed", "Moved"} <= set(expected["topic"]) - set(original["topic"])
    for topics in (path, path, None):
        assert absa_hf.analyze(TEXTS, MODEL, output=output, topics=topics).mentions.equals(expected)
    edit_table(output / "topics.csv", {"Renamed": "Final"}, {})
    topics = absa_hf.analyze(TEXTS, MODEL, output=output).mentions["topic"]
    assert topics.equals(expected["topic"].replace("Renamed", "Final"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_generated_table_outside_its_analysis_overrides_no_term(tmp_path, suffix):
    store = TopicStore(AnalysisDirectory(tmp_path / "output"))
    for columns, expected in (({"mentions": 1}, {}), ({}, {"app": "crashes"})):
        write_records([{"term": "app", "topic": "crashes"} | columns], tmp_path / f"table{suffix}")
        options = store.resolve_options(TopicOptions.from_argument(tmp_path / f"table{suffix}"))
        assert options.table_edits.overrides == expected


def test_an_override_merges_the_copies_of_a_statement_and_drops_its_issue():
    aspects = [
        {"term": term, "label": "negative", "topic": topic, "issue": "delays"}
        for term, topic in [("app", "crashes"), ("app", "login"), ("fee", "price")]
    ]
    reviews = absa_hf.report([{"text": "Bad app and fee", "aspects": aspects}])._matrix.reviews
    edits = TopicEdits({"app": "Mine"}, {"price": "Cost", "other": "other"})
    merged, _ = merge_mentions(TopicAssigner(reviews, False).apply_edits(edits))
    assert merged.mentions[["topic", "issue"]].values.tolist() == [
        ["Mine", None],
        ["Cost", "delays"],
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["crashes", "price", "crashes", "crashes"]),
        ({"app": "Mine"}, ["Mine", "Mine", "crashes", "crashes"]),
        ({"app": "Bugs", "update": "Bugs"}, ["Bugs", "price", "Bugs", "Bugs"]),
        ({"unlisted": "price"}, ["crashes", "price", "crashes", "price"]),
    ],
)
def test_changed_rows_override_a_term_or_rename_a_topic(changes, expected):
    generated = {"app": "crashes", "update": "crashes", "fee": "price"}
    edits = TopicEdits.from_tables(generated | changes, generated)
    terms, topics = ["app", "app", "update", "unlisted"], ["crashes", "price", "crashes", "crashes"]
    assert edits.apply(terms, topics) == expected


def test_a_statement_with_two_topics_counts_once_in_the_totals():
    def create_aspect(opinion, label, topic):
        return {"term": None, "label": label, "topic": topic, "opinions": [{"term": opinion}]}

    aspects = [
        create_aspect("Charged twice", "negative", "billing"),
        create_aspect("Charged", "negative", "price"),
        create_aspect("arrived early", "positive", "delivery"),
    ]
    analysis = absa_hf.report([{"text": "Charged twice but arrived early", "aspects": aspects}])
    matrix = analysis._matrix
    assert matrix.has_polarity("mixed")[0, matrix.overall_index]
    assert "2 mentions in 3 topics" in analysis.html and "the 1 negative mention" in analysis.html
    rows = [{"text": "Charged twice but arrived early", "aspects": aspects}] * 2
    assert absa_hf.report(rows)._findings[0].quotes[0].highlight == "Charged twice"


def test_evidence_without_a_term_takes_the_polarity_of_its_list():
    prediction, opinions = Prediction("positive", {"positive": 0.9}), [Opinion("Price", (0, 5))]
    aspect = Aspect("", opinions=opinions, prediction=prediction, extras={"topic": "price"})
    [result] = apply_polarity(Record("Price", [aspect]), "negative", ["negative"]).aspects
    assert result.label == "negative"


def test_list_items_that_the_model_misses_get_topics(analyze, names):
    mentions = analyze(["Pros: zzz, qqq\nCons: xxx"], topics=names)
    assert len(mentions) and set(mentions["topic"]) <= {*names, "other"}
