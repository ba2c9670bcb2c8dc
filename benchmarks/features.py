"""Each feature through each interface, in wall time, on one text and on many."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from common import measure_process, print_header, print_row
from serving import print_server

import absa_hf
from absa_hf.cli.main import main
from absa_hf.core.predictor import CHUNK_RECORDS, batch_by_length
from absa_hf.data.writers.dispatch import write_records

Records = list[dict[str, Any]]

WITHOUT_ENCODER = Path(__file__).with_name("without_encoder.py")
REPORT_ROWS, REPEATED_CHUNKS = 10_000, 32
IMPORTS = "from transformers import RobertaModel"


def measure_seconds(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def time_command(*argv: object) -> float:
    """Run a command in this process, which leaves out the imports."""
    with redirect_stdout(sys.stderr):
        started = time.perf_counter()
        assert main(list(map(str, argv))) == 0
    return time.perf_counter() - started


def write_input(rows: Records, directory: Path) -> Path:
    write_records(rows, directory / "in.jsonl")
    return directory / "in.jsonl"


def remove_aspects(rows: Records) -> Records:
    return [{"text": row["text"]} for row in rows]


def get_terms(row: dict[str, Any]) -> Records:
    return [aspect for aspect in row["aspects"] if aspect["start"] is not None]


def measure_predict_rate(model: str, rows: Records, directory: Path) -> float:
    cold, warm, total = (
        time_command(
            "predict", model, write_input(subset, directory), "--output", directory / "out.jsonl"
        )
        for subset in (rows[:1], rows[:1], rows)
    )
    return (len(rows) - 1) / (total - min(cold, warm))


@torch.no_grad()
def measure_encoder_rate(absa: Any, rows: Records) -> float:
    """Time the encoder alone at the same precision, on ready batches with hardly any padding."""
    encoder, tokenizer = absa.predictor.backend.model.backbone, absa.processor.tokenizer
    ids = tokenizer([row["text"] for row in rows], truncation=True)["input_ids"]
    batches = [
        tokenizer.pad({"input_ids": [ids[n] for n in subset]}, return_tensors="pt").to(
            encoder.device
        )
        for subset in batch_by_length(list(map(len, ids)), encoder.device)
    ]
    return len(rows) / measure_seconds(lambda: [encoder(**batch).keys() for batch in batches])


def print_prediction(cases: dict[str, tuple[str, Records]], directory: Path) -> None:
    print_header("Texts per second", "`absa predict`", "Pipeline", "Encoder alone", "One text, ms")
    for title, (model, rows) in cases.items():
        absa = absa_hf.load(model)
        latency = 1000 * statistics.median(measure_seconds(absa, row) for row in rows[:9])
        rates = (
            measure_predict_rate(model, rows, directory),
            len(rows) / measure_seconds(absa, rows),
        )
        print_row(title, *rates, measure_encoder_rate(absa, rows), latency)


def print_commands(model: str, sentences: Records, reviews: Records, directory: Path) -> None:
    print_header("Command", "Input", "Seconds")
    text = sentences[0]["text"]
    print_row("`absa --help`", "a new process", measure_process("-m", "absa_hf", "--help")[0])
    cold, *_ = measure_process("-m", "absa_hf", "predict", model, "--text", text)
    print_row("`absa predict`", "a new process, one text", cold)
    print_row(
        "Importing torch and transformers", "a new process", measure_process("-c", IMPORTS)[0]
    )

    def print_timing(command: str, size: str, *argv: object) -> None:
        print_row(f"`absa {command}`", size, time_command(*command.split(), *argv))

    for count in (4, len(reviews)):
        data, output = (
            write_input(remove_aspects(reviews[:count]), directory),
            directory / f"analysis-{count}",
        )
        print_timing("analyze", f"{count:,} reviews", data, "--model", model, "--output", output)
    predictions = absa_hf.load_records(output / "predictions.jsonl")
    for count in (len(predictions), REPORT_ROWS):
        rows = islice(cycle(predictions), count)
        data = write_input(
            [row | {"text": f"{row['text']} {n}"} for n, row in enumerate(rows)], directory
        )
        print_timing("report", f"{count:,} reviews", data, "--output", directory / "report.html")
    for record in (sentences[0], reviews[0]):
        terms = dict.fromkeys(record["text"][a["start"] : a["end"]] for a in get_terms(record))
        size = f"{len(record['text'].split())} words"
        print_timing("explain", size, model, "--text", record["text"], "--aspect", *terms)
    data = write_input(sentences[: len(sentences) // 8], directory)
    size = f"{len(sentences) // 8:,} sentences"
    print_timing("audit", size, data, "--model", model, "--output", directory / "audit.jsonl")
    if not torch.accelerator.is_available():
        print_timing("export --int8", "the sample", model, "--output", directory / "int8")


def print_without_encoder(model: str, sentences: Records, directory: Path) -> None:
    print_header("Without the encoder, texts per second", "One process", "Two processes")
    for title, rows in {"Aspects given": sentences, "Raw text": remove_aspects(sentences)}.items():
        # Equal texts in one chunk would be read only once, so each gets a number.
        chunk = islice(cycle(rows), CHUNK_RECORDS)
        chunk = [row | {"text": f"{row['text']} {n}"} for n, row in enumerate(chunk)]
        data, rates = write_input(chunk * REPEATED_CHUNKS, directory), []
        for processes in ("1", "2"):
            launcher = ["-m", "torch.distributed.run", "--nproc-per-node", processes]
            argv = [WITHOUT_ENCODER, model, data, "--output", directory / "out.jsonl"]
            elapsed = float(subprocess.check_output([sys.executable, *launcher, *argv]))
            rates.append(CHUNK_RECORDS * REPEATED_CHUNKS / elapsed)
        print_row(title, *rates)


def print_features(model: str, sentences: Records, reviews: Records, directory: Path) -> None:
    """Time a model with an extractor, on labelled sentences and on whole reviews."""
    quads = str(directory / "quads")
    keys = "--model_name_or_path", model, "--dataset_name", "sample", "--num_train_epochs", 1
    training = time_command("train", *keys, "--output_dir", quads)
    cases = {
        "Aspects given": (model, sentences),
        "Raw text": (model, remove_aspects(sentences)),
        "Raw text, quads": (quads, remove_aspects(sentences)),
        "Whole reviews": (model, remove_aspects(reviews)),
    }
    print_prediction(cases, directory)
    print_commands(model, sentences, reviews, directory)
    print_row("`absa train`", "the sample, one epoch", training)
    print_server(model, [row["text"] for row in sentences])
