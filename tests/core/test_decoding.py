"""Decoding of hand-made logits."""

import pytest
import torch
from helpers import LABELS
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import BertTokenizer

from absa_hf.core.annotation_schema import AnnotationSchema
from absa_hf.core.decoding import Query, Thresholds, decode_terms, decode_tuples
from absa_hf.core.processing_absa import AbsaProcessor

PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] a b . - and hot soup bread stale ##s"
PAIRS = {"terms": True, "opinions": True}
TAGS = {
    "O": (1, 0, 0),
    "B": (0, 1, 0),
    "I": (0, 0, 1),
    "b": (0.3, 0.7, 0),
    "i": (0.1, 0.1, 0.8),
    "o": (0.6, 0, 0.4),
}


def create_window(text):
    vocabulary = {piece: index for index, piece in enumerate(PIECES.split())}
    processor = AbsaProcessor(BertTokenizer(vocabulary))
    return processor.strategy.create_windows(processor, [text])[0][0]


def create_tag_logits(tags):
    return torch.tensor([[TAGS[tag] for tag in f"O{tags}O"]]).clamp(min=1e-9).log()


@pytest.mark.parametrize(
    ("text", "tags", "expected"),
    [
        ("hot soup", "OO", {}),
        ("hot soup", "BI", {"hot soup": 1}),
        ("hot soup", "BB", {"hot": 1, "soup": 1}),
        ("hot soup", "bi", {"hot soup": 0.7 * 0.8}),
        ("hot soup", "Bo", {"hot": 0.6}),
        ("hot soup", "oi", {"soup": 0.1 + 0.8 * 0.6}),
        ("soups bread", "BOO", {"soups": 1}),
        ("soups bread", "OBO", {}),
        ("soup\nbread", "BOB", {"soup": 1, "bread": 1}),
        ("soup\nbread", "BII", {"soup": 1, "bread": 1}),
        ("soup\r\n\r\nbread", "OBO", {}),
        ("soup.\n- bread", "BIII", {"soup.": 1, "- bread": 1}),
        ("soup and\nbread", "BII", {"soup and": 1}),
    ],
)
def test_tags_decode_to_spans_within_one_line(text, tags, expected):
    [terms] = decode_terms([create_window(text)], create_tag_logits(tags))
    actual = {text[start:end]: probability for (start, end), probability in terms.items()}
    assert actual == pytest.approx(expected, abs=1e-5)


@settings(max_examples=50)
@given(st.lists(st.sampled_from([*"\n\r\u2028 .-", "<br>", "and", "soup", "bread "]), max_size=30))
def test_no_span_contains_a_line_break(pieces):
    text = "".join(pieces)
    window = create_window(text)
    [terms] = decode_terms([window], create_tag_logits("I" * len(window.row["input_ids"])))
    assert terms or not any(piece in ("and", "soup", "bread ") for piece in pieces)
    assert all(text[start:end].splitlines() == [text[start:end]] for start, end in terms)


def decode(term_tags, links, flags, thresholds=(), categories=None, queries=()):
    """Decode a text with the opinions "hot" and "stale", whose positions are 1 and 3."""
    text = "hot soup stale bread"
    link_probabilities = torch.full((1, 6, 6), 1e-3)
    for (term, opinion), probability in links.items():
        link_probabilities[0, term, opinion] = probability
    outputs = {
        # Every label logit of a token is its position.
        "logits": torch.arange(6.0).view(1, 6, 1).expand(-1, -1, len(LABELS)),
        "tag_logits": create_tag_logits(term_tags),
        "opinion_tag_logits": create_tag_logits("BOBO"),
        "link_logits": link_probabilities.logit(),
    }
    if categories:
        outputs["category_logits"] = torch.zeros(1, 6, 3, 3)
        outputs["category_logits"][..., 0] = torch.tensor(categories).log()
    schema = AnnotationSchema(**PAIRS, **flags, term_categories=bool(categories))
    [output] = decode_tuples(
        [create_window(text)], [queries], outputs, torch.ones(1, 6), schema, Thresholds(*thresholds)
    )
    return [
        (*(span and text[slice(*span)] for span in item[:2]), item.category_id, item.logits[0])
        for item in (output.queried[queries[0]] if queries else output.extracted)
    ]


@pytest.mark.parametrize(
    ("tags", "links", "flags", "thresholds", "expected"),
    [
        ("OBOO", {(2, 1): 0.9}, {}, (), [("soup", "hot", 1.5)]),
        (
            "OBOO",
            {(2, 1): 0.9, (2, 3): 0.7},
            {},
            (),
            [("soup", "hot", 1.5), ("soup", "stale", 2.5)],
        ),
        ("OBOO", {(2, 1): 0.1, (2, 3): 0.2}, {}, (), [("soup", "stale", 2.5)]),
        ("OBOO", {}, {}, (), [("soup", None, 2)]),
        ("OBOO", {(2, 0): 0.5, (2, 3): 0.2}, {"implicit_opinions": True}, (), [("soup", None, 2)]),
        ("ObOO", {(2, 1): 0.8}, {}, (), []),
        ("ObOO", {(2, 1): 0.9}, {}, (), [("soup", "hot", 1.5)]),
        ("ObOO", {}, {"plain_terms": True}, (0.6,), [("soup", None, 2)]),
        ("ObOO", {}, {"plain_terms": True}, (0.8,), []),
        ("OOOO", {(0, 3): 0.9}, {}, (), []),
        ("OOOO", {(0, 3): 0.5}, {"implicit_aspects": True}, (), []),
        ("OOOO", {(0, 3): 0.5}, {"implicit_aspects": True}, (0, 0.4), [(None, "stale", 3)]),
    ],
)
def test_links_select_pairs(tags, links, flags, thresholds, expected):
    tuples = decode(tags, links, flags, thresholds)
    assert [(term, opinion, logit) for term, opinion, _, logit in tuples] == expected


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [((0.1, 0.8, 0.1), [1]), ((0.42, 0.1, 0.48), [0, 2]), ((0.3, 0.32, 0.38), [2])],
)
def test_a_pair_gets_its_best_category_and_a_probable_second(probabilities, expected):
    assert [item[2] for item in decode("OBOO", {}, {}, categories=probabilities)] == expected


@pytest.mark.parametrize(("is_term", "opinion", "logit"), [(True, "stale", 3.5), (False, None, 4)])
def test_only_a_term_query_is_linked_to_opinions(is_term, opinion, logit):
    tuples = decode("OOOO", {(4, 3): 0.9}, {}, queries=[Query(4, 5, is_term)])
    assert tuples == [(None, opinion, None, logit)]
