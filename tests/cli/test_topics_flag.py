"""Parsing `--topics` as a shell passes it."""

import shlex

import pytest

from absa_hf.cli.parser import parse_arguments
from absa_hf.core.errors import AbsaError
from absa_hf.data.topic_files import read_topics

COMMANDS = ["predict model", "analyze", "report", "suggest"]


def parse_topic_texts(words, command="analyze"):
    args = parse_arguments(shlex.split(f"{command} a.csv --output out --topics {words}"))
    return [topic.text for topic in read_topics(args.topics)]


@pytest.mark.parametrize(
    "words",
    [
        'price "app crashes" "delivery: late parcels"',
        "price, app crashes, delivery: late parcels",
        "price,app crashes,delivery: late parcels",
        "price , app crashes , delivery: late parcels,",
        '"price, app crashes, delivery: late parcels"',
        'price, app crashes, "delivery: late parcels"',
        'price, app crashes --topics "delivery: late parcels"',
    ],
)
@pytest.mark.parametrize("command", COMMANDS)
def test_equivalent_lists(command, words):
    assert parse_topic_texts(words, command) == ["price", "app crashes", "delivery: late parcels"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("price delivery", ["price", "delivery"]),
        ("price, fees --topics delivery", ["price", "fees", "delivery"]),
        ("price: high fees, delivery: late", ["price: high fees", "delivery: late"]),
        ("price delivery:late,lost", ["price", "delivery: late,lost"]),
        ('"delivery: late, lost"', ["delivery: late, lost"]),
        ('price "look, feel"', ["price", "look, feel"]),
    ],
)
def test_topic_boundaries(words, expected):
    assert parse_topic_texts(words) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("price delivery: late parcels", "got 'delivery:'"),
        ("delivery: late, lost", "got 'delivery:'"),
        ("delivery : late", "got ':'"),
        ("price, :late", "got ':late'"),
        ("price, delivery:", "got 'delivery:'"),
        ("price, delivery: late, crashes", "description or more names"),
    ],
)
def test_ambiguous_lists_are_rejected(words, message):
    with pytest.raises(AbsaError, match=message):
        parse_topic_texts(words)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_names_are_logged(absa, tmp_path, command):
    paths = tmp_path / "missing.csv", "--output", tmp_path / "out"
    result = absa(*command.split(), *paths, "--topics", "price,", "app", "crashes", status=2)
    assert "Topics: 'price', 'app crashes'." in result.err.splitlines()
