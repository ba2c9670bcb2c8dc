"""The model as any Hugging Face model is used: its loss, stock training, subclasses and threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gradients import GradientRecorder, get_records
from helpers import LABELS, PIZZA, predict, sample, scores_of
from torch import nn
from torch.nn import functional
from transformers import AutoModel, Trainer, TrainingArguments, pipeline

import absa_hf
from absa_hf.core.modeling_absa import AbsaOutput
from absa_hf.core.postprocessing import pool_aspect_logits
from absa_hf.core.record_validation import make_record


def test_the_loss_is_the_mean_cross_entropy_of_the_aspects(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS)
    gold = torch.tensor([LABELS.index(a["label"]) for r in get_records() for a in r["aspects"]])
    expected = functional.nll_loss(scores_of(predict(model, processor, get_records())).log(), gold)
    assert model.eval()(**processor(get_records())).loss.item() == pytest.approx(
        expected.item(), abs=1e-4
    )
    assert model(**processor(PIZZA)).loss is None
    with pytest.raises(absa_hf.AbsaError, match="'so-so'"):
        processor({"text": "tea", "aspects": [{"term": "tea", "label": "so-so"}]})


def create_stock_trainer(model, processor, output_directory, **settings):
    dataset = absa_hf.to_dataset(get_records())
    absa_hf.fit_processor(processor, dataset)
    options = {"batched": True, "fn_kwargs": {"processor": processor}}
    dataset = dataset.map(absa_hf.add_bm25_prefix, **options)
    rows = dataset.map(absa_hf.encode_records, remove_columns=dataset.column_names, **options)
    args = TrainingArguments(str(output_directory), use_cpu=True, disable_tqdm=True, **settings)
    return Trainer(model, args, processor.collate, rows, rows, processor)


def test_the_map_functions_apply_the_prefix_and_the_template(encoders, tmp_path):
    model, processor = absa_hf.create_model(encoders("roberta"), LABELS, template=4, retrieval=True)
    first, text = (
        create_stock_trainer(model, processor, tmp_path).train_dataset[0],
        get_records()[0]["text"],
    )
    term, prefix = get_records()[0]["aspects"][0]["term"], processor.retrieve(text)
    expected = f"<s>{prefix}</s></s>The sentence is '{text}', where the {term} is<mask>.</s>"
    assert prefix and processor.tokenizer.decode(first["input_ids"]) == expected


@pytest.mark.parametrize(
    ("parts", "batch", "steps"), [({}, 3, 4), ({"extract_aspects": True}, 11, 1)]
)
def test_a_stock_trainer_gets_the_gradient_of_a_plain_loop(parts, batch, steps, encoder, tmp_path):
    model, processor = absa_hf.create_model(encoder, LABELS, head_dropout=0.0, **parts)
    model(**processor(get_records())).loss.backward()
    expected = {name: weights.grad.clone() for name, weights in model.named_parameters()}
    settings = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": steps}
    trainer = create_stock_trainer(
        model, processor, tmp_path, max_steps=1, max_grad_norm=0, **settings
    )
    trainer.add_callback(recorder := GradientRecorder())
    trainer.train()
    torch.testing.assert_close(recorder.gradients, expected, atol=1e-5, rtol=1e-4)
    assert trainer.evaluate()["eval_loss"] > 0
    trainer.save_model()
    assert absa_hf.load(tmp_path)(PIZZA) == predict(model, processor, [PIZZA])[0]


def test_a_stock_trainer_reloads_its_best_lora_checkpoint(encoder, tmp_path):
    model, processor = absa_hf.create_model(encoder, LABELS, lora_rank=2)
    each_epoch = {
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "load_best_model_at_end": True,
    }
    worst = {"metric_for_best_model": "loss", "greater_is_better": True, "learning_rate": 1e-2}
    trainer = create_stock_trainer(model, processor, tmp_path, **each_epoch | worst)
    trainer.train()
    assert trainer.state.best_global_step < trainer.state.global_step
    assert trainer.evaluate()["eval_loss"] == pytest.approx(trainer.state.best_metric, abs=1e-5)


class PooledModel(absa_hf.AbsaModel):
    """Reads every token, which a trimmed last layer would not give it."""

    def __init__(self, config, backbone=None):
        super().__init__(config, backbone)
        self.pooled_head = nn.Linear(self.backbone.config.hidden_size, len(config.labels))
        self.post_init()

    def forward(self, input_ids, attention_mask, **batch):
        output = super().forward(input_ids, attention_mask, **batch)
        states = self.backbone(input_ids, attention_mask).last_hidden_state
        output.logits = output.logits + 50 * self.pooled_head(states[:, :1])
        return output


def test_a_subclass_reloads_as_itself_and_never_as_the_base(encoder, tmp_path):
    model, processor = absa_hf.create_model(encoder, LABELS, model_class=PooledModel)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    assert type(AutoModel.from_pretrained(tmp_path)) is PooledModel
    expected = model.eval()(**processor(PIZZA)).logits[0].softmax(-1)
    torch.testing.assert_close(scores_of([pipeline("absa", model=str(tmp_path))(PIZZA)]), expected)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace("PooledModel", "UnknownModel"))
    with pytest.raises(absa_hf.AbsaError, match="class UnknownModel"):
        absa_hf.load(tmp_path)


def test_threads_share_one_pipeline(full_model):
    absa = absa_hf.load(full_model)
    rows = sample(24) + [record["text"] for record in sample(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(absa, rows)) == list(map(absa, rows))


def test_a_repeated_term_is_classified_from_all_its_occurrences(plain_model):
    absa, text = absa_hf.load(plain_model), "Lovely pizza at noon, but awful pizza at night."
    [pooled] = absa(text, aspects=["pizza"])["aspects"]
    each = absa(text, aspects=["pizza", "pizza"])["aspects"]
    keys = ("start", "end", "label", "score")
    assert pooled["occurrences"] == [{key: aspect[key] for key in keys} for aspect in each]
    assert pooled["scores"] != each[0]["scores"]


def test_a_neutral_mention_has_little_weight():
    record = make_record({"text": "We had pizza. The pizza was bad.", "aspects": ["pizza"]})
    mention_logits = torch.tensor([[0.01, 0.98, 0.01], [0.9, 0.05, 0.05]])
    pooled = pool_aspect_logits([record], mention_logits.log(), LABELS).softmax(-1)
    torch.testing.assert_close(
        pooled[0], (0.03 * mention_logits[0] + 0.96 * mention_logits[1]) / 0.99
    )


class StarsModel(absa_hf.AbsaModel):
    def __init__(self, config, backbone=None):
        super().__init__(config, backbone)
        self.offset = nn.Parameter(torch.ones(1))
        self.post_init()

    def forward(self, stars=None, **batch):
        output = super().forward(**batch)
        if stars is not None:
            output.loss = output.loss + ((self.offset - stars) ** 2).mean()
        return output


def test_a_subclass_starts_from_its_parent_and_receives_extra_columns(plain_model, tmp_path):
    model, parent = StarsModel.from_pretrained(plain_model), absa_hf.load(plain_model)
    assert model.offset.item() == 1 and model.head.weight.equal(parent.model.head.weight)
    trainer = create_stock_trainer(
        model, parent.processor, tmp_path, max_steps=1, learning_rate=0.1
    )
    trainer.train_dataset = trainer.train_dataset.map(lambda _: {"stars": 5})
    trainer.train()
    assert model.offset.item() == pytest.approx(1.1)


def test_training_without_some_labels_raises(encoder, tmp_path):
    model, processor = absa_hf.create_model(encoder, LABELS, extract_aspects=True)
    with pytest.raises(absa_hf.AbsaError, match="label smoothing"):
        create_stock_trainer(model, processor, tmp_path, label_smoothing_factor=0.1).train()
    for batch in ({"text": ["tea"], "aspect": ["tea"]}, {"text": ["tea"], "aspects": [["tea"]]}):
        with pytest.raises(absa_hf.AbsaError, match="to_dataset"):
            absa_hf.encode_records(batch, processor=processor)


def test_a_slice_is_a_batch_and_texts_without_aspects_have_no_loss(encoder):
    model, processor = absa_hf.create_model(encoder, LABELS)
    assert processor(absa_hf.to_dataset(get_records())[:4]).labels.equal(
        processor(get_records()[:4]).labels
    )
    assert model(**processor({"text": "We came.", "aspects": []})).loss == 0


@pytest.mark.parametrize("layer_mix", [False, True])
def test_hidden_states_and_attentions_are_returned_on_request(layer_mix, encoder):
    model, processor = absa_hf.create_model(encoder, LABELS, layer_mix=layer_mix)
    model.eval().set_attn_implementation("eager")
    batch = processor(PIZZA)
    output = model(**batch)
    assert isinstance(output, AbsaOutput) and list(output) == ["logits"]
    output = model(**batch, output_hidden_states=True, output_attentions=True)
    expected = model.backbone(batch.input_ids, output_hidden_states=True, output_attentions=True)
    torch.testing.assert_close(output.hidden_states, expected.hidden_states)
    torch.testing.assert_close(output.attentions, expected.attentions)
    model.config.output_hidden_states = True
    assert len(model(**batch).hidden_states) == 3
    assert model(**batch, output_hidden_states=False).hidden_states is None
