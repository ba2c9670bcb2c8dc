"""The default recipe with an extractor, or the int8 export of a model."""

import argparse
from pathlib import Path
from tempfile import mkdtemp

from timing import (
    ENCODER,
    LABELS,
    TEST,
    TRAIN,
    measure_latency,
    measure_throughput,
    write_measurements,
)

import absa_hf
from absa_hf.cli.main import main
from absa_hf.core.record_validation import make_record
from absa_hf.data.options import ReadOptions
from absa_hf.data.sources import open_source
from absa_hf.data.writers.dispatch import write_records
from absa_hf.inference.batch_prediction import PredictionJob
from absa_hf.inference.distributed import get_launch_state
from absa_hf.inference.file_prediction import predict_to_file
from absa_hf.inference.loading import load_predictor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--int8", metavar="MODEL")
if source := parser.parse_args().int8:
    name = mkdtemp(dir=".")
    assert main(["export", source, "--output", name, "--int8"]) == 0
else:
    name = "trained"
    model, processor = absa_hf.create_model(ENCODER, LABELS, extract_aspects=True)
    arguments = absa_hf.AbsaTrainingArguments(name, save_strategy="no", num_train_epochs=1)
    trainer = absa_hf.AbsaTrainer(model, arguments, TRAIN, None, processor)
    with measure_throughput("train", TRAIN):
        trainer.train()
    trainer.save_model()

state, options = get_launch_state(), ReadOptions()
predictor = load_predictor(name, state.device)
measure_latency(lambda record: predictor.predict([make_record(record)]))
write_records([{"text": record["text"]} for record in TEST], Path("raw.jsonl"))
for measurement, file in {"predict": "test.jsonl", "find": "raw.jsonl"}.items():
    # What `absa predict` does once it has started, from file in to file out.
    with measure_throughput(measurement, TEST):
        job = PredictionJob(predictor, open_source(file, options), options)
        predict_to_file(job, Path("out.jsonl"), name, "auto", state)
write_measurements()
