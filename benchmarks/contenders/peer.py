"""PyABSA's BERT_SPC and its extractor, with their defaults, but one short evaluation an epoch.

Its environment: pip install pyabsa==2.4.2 "update-checker<1"
"""

from pathlib import Path

from pyabsa import AspectPolarityClassification as apc
from pyabsa import AspectTermExtraction as atepc
from pyabsa.tasks.AspectPolarityClassification.instructor.apc_instructor import (
    APCTrainingInstructor,
)
from timing import (
    ENCODER,
    LABELS,
    TEST,
    TRAIN,
    get_peak_memory,
    measure_latency,
    measure_throughput,
    measurements,
    write_measurements,
)


def mark_aspects(records: list[dict], marker: str) -> list[tuple[str, dict]]:
    """Return each aspect, and its text with `marker` formatted in place of the term."""
    return [
        (r["text"][: a["start"]] + marker.format(a["term"]) + r["text"][a["end"] :], a)
        for r in records
        for a in r["aspects"]
    ]


data = Path("datasets/apc_datasets/speed")
data.mkdir(parents=True)
examples = mark_aspects(TRAIN, "$T$")
one_per_label = {aspect["label"]: (text, aspect) for text, aspect in examples}.values()
for split, rows in (("train", examples), ("test", one_per_label)):
    lines = [f"{text}\n{aspect['term']}\n{aspect['label']}\n" for text, aspect in rows]
    (data / f"speed.{split}.txt.apc").write_text("".join(lines))

train = APCTrainingInstructor._train_and_evaluate


def train_with_timing(*args: object) -> object:
    with measure_throughput("train", TRAIN):
        return train(*args)


APCTrainingInstructor._train_and_evaluate = train_with_timing
config = apc.APCConfigManager.get_apc_config_english()
config.pretrained_bert, config.spacy_model = ENCODER, "blank:en"
config.num_epoch, config.log_step = 1, -1
trainer = apc.APCTrainer(config, str(data), checkpoint_save_mode=0, auto_device=False)
classifier = trainer.load_trained_model()


def predict(*records: dict) -> object:
    texts = [text for text, _ in mark_aspects(list(records), "[B-ASP]{}[E-ASP]")]
    return classifier.predict(texts, print_result=False, ignore_error=False)


with measure_throughput("predict", TEST):
    predict(*TEST)
measure_latency(predict)
measurements["memory"] = get_peak_memory()

# The extractor is trained only to have one. Its speed does not depend on its weights.
data = Path("datasets/atepc_datasets/speed")
data.mkdir(parents=True)
for split in ("train", "test"):
    lines = [f"The O -100\nfood B-ASP {label}\n. O -100\n\n" for label in LABELS]
    (data / f"speed.{split}.txt.atepc").write_text("".join(lines))
config = atepc.ATEPCConfigManager.get_atepc_config_english()
config.pretrained_bert, config.spacy_model = ENCODER, "blank:en"
config.num_epoch, config.log_step = 1, -1
trainer = atepc.ATEPCTrainer(config, str(data), checkpoint_save_mode=0, auto_device=False)
extractor = trainer.load_trained_model()
with measure_throughput("find", TEST):
    texts = [record["text"] for record in TEST]
    extractor.batch_predict(texts, save_result=False, print_result=False, pred_sentiment=False)
# A trained one would find about the gold aspects, and classify each in a pass of its own.
measurements["find"] = 1 / (1 / measurements["find"] + 1 / measurements["predict"])
write_measurements()
