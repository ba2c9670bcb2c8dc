import functools
from types import SimpleNamespace

import pytest
from helpers import INPUTS, MASK_LAYOUTS, PIZZA
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

import absa_hf
from absa_hf.core.normalization import NormalizedText
from absa_hf.core.processing_absa import AbsaProcessor
from absa_hf.core.record_validation import make_record
from absa_hf.training.bm25_index import build_retriever

MAX_LENGTH = 72
SPECIAL_STRINGS = [
    "[MASK]",
    "<mask>",
    "[SEP]",
    "</s>",
    "<s>",
    "<pad>",
    "{aspect}",
    "😀",
    "\ud83d",
    "\n",
    " ",
]


@pytest.fixture(scope="module")
def processors(encoders):
    @functools.cache
    def create_processor(architecture, layout="inline", **options):
        tokenizer = AutoTokenizer.from_pretrained(encoders(architecture))
        return AbsaProcessor(tokenizer, layout, **{"max_length": MAX_LENGTH} | options)

    return create_processor


def decode_rows(processor, record):
    rows = processor.strategy.encode_query_rows(processor, [make_record(record)])
    return [processor.tokenizer.decode(row["input_ids"]) for row in rows]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (1, "The sentence is 'Nice bed', where bed means<mask>."),
        (2, "The sentence is 'Nice bed', where I felt the bed was<mask>."),
        (3, "The sentence is 'Nice bed', where the bed made me feel<mask>."),
        (4, "The sentence is 'Nice bed', where the bed is<mask>."),
        ("{aspect} {0}? [MASK]! {sentence} {aspect}", "bed {0}?<mask>! Nice bed bed"),
    ],
)
def test_templates(template, expected, processors):
    processor = processors("roberta", "template", template=template)
    assert decode_rows(processor, {"text": "Nice bed", "aspects": ["bed"]}) == [
        f"<s>{expected}</s>"
    ]


def test_inline_layouts(processors):
    record = PIZZA | {"aspects": ["staff", "price", "pizza"]}
    assert decode_rows(processors("roberta"), record) == [
        "<s>Great pizza<mask>, rude staff<mask>.</s></s> price<mask></s>"
    ]
    assert decode_rows(processors("roberta", "inline-each"), PIZZA) == [
        "<s>Great pizza<mask>, rude staff.</s>",
        "<s>Great pizza, rude staff<mask>.</s>",
    ]


@pytest.mark.parametrize("architecture", ["bert", "roberta", "xlm-roberta"])
def test_pair_layout_equals_the_tokenizers_pair(architecture, processors):
    processor = processors(architecture, "pair")
    batch = processor({"text": "Nice bed.", "aspects": ["bed"]})
    expected = processor.tokenizer("Nice bed.", "bed")
    assert batch.input_ids.tolist() == [expected["input_ids"]]
    assert batch.mask_positions.tolist() == [[0]]
    if architecture == "bert":
        assert batch.token_type_ids.tolist() == [expected["token_type_ids"]]


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_occurrences_of_a_term_get_distinct_inputs(layout, processors):
    [record] = absa_hf.load_records(INPUTS / "listed_twice.csv")
    processor = processors("bert", layout)
    rows = processor.strategy.encode_query_rows(processor, [make_record(record)])
    assert (
        len({(tuple(r["input_ids"]), position) for r in rows for position in r["mask_positions"]})
        == 2
    )


def test_prefix_is_cut_first(encoders):
    tokenizer = AutoTokenizer.from_pretrained(encoders("roberta"))
    processor = AbsaProcessor(tokenizer, "inline", max_length=32, retrieval=True)
    processor.retriever = build_retriever(["the pizza" + " and" * 50, "soup", "bread", "wine"])
    [actual] = decode_rows(processor, PIZZA)
    assert actual.startswith("<s>the pizza and") and processor(PIZZA).input_ids.shape[1] == 32
    assert actual.endswith("</s></s>Great pizza<mask>, rude staff<mask>.</s>")
    assert decode_rows(processor, {"text": "Tea", "aspects": ["Tea"]}) == ["<s>Tea<mask></s>"]


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_a_deep_aspect_keeps_context_on_both_sides(layout, processors):
    text = "we walked and " * 300 + "the lovely pizza was hot " + "and we talked " * 300
    [actual] = decode_rows(processors("roberta", layout), {"text": text, "aspects": ["pizza"]})
    assert "the lovely pizza was hot" in actual.replace("<mask>", "")


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_a_category_sees_all_of_a_long_text(layout, processors):
    numbers = [f"<{number}>" for number in range(100)]
    windows = decode_rows(
        processors("roberta", layout), {"text": "".join(numbers), "aspects": ["tea"]}
    )
    assert all(any(number in window for window in windows) for number in numbers)


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_spacing_and_the_encoding_of_accents_change_nothing(layout, processors):
    clean = {"text": "The crème brûlée was hot. Nice tea", "aspects": ["crème brûlée", "tea"]}
    messy = "\ufeff The\xa0cre\u0300me\tbru\u0302le\u0301e  was ho\u00adt.\r\nNice tea \n"
    processor = processors("roberta", layout)
    assert decode_rows(processor, clean | {"text": messy}) == decode_rows(processor, clean)


@st.composite
def draw_records(draw):
    pieces = st.one_of(
        st.text(max_size=12), st.sampled_from([*SPECIAL_STRINGS, "the pizza was great "])
    )
    text = "".join(draw(st.lists(pieces, min_size=1, max_size=15))) * draw(st.integers(1, 6)) + "."
    starts = draw(st.lists(st.integers(0, len(text) - 1), min_size=1, max_size=50))
    aspects = [
        {"start": start, "end": min(len(text), start + draw(st.sampled_from([1, 2, 5, 9, 300])))}
        for start in starts
    ]
    names = st.sampled_from(["qqzzq", "[MASK]qq", "<mask>qq", "qq " * 90])
    return make_record({"text": text, "aspects": aspects + draw(st.lists(names, max_size=4))})


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
@pytest.mark.parametrize("architecture", ["bert", "roberta", "xlm-roberta"])
@settings(max_examples=40)
@given(record=draw_records())
def test_each_aspect_is_classified_at_its_span(architecture, layout, processors, record):
    processor = processors(architecture, layout)
    tokenizer, mask = processor.tokenizer, processor.tokenizer.mask_token_id
    normalized = NormalizedText(record.text)
    text = normalized.text.replace("\n", " ")
    reference = tokenizer(
        text,
        add_special_tokens=False,
        split_special_tokens=True,
        return_offsets_mapping=True,
    )
    special = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    ids = [tokenizer.unk_token_id if id_ in special else id_ for id_ in reference["input_ids"]]
    sequences = [
        SimpleNamespace(**row) for row in processor.strategy.encode_query_rows(processor, [record])
    ]

    queried = [index for sequence in sequences for index in sequence.mentions]
    for index, aspect in enumerate(record.aspects):
        assert queried.count(index) == 1 or (aspect.span is None and index in queried)
    for sequence in sequences:
        actual = sequence.input_ids
        assert len(actual) == len(sequence.token_type_ids) <= MAX_LENGTH
        masks = {position for position, id_ in enumerate(actual) if id_ == mask}
        assert masks == (set() if layout == "pair" else set(sequence.mask_positions))
        frame = [id_ for id_ in actual if id_ in special - {mask}]
        assert len(frame) <= tokenizer.num_special_tokens_to_add(pair=True)
        for index, position in zip(sequence.mentions, sequence.mask_positions, strict=True):
            aspect = record.aspects[index]
            if aspect.span is None:
                continue
            first, last = normalized.from_original_span(aspect.span)
            offsets = enumerate(reference["offset_mapping"])
            term_tokens = [i for i, (start, end) in offsets if max(start, first) < min(end, last)]
            if not term_tokens:
                continue
            if layout.startswith("inline"):
                before = [id_ for id_ in actual[1:position] if id_ != mask]
                assert (
                    before
                    and before == ids[term_tokens[-1] + 1 - len(before) : term_tokens[-1] + 1]
                )
            else:
                tail = ids[term_tokens[0] : term_tokens[-1] + 1][-5:]
                assert any(actual[i : i + len(tail)] == tail for i in range(len(actual)))
