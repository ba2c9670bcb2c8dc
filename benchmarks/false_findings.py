"""Count the reports with a false finding, and those that find a planted effect, on seeded reviews.

python benchmarks/false_findings.py [REPORT_COUNT]
"""

import logging
import random
import sys
from datetime import date, timedelta

import absa_hf

TERMS = ["pizza", "staff", "wifi", "room", "price", "parking"]
REVIEW_COUNT = 300
PLANTED_RATES = [(0, 0.27), (0, 0.1), (0.1, 0.25), (0.1, 0.2), (0.05, 0.05, 0.05, 0.25, 0.05, 0.05)]


def generate_reviews(seed, has_unique_texts=True, launch_day=0, review_count=REVIEW_COUNT):
    """Product B exists from `launch_day` on, when the criticism of both products rises."""
    generator, rows = random.Random(seed), []
    for index in range(review_count):
        day = generator.randrange(360)
        rate = (0.7 if day >= launch_day else 0.2) if launch_day else 0.4
        terms = generator.sample(TERMS, 2 if has_unique_texts else 1)
        labels = {term: "negative" if generator.random() < rate else "positive" for term in terms}
        row = {
            "text": f"{' '.join(terms)} {index}" if has_unique_texts else str(labels),
            "aspects": labels,
            "product": generator.choice("AB" if day >= launch_day else "A"),
            "date": date(2024, 1, 1) + timedelta(day),
            "stars": generator.randint(1, 5),
        }
        rows.append(row)
    return rows


def add_ids(rows):
    return [row | {"id": index} for index, row in enumerate(rows)]


def get_version(row, version_count):
    return f"2.{7 + (row['date'] - date(2024, 1, 1)).days * version_count // 360}"


def generate_scenarios(seed):
    rows, short_rows = generate_reviews(seed), generate_reviews(seed, has_unique_texts=False)
    return {
        "each review once": rows,
        "each twice": rows * 2,
        "each three times": rows * 3,
        "each 1 to 9 times, new ids": add_ids(
            [row for index, row in enumerate(rows) for _ in range(1 + index % 9)]
        ),
        "each under three variants": [
            row | {"product": row["product"] + size} for row in rows for size in "SML"
        ],
        "12 short texts": short_rows,
        "12 short texts, three times, new ids": add_ids(short_rows * 3),
        "12 short texts, a third three times, new ids": add_ids(short_rows + short_rows[:100] * 2),
        "dates and 6 versions": [row | {"version": get_version(row, 6)} for row in rows],
        "late launch": generate_reviews(seed, launch_day=244),
    }


def has_false_finding(scenario, rows):
    kinds = ["difference", "rating"] + ([] if scenario == "late launch" else ["trend"])
    return absa_hf.report(rows, topics=TERMS).findings["kind"].isin(kinds).any()


def is_change_found(seed, rates):
    """Plant `rates`, the fraction of each version's 150 reviews that criticise crashes."""
    generator = random.Random(seed)
    rows = generate_reviews(seed, review_count=150 * len(rates))
    for row in rows:
        row["version"] = get_version(row, len(rates))
        if generator.random() < rates[int(row["version"][2:]) - 7]:
            row["aspects"]["crashes"] = "negative"
    findings = absa_hf.report(rows, topics=[*TERMS, "crashes"]).findings
    return findings["headline"][0].startswith(
        ("Criticism of crashes is new", "Criticism of crashes has risen")
    )


def check_rating_cost(seed, effect=0.5):
    """Return whether a planted loss of `effect` points is found, and is within its interval."""
    rows = generate_reviews(seed)
    critics = [row for row in rows if row["aspects"].get("staff") == "negative"]
    for row in rows:
        row["stars"] = 3 + row["stars"] / 2
    for row in critics:
        row["stars"] -= effect
    analysis = absa_hf.report(rows, topics=TERMS)
    staff = analysis.topics.set_index("topic").loc["staff"]
    cost = effect * len(critics) / len(rows)
    is_found = "staff" in analysis.findings.query("kind == 'rating'")["topic"].tolist()
    return is_found, staff["rating_cost_low"] <= cost <= staff["rating_cost_high"]


logging.disable(logging.WARNING)
report_count = int(sys.argv[1]) if sys.argv[1:] else 100
samples = [generate_scenarios(seed) for seed in range(report_count)]
for scenario in samples[0]:
    count = sum(has_false_finding(scenario, sample[scenario]) for sample in samples)
    print(f"{scenario}: {count} of {report_count}", flush=True)
for rates in PLANTED_RATES:
    count = sum(is_change_found(seed, rates) for seed in range(report_count))
    print(f"complaint rates {rates}: the first finding in {count} of {report_count}", flush=True)
found, covered = zip(*map(check_rating_cost, range(report_count)), strict=True)
print(f"a rating cost: found in {sum(found)}, within the interval in {sum(covered)}")
