import math

import pytest
import torch

from absa_hf.core.records import Aspect, Prediction, Record
from absa_hf.evaluation.calibration import fit_temperature
from absa_hf.evaluation.intervals import compute_f1
from absa_hf.evaluation.match_counts import count_robustness_matches
from absa_hf.evaluation.metrics import compute_polarity_metrics, get_majority_accuracy


def create_logits(predicted):
    return (0.1 + 0.6 * torch.eye(4)[predicted]).log()


def test_scores_by_hand():
    gold, predicted = torch.tensor([0, 0, 0, 1, 1, 2]), [0, 0, 1, 1, 0, 0]
    scores = compute_polarity_metrics(create_logits(predicted), gold, list("abcd"))
    assert (scores["accuracy"], scores["count"], get_majority_accuracy(scores)) == (0.5, 6, 0.5)
    assert scores["macro_f1"] == pytest.approx((4 / 7 + 1 / 2 + 0) / 3)  # No "d" occurs.
    assert scores["confusion_matrix"] == [[2, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0] * 4]
    expected = {"precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "count": 3}
    assert scores["per_class"]["a"] == pytest.approx(expected)
    assert scores["loss"] == pytest.approx(-(math.log(0.7) + math.log(0.1)) / 2)


def test_ars_is_the_fraction_of_fully_correct_groups():
    records = [
        Record(
            "", [Aspect("", gold="a", prediction=Prediction(predicted, {}))], group_id=str(group)
        )
        for predicted, group in [("a", 1), ("a", 1), ("a", 2), ("b", 2), ("a", 3)]
    ]
    assert compute_f1(count_robustness_matches(records)) == pytest.approx(2 / 3)


def test_calibration_error_by_hand():
    logits = create_logits([0, 0, 0, 1, 1])
    logits[-1, 1] = 50
    scores = compute_polarity_metrics(logits, torch.zeros(5, dtype=torch.long), list("abcd"))
    assert scores["calibration_error"] == pytest.approx(
        4 / 5 * abs(0.7 - 3 / 4) + 1 / 5 * abs(1 - 0)
    )


def test_the_fitted_temperature_undoes_a_known_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(5000, 3, generator=generator)
    gold = torch.multinomial(logits.softmax(-1), 1, generator=generator).flatten()
    assert fit_temperature(2.5 * logits, gold) == pytest.approx(2.5, rel=0.06)


def test_a_few_correct_predictions_do_not_imply_certainty():
    # With a pseudo-count of one error in four, the top probability is 0.75.
    temperature = fit_temperature(create_logits([0, 0]), torch.tensor([0, 0]))
    assert temperature == pytest.approx(math.log(7) / math.log(9), abs=1e-3)
