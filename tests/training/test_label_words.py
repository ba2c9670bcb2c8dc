import pytest
import torch
from helpers import ARCHITECTURES, LABELS, PIZZA, save_tiny_encoder
from transformers import AutoModel, AutoModelForMaskedLM, AutoTokenizer

import absa_hf

WORDS = {"Negative": ["rude", "slow"], "neutral": ["the"], "POS": ["great"]}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_new_head_has_the_masked_lm_logits_without_word_biases(architecture, encoders, tmp_path):
    torch.manual_seed(0)
    masked_lm = AutoModelForMaskedLM.from_pretrained(encoders(architecture))
    for key, weights in masked_lm.named_parameters():
        if key.endswith("bias"):
            weights.data.normal_(std=0.5)
    masked_lm.save_pretrained(name := tmp_path)
    AutoTokenizer.from_pretrained(encoders(architecture)).save_pretrained(name)
    model, processor = absa_hf.create_model(
        name, LABELS, layout="inline", label_words=WORDS, label_word_scale=0.5
    )
    batch = processor(PIZZA)
    # A word's bias says how common it is, and nothing of the text.
    biases = masked_lm.get_output_embeddings().bias
    assert biases.std() > 0.4
    by_token = masked_lm(batch.input_ids).logits[0] - biases
    at_masks = by_token[batch.mask_positions[0]]

    def get_logit(word):
        return at_masks[:, processor.tokenizer.encode(f" {word}", add_special_tokens=False)].mean(1)

    expected = torch.stack([sum(map(get_logit, words)) / len(words) for words in WORDS.values()], 1)
    scores = model.eval()(**batch).logits[0].softmax(-1)
    torch.testing.assert_close(scores, (0.5 * expected).softmax(-1), atol=1e-4, rtol=0)


def test_a_label_without_words_uses_its_name(encoder):
    named, _ = absa_hf.create_model(encoder, ["a", "b"], label_words={"a": ["rude"], "b": ["slow"]})
    plain, _ = absa_hf.create_model(encoder, ["rude", "slow"])
    assert torch.equal(plain.head.weight, named.head.weight)


def test_an_encoder_without_a_masked_lm_head_gets_a_plain_one(tmp_path):
    name = save_tiny_encoder("bert", tmp_path, kind=AutoModel)
    assert not absa_hf.create_model(name, LABELS)[0].config.head_transform
    with pytest.raises(absa_hf.AbsaError, match="no masked-LM head"):
        absa_hf.create_model(name, LABELS, label_words=WORDS)


@pytest.mark.parametrize(
    ("words", "cause"),
    [({"good": ["good"]}, "'good'"), ({"neutral": []}, "one word"), ({"neutral": [" "]}, "blank")],
)
def test_bad_words_are_named(words, cause, encoder):
    with pytest.raises(absa_hf.AbsaError, match=cause):
        absa_hf.create_model(encoder, LABELS, label_words=words)
