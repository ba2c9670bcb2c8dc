"""The span layout: opinions, categories and implicit aspects, from opinion reading of the text."""

import json
from dataclasses import replace

import pytest
import torch
from helpers import ALL_PARTS, LABELS, make_trainer, predict, quads, read_lines, sample, write_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import absa_hf
from absa_hf.core.layers import LocalFeatureExtractor


def build_record(text, *rows):
    keys = ("term", "category", "label", "opinions")
    aspects = [{k: v for k, v in zip(keys, row, strict=False) if v is not None} for row in rows]
    return {"text": text, "aspects": aspects}


QUADS = [
    build_record("The soup was hot and fresh.", ("soup", "food", "positive", ["hot", "fresh"])),
    build_record(
        "Lovely bread and staff.",
        ("bread", "food", "positive", ["Lovely"]),
        ("staff", "service", "positive", ["Lovely"]),
    ),
    build_record("It is far too dear.", (None, "price", "negative", ["too dear"])),
    build_record("We had the tea.", ("tea", "food", "neutral", [])),
    build_record(
        "The steak is tasty but overpriced.",
        ("steak", "food", "positive", ["tasty"]),
        ("steak", "price", "negative", ["overpriced"]),
    ),
    build_record("Nobody came for an hour.", (None, "service", "negative", [])),
    build_record("We went on a Monday."),
]


def summarize(row):
    keys = ("term", "start", "end", "label", "category", "opinions")
    return sorted(json.dumps([aspect.get(key) for key in keys]) for aspect in row["aspects"])


@pytest.fixture(scope="module")
def learn(quick, tmp_path_factory):
    """Train until a few records are memorized."""

    def train(*sources, **changes):
        directory = tmp_path_factory.mktemp("train")
        files = [write_lines(directory / f"{n}.jsonl", rows) for n, rows in enumerate(sources)]
        recipe = quick | {"dataset_name": None, "train_file": files, "labels": LABELS}
        recipe |= {"num_train_epochs": 300, "save_strategy": "no", "learning_rate": 3e-3}
        absa_hf.train(recipe | {"head_dropout": 0.0} | changes, output_dir=directory / "model")
        return directory / "model"

    return train


@pytest.fixture(scope="module")
def quad_model(learn):
    return learn(QUADS)


def test_every_shape_of_quad_is_learned(absa, quad_model, tmp_path):
    gold = absa_hf.load_records(QUADS)
    actual = absa_hf.load(quad_model)([row["text"] for row in gold])
    assert list(map(summarize, actual)) == list(map(summarize, gold))
    data = write_lines(tmp_path / "gold.jsonl", QUADS)
    scores = json.loads(absa("evaluate", quad_model, data, "--json").out)
    assert scores["quad_f1"] == scores["triplet_f1"] == scores["accuracy"] == 1


def test_a_review_is_the_sum_of_its_sentences(quad_model):
    absa = absa_hf.load(quad_model)
    text = f"{QUADS[0]['text']} {QUADS[4]['text']} " * 20
    aspects = absa(text)["aspects"]
    assert [a["label"] for a in aspects] == ["positive", "positive", "negative"] * 20
    spans = [words for aspect in aspects for words in (aspect, *aspect["opinions"])]
    assert all(text[words["start"] : words["end"]] == words["term"] for words in spans)
    [price] = absa(text, aspects=["price"])["aspects"]
    assert (price["label"], len(price["opinions"])) == ("negative", 20)


def test_a_queried_aspect_is_predicted_as_when_extracted(quad_model):
    absa, text = absa_hf.load(quad_model), QUADS[1]["text"]
    assert absa(text, aspects=["bread", "staff"]) == absa(text)
    queried = absa(QUADS[2]["text"], aspects=["Price", "service", "wifi"])["aspects"]
    assert [a["label"] for a in queried] == ["negative", "not mentioned", "not mentioned"]
    assert [[opinion["term"] for opinion in a["opinions"]] for a in queried] == [
        ["too dear"],
        [],
        [],
    ]
    for aspect in queried:
        assert sum(aspect["scores"].values()) == pytest.approx(1, abs=1e-5)
        assert aspect["score"] == max(aspect["scores"].values())


def test_annotated_category_and_opinions_are_kept(quad_model):
    row = build_record("The soup was hot and fresh.", ("soup", "starters", "negative", ["was"]))
    [aspect] = absa_hf.load(quad_model)(row)["aspects"]
    assert (aspect["category"], aspect["opinions"][0]["term"]) == ("starters", "was")
    assert (aspect["label"], aspect["gold_label"]) == ("positive", "negative")


@pytest.fixture(scope="module")
def full_pipeline(full_model):
    return absa_hf.load(full_model)


NAMES = ["pasta", "waiter", "the soup", "price", "service", "food", "wifi"]


@settings(max_examples=25)
@given(queried=st.lists(st.sampled_from(NAMES), min_size=1, unique=True))
def test_a_prediction_is_independent_of_other_queries(full_pipeline, queried):
    text = "Lovely pasta, but the waiter spilled the soup and it was far too dear."
    together = full_pipeline(text, aspects=queried)["aspects"]
    assert together == [full_pipeline(text, aspects=[name])["aspects"][0] for name in queried]


def test_a_text_takes_one_pass(full_pipeline):
    rows = []
    embeddings = full_pipeline.predictor.backend.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0]))):
        full_pipeline(["Lovely pasta.", {"text": "Rude waiter.", "aspects": NAMES}] * 2)
    assert sum(rows) == 2


def test_a_model_of_terms_predicts_absence_for_an_unmatched_term(plain_model):
    wifi, pizza = absa_hf.load(plain_model)("Great pizzas.", aspects=["wifi", "pizza"])["aspects"]
    assert (wifi["label"], wifi["score"], pizza["label"] in LABELS) == ("not mentioned", 1, True)
    assert "opinions" not in pizza and "category" not in pizza


CATEGORIES = [
    {"text": "The food was lovely.", "aspects": {"food": "positive"}},
    {"text": "Stale bread at a low cost.", "aspects": {"food": "negative", "price": "positive"}},
    {"text": "It is far too dear.", "aspects": {"price": "negative"}},
    {"text": "We went on a Monday.", "aspects": []},
]


@pytest.mark.parametrize(
    ("keys", "absent"), [({}, "not mentioned"), ({"absent_label": "none"}, "none")]
)
def test_a_model_of_categories_learns_when_they_are_mentioned(keys, absent, learn):
    absa = absa_hf.load(learn(CATEGORIES, **keys))
    for row in CATEGORIES:
        expected = dict(row["aspects"])
        queried = absa(row["text"], aspects=["food", "price"])["aspects"]
        assert [(a["start"], a["label"]) for a in queried] == [
            (None, expected.get(name, absent)) for name in ("food", "price")
        ]
        assert {a["category"]: a["label"] for a in absa(row["text"])["aspects"]} == expected


def test_accuracy_takes_a_categorys_mention_for_granted_but_no_other(absa, quad_model, tmp_path):
    row = {
        "text": QUADS[0]["text"],
        "aspects": dict.fromkeys(["soup", "price", "wifi"], "positive"),
    }
    labels = [aspect["label"] for aspect in absa_hf.load(quad_model)(row)["aspects"]]
    assert labels == ["positive", "not mentioned", "not mentioned"]
    data, output = write_lines(tmp_path / "in.jsonl", [row]), tmp_path / "out.jsonl"
    scores = json.loads(absa("evaluate", quad_model, data, "--output", output, "--json").out)
    labels = [aspect["label"] for aspect in read_lines(output.read_text())[0]["aspects"]]
    assert labels[1] in LABELS and labels[2] == "not mentioned"
    assert scores["accuracy"] == pytest.approx(labels.count("positive") / 3)


def test_a_corrected_file_of_terms_trains_a_model_of_terms(learn):
    rows = [
        {"text": "Great pizza.", "aspects": {"pizza": "positive", "staff": "not mentioned"}},
        {"text": "Rude staff.", "aspects": {"pizza": "not mentioned", "staff": "negative"}},
    ]
    absa = absa_hf.load(learn(rows, labels=None, num_train_epochs=100))
    assert not absa.model.config.annotation_schema.categories
    predictions = absa([row["text"] for row in rows], aspects=["pizza", "staff"])
    labels = [{a["term"]: a["label"] for a in prediction["aspects"]} for prediction in predictions]
    assert labels == [row["aspects"] for row in rows] and predictions[0]["aspects"][1]["score"] == 1


def test_predicting_on_predictions_changes_nothing(quad_model):
    absa = absa_hf.load(quad_model)
    first = absa([row["text"] for row in QUADS])
    assert list(map(summarize, absa(first))) == list(map(summarize, first))
    [steak] = absa(QUADS[4]["text"], aspects=["steak"])["aspects"]
    assert (steak["category"], steak["label"]) in {("food", "positive"), ("price", "negative")}


@pytest.mark.parametrize(
    ("text", "queried", "actual"),
    [
        ("The batteries die.", "battery", "batteries"),
        ("The battery died.", "batteries", "battery"),
        ("The bed was soft.", "beds", "bed"),
        ("The bus was late.", "buss", None),
        ('<a href="x.com/staff">Great pizza</a>', "staff", None),
        ('<p class="staff">Rude staff</p>', "staff", "staff"),
    ],
)
def test_a_name_is_found_in_either_number_but_not_in_markup(text, queried, actual, plain_model):
    [aspect] = absa_hf.load(plain_model)(text, aspects=[queried])["aspects"]
    assert (aspect["label"] in LABELS) == (aspect["start"] is not None) == bool(actual)
    assert aspect["term"] == (actual or queried)


def test_a_category_name_in_another_sense_is_not_its_term(learn):
    example = build_record(
        "Good bus service, rude waiter.",
        ("service", "transport", "positive", ["Good"]),
        ("waiter", "service", "negative", ["rude"]),
    )
    absa = absa_hf.load(learn([example]))
    names = ["service", "services", {"term": "service", "start": 9, "end": 16}]
    queried = [absa({"text": example["text"], "aspects": [name]})["aspects"][0] for name in names]
    assert [aspect["label"] for aspect in queried] == ["negative", "negative", "positive"]


def test_absence_is_scored_where_the_data_labels_it(absa, quad_model, tmp_path):
    rows = [
        build_record(QUADS[2]["text"], (None, "price", "negative")),
        build_record(QUADS[5]["text"], (None, "service", "negative")),
    ]
    data, flags = write_lines(tmp_path / "in.jsonl", rows), ["--absent_label", "not mentioned"]
    scores = json.loads(absa("evaluate", quad_model, data, "--json", *flags).out)
    assert scores["accuracy"] == 1 and scores["per_class"]["not mentioned"]["count"] == 2


def test_each_source_of_a_mixture_trains_only_what_it_labels(learn):
    # Both texts of each pair read alike. Were a missing label taken for a "no", they would clash.
    triplets = [build_record("The soup was hot.", ("soup", None, "positive", ["hot"]))]
    terms = [
        build_record("The soup was hot.", ("soup", None, "positive")),
        build_record("Far too dear."),
    ] * 3
    categories = [
        build_record("The soup was hot.", (None, "food", "positive")),
        build_record("Far too dear.", (None, "price", "negative")),
    ] * 3
    absa = absa_hf.load(learn(triplets, terms, categories, validation_fraction=0))
    soup, dear = absa(["The soup was hot.", "Far too dear."])
    assert [(a["term"], [o["term"] for o in a["opinions"]]) for a in soup["aspects"]] == [
        ("soup", ["hot"]),
        ("food", []),
    ]
    assert [(a["category"], a["label"]) for a in dear["aspects"]] == [("price", "negative")]


def test_the_loss_of_a_quad_by_hand(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS)
    absa_hf.fit_processor(processor, QUADS, model)
    batch = processor(build_record("the bad room", ("room", "price", "negative", ["bad"])))
    assert batch.input_ids.shape == (1, 5)
    loss, out = model.eval()(**batch).loss, model(batch.input_ids, batch.attention_mask)
    labels, terms, opinions, links, categories = (tensor[0] for tensor in out.values())

    def compute_entropy(logits, gold):
        return functional.cross_entropy(logits, torch.tensor(gold), reduction="sum")

    def compute_binary_loss(logits, gold):
        return functional.binary_cross_entropy_with_logits(logits, gold, reduction="sum")

    weights, linked = categories[..., 2].softmax(0), torch.zeros(4, 4)
    linked[3, 2] = 1
    parts = [
        compute_entropy(torch.stack([labels[3], labels[2], weights[:, 1] @ labels]), [0, 0, 0]),
        compute_entropy(terms[1:4], [0, 0, 1]) + compute_entropy(opinions[1:4], [0, 1, 0]),
        0.5 * compute_binary_loss(links[:4, :4], linked),
        compute_entropy(categories[3, :, 0] + categories[2, :, 1], 1),
        compute_binary_loss((weights * categories[..., 2]).sum(0) - 2, torch.tensor([0.0, 1, 0])),
    ]
    assert loss.item() == pytest.approx(sum(parts).item() / 7, abs=1e-5)


def test_padding_and_batching_change_no_loss(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS, **ALL_PARTS)
    records = quads()[::20]
    absa_hf.fit_processor(processor, records, model)

    def compute_total(rows):
        return model.eval()(**processor(rows), num_items_in_batch=1).loss.item()

    assert compute_total(records) == pytest.approx(sum(map(compute_total, records)), rel=1e-5)


def test_lsfe_is_the_same_at_every_token_as_around_each():
    torch.manual_seed(0)
    lsfe, embeddings = LocalFeatureExtractor(6, 3, 3), torch.randn(2, 9, 6)
    mask = (torch.arange(9) < torch.tensor([[9], [5]])).long()
    around_each = lsfe(embeddings, mask, torch.arange(9).expand(2, -1))
    torch.testing.assert_close(lsfe(embeddings, mask, None), around_each)


def test_joined_texts_keep_both_halves_whole(encoder, tmp_path):
    trainer = make_trainer(encoder, tmp_path, quads()[:40], join_share=1, num_train_epochs=1)
    trainer.prepare()
    decode, rows = trainer.processing_class.tokenizer.decode, trainer.train_dataset.to_list()

    def decode_pairs(row):
        ids = row["input_ids"]
        return {(decode(ids[a:b]), decode(ids[c:d])) for a, b, c, d in row["links"]}

    known = set().union(*map(decode_pairs, rows[:40]))
    assert len(rows) > 60 and all(
        len(decode_pairs(r)) > 1 and decode_pairs(r) <= known for r in rows[40:-1]
    )


def test_fine_tuning_adds_a_category_and_keeps_the_trained_ones(quad_model, tmp_path):
    rows = [
        build_record(
            "Bad bed, far too dear.", (None, "price", "negative"), (None, "bed", "negative")
        )
    ]
    trainer = make_trainer(str(quad_model), tmp_path, rows)
    before = trainer.model.categorizer.weight.clone()
    trainer.prepare()
    assert trainer.model.config.annotation_schema.categories == ("bed", "food", "price", "service")
    assert trainer.model.categorizer.weight[3:].equal(before)


def test_fit_processor_needs_the_model_for_categories(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS)
    records = absa_hf.to_dataset(CATEGORIES)
    with pytest.raises(absa_hf.AbsaError, match="model=None"):
        absa_hf.fit_processor(processor, records)
    absa_hf.fit_processor(processor, sample(20))
    absa_hf.fit_processor(processor, records, model)
    assert len(predict(model, processor, ["Too dear."])) == 1


@pytest.mark.parametrize("ending", ["jsonl", "csv", "xlsx", "parquet"])
def test_every_output_format_holds_the_whole_prediction(ending, absa, quad_model, tmp_path):
    texts = [{"text": row["text"]} for row in QUADS]
    output = tmp_path / f"out.{ending}"
    absa("predict", quad_model, write_lines(tmp_path / "in.jsonl", texts), "--output", output)
    expected = absa_hf.load_records(QUADS)
    assert list(map(summarize, absa_hf.load_records(output))) == list(map(summarize, expected))
    absa("report", output, "--output", tmp_path / "report.html")
    assert "mentions in" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_resumed_job_keeps_the_opinions_of_queried_aspects(absa, quad_model, tmp_path):
    rows = [{"text": QUADS[0]["text"], "aspects": ["soup", "price", "wifi"]}]
    data, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    write_lines(data, [*rows, {"text": "Tea.", "aspects": [{"term": "x", "start": 0, "end": 2}]}])
    absa("predict", quad_model, data, "--output", output, status=2)
    write_lines(data, [*rows, {"text": "Tea.", "aspects": ["tea"]}])
    assert "Resuming" in absa("predict", quad_model, data, "--output", output).err
    assert output.read_text() == absa("predict", quad_model, data).out


def test_thresholds_are_saved_and_reset_by_retraining(learn, quad_model, tmp_path):
    absa, text = absa_hf.load(quad_model), "It is far too dear."
    assert absa(text)["aspects"]
    absa.processor.thresholds = absa.processor.thresholds._replace(implicit=1.0)
    absa.save_pretrained(tmp_path / "strict")
    assert absa_hf.load(tmp_path / "strict")(text)["aspects"] == []
    tuned = learn(QUADS, model_name_or_path=tmp_path / "strict", max_steps=1, learning_rate=0)
    assert absa_hf.load(tuned)(text)["aspects"]


def test_the_term_threshold_filters_extracted_terms(span_model):
    # Only of texts that it was not trained on is the model uncertain.
    absa, texts = absa_hf.load(span_model), [row["text"] for row in sample()[-100:]]
    absa.processor.annotation_schema, counts = (
        replace(absa.processor.annotation_schema, plain_terms=True),
        [],
    )
    for threshold in (0.0, 0.9):
        absa.processor.thresholds = absa.processor.thresholds._replace(term=threshold)
        counts.append(sum(a["start"] is not None for r in absa(texts) for a in r["aspects"]))
    assert counts[0] > counts[1]


def test_explain_shows_opinions_and_implicit_aspects(absa, quad_model, tmp_path):
    page = tmp_path / "why.html"
    output = absa("explain", quad_model, "--text", QUADS[2]["text"], "--output", page).out
    assert "price: negative" in output and '"too dear"' in output and "too dear" in page.read_text()
    queried = "--text", QUADS[5]["text"], "--aspect", "wifi", "service"
    output = absa("explain", quad_model, *queried, "--output", tmp_path / "why.png").out
    assert "wifi: not mentioned" in output and output.count("depends on") == 1


def test_an_export_gives_the_same_quads(absa, quad_model, tmp_path):
    pytest.importorskip("onnxruntime")
    absa("export", quad_model, "--output", tmp_path / "onnx")
    texts = [row["text"] for row in QUADS]
    expected, actual = (absa_hf.load(model)(texts) for model in (quad_model, tmp_path / "onnx"))
    assert list(map(summarize, actual)) == list(map(summarize, expected))
