import warnings

import pytest
from helpers import FIXTURES, read_lines, write_lines
from transformers import BertTokenizer

import absa_hf
from absa_hf.core.language_detection import detect_unsupported_language
from absa_hf.core.tokenization import TextEncoder

RUSSIAN = ["Пицца отличная, но официант грубый.", "Экран слишком тусклый.", "Доставка опоздала."]
OTHERS = ["屏幕很清晰，但是电池不耐用。", "อาหารอร่อยมากแต่บริการช้า", "الطعام لذيذ والخدمة بطيئة"]
WORDLESS = ["", "5/5", "👍👍👍", "!!!", "https://example.com/qzxv-kjhw?id=83712", "sooooooooo"]


def create_queries(texts):
    return [{"text": text, "aspects": ["pizza"]} for text in texts]


def test_the_pipeline_flags_foreign_texts_and_warns(plain_model):
    absa = absa_hf.load(plain_model)
    with pytest.warns(UserWarning, match="general-multilingual"):
        assert all(row["unreadable"] is True for row in absa(create_queries(RUSSIAN + OTHERS)))
    english = ["Great service", "the pizzza wasnt gr8 tbh", "Wonderful pasta, slow service."]
    with warnings.catch_warnings(action="error", category=UserWarning):
        predictions = absa(create_queries(english + [text.upper() for text in english] + WORDLESS))
    assert not any("unreadable" in row for row in predictions)


def test_a_foreign_file_is_rejected_and_a_few_foreign_texts_are_counted(
    absa, plain_model, tmp_path
):
    foreign = write_lines(tmp_path / "foreign.jsonl", create_queries(RUSSIAN))
    result = absa("predict", plain_model, foreign, status=2)
    assert "3 of the first 3" in result.error and not result.out
    mixed = absa(
        "predict",
        plain_model,
        write_lines(tmp_path / "m.jsonl", create_queries(["The pizza."] * 5 + OTHERS)),
    )
    assert [row.get("unreadable") for row in read_lines(mixed.out)] == [None] * 5 + [True] * 3
    assert "cannot read 3 text(s)" in mixed.err


def test_evaluate_and_explain_warn_about_unreadable_texts(absa, plain_model, tmp_path):
    rows = [{"text": t, "aspects": [{"term": t.split()[0], "label": "positive"}]} for t in RUSSIAN]
    scored = absa("evaluate", plain_model, write_lines(tmp_path / "foreign.jsonl", rows))
    assert "cannot read 3 text(s)" in scored.err
    explained = absa("explain", plain_model, "--text", RUSSIAN[0], "--aspect", "Пицца")
    assert "cannot read 1 text(s)" in explained.err


def test_a_model_that_does_not_know_its_training_texts_only_warns(absa, tmp_path):
    foreign = write_lines(tmp_path / "foreign.jsonl", create_queries(RUSSIAN))
    assert "cannot read 3" in absa("predict", FIXTURES / "format-1" / "inline", foreign).err


def test_a_model_trained_on_the_language_predicts_and_clears_old_flags(absa, quick, tmp_path):
    records = [
        {"text": text, "aspects": [{"term": text.split()[0], "label": label}]}
        for text, label in zip(RUSSIAN, ("positive", "negative", "negative"), strict=True)
    ]
    data = write_lines(tmp_path / "train.jsonl", records)
    flags = "--model_name_or_path", quick["model_name_or_path"], "--output_dir", tmp_path / "m"
    assert "general-multilingual" in absa("train", "--train_file", data, *flags).err
    flagged = write_lines(tmp_path / "in.jsonl", [row | {"unreadable": True} for row in records])
    assert "unreadable" not in absa("predict", tmp_path / "m", flagged).out


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Das Essen war schrecklich", True),
        ("Das ist schrecklich", True),
        ("Essen was schrecklich", False),
        ("Das war wonderful", False),
        ("Wonderful&nbspwar&gt wonderful&gt war&gt wonderful&gt war", False),
    ],
)
def test_function_words_decide_a_short_text_and_entities_do_not_count(text, expected):
    pieces = "[PAD] [UNK] [CLS] [SEP] [MASK] a b wonderful disappointing comfortable"
    pieces += " das ist es ##sen war was sch ##reck ##lich w ##irklich t ##oujours s ##iempre"
    tokenizer = BertTokenizer({piece: index for index, piece in enumerate(pieces.split())})
    assert detect_unsupported_language(TextEncoder(tokenizer), [text]) == [expected]
