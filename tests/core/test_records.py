from collections import Counter

import pytest

from absa_hf import AbsaError
from absa_hf.core.record_validation import MAX_ASPECTS, MAX_TEXT_CHARACTERS, make_record


def get_starts(text, *aspects):
    return [a.span and a.span[0] for a in make_record({"text": text, "aspects": aspects}).aspects]


@pytest.mark.parametrize(
    ("text", "terms", "expected"),
    [
        ("The service had ice.", ["ice"], [16]),
        ("The service was nice.", ["ice"], [None]),
        ("PIZZA then pizza", ["pizza"], [0]),
        ("PIZZA then pizza", ["pizza", "Pizza"], [0, 11]),
        ("a pie, a pie, a pie", ["pie", "pie"], [2, 2]),
        ("An uncomfortable, priceless chair", ["table", "price", "chair"], [None, None, 28]),
        ("Fair rates, two dishes", ["rat", "dish"], [None, 16]),
        ("दाली नहीं, दाल", ["दाल", "दा"], [11, None]),
        ("Two beds", ["bed"], [4]),
        ("İİ the front\n desk", ["front desk"], [7]),
        ("cafe\u0301 au lait", ["café"], [0]),
        ("the chef’s table", ["chef's table"], [4]),
        ("I like C++ (a lot)", ["c++", "(a"], [7, 11]),
        ("这个USB接口很好", ["usb", "接口"], [2, 5]),
        ("피자가 맛있어요", ["피자"], [0]),
    ],
)
def test_terms_are_found(text, terms, expected):
    assert get_starts(text, *terms) == expected


@pytest.mark.parametrize(("start", "end"), [(3, 8), (2, 6), (50, 55)])
def test_offsets_that_miss_a_unique_term_are_moved_and_counted(start, end):
    notes = Counter()
    aspects = [{"term": "pizza", "start": start, "end": end}]
    record = make_record({"text": "😀 Pizza!", "aspects": aspects}, notes)
    assert record.to_dict()["aspects"] == [{"term": "Pizza", "start": 2, "end": 7}]
    assert notes.total() == 1


@pytest.mark.parametrize(
    ("aspect", "message"),
    [
        ({"term": "pie", "start": 1, "end": 4}, "occurs 2 times"),
        ({"term": "pie", "start": 0}, "one offset"),
        ({"term": "pie", "start": "0", "end": 3}, "an integer"),
        ({"term": "pie", "ordinal": 2}, "ordinal 2"),
        ({"start": 5, "end": 2}, "mark no term"),
        (" ", "neither"),
        (7, "must be a term"),
    ],
)
def test_bad_aspects(aspect, message):
    with pytest.raises(AbsaError, match=message):
        get_starts("pie and pie", aspect)


def test_limits():
    with pytest.raises(AbsaError, match="limit of 1,000,000"):
        make_record("a" * (MAX_TEXT_CHARACTERS + 1))
    with pytest.raises(AbsaError, match="limit of 5,000"):
        get_starts("a", *["a"] * (MAX_ASPECTS + 1))
