"""Sentence pairs as the transformers tutorials have them: dynamic padding, float32, batch 16."""

from timing import (
    ENCODER,
    LABELS,
    TEST,
    TRAIN,
    measure_latency,
    measure_throughput,
    write_measurements,
)
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

tokenizer = AutoTokenizer.from_pretrained(ENCODER)
model = AutoModelForSequenceClassification.from_pretrained(ENCODER, num_labels=len(LABELS))
args = TrainingArguments(
    "plain", per_device_train_batch_size=16, num_train_epochs=1, save_strategy="no", use_cpu=True
)
with measure_throughput("train", TRAIN):
    rows = [
        {**tokenizer(record["text"], aspect["term"]), "label": LABELS.index(aspect["label"])}
        for record in TRAIN
        for aspect in record["aspects"]
    ]
    Trainer(model, args, train_dataset=rows, processing_class=tokenizer).train()

classify = pipeline("text-classification", model.eval(), tokenizer=tokenizer, batch_size=16)


def predict(*records: dict) -> object:
    return classify(
        [{"text": r["text"], "text_pair": a["term"]} for r in records for a in r["aspects"]]
    )


with measure_throughput("predict", TEST):
    predict(*TEST)
measure_latency(predict)
write_measurements()
