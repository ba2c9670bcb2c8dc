import copy

import numpy as np
import pytest
import torch
from helpers import LABELS, MASK_LAYOUTS, PIZZA

import absa_hf
from absa_hf.core.record_validation import make_record
from absa_hf.hub.loading import load_model
from absa_hf.inference.explanation import explain


@pytest.mark.parametrize("layout", ["span", "inline"])
def test_attention_and_occlusion_by_hand(layout, encoder):
    model, processor = absa_hf.create_model(encoder, LABELS, layout=layout)
    model.eval().config.temperature = 2.0
    record = {"text": "the unbeatable pizza", "aspects": ["pizza"]}
    [explanation] = explain(model, processor, make_record(record))
    assert explanation.words.word_texts == ["the", "unbeatable", "pizza"]

    batch = processor(record)
    pieces = slice(2, 2 + len(processor.tokenizer.tokenize("unbeatable")))
    assert pieces.stop > 3
    last_layer = model(**batch, output_attentions=True).attentions[-1]
    read_at = slice(pieces.stop, -1) if layout == "span" else slice(-2, -1)
    expected = last_layer[0, :, read_at, pieces].mean((0, 1)).sum()
    assert explanation.words.attention[1] == pytest.approx(expected.item(), abs=1e-6)

    def compute_log_odds(inputs):
        scores = (model(**inputs).logits[0, 0] / model.config.temperature).softmax(-1)
        return torch.logit(scores[LABELS.index(explanation.prediction.label)]).item()

    hidden = copy.deepcopy(batch)
    hidden["attention_mask"][0, pieces] = 0
    if layout == "span":
        hidden["input_ids"][0, pieces] = processor.tokenizer.mask_token_id
    assert explanation.words.occlusion[1] == pytest.approx(
        compute_log_odds(batch) - compute_log_odds(hidden), abs=1e-5
    )


def test_a_term_is_explained_from_its_window(encoders):
    model, processor = absa_hf.create_model(encoders("roberta"), LABELS, max_length=24)
    record = make_record({"text": "we sat " * 60 + "hot soup", "aspects": ["soup", "price"]})
    soup, price = (explanation.words for explanation in explain(model.eval(), processor, record))
    assert soup.word_texts[-2:] == ["hot", "soup"] and len(soup.words) < 24
    assert soup.attention.all() and soup.occlusion.all() and not price.words


@pytest.mark.parametrize("layout", MASK_LAYOUTS)
def test_only_words_in_an_aspects_window_count(layout, encoders):
    model, processor = absa_hf.create_model(
        encoders("roberta"), LABELS, layout=layout, max_length=64
    )
    record = make_record({"text": "we sat " * 60 + "hot soup", "aspects": ["soup", "price"]})
    soup, price = (explanation.words for explanation in explain(model.eval(), processor, record))
    assert soup.attention[-5:].all() and not soup.attention[:50].any() and price.attention.all()
    assert np.array_equal(soup.occlusion != 0, soup.attention > 0)
    assert "".join(piece for piece, _ in price.iter_pieces(price.attention)) == record.text


def test_explain_writes_text_a_page_and_a_picture(absa, full_model, tmp_path):
    flags = ["--text", PIZZA["text"] + " <b>$x^$", "--aspect", "pizza", "--output"]
    out = absa("explain", full_model, *flags, tmp_path / "x.html").out
    retrieved = load_model(str(full_model))[1].retrieve(PIZZA["text"])
    assert f"Retrieved: {retrieved}" in out and "pizza: " in out
    page = (tmp_path / "x.html").read_text(encoding="utf-8")
    assert ">rude</span>" in page and "Retrieved" in page and "<b>" not in page
    absa("explain", full_model, *flags, tmp_path / "x.png")
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


def test_an_explanation_grows_with_the_text_and_no_faster(absa, encoder, tmp_path):
    model, processor = absa_hf.create_model(encoder, LABELS)
    model.save_pretrained(tmp_path / "m")
    processor.save_pretrained(tmp_path / "m")
    sizes = []
    for count in (8, 32):
        text = "We sat down and then we all had the soup and it was hot. " * count
        out = absa(
            "explain",
            tmp_path / "m",
            "--text",
            text,
            "--aspect",
            "soup",
            "--output",
            tmp_path / "x.html",
        ).out
        assert out.count("soup: ") == count
        sizes.append(((tmp_path / "x.html").stat().st_size, len(out)))
    assert all(large < 5 * small for small, large in zip(*sizes, strict=True))
