from datetime import date, timedelta

import numpy as np
import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_hf import AbsaError
from absa_hf.analysis.breakdowns import create_date_breakdown
from absa_hf.analysis.columns import ColumnOptions
from absa_hf.analysis.dates import parse_dates


def read_column(name, cells, **options):
    return ColumnOptions(**options).read("x", [{name: cell} for cell in cells])


def read_columns(columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return ColumnOptions().read("x", rows)


@pytest.mark.parametrize(
    "cells",
    [
        ["3/4/2024", "3/15/2024 10:30 PM"],
        ["04-03-24", "15-03-24"],
        ["4.3.2024", "2024/03/04", "2024-03-04T10:00:00Z", "2024-03", "03/2024", "2024年3月4日"],
        ["03-Mar-24", "March 4, 2024", "4th March 2024", "Mon, 4 Mar 2024 10:00", "March 2024"],
        ["Reviewed in Canada on March 4, 2024", "20240304", "45355", "1709550000", "1709550000000"],
        ["4. Mär 2024", "março de 2024", "Rezension aus Österreich vom 4. März 2024", "mars-24"],
        ["Date of stay: March 2024", "2024-Mar-04", "Commenté en France le 1er mars 2024"],
    ],
)
def test_common_date_formats_are_parsed(cells):
    dates = parse_dates("date", cells, None)
    assert [(dates[cell].year, dates[cell].month) for cell in cells] == [(2024, 3)] * len(cells)


@pytest.mark.parametrize(
    "cell",
    [
        *("14.03.24", "14.3.24 10:30", "14. 3. 2024", "2024. 3. 14.", "2024/3/14 下午3:00"),
        *("Thu Mar 14 10:00:00 +0000 2024", "Mar. 14, 2024 at 3 PM", "14/03/2024 10.30"),
        *("2024年3月14日10:00", "14. Mar 2024", "45365,5", "14MAR2024"),
    ],
)
def test_the_day_is_parsed_from_exported_formats(cell):
    assert parse_dates("date", [cell], None) == {cell: date(2024, 3, 14)}


@pytest.mark.parametrize("locale", ["de", "fr", "es", "pt", "pl", "cs", "hr", "hu", "tr", "ru"])
def test_month_names_are_parsed_in_other_languages(locale):
    days = [date(2023, month, 13 + month) for month in range(1, 13)]
    for width in ("medium", "long"):
        expected = {" ".join(format_date(day, width, locale).split()): day for day in days}
        assert parse_dates("date", expected, None) == expected


def test_two_digit_years_may_come_first_or_be_in_the_last_century():
    dates = parse_dates("date", ["24/01/05", "24/03/21", "24/05/28", "Dec-99"], None)
    expected = ["2024-01-05", "2024-03-21", "2024-05-28", "1999-12-01"]
    assert list(map(str, dates.values())) == expected
    assert parse_dates("date", ["24/01/05"], "ymd") == {"24/01/05": date(2024, 1, 5)}


@settings(max_examples=60)
@given(
    st.lists(st.dates(date(2019, 1, 1), date(2025, 12, 31)), min_size=25, max_size=40, unique=True),
    st.sampled_from(["%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%y-%m-%d"]),
)
def test_the_field_order_is_inferred_from_a_column(days, pattern):
    days += [date(2024, 1, 31), date(2024, 2, 1)]
    expected = {day.strftime(pattern): day for day in days}
    assert parse_dates("date", expected, None) == expected


@pytest.mark.parametrize("cells", [["3/4/2024"], ["24/01/05", "24/01/07"]])
def test_an_ambiguous_field_order_is_an_error(cells):
    with pytest.raises(AbsaError, match="date_order"):
        parse_dates("day", cells, None)


def test_versions_placeholders_and_product_names_are_not_dates():
    cells = ["3/4/2024", "2.1.10", "1970-01-01", "45355", "Tablet Air March 2020", "Pad 4 May 2020"]
    assert parse_dates("version", cells, "dmy") == {"3/4/2024": date(2024, 4, 3)}
    [products] = read_column("product", ["May 2020", "June 2021"] * 2).breakdowns
    assert (products.labels, products.period) == (["May 2020", "June 2021"], None)


@pytest.mark.parametrize(
    ("day_count", "period"),
    [(10, "day"), (90, "week"), (500, "month"), (1500, "quarter"), (4000, "year")],
)
def test_the_period_ignores_outliers(day_count, period):
    days = [date(2010, 1, 1) + timedelta(index * day_count // 2000) for index in range(2000)]
    timeline = create_date_breakdown("date", [None, date(1924, 5, 5), *days])
    assert timeline.period == period and timeline.labels[0].endswith("or earlier")
    assert timeline.codes[0] == -1 and (np.diff(timeline.codes) >= 0).all()
    assert timeline.codes[-1] == len(timeline.labels) - 1
    assert timeline.review_dates[:3] == ["", "5 May 1924", "1 January 2010"]


@pytest.mark.parametrize(
    ("cells", "period", "span"),
    [
        (["Jan-24", "2024年2月", "Mar '24", "n/a", "-"], "month", "January 2024 to March 2024"),
        (["Q1 2024", "2024-Q2", "2024Q3"], "quarter", "Q1 2024 to Q3 2024"),
        ([2021, 2023.0], "year", "2021 to 2023"),
        (["2024-03-04", "2024-03-09"], "day", "4 March 2024 to 9 March 2024"),
    ],
)
def test_dates_are_shown_with_the_precision_of_the_input(cells, period, span):
    [dates] = read_column("date", cells * 200).breakdowns
    assert (dates.period, dates.span) == (period, span)
    assert span.startswith(dates.review_dates[0])


def test_relative_dates_are_ordered_periods():
    cells = ["a week ago", "Edited a month ago", "vor einem Monat", "hace 2 años", "yesterday"]
    [dates] = read_column("Date", cells).breakdowns
    assert dates.labels == ["2 years ago", "1 month ago", "1 week ago", "1 day ago"]
    assert dates.codes.tolist() == [2, 1, 1, 0, 3]


@pytest.mark.parametrize(
    "names",
    [
        ["checkInDate", "date_of_birth", "reviewDate"],
        ["date_flown", "year", "date"],
        ["user_created", "owner_response_date", "updated_at", "created_at"],
        ["retrieval_date", "stay_date"],
        ["reviewCreatedVersion", "at"],
        ["Zeitstempel"],
    ],
)
def test_the_date_of_the_review_is_preferred(names):
    columns = read_columns({name: ["2024-01-05", "2024-06-05"] for name in names})
    assert [dates.column for dates in columns.breakdowns] == names[-1:]


@pytest.mark.parametrize(
    "names",
    [
        ["score", "Stars"],
        ["names", "ratings"],
        ["Average_Score", "Reviewer_Score"],
        ["rating", "review_rating"],
        ["average_rating", "food_rating"],
        ["Note"],
        ["Оценка"],
        ["How would you rate us?"],
    ],
)
def test_the_rating_of_the_review_is_preferred(names):
    assert read_columns({name: [4, 5] for name in names}).rating.column == names[-1]


def test_the_rating_can_be_disabled_or_named():
    assert read_column("stars", [4], rating="none").rating is None
    columns = read_column("score", [0.9])
    assert columns.rating is None and not columns.warnings
    with pytest.raises(AbsaError, match="no ratings"):
        read_column("mood", ["fine"], rating="mood")


@pytest.mark.parametrize("name", ["Rating (1-5)", "Stars out of 5", "rating 1-5", "starRating"])
def test_common_rating_formats_are_parsed(name):
    cells = ["Rated 4 out of 5 stars", "4 - Good", "4 (good)", "FOUR", "4,0 von 5 Sternen", "8/10"]
    cells += ["4", "4/5", "4 stars", "★★★★", "4,0"]
    values = read_column(name, cells + ["N/A"] * 3).rating.values
    assert (values[:-3] == 4).all() and np.isnan(values[-3:]).all()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5", "1", "8/10"], [5, 1, 4]),
        (["9", "1", "4/5"], [9, 1, 8]),
        (["★★★½", "★"], [3.5, 1]),
        (["Recommended", "Not Recommended"], [1, 0]),
        ([False, True], [0, 1]),
    ],
)
def test_ratings_are_put_on_one_scale(cells, expected):
    assert read_column("x", cells, rating="x").rating.values.tolist() == expected


@pytest.mark.parametrize(
    ("name", "cell", "warning"),
    [
        ("date", "week 12", "such as 'week 12', are not read as a date"),
        ("date", "2024.5", "such as '2024.5', are not read as a date"),
        ("date", "3/4/2024", "--date_order"),
        ("scraped_at", "2024-03-04", "name it with --by"),
        ("rating", "good", "such as 'good', are not read as a rating"),
        ("rating", "04-May", "such as '04-May'"),  # A spreadsheet's 4/5.
        ("rating", "80", "only if --rating names it"),
    ],
)
def test_an_unused_column_is_reported(name, cell, warning):
    columns = read_column(name, [cell])
    assert not columns.breakdowns and not columns.rating and warning in columns.warnings[0]


def test_placeholder_dates_do_not_disqualify_a_column():
    columns = read_column("date", ["2024-01-05", "2024-06-05", "1970-01-01", "0000-00-00"])
    assert columns.breakdowns[0].codes[2:].tolist() == [-1, -1]
    assert columns.warnings[0].endswith("those reviews have no date")


def test_unparsed_values_are_counted():
    dates = ["2024-01-05", "2024-06-05"] * 5 + ["soon", "n/a", ""]
    columns = read_columns({"date": dates, "rating": ["4"] * 12 + ["11/10"]})
    assert columns.breakdowns[0].codes[-3:].tolist() == [-1] * 3
    assert "2 of 12 values, such as 'soon'" in columns.warnings[0]
    assert "1 of 13 values, such as '11/10'" in columns.warnings[1]


def test_group_columns_are_detected_or_listed_with_commas():
    rows = [{"product_id": n % 2, "Product": "ab"[n % 2], "store id": n % 3} for n in range(12)]
    for by in (None, "product,store_id", ["product,", "store id"]):
        breakdowns = ColumnOptions(by).read("x", rows).breakdowns
        assert [groups.column for groups in breakdowns] == ["Product", "store id"]


@pytest.mark.parametrize("name", ["appVersion", "reviewCreatedVersion", "Version", "release"])
def test_versions_are_detected_and_ordered(name):
    cells = ["2.10", "v2.10.0", "2.10", "", "2.9", "10.0", "2.10-beta2", "2.10-beta10", "2.10.1"]
    [versions] = read_column(name, cells).breakdowns
    assert versions.labels == ["2.9", "2.10-beta2", "2.10-beta10", "2.10", "2.10.1", "10.0"]
    assert versions.codes.tolist() == [3, 3, 3, -1, 0, 5, 1, 2, 4]


def test_other_version_columns_are_used_only_if_named():
    assert not read_column("os_version", ["17.2", "9"]).breakdowns
    [versions] = read_column("os_version", ["17.2", "9"], by="os_version").breakdowns
    [groups] = read_column("version", ["Kindle", "64GB"], by="version").breakdowns
    assert versions.labels == ["9", "17.2"] and groups.period is None
    assert "store versions as text" in read_column("version", [2.9, 2.10]).warnings[0]


def test_the_oldest_of_many_versions_are_merged():
    [versions] = read_column("version", [f"1.{minor}" for minor in range(103)]).breakdowns
    assert versions.labels[:2] == ["1.3 or earlier", "1.4"]
    assert versions.codes.tolist() == [0, 0, 0, *range(100)]


def test_a_score_for_the_location_is_not_a_group():
    assert not read_column("Location", [5, 7.5, 10, None] * 3).breakdowns
    assert read_column("Location", ["Leeds", "York"] * 3).breakdowns


def test_groups_are_merged_by_spelling_but_not_by_truncation():
    [shops] = read_column("shop", ["Café", "cafe\u0301", "CAFÉ.", "Bar"], by=["shop"]).breakdowns
    assert shops.labels == ["Café", "Bar"] and shops.codes.tolist() == [0, 0, 0, 1]
    prefix = "Wireless headphones " * 5
    cells = [f"{prefix}red", f"{prefix}blue", f"{prefix}mini {prefix}blue"]
    [products] = read_column("product", cells, by=["product"]).breakdowns
    assert products.codes.tolist() == [0, 1, 2] and max(map(len, products.labels)) <= 80
    assert [label[-8:] for label in products.labels] == ["ones red", "nes blue", "blue (2)"]
