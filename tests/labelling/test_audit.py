"""Finding label errors."""

import shutil

import pytest
from helpers import read_lines, sample, spans_of, typed, write_lines

import absa_hf
from absa_hf.data.text_hashes import hash_texts, save_text_hashes
from absa_hf.labelling.label_issues import find_label_issues


def test_each_kind_of_issue_has_the_predicted_alternative():
    text = "Cold tomato soup, rude staff, odd decor, cold soup again."
    prediction = {"label": "negative", "scores": {"negative": 0.9, "positive": 0.1}}
    [classified, extracted] = typed(
        [
            {
                "text": text,
                "aspects": [{"term": "soup", "gold_label": "positive", **prediction}],
                "dropped_aspects": [{"term": "decor", "label": "conflict"}],
            },
            {
                "text": text,
                "aspects": [{"term": t, **prediction} for t in ("tomato soup", "staff", "decor")]
                + [{"start": 46, "end": 50, **prediction}],
            },
        ]
    )
    issues = find_label_issues(
        classified, extracted.aspects_or_empty, {a.span: 1.0 for a in extracted.aspects_or_empty}
    )
    assert [
        (
            issue["kind"],
            issue["suspicion"],
            (issue["given"] or {}).get("term"),
            issue["alternative"]["term"],
        )
        for issue in issues
    ] == [
        ("label", 0.9, "soup", "soup"),
        ("missed", 0.6, None, "staff"),
        ("span", 0.5, "soup", "tomato soup"),
    ]


def test_flipped_labels_come_first_and_the_result_is_still_gold(absa, span_model, tmp_path):
    rows = [row for row in sample(24) if row["aspects"]]
    # The model knows the true labels, and its hashes claim only the last text.
    model = shutil.copytree(span_model, tmp_path / "model")
    save_text_hashes(model, hash_texts([rows[-1]["text"]]))
    for row in rows[:3]:
        aspect = row["aspects"][0]
        aspect["label"] = "negative" if aspect["label"] == "positive" else "positive"
    path = write_lines(tmp_path / "a.jsonl", rows)
    result = absa("audit", path, "--model", model, "--folds", 2)
    assert f"trained on 1 of the {len(rows)} texts" in result.err
    audited = read_lines(result.out)
    assert {row["text"] for row in audited[:3]} == {row["text"] for row in rows[:3]}
    read_back = absa_hf.load_records(write_lines(tmp_path / "b.jsonl", audited))
    assert {r["text"]: spans_of(r) for r in read_back} == {
        r["text"]: spans_of(r) for r in rows[:-1]
    }


def test_a_model_trained_on_all_texts_is_rejected(span_model):
    with pytest.raises(absa_hf.AbsaError, match="trained on 8 of the 8 texts"):
        absa_hf.audit(sample(8), span_model)
