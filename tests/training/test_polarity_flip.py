import random

import pytest
from helpers import LAYOUTS, make_trainer, quads, sample, typed
from hypothesis import given, settings
from hypothesis import strategies as st

import absa_hf
from absa_hf.core.record_validation import make_record
from absa_hf.training.augmentation.antonyms import ANTONYMS, SENTIMENT
from absa_hf.training.augmentation.polarity_flip import flip_record, flip_records


def collect_flips(text, **labels):
    aspects = [{"term": term, "label": label} for term, label in labels.items()]
    record = make_record({"text": text, "aspects": aspects})
    changed = (flip_record(record, random.Random(seed)) for seed in range(40))
    return {
        (item.text, *((a.term, a.gold) for a in item.aspects_or_empty)) for item in changed if item
    }


def test_one_statement_is_negated_or_gets_its_opposite():
    fan, portion = ("fan", "positive"), ("portion", "positive")
    assert collect_flips("The fan is very quiet.", fan="positive") == {
        ("The fan is very noisy.", ("fan", "negative")),
        ("The fan is not very quiet.", ("fan", "negative")),
    }
    assert collect_flips("Quiet fan, generous portion!", fan="positive", portion="positive") == {
        ("Noisy fan, generous portion!", ("fan", "negative"), portion),
        ("Quiet fan, stingy portion!", fan, ("portion", "negative")),
        ("Quiet fan, skimpy portion!", fan, ("portion", "negative")),
    }


def test_the_article_follows_the_new_word():
    texts = {text for text, _ in collect_flips("A comfortable seat", seat="positive")}
    assert texts == {"An uncomfortable seat", "A cramped seat"}


def test_an_aspect_that_may_share_the_opinion_loses_its_label():
    flips = collect_flips("The soup and the fish were fresh", soup="positive", fish="positive")
    assert {tuple(aspects) for _, *aspects in flips} == {(("fish", "negative"),)}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("The soup isn't good.", "negative"),
        ("The soup was not bad.", "negative"),
        ("The soup would be good hot.", "positive"),
        ("The soup is good.", "neutral"),
        ("The soup is good.", "negative"),
        ("The soup is good and heavenly.", "positive"),
        ("Die soup war gut.", "positive"),
        ("The soup was DELİCİOUS, fantaſtic.", "positive"),
    ],
)
def test_an_ambiguous_statement_is_not_flipped(text, label):
    assert collect_flips(text, soup=label) == set()


def test_each_word_is_an_opposite_of_its_opposites():
    for word, opposites in ANTONYMS.items():
        assert all(
            word in ANTONYMS[item] and SENTIMENT[item] != SENTIMENT[word] for item in opposites
        )


@settings(max_examples=10)
@given(st.integers())
def test_terms_and_opinions_keep_their_spans(seed):
    records = typed(quads())
    changed = dict(flip_records(records, 1, random.Random(seed)))
    assert len(changed) > 20 and records == typed(quads())
    for index, record in changed.items():
        before, after = (
            records[index].aspects_or_empty,
            [*record.aspects_or_empty, *record.dropped],
        )
        assert sorted(a.term for a in after) == sorted(a.term for a in before)
        assert {(a.term, a.gold) for a in after} != {(a.term, a.gold) for a in before}
        for words in (*after, *(item for aspect in after for item in aspect.opinions or ())):
            assert record.text[slice(*words.span)] == words.term == words.term.strip()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_flipped_texts_replace_their_originals(layout, encoder, tmp_path):
    trainer = make_trainer(encoder, tmp_path, sample(80), {"layout": layout}, reverse_share=1)
    trainer.prepare()
    labels, chosen = trainer.train_dataset["labels"][:], trainer._epoch_rows.epoch_indices[0]
    assert sum(labels[index] != labels[row] for index, row in enumerate(chosen)) > 10


def test_other_labels_are_rejected(quick, tmp_path):
    with pytest.raises(absa_hf.AbsaError, match="needs the labels positive and negative"):
        absa_hf.train(quick, output_dir=tmp_path, reverse_share=0.5, drop_labels=["negative"])


def test_a_labelled_opinion_that_would_stay_forbids_reversing():
    def create_record(opinion):
        aspect = {"term": "stylus", "label": "negative", "opinions": [opinion]}
        return make_record({"text": "The stylus lags badly.", "aspects": [aspect]})

    assert flip_record(create_record("lags"), random.Random(0)) is None
    assert flip_record(create_record("lags badly"), random.Random(0))
