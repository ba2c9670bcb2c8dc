import csv
import json
import pickle
import re
import shutil

import pandas as pd
import pytest
from helpers import FIXTURES, PIZZA, read_lines, sample, write_lines

import absa_hf
from absa_hf.analysis import model_run
from absa_hf.analysis.output_directory import AnalysisDirectory
from absa_hf.analysis.topics.assignment import TopicAssigner

MODEL = FIXTURES / "format-2" / "span"


@pytest.fixture
def analyze(absa, tmp_path):
    rows = [{"text": r["text"], "aspects": [a["term"] for a in r["aspects"]]} for r in sample(12)]
    data = write_lines(tmp_path / "in.jsonl", rows)

    def run(*flags, model=MODEL, status=0):
        arguments = data, "--output", tmp_path / "out", "--model", model, *flags
        return absa("analyze", *arguments, status=status)

    run.data, run.rows, run.directory = tmp_path / "in.jsonl", rows, tmp_path / "out"
    return run


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_topics(directory):
    rows = read_lines((directory / "predictions.jsonl").read_text(encoding="utf-8"))
    return {a["term"].lower(): a["topic"] for row in rows for a in row["aspects"]}


def write_topics(path, topics):
    path.write_text("term,topic\n" + "".join(f"{t},{topics[t]}\n" for t in topics), "utf-8")


def test_edited_topics_are_applied_without_predicting_again(analyze, monkeypatch):
    analyze()
    directory, path = analyze.directory, analyze.directory / "topics.csv"
    assert {row["term"]: row["topic"] for row in read_table(path)} == read_topics(directory)
    first, *others = read_topics(directory)
    edited = f"term;topic\r\n{first};=Café\r\n" + "".join(f"{t};food\r\n" for t in others[1:])
    path.write_bytes(edited.encode("cp1252"))
    assert "=Café" in set(absa_hf.report(directory).topics["topic"])
    monkeypatch.setattr(model_run, "load_predictor", None)
    assert "Reusing" in analyze().err
    assert read_topics(directory)[first] == "=Café"
    assert {row["topic"] for row in read_table(directory / "summary.csv")} >= {"'=Café", "food"}
    assert [row["term"] for row in read_table(directory / "new_terms.csv")] == others[:1]
    assert "your edits" in analyze("--topics", "food", status=2).error
    assert path.read_bytes() == edited.encode("cp1252")
    assert "=Café" in set(absa_hf.report(directory / "predictions.jsonl").topics["topic"])


@pytest.mark.parametrize(
    ("owner", "name"), [(model_run, "predict_to_file"), (TopicAssigner, "assign_topics")]
)
def test_an_edit_during_a_run_is_applied(analyze, monkeypatch, owner, name):
    analyze()
    topics, original = dict.fromkeys(read_topics(analyze.directory), "mine"), getattr(owner, name)

    def write_topics_and_call(*arguments):
        write_topics(analyze.directory / "topics.csv", topics)
        return original(*arguments)

    monkeypatch.setattr(owner, name, write_topics_and_call)
    write_lines(analyze.data, [analyze.rows[0] | {"text": analyze.rows[0]["text"] + "!"}])
    analyze()
    assert read_topics(analyze.directory) == topics
    assert {row["topic"] for row in read_table(analyze.directory / "topics.csv")} == {"mine"}


@pytest.mark.parametrize("column", [{"notes": ""}, {"mentions": "ask Kim"}])
def test_notes_in_the_topics_file_are_kept(analyze, column):
    analyze()
    path = analyze.directory / "topics.csv"
    pd.read_csv(path).assign(**column).to_csv(path, index=False)
    content = path.read_bytes()
    analyze()
    assert path.read_bytes() == content


def test_corrections_to_new_terms_are_applied_and_kept(analyze):
    analyze()
    first, second, *others = read_topics(analyze.directory)
    write_topics(analyze.directory / "topics.csv", dict.fromkeys(others, "Food"))
    path = analyze.directory / "new_terms.csv"
    path.write_text(f"term,topic,note\n{first},food,checked\nunseen,Drinks,\n", "utf-8")
    for _ in range(2):
        analyze()
        rows = {row["term"]: (row["topic"], row["note"]) for row in read_table(path)}
        assert rows.keys() == {first, second, "unseen"}
        assert (rows[first], rows["unseen"]) == (("food", "checked"), ("Drinks", ""))
        assert read_topics(analyze.directory)[first] == "Food"


def test_a_report_on_several_directories_applies_the_edits_of_each(analyze, absa, tmp_path):
    analyze()
    terms = read_topics(analyze.directory)
    copies = [shutil.copytree(analyze.directory, tmp_path / name) for name in ("Alpha", "Beta")]
    for directory in copies:
        write_topics(directory / "topics.csv", dict.fromkeys(terms, directory.name))
    absa("report", analyze.directory, *copies, "--output", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text("utf-8")
    topics = json.loads(re.search('"topics":(.*?]),', html)[1])[:-1]
    assert set(topics) == {"Alpha", "Beta", *terms.values()}


def test_a_second_run_on_the_directory_is_rejected(analyze):
    with AnalysisDirectory(analyze.directory).lock():
        assert "another absa analyze" in analyze(status=2).error
    assert not list(analyze.directory.iterdir())


def test_a_changed_input_or_model_is_predicted_again(analyze):
    analyze()
    assert "Reusing" in analyze("--topics", "pasta").err
    assert set(read_topics(analyze.directory).values()) == {"pasta", "other"}
    write_lines(analyze.data, [PIZZA, *analyze.rows[1:]])
    assert "Reusing" not in analyze().err and "pizza" in read_topics(analyze.directory)
    assert set(read_topics(analyze.directory).values()) <= {"pasta", "other"}
    assert "Reusing" not in analyze(model=FIXTURES / "format-1" / "inline").err


def test_invalid_arguments_are_rejected_before_predicting(analyze):
    assert "no column 'shop'" in analyze("--by", "shop", status=2).error
    assert not analyze.directory.exists()
    analyze.directory.mkdir()
    write_lines(analyze.directory / "predictions.jsonl", [PIZZA])
    assert "not from absa analyze" in analyze(status=2).error


def test_a_directory_of_version_0_2_opens(absa, tmp_path):
    fixture = shutil.copytree(FIXTURES / "analysis-0.2", tmp_path / "copy")
    directory, path = fixture / "results", fixture / "results" / "topics.csv"
    mentions = absa_hf.report(directory).mentions
    assert mentions["topic"].tolist() == ["parts"] * 3 + ["other"] * 3
    assert mentions["label"].tolist()[:2] == ["negative", "neutral"]
    path.write_bytes(path.read_bytes().replace(b"other", b"Leftovers"))
    (directory / "new_terms.csv").unlink()
    result = absa("analyze", fixture / "reviews.csv", "--output", directory, "--model", MODEL)
    assert "'Leftovers' replaces 'other'" in result.err
    assert list(read_topics(directory).values()) == ["parts"] * 3 + ["Leftovers"] * 3


def test_a_file_is_added_to_a_directory_of_version_0_2(absa, tmp_path):
    directory = shutil.copytree(FIXTURES / "analysis-0.2" / "results", tmp_path / "results")
    expected = read_lines((directory / "predictions.jsonl").read_text("utf-8"))
    row = {"text": "A loose lid.", "aspects": ["lid"]}
    data = write_lines(tmp_path / "july.jsonl", [row])
    arguments = "analyze", data, "--output", directory, "--model", MODEL
    assert "lacks 'date', 'product', 'rating'" in absa(*arguments, status=2).error
    row |= {"product": "Kettle", "date": "2024-07-01", "rating": 2}
    write_lines(tmp_path / "july.jsonl", [row])
    for _ in range(2):
        assert "rows from version 0.2 keep its predictions" in absa(*arguments).err
        *earlier, added = read_lines((directory / "predictions.jsonl").read_text("utf-8"))
        for aspect in (aspect for row in earlier for aspect in row["aspects"]):
            del aspect["issue"]
        assert earlier == expected and added["aspects"][0]["topic"] == "parts"


def test_cells_are_predicted_separately_and_non_answers_are_counted(absa, tmp_path):
    rows = [{"pros": "Good pizza", "cons": "Rude staff"}, {"pros": "None", "cons": "Nothing"}]
    data = write_lines(tmp_path / "in.jsonl", rows)
    result = absa("analyze", data, "--output", tmp_path / "out", "--model", MODEL)
    assert "1 non-answer" in result.err
    first, second = read_lines((tmp_path / "out" / "predictions.jsonl").read_text("utf-8"))
    terms = [a for a in first["aspects"] if a["start"] is not None]
    assert {aspect["start"] < len("Good pizza") for aspect in terms} == {True, False}
    assert all(first["text"][a["start"] : a["end"]] == a["term"] for a in terms)
    assert second["aspects"] == []
    assert len(absa_hf.report(tmp_path / "out").mentions) == len(first["aspects"])


def test_analyze_accepts_a_dataframe():
    frame = pd.DataFrame({"review": PIZZA["text"], "aspect": ["pizza", "staff"], "topic": "x"})
    analysis = absa_hf.analyze(frame, MODEL)
    assert analysis.mentions[["review", "term", "input_topic", "start"]].values.tolist() == [
        [0, "pizza", "x", 6],
        [0, "staff", "x", 18],
    ]
    assert analysis._repr_html_().startswith("<iframe sandbox")
    with pytest.raises(absa_hf.AbsaError, match="'topics'"):
        absa_hf.analyze(frame, MODEL, topic=["a"])


def test_the_packaged_reviews_have_groups_dates_and_stars():
    rows = absa_hf.load_records("sample-reviews")
    analysis = absa_hf.report([row | {"aspects": {"stay": "positive"}} for row in rows])
    assert set(analysis.summary["by"]) == {"", "branch", "date"} and '"stars"' in analysis.html


def test_results_render_as_escaped_html_and_serialize_as_builtins():
    absa, text = absa_hf.load(MODEL), "Great <i>pizza, rude staff."
    attention = absa.model.config.encoder_config._attn_implementation
    explanations = absa_hf.explain(absa, text, ["staff"])
    assert attention == absa.model.config.encoder_config._attn_implementation
    assert "rude" in [word["word"] for word in explanations[0]["words"]]
    predictions = absa([text], aspects=["pizza"])
    for result in (predictions, predictions[0], explanations, explanations[0]):
        assert "&lt;" in result._repr_html_() and "<i>" not in result._repr_html_()
        assert b"absa_hf" not in pickle.dumps(result)
        assert result == pickle.loads(pickle.dumps(result)) == json.loads(json.dumps(result))


def test_personal_data_is_masked_unless_kept(absa, tmp_path):
    rows = [{"text": "Rude staff, ask kim@example.com", "aspects": {"staff": "negative"}}]
    data, page = write_lines(tmp_path / "in.jsonl", rows), tmp_path / "page.html"
    for flags in ([], ["--keep_personal_data"]):
        absa("report", data, "--output", page, *flags)
        assert ("kim@example.com" in page.read_text("utf-8")) == bool(flags)
