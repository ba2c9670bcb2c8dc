import numpy as np
import pytest

import absa_hf

TERMS = ["staff", "wifi", "pizza"]
INTERVAL = ["rating_cost_low", "rating_cost_high"]


def generate_complaints(count=800):
    """Complaints about pizza mostly accompany those about staff."""
    generator = np.random.default_rng(0)
    staff, wifi = generator.random((2, count)) < [[0.3], [0.1]]
    pizza = generator.random(count) < np.where(staff, 0.7, 0.1)
    return np.column_stack([staff, wifi, pizza]), generator


def create_report(complaints, column, ratings):
    labels = np.where(complaints, "negative", "positive").tolist()
    rows = [
        {"text": f"staff wifi pizza {index}", "aspects": dict(zip(TERMS, row, strict=True))}
        | {column: rating}
        for index, (row, rating) in enumerate(zip(labels, ratings.tolist(), strict=True))
    ]
    return absa_hf.report(rows, topics=TERMS)


def check_costs(analysis, complaints, effects):
    costs = analysis.topics.set_index("topic").loc[TERMS]
    expected = complaints.mean(axis=0) * effects
    widths = np.ptp(costs[INTERVAL].to_numpy(), axis=1)
    assert (abs(costs["rating_cost"] - expected) < 0.75 * widths).all()
    assert (widths < expected[0] / 2).all()
    assert analysis.findings.query("kind == 'rating'")["topic"].tolist() == ["staff", "wifi"]


@pytest.mark.parametrize("is_low_best", [False, True])
def test_planted_costs_are_recovered_and_a_correlated_topic_has_none(is_low_best):
    complaints, generator = generate_complaints()
    ratings = 5 - complaints @ [1, 2, 0] - generator.integers(0, 2, len(complaints))
    analysis = create_report(complaints, "stars", 6 - ratings if is_low_best else ratings)
    check_costs(analysis, complaints, [1, 2, 0])
    assert ("the lowest is read as the best" in analysis.html) == is_low_best


@pytest.mark.parametrize(
    ("column", "levels", "scale", "unit"),
    [
        ("recommended", ["no", "yes"], 100, "percentage points"),
        ("How likely are you to recommend us?", [6, 9], 200, "NPS points"),
        ("NPS", ["Detractor", "Promoter"], 200, "NPS points"),
    ],
)
def test_binary_ratings_and_nps_have_costs_in_their_units(column, levels, scale, unit):
    complaints, generator = generate_complaints()
    effects = np.array([0.5, 0.4, 0])
    is_high = generator.random(len(complaints)) < 0.95 - complaints @ effects
    analysis = create_report(complaints, column, np.array(levels)[is_high.astype(int)])
    check_costs(analysis, complaints, scale * effects)
    assert analysis.findings["headline"].iloc[-1].endswith(unit)


@pytest.mark.filterwarnings("error")
def test_topics_that_are_always_criticised_together_have_no_estimate():
    complaints, _ = generate_complaints(200)
    complaints[:, 2] = complaints[:, 0]
    topics = create_report(complaints, "stars", 5 - complaints @ [1, 2, 0]).topics.dropna()
    assert topics["topic"].tolist() == ["wifi"]
    assert topics["rating_cost"].item() == pytest.approx(2 * complaints[:, 1].mean())


def test_a_constant_rating_has_no_costs():
    complaints, _ = generate_complaints(100)
    assert "rating_cost" not in create_report(complaints, "stars", np.full(100, 5)).topics
