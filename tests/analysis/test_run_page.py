import shutil

from helpers import read_json, read_lines, sample, write_lines
from markupsafe import escape

import absa_hf
from absa_hf.analysis.pages.training_run import _plot_confusion_matrix


def test_the_run_page_shows_scores_and_the_most_confident_error(absa, full_model, tmp_path):
    absa("report", full_model, "--output", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text(encoding="utf-8")
    assert f"{read_json(full_model / 'metrics.json')['test']['accuracy']:.1%}" in page
    rows = read_lines((full_model / "test_predictions.jsonl").read_text(encoding="utf-8"))
    errors = [a for row in rows for a in row["aspects"] if a["label"] != a["gold_label"]]
    max_score = max(aspect["score"] for aspect in errors)
    # An implicit aspect is highlighted at its opinion, if it has one.
    expected = [
        escape((aspect, *aspect["opinions"], {"term": ""})[aspect["start"] is None]["term"])
        for aspect in errors
        if aspect["score"] == max_score
    ]
    assert page.partition("<mark>")[2].partition("</mark>")[0] in expected
    assert 'alt="Loss by step"' in page and "http" not in page.replace("http-equiv", "")


def test_the_run_page_masks_personal_data(full_model, tmp_path):
    run = shutil.copytree(full_model, tmp_path / "run")
    rows = read_lines((run / "test_predictions.jsonl").read_text(encoding="utf-8"))
    rows = [row | {"text": row["text"] + " jo@example.com"} for row in rows]
    write_lines(run / "test_predictions.jsonl", rows)
    page = absa_hf.report(run).html
    assert "•" * 14 in page and "example.com" not in page


def test_every_score_has_its_interval(absa, plain_model, tmp_path):
    data, run = write_lines(tmp_path / "a.jsonl", sample(20)), tmp_path / "run"
    flags = "--train_file", data, "--test_file", data, "--cross_validation_folds", 2
    absa(
        "train", *flags, "--model_name_or_path", plain_model, "--max_steps", 1, "--output_dir", run
    )
    page, metrics = absa_hf.report(run).html, read_json(run / "metrics.json")
    estimates = [(s["f1"], s["f1_interval"]) for s in metrics["test"]["per_class"].values()]
    for split in ("cross_validation", "test"):
        for scores in (metrics[split], metrics[split]["baseline"]):
            estimates += [(scores[key], interval) for key, interval in scores["intervals"].items()]
    for score, (low, high) in estimates:
        assert f"{score:.1%} [{100 * low:.1f}, {100 * high:.1f}]" in page
    assert "Cross-validation" in page and "could be luck" in page and "too few" in page
    assert page.count("data:image/svg") == 1  # One step gives no curve.


def test_the_confusion_matrix_of_a_thousand_labels_is_small():
    scores = {"confusion_matrix": [[1] * 1000] * 1000}
    assert len(_plot_confusion_matrix(scores, [f"l{n}" for n in range(1000)])) < 700_000
