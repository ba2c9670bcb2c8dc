"""Tiny encoders, records and ways to run the product, shared by the tests."""

import json
import math
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers

import absa_hf
from absa_hf.core.backend import TorchBackend
from absa_hf.core.predictor import Predictor
from absa_hf.core.record_validation import make_record

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
RECIPES = sorted(
    path
    for path in (ROOT / "recipes").rglob("*.json")
    if path.parent.name != "sweeps" and not path.stem.endswith("-sources")
)
INPUTS = FIXTURES / "inputs"
EXPORTS = FIXTURES / "exports"
LABELS = ["negative", "neutral", "positive"]
MASK_LAYOUTS = ["inline", "inline-each", "template", "pair"]
LAYOUTS = ["span", *MASK_LAYOUTS]
PIZZA = {"text": "Great pizza, rude staff.", "aspects": ["pizza", "staff"]}
ALL_PARTS = {"retrieval": True, "layer_mix": True, "lsfe_layers": 2, "extract_aspects": True}

needs_benchmarks = pytest.mark.skipif(
    not os.environ.get("ABSA_DATA_DIR"), reason="ABSA_DATA_DIR is not set"
)

_TOKENIZERS = {
    "bert": "BertTokenizer",
    "distilbert": "DistilBertTokenizer",
    "roberta": "RobertaTokenizer",
    "modernbert": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
    "deberta-v2": "XLMRobertaTokenizer",
}
ARCHITECTURES = list(_TOKENIZERS)


def quads():
    return absa_hf.load_records("sample", "train")


def sample(count=None):
    """Return the sample's texts without implicit aspects, with their terms and labels alone."""
    keys = ("term", "start", "end", "label")
    return [
        record | {"aspects": [{key: aspect[key] for key in keys} for aspect in record["aspects"]]}
        for record in quads()[:270][:count]
    ]


def topic_sample(count=None):
    """Return the sample's quads, with each `category` as the aspect's `topic` instead."""
    records = quads()[:count]
    for aspect in (aspect for record in records for aspect in record["aspects"]):
        aspect["topic"] = aspect.pop("category")
    return records


def _create_tiny_tokenizer(name, size=700):
    """Return a tokenizer for the sample that is the same in every run, as tiny models depend on it.

    Of the library's trainers only BPE's is repeatable, so the other vocabularies are counted here.
    """
    kind = getattr(transformers, name)
    texts = [record["text"] for record in sample()] + ["[ ] ' sentence means where price"]
    if name == "RobertaTokenizer":
        return kind().train_new_from_iterator(texts, size, show_progress=False)
    is_unigram, text = name == "XLMRobertaTokenizer", " ".join(texts)
    text, start, inside = (text, "▁", "") if is_unigram else (text.lower(), "", "##")
    words = re.findall(r"\w+", text)
    counts = Counter(start + word for word in words)
    counts.update(inside + word[n : n + 2] for word in words for n in range(1, len(word) - 1))
    special = kind().convert_ids_to_tokens(range(5))
    letters = [mark + letter for letter in sorted(set(text) - {" "}) for mark in (start, inside)]
    pieces = list(dict.fromkeys([*special, *letters, *dict(counts.most_common())]))[:size]
    if is_unigram:
        return kind([(piece, math.log((counts[piece] + 1) / len(text))) for piece in pieces])
    return kind({piece: index for index, piece in enumerate(pieces)})


def save_tiny_encoder(architecture, directory, width=16, kind=transformers.AutoModelForMaskedLM):
    """Save a random two-layer encoder without dropout, and a tokenizer made for the sample."""
    tokenizer = _create_tiny_tokenizer(_TOKENIZERS[architecture])
    config = transformers.AutoConfig.for_model(architecture)
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "hidden_dim": 2 * width,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "layer_types": ["full_attention", "sliding_attention"],
        "max_position_embeddings": 130,
        "initializer_range": 0.2,
        **{key: 0.0 for key in vars(config) if "dropout" in key},
        **{f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in _SPECIAL},
    }
    config.update({key: value for key, value in settings.items() if hasattr(config, key)})
    torch.manual_seed(0)
    kind.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


_SPECIAL = ("pad", "bos", "eos", "cls", "sep")


def make_trainer(encoder, directory, records, model_settings=None, validation=None, **arguments):
    torch.manual_seed(0)
    model, processor = absa_hf.create_model(
        encoder, LABELS, head_dropout=0.0, **(model_settings or {})
    )
    plain = {"use_cpu": True, "bf16": False, "save_strategy": "no"}
    args = absa_hf.AbsaTrainingArguments(str(directory), **plain | arguments)
    return absa_hf.AbsaTrainer(model, args, records, validation, processor)


def typed(rows):
    return [make_record(row) for row in rows]


def predict(model, processor, rows, batch_size=None):
    predictor = Predictor(TorchBackend(model), processor, batch_size)
    return [record.to_dict() for record in predictor.predict(typed(rows))]


def saved(directory, name, content, encoding="utf-8"):
    (directory / name).write_bytes(content.encode(encoding))
    return directory / name


def scores_of(predictions):
    """Return (aspects, labels) scores, without that of "not mentioned"."""
    aspects = [aspect for row in predictions for aspect in row["aspects"]]
    return torch.tensor(
        [[s for name, s in a["scores"].items() if name != "not mentioned"] for a in aspects]
    )


def spans_of(record):
    return [(a["term"], a["start"], a["end"], a.get("label")) for a in record["aspects"]]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(path)


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def run_python(*arguments, env=None, check=True, cwd=ROOT):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result
