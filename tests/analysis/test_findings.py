import random
import re
from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import absa_hf
from absa_hf.analysis.coverage import compute_coverage
from absa_hf.analysis.statistics import (
    apply_holm_correction,
    compute_fisher_p_value,
    compute_wilson_interval,
)

TERMS = ["pizza", "staff", "wifi"]
LONG_TEXT = "The tea was cold, and it took them half an hour to bring it."


def generate_reviews(get_rate, seed=0, count=400, choose_shop=lambda rng, day: rng.choice("ABC")):
    """`get_rate(term, shop, day)` is the probability of a negative label."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        day = rng.randrange(360)
        shop = choose_shop(rng, day)
        labels = {
            term: "negative" if rng.random() < get_rate(term, shop, day) else "positive"
            for term in rng.sample(TERMS, 2)
        }
        columns = {"shop": shop, "date": date(2024, 1, 1) + timedelta(day)}
        columns["stars"] = rng.randint(1, 3) + 2 * (labels.get("staff") != "negative")
        rows.append({"text": f"{' '.join(labels)} {index}", "aspects": labels, **columns})
    return rows


def make_rows(term, negative_count, positive_count, **columns):
    labels = ["negative"] * negative_count + ["positive"] * positive_count
    return [{"text": f"{term} {label}", "aspects": {term: label}, **columns} for label in labels]


def get_headlines(rows, *kinds):
    findings = absa_hf.report(rows).findings
    return findings["headline"][findings["kind"].isin(kinds)].tolist()


def get_planted_rate(term, shop, day):
    return 0.85 if (term, shop) == ("pizza", "B") or (term == "wifi" and day > 181) else 0.2


def test_planted_effects_are_detected():
    rows = generate_reviews(get_planted_rate)
    assert "B draws more criticism of pizza" in get_headlines(rows, "difference")
    assert [h for h in get_headlines(rows, "trend") if " of " in h] == [
        "Criticism of wifi has risen"
    ]
    assert [headline[:18] for headline in get_headlines(rows, "rating")] == ["Criticism of staff"]


def test_random_reviews_give_no_findings_even_if_duplicated():
    samples = (generate_reviews(lambda *_: 0.7, seed, 150) * (1 + seed % 3) for seed in range(15))
    assert sum(bool(get_headlines(rows, "trend", "difference")) for rows in samples) <= 1


@pytest.mark.parametrize("has_new_ids", [False, True])
def test_duplicates_do_not_change_the_tested_findings(has_new_ids):
    def get_tested_findings(rows):
        findings = absa_hf.report(rows, by=["shop", "date"]).findings
        return findings[~findings["kind"].isin(["criticised", "praised"])].values.tolist()

    # With finer dates, the number of rows would also select the length of the periods.
    rows = generate_reviews(get_planted_rate)
    rows = [row | {"date": f"Q{(row['date'].month + 2) // 3} 2024"} for row in rows]
    repeated = rows + rows[:200] + rows[:50]
    if has_new_ids:
        repeated = [row | {"id": index} for index, row in enumerate(repeated)]
    assert get_tested_findings(repeated) == get_tested_findings(rows)


def test_a_short_text_from_different_writers_counts_each_time(caplog):
    rows = make_rows("tea", 40, 10, shop="A") + make_rows("tea", 10, 40, shop="B")
    assert get_headlines(rows, "difference") == ["A draws more criticism of tea"]
    assert "repeat" not in caplog.text
    rows = [row | {"id": index} for index, row in enumerate(rows)]
    findings = absa_hf.report(rows + rows[:30]).findings
    assert findings[["kind", "reviews", "out_of"]].values[-1].tolist() == ["difference", 40, 50]


def test_a_long_text_counts_once_whatever_its_columns(caplog):
    spam = {"text": LONG_TEXT, "aspects": {"tea": "negative"}, "shop": "A"}
    rows = [spam | {"date": date(2024, 1, 1) + timedelta(day)} for day in range(50)]
    rows += generate_reviews(lambda *_: 0.2, count=100)
    assert not get_headlines(rows, "trend", "difference")
    assert "include 49 repeats of" in caplog.text


def test_a_changing_mix_of_groups_is_not_a_trend():
    def choose_shop(rng, day):
        return "AB"[rng.random() < (0.9 if day > 181 else 0.1)]

    rows = generate_reviews(lambda _, shop, day: 0.8 if shop == "B" else 0.2, 0, 400, choose_shop)
    assert not get_headlines(rows, "trend")
    assert "trend" in set(absa_hf.report(rows, by="date").findings["kind"])


@pytest.mark.parametrize("seed", range(3))
def test_a_late_launch_with_equal_monthly_rates_is_not_a_difference(seed):
    def choose_shop(rng, day):
        return rng.choice("AB") if day > 181 else "A"

    rows = generate_reviews(lambda _, shop, day: 0.8 if day > 181 else 0.2, seed, 400, choose_shop)
    assert set(absa_hf.report(rows).findings["kind"]) & {"trend", "difference"} == {"trend"}
    assert "difference" in set(absa_hf.report(rows, by="shop").findings["kind"])


def test_a_launch_within_a_period_is_not_a_difference():
    def choose_shop(rng, day):
        return "AB"[day >= 244 and rng.random() < 0.8]

    rows = generate_reviews(lambda _, shop, day: 0.9 if day >= 244 else 0.1, 0, 400, choose_shop)
    assert "Q3 2024" in set(absa_hf.report(rows).summary["group"])
    assert not get_headlines(rows, "difference")


def test_short_copies_are_duplicates_under_new_ids_or_groups():
    rows = generate_reviews(lambda *_: 0.5, count=60)
    uneven = [row for index, row in enumerate(rows) for _ in range(1 + index % 9)]
    with_ids = [row | {"id": index} for index, row in enumerate(uneven)]
    with_variants = [row | {"shop": shop} for row in rows for shop in "ABC"]
    for copies in (with_ids, with_variants):
        assert (~absa_hf.report(copies)._matrix.is_duplicate).sum() == 60


def test_successive_groups_give_a_trend_that_names_the_confounder():
    rows = generate_reviews(
        lambda _, shop, day: 0.8 if shop == "B" else 0.2, choose_shop=lambda _, day: "AB"[day > 181]
    )
    analysis = absa_hf.report(rows)
    assert set(analysis.findings["kind"]) & {"trend", "difference"} == {"trend"}
    assert "coincides with a change of shop" in analysis.html


def generate_versions(crash_counts, praise_count=0, size=150):
    """Return `size` reviews per version, of which `crash_counts[version]` criticise crashes."""
    rows = []
    for version, count in crash_counts.items():
        for index in range(size):
            labels = {"design": "negative" if index % 2 else "positive"}
            if index < count + praise_count * bool(count):
                labels["crashes"] = "negative" if index < count else "positive"
            text = f"{' '.join(labels)} {len(rows)}"
            rows.append({"text": text, "aspects": labels, "appVersion": version})
    return rows


@pytest.mark.parametrize("topics", [None, ["crashes", "design"]])
@pytest.mark.parametrize("praise_count", [0, 60])
def test_a_new_complaint_in_a_version_opens_the_report(topics, praise_count):
    analysis = absa_hf.report(
        generate_versions({"2.10": 40, "2.9": 0}, praise_count), topics=topics
    )
    expected = ["trend", "crashes", "Criticism of crashes is new", 40, 150]
    assert analysis.findings.values[0].tolist() == expected
    assert re.search("<h2>(.*)", analysis.html)[1] == "What has changed"
    assert "27%</b> in version 2.10<" in analysis.html
    assert "0%</b> in version 2.9<" in analysis.html


def test_a_regression_in_one_of_many_versions_is_compared_with_its_predecessor():
    counts = {f"2.{minor}": 40 if minor == 10 else 5 for minor in range(4, 18)}
    rows = generate_versions(counts) + generate_versions({"2.9.1": 0}, size=2)
    analysis = absa_hf.report(rows)
    assert analysis.findings[["headline", "reviews"]].values[:2].tolist() == [
        ["Criticism of crashes has risen", 40],
        ["Criticism of crashes has fallen", 5],
    ]
    assert "from version 2.9 to 2.9.1<" in analysis.html


def test_a_change_is_attributed_to_the_version_and_not_to_its_month():
    rows = generate_versions({"2.8": 0, "2.9": 0, "2.10": 40})
    days = [*range(150), *range(150, 300), *range(449, 299, -1)]
    start = date(2024, 1, 1)
    rows = [
        row | {"date": start + timedelta(day * 0.4)} for row, day in zip(rows, days, strict=True)
    ]
    assert absa_hf.report(rows).findings.values[0, 2:].tolist() == [
        "Criticism of crashes is new",
        40,
        150,
    ]


def test_apps_with_separate_version_numbers_differ_but_do_not_change():
    rows = generate_versions({"1.0": 0, "1.1": 0, "7.0": 40, "7.1": 40})
    rows = [row | {"app": "A" if row["appVersion"] < "7" else "B"} for row in rows]
    assert get_headlines(rows, "trend") == []
    assert "B draws more criticism of crashes" in get_headlines(rows, "difference")


def test_uncovered_criticism_is_counted_and_topics_are_proposed():
    counts = {"tea": 30, "parking": 6, "parking lot": 2, "wifi": 2}
    rows = [row for term, count in counts.items() for row in make_rows(term, count, 5)]
    analysis = absa_hf.report(rows, topics=["tea"])
    assert compute_coverage(analysis._matrix) == (40, 30, 0, [("parking", ["parking lot"], 8)])
    assert "cover <b>75%</b> of the 40 negative mentions" in analysis.html


def test_topics_are_ranked_by_their_number_of_reviews():
    counts = {"room": (60, 200), "wifi": (31, 17), "noise": (13, 0), "bar": (9, 0), "bed": (0, 90)}
    analysis = absa_hf.report([row for term, n in counts.items() for row in make_rows(term, *n)])
    assert analysis.findings[["kind", "topic", "reviews"]].values.tolist() == [
        ["criticised", "room", 60],
        ["criticised", "wifi", 31],
        ["criticised", "noise", 13],
        ["praised", "room", 200],
        ["praised", "bed", 90],
        ["praised", "wifi", 17],
    ]
    assert ">77% say the opposite" in analysis.html
    assert "Mostly criticised, beyond chance<" in analysis.html


def test_a_single_review_or_a_small_fraction_is_not_ranked():
    counts = {"crashes": (35, 1), "login": (40, 3), "tea": (1, 1), "bed": (0, 2)}
    analysis = absa_hf.report([row for term, n in counts.items() for row in make_rows(term, *n)])
    assert analysis.findings[["kind", "topic"]].values.tolist() == [
        ["criticised", "login"],
        ["criticised", "crashes"],
        ["praised", "bed"],
    ]


def test_a_term_that_is_also_an_opinion_is_listed_once():
    implicit = {"term": None, "label": "negative", "opinions": [{"term": "crashes"}]}
    rows = [*make_rows("crashes", 2, 0), {"text": "It crashes", "aspects": [implicit]}]
    assert absa_hf.report(rows, topics=["crashes"]).topics["terms"].tolist() == ["crashes"]


def test_a_renamed_catch_all_topic_is_not_a_finding():
    rows = make_rows("box", 30, 0) + make_rows("tea", 9, 0)
    analysis = absa_hf.report(rows, topics={"Misc": "box", "tea": "tea"})
    assert analysis.findings["topic"].tolist() == ["tea"]
    assert analysis.topics["topic"].tolist() == ["tea", "Misc"]


def test_a_review_counts_once_per_topic():
    def make_row(*labels, **columns):
        aspects = [{"term": "tea", "label": label} for label in labels]
        return {"text": "tea " * 3, "aspects": aspects, **columns}

    analysis = absa_hf.report([
        make_row("negative", "negative", "negative"),
        make_row("negative", "positive"),
        make_row("very positive", "neutral"),
        make_row("not mentioned"),
        make_row("negative", unreadable=True),
        {"text": "", "aspects": []},
    ])  # fmt: skip
    [tea] = analysis.topics[["reviews", "out_of", "negative", "mixed", "positive"]].values.tolist()
    assert tea == [3, 4, 1, 1, 1] and "could not read 1 more" in analysis.html


@pytest.mark.parametrize(("negative_count", "expected"), [(30, ["A"]), (2, ["A", "C"])])
def test_an_outlier_group_does_not_make_the_others_differ(negative_count, expected):
    counts = {"A": 95, "B": 30, "C": negative_count}
    rows = [row for shop, n in counts.items() for row in make_rows("tea", n, 100 - n, shop=shop)]
    assert sorted(headline[0] for headline in get_headlines(rows, "difference")) == expected


@given(*[st.integers(1, 60)] * 4)
def test_statistics_match_scipy(a, b, c, d):
    expected = stats.binomtest(a, a + b).proportion_ci(method="wilson")
    assert compute_wilson_interval(a, a + b) == pytest.approx(tuple(expected))
    tails = [stats.fisher_exact([[a, b], [c, d]], side).pvalue for side in ("less", "greater")]
    [p_value] = compute_fisher_p_value(a, a + b, c, c + d)
    assert p_value == pytest.approx(2 * min(tails)) or min(p_value, 2 * min(tails)) > 0.02


def test_holm_correction_stops_at_the_first_failure():
    is_significant = apply_holm_correction([0.04, 0.01, 0.03, 0.005], 0.05)
    assert is_significant.tolist() == [False, True, False, True]
