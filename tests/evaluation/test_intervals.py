"""Intervals and the paired test, against exact references."""

import json
import random
import re

import pytest
from helpers import LABELS, sample, write_lines
from scipy import stats
from sklearn.metrics import f1_score

import absa_hf
from absa_hf.evaluation.formatting import format_comparison
from absa_hf.evaluation.intervals import MatchCount, compute_f1, compute_interval, run_paired_test
from absa_hf.evaluation.match_counts import count_label_matches
from absa_hf.evaluation.prediction_files import read_saved_predictions


def create_counts(outcomes, copies=1):
    return [MatchCount(str(n), outcome, 1, 1) for n, outcome in enumerate(outcomes)] * copies


@pytest.mark.parametrize(("correct_count", "text_count"), [(14, 14), (8, 14), (0, 9), (170, 200)])
def test_the_interval_is_clopper_pearson_with_one_aspect_per_text(correct_count, text_count):
    exact = stats.binomtest(correct_count, text_count).proportion_ci()
    outcomes = [n < correct_count for n in range(text_count)]
    assert compute_interval(create_counts(outcomes)) == pytest.approx(list(exact), abs=0.02)
    # Perfectly correlated aspects are no more evidence than one.
    assert compute_interval(create_counts(outcomes, copies=5)) == compute_interval(
        create_counts(outcomes)
    )


def simulate(generator, text_count, class_weights, error_rates=(0.6, 0.05)):
    """Return (unit, gold, predicted) rows whose errors are correlated within a text."""
    rows = []
    for unit in map(str, range(text_count)):
        error_rate = generator.choice(error_rates)
        for gold in generator.choices(LABELS, class_weights, k=generator.randint(1, 3)):
            is_random = generator.random() < error_rate
            rows.append(
                (unit, gold, *(generator.choices(LABELS, class_weights) if is_random else [gold]))
            )
    return rows


def count_classes(rows):
    return count_label_matches(rows, None)["macro_f1"]


@pytest.mark.parametrize(("class_weights", "text_count"), [([3, 1, 6], 40), ([30, 3, 67], 80)])
def test_macro_f1_matches_scikit_learn_and_its_interval_covers_it(class_weights, text_count):
    generator = random.Random(0)
    rows = simulate(generator, 20_000, class_weights)
    expected = f1_score([row[1] for row in rows], [row[2] for row in rows], average="macro")
    assert compute_f1(count_classes(rows)) == pytest.approx(expected)
    samples = (simulate(generator, text_count, class_weights) for _ in range(200))
    intervals = [compute_interval(count_classes(sample)) for sample in samples]
    assert sum(lower <= expected <= upper for lower, upper in intervals) >= 190


def test_the_interval_excludes_zero_exactly_when_the_test_rejects():
    generator, rejections = random.Random(0), []
    for _ in range(100):
        rows = simulate(generator, 60, [30, 5, 65])
        corrected = [(u, gold, gold if generator.random() < 0.7 else p) for u, gold, p in rows]
        result = run_paired_test(count_classes(corrected), count_classes(rows))
        lower, upper = result["interval"]
        rejections.append(result["p_value"] < 0.05)
        assert rejections[-1] == (lower > 0 or upper < 0)
        assert rejections[-1] == format_comparison(result).endswith("better")
    assert 0 < sum(rejections) < 100


def test_a_variant_of_column_changes_no_metric(span_model):
    records = sample(20)
    with_column = [record | {"variant_of": "shoe"} for record in records]
    assert absa_hf.evaluate(span_model, with_column) == absa_hf.evaluate(span_model, records)


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (4, 6), (0, 0)])
def test_the_paired_test_is_mcnemars_on_single_aspects(wins, losses):
    first = create_counts([1] * wins + [0] * losses + [1] * 30)
    second = create_counts([0] * wins + [1] * losses + [1] * 30)
    result = run_paired_test(first, second[::-1])
    exact = stats.binomtest(wins, wins + losses).pvalue if wins else 1
    assert result["p_value"] == pytest.approx(exact, abs=0.025)
    assert result["difference"] == pytest.approx((wins - losses) / len(first))


@pytest.mark.parametrize("wins", [0, 3, 8])
def test_an_insignificant_difference_has_zero_inside_its_interval(wins):
    result = run_paired_test(create_counts([1] * 20), create_counts([0] * wins + [1] * (20 - wins)))
    low, high = result["interval"]
    assert (low < 0 < high) == (result["p_value"] >= 0.05) == (wins < 8)


def test_training_texts_are_excluded_from_the_metrics(absa, plain_model, tmp_path):
    unseen = absa_hf.load_records("sample", "test")[:10]
    mixed = tmp_path / "mixed.jsonl"
    held_out = {record.text for record in read_saved_predictions(plain_model, "validation")}
    seen = [record for record in sample(20) if record["text"] not in held_out]
    write_lines(mixed, seen + unseen)
    metrics, expected = absa_hf.evaluate(plain_model, mixed), absa_hf.evaluate(plain_model, unseen)
    assert list(metrics.pop("notes").values()) == [len(seen)] and not expected.pop("notes")
    assert metrics == expected
    assert "training scores" in absa("evaluate", plain_model, write_lines(mixed, seen)).err


def test_evaluate_compares_with_a_baseline(absa, span_model, plain_model, tmp_path):
    data = write_lines(tmp_path / "a.jsonl", absa_hf.load_records("sample", "test"))
    command = "evaluate", span_model, data, "--baseline", plain_model
    metrics = json.loads(absa(*command, "--json").out)
    assert metrics == absa_hf.evaluate(span_model, data, baseline=plain_model)
    other = absa_hf.evaluate(plain_model, data)
    for name, comparison in metrics["baseline"]["lead"].items():
        assert comparison["difference"] == pytest.approx(metrics[name] - other[name])
    assert all(low <= metrics[name] <= high for name, (low, high) in metrics["intervals"].items())
    output = absa(*command).out
    assert "end_to_end_f1" in metrics["intervals"] and "p = " in output and "…" not in output
    assert not re.search(r"\.\d\d%(?! \[)", output)
