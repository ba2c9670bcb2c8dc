import json
import re

import pytest

import absa_hf
from absa_hf.analysis.pages.masking import MASK, mask_text
from absa_hf.analysis.result import Analysis

PERSONAL_DATA = """
jane.doe+shop@mail.example.co.uk | JÜRGEN@example.de | jane&#64;example.com | jane [at] example.com
+1 (415) 555-0132 | +44 (0)20 7946 0958 | +4915112345678 | 0049 30 1234567 | +33 6 12 34 56 78
(415) 555-0132 | 555-123-4567 | 415.555.0132 | 1-800-555-0199 | 4155550132 | 415 555 0132
07700 900123 | 020 7946 0958 | 06.12.34.56.78 | 0171/1234567 | (02) 9876 5432 | 090-1234-5678
0800 123 4567 | 13812345678 | 98765 43210 | 612 345 678 | (11) 91234-5678
０９０－１２３４－５６７８ | 8 (912) 345-67-89 | 4532 1234 5678 9012
bob (at) mail (dot) com | bob at mail dot com | bob @ mail.com
4111 1111 1111 1111 | 5555-5555-5555-4444 | 4242424242424242 | 3782 822463 10005
"""
OTHER_NUMBERS = """
$1,299.99 | 1.299,00 € | 1 200 000 | Rp 2500000000 | 600 000 000 dollars | 500-1000 | 0.123456789
2024-03-04 | 04.03.2024 10:30 | 04/03/2024 - 05/03/2024 | 01-02-24 09:15 | 20240304 | 2019-2020
2024-03-04T10:15:00+01:00 | 0800-1700 | BA0123 | flight 0123 0456 | flights 1234 and 5678 | A320-200
v10.15.7 | 10.0.19045.3803 | 120.0.6099.109 | version 2024030401 | 1.2.3.4 | 192.168.100.200
order 4155550132 | order #112-1234567-1234567 | 9780306406157 | 1234 5678 9012 3456 | 2021 2022 2023
phone 2019-2020 | dinner@7.30pm | @united | 1920x1080
"""


def split_examples(table):
    return re.split(r" \| |\n", table.strip())


def test_personal_data_is_masked_and_offsets_are_preserved():
    templates = ["{}", "Reach me: {}. Thanks", "on 2024-03-04 {} for 2 days", "请联系{}谢谢"]
    for value in split_examples(PERSONAL_DATA):
        for template in templates:
            assert mask_text(template.format(value)) == template.format(MASK * len(value))
    assert mask_text("Call me on 555-0132!") == "Call me on ••••••••!"
    assert mask_text("my number is 9123 4567") == "my number is " + MASK * 9
    assert mask_text("415-555-0132/415-555-0133") == f"{MASK * 12}/{MASK * 12}"
    assert mask_text("4111 1111 1111 1111 12/26") == MASK * 19 + " 12/26"


def test_prices_dates_flights_and_versions_are_not_masked():
    texts = [f"It was {value} then." for value in split_examples(OTHER_NUMBERS)]
    assert list(map(mask_text, texts)) == texts


@pytest.fixture
def analysis():
    text = "Ask <b>janedoe@example.com</b> or 415-555-0132 about the rude staff"
    aspects = [
        {"term": "janedoe", "label": "negative", "opinions": ["555-0132"]},
        {"term": "staff", "label": "negative", "opinions": ["rude"]},
    ]
    rows = [{"text": text, "aspects": aspects, "agent": f"{n % 2}@example.org"} for n in range(8)]
    return absa_hf.report(rows, by="agent")


def test_a_report_masks_texts_terms_topics_and_groups(analysis):
    assert not re.search("janedoe|example|0132", analysis.html)
    data = json.loads(re.search('application/json">(.*?)</script>', analysis.html)[1])
    _, text, [_, [_, _, *spans]], _ = data["texts"][0]
    assert [text[start:end] for start, end in spans] == ["staff", "rude"]
    assert len(set(data["breakdowns"][0]["labels"])) == 2
    assert "janedoe" in set(analysis.mentions["term"])


def test_masking_can_be_disabled(analysis):
    html = Analysis(analysis._matrix, None, mask_personal_data=False).html
    assert "415-555-0132" in html and "1@example.org" in html and MASK not in html
