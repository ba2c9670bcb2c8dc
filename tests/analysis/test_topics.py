from collections import Counter

import numpy as np
import pytest
from helpers import EXPORTS, saved
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import normalize

import absa_hf
from absa_hf import AbsaError
from absa_hf.analysis.topics import embeddings
from absa_hf.analysis.topics.assignment import TopicOptions, find_catch_all_topic
from absa_hf.analysis.topics.clustering import find_topics, match_topics
from absa_hf.analysis.topics.embeddings import TermEmbedder, create_ngram_embedder
from absa_hf.analysis.topics.files import create_topic_rows
from absa_hf.analysis.topics.term_normalization import get_canonical_spellings
from absa_hf.data.topic_files import normalize_term, read_topics_file
from absa_hf.data.writers.dispatch import write_records
from absa_hf.hub.pretrained import Encoder

ANGLES = {"seat": 0, "chair": 10, "recline": 55, "food": 150, "price": 250, "overpriced": 260}


def read_examples(topics):
    return TopicOptions.from_argument(topics).examples


def embed_on_circle(terms):
    angles = np.radians([ANGLES[term] for term in terms])
    return normalize(np.c_[np.cos(angles), np.sin(angles)])


EMBEDDER = TermEmbedder(embed_on_circle, 0.45, 0.8, 0.45, 0.5)


def test_spelling_variants_are_merged_and_false_plurals_are_not():
    counts = Counter({"legroom": 3, "leg room": 2, "the leg-room": 1, "batteries": 1, "battery": 2})
    assert set(get_canonical_spellings(counts).values()) == {"legroom", "battery"}
    terms = absa_hf.report(EXPORTS / "plurals.csv").mentions["term"].map(normalize_term)
    assert len(set(get_canonical_spellings(Counter(terms)).values())) == 5


@pytest.mark.parametrize(("mentions", "topic"), [(2, "seat"), (30, "recline")])
def test_a_related_term_forms_a_topic_if_it_is_frequent(mentions, topic):
    counts = Counter({"seat": 99, "chair": 20, "recline": mentions, "food": 50, "price": 9})
    counts |= {"(implicit) overpriced": 1}
    topics = find_topics(counts, EMBEDDER, None)
    assert (topics["chair"], topics["recline"]) == ("seat", topic)
    assert topics["(implicit) overpriced"] == "price"


def test_the_most_central_term_names_the_topic_on_a_tie():
    assert set(find_topics(Counter(["seat", "chair", "recline"]), EMBEDDER, None).values()) == {
        "chair"
    }


def test_a_generic_term_names_no_topic():
    topics = find_topics(Counter(["app", "aap", "it", "👌", "seat"] * 9), EMBEDDER, None)
    assert set(topics.values()) == {"overall impression", "seat"}


def test_named_topics_get_only_similar_terms():
    counts = Counter(["chair", "seats", "food", "price"])
    topics = match_topics(counts, read_examples(["Seat", "price"]), lambda: EMBEDDER)
    assert topics == {"chair": "Seat", "seats": "Seat", "food": "other", "price": "price"}


def test_a_term_beyond_max_terms_is_assigned_by_its_words():
    embedder = TermEmbedder(embed_on_circle, 0.45, 0.8, 0.45, 0.5, max_terms=2)
    topics = find_topics(Counter({"seat": 5, "food": 4, "odd seat": 1, "zip": 1}), embedder, None)
    assert (topics["odd seat"], topics["zip"]) == ("seat", "other")


@settings(max_examples=30)
@given(st.dictionaries(st.text().map(normalize_term).filter(bool), st.integers(1, 40), min_size=1))
def test_topics_are_order_independent_and_round_trip(tmp_path, counts):
    topics = find_topics(Counter(counts), create_ngram_embedder(), None)
    assert topics.keys() == counts.keys()
    assert topics == find_topics(
        Counter(dict(reversed(counts.items()))), create_ngram_embedder(), None
    )
    write_records(create_topic_rows(topics, Counter(counts)), tmp_path / "t.csv")
    assert read_topics_file(tmp_path / "t.csv") == (topics, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t")
def test_tables_saved_by_spreadsheets_are_read(tmp_path, encoding, separator):
    content = "Topic|Term|note\r\nDrinks|Café|\r\ndrinks |tea|x\r\n|wall|\r\n||\r\n"
    path = saved(tmp_path, "t.csv", content.replace("|", separator), encoding)
    assert read_examples(path) == {"café": "Drinks", "tea": "Drinks", "wall": "other"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("term,topic\ntea,a\nTea,b\n", "line 3.*both"),
        ("tea,a\n", "header"),
        ("", "topics is empty"),
    ],
)
def test_an_invalid_table_is_rejected(tmp_path, content, message):
    with pytest.raises(AbsaError, match=message):
        read_examples(saved(tmp_path, "t.csv", content))


def test_topic_names_are_read_from_lists_dicts_and_files(tmp_path):
    expected = {"food": "food", "screen": "screen", "tv": "screen"}
    path = saved(tmp_path, "names.txt", "food\n\nscreen: TV\n")
    for form in (["food,", "screen: tv"], {"food": [], "screen": "tv"}, path, [str(path)]):
        assert read_examples(form) == expected
    with pytest.raises(AbsaError, match="does not exist"):
        read_examples(["mistyped.csv"])


def test_the_sentence_encoder_is_used_if_it_is_cached(encoder, monkeypatch):
    assert "spelling alone" in absa_hf.report("sample").html
    monkeypatch.setattr(embeddings, "try_to_load_from_cache", lambda *_, **__: "cached")
    monkeypatch.setattr(embeddings, "select_general_model", lambda _: "general")
    monkeypatch.setattr(embeddings, "ENGLISH", Encoder(str(encoder), "main"))
    assert "spelling alone" not in absa_hf.report("sample").html


def test_categories_can_be_the_topics():
    mentions = absa_hf.report("sample", topics="categories").mentions
    assert (mentions["topic"] == mentions["category"]).all()


@pytest.mark.parametrize(
    ("topics", "expected"),
    [
        ({"box": "Leftovers", "wall": "Leftovers", "tea": "drinks"}, "Leftovers"),
        ({"box": "Misc.", "wall": "rooms", "tea": "drinks"}, "Misc."),
        ({"box": "packaging", "wall": "other", "tea": "drinks"}, "other"),
        ({"box": "packaging", "wall": "rooms", "tea": "drinks"}, "other"),
        ({"box": "box", "wall": "box", "tea": "drinks"}, "other"),
        ({"box": "drinks", "wall": "drinks", "tea": "drinks"}, "other"),
    ],
)
def test_a_renamed_catch_all_topic_is_identified(topics, expected):
    assert find_catch_all_topic(topics, ["box", "wall"]) == expected
