import random

import pytest
from helpers import LAYOUTS, make_trainer, sample, typed
from hypothesis import given, settings
from hypothesis import strategies as st

from absa_hf.core.record_validation import make_record
from absa_hf.training.augmentation.concatenation import concatenate_records


def create_record(text, **labels):
    aspects = [{"term": term, "label": label} for term, label in labels.items()]
    return make_record({"text": text, "aspects": aspects})


def test_the_four_ways_to_join_two_texts():
    records = [
        create_record("Great pizza!", pizza="positive"),
        create_record("Rude staff.", staff="negative"),
    ]
    texts = {
        joined.text
        for seed in range(30)
        for _, joined in concatenate_records(records, 1, True, random.Random(seed))
    }
    assert texts == {
        "Great pizza! Rude staff.",
        "Great pizza, rude staff.",
        "Rude staff. Great pizza!",
        "Rude staff, great pizza!",
    }


@settings(max_examples=20)
@given(st.integers(), st.booleans())
def test_joined_aspects_keep_their_words_and_labels(seed, keeps_both):
    records = [*typed(sample(30)), create_record("Try Yahoo!", **{"Yahoo!": "neutral"})]
    records.append(create_record("İzmir köfte is fine.", İzmir="neutral"))
    for index, joined in concatenate_records(records, 1, keeps_both, random.Random(seed)):
        original = [(a.term, a.gold) for a in records[index].aspects]
        labels = {label for _, label in original}
        assert [(a.term, a.gold) for a in joined.aspects if a.gold in labels] == original
        assert keeps_both or len(joined.aspects) == len(original)
        for aspect in joined.aspects:
            assert joined.text[slice(*aspect.span)][1:] == aspect.term[1:]


def test_categories_and_long_reviews_are_unchanged():
    records = [
        create_record("Great pizza.", pizza="positive"),
        create_record("Far too dear.", price="negative"),
        create_record("Rude staff. " + "Never again. " * 40, staff="negative"),
    ]
    assert list(concatenate_records(records * 5, 1, True, random.Random(0))) == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_epoch_joins_anew_and_is_as_long_as_without(layout, encoder, tmp_path):
    def iter_epochs(fraction):
        trainer = make_trainer(
            encoder, tmp_path, sample(80), {"layout": layout}, join_share=fraction
        )
        sampler, ids = trainer._get_train_sampler(), trainer.train_dataset["input_ids"][:]
        for trainer.state.epoch in (0, 1):
            yield [tuple(ids[row]) for row in sampler]

    (plain, _), (first, second) = iter_epochs(0), iter_epochs(0.5)
    assert len(first) == len(second) == len(plain)
    joined, joined_next = set(first) - set(plain), set(second) - set(plain)
    assert 0.25 < len(joined) / len(plain) < 0.65
    assert len(joined & joined_next) < len(joined) / 4


def test_a_joined_text_retrieves_the_prefix_of_its_original(encoder, tmp_path):
    records = [record for record in sample(40) if record["aspects"]]
    trainer = make_trainer(encoder, tmp_path, records, {"retrieval": True}, join_share=1)
    trainer.prepare()
    rows = trainer.train_dataset.to_list()
    prefixes = [row["input_ids"][: sum(1 - t for t in row["token_type_ids"])] for row in rows]
    retrieving = [index for index, row in enumerate(rows) if any(row["token_type_ids"])]
    pairs = [
        (original, trainer._epoch_rows.epoch_indices[0][original])
        for original in retrieving
        if original < len(records)
    ]
    assert sum(original != joined for original, joined in pairs) > 20
    assert all(prefixes[original] == prefixes[joined] for original, joined in pairs)
