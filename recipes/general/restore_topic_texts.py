"""Join topic-labels.jsonl with the public texts that it labels, and print JSON Lines.

    python recipes/general/restore_topic_texts.py > topics.jsonl

The sources are downloaded, unless $ABSA_DATA_DIR/sources/ has gzipped copies.
"""

import csv
import gzip
import hashlib
import io
import json
import os
from functools import cache
from pathlib import Path
from typing import Any

import pooch

DIRECTORY = Path(__file__).parent
SOURCES = json.loads((DIRECTORY / "topic-sources.json").read_text(encoding="utf-8"))
TEXT_COLUMNS = {"banking77": "text", "nhs": "FFT answer", "skytrax": "content"}
TEXT_FIELD_INDICES = {"amazon": 1, "roast": 0}


@cache
def load_texts(name: str) -> list[str]:
    url, digest = SOURCES[name]["url"], SOURCES[name]["sha256"]
    if data_directory := os.environ.get("ABSA_DATA_DIR"):
        content = gzip.decompress(Path(data_directory, "sources", f"{name}.gz").read_bytes())
    else:
        content = Path(pooch.retrieve(url, digest)).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise SystemExit(f"{name} does not have sha256={digest}; download it from {url}")
    publisher, text = name.partition("-")[0], content.decode()
    if publisher in TEXT_COLUMNS:
        return [row[TEXT_COLUMNS[publisher]] for row in csv.DictReader(io.StringIO(text))]
    return [line.split("####")[TEXT_FIELD_INDICES[publisher]] for line in text.split("\n") if line]


def create_phrase(text: str, span: list[int] | None) -> dict[str, Any]:
    start, end = span or (None, None)
    return {"term": text[start:end] if span else None, "start": start, "end": end}


def create_record(source: str, topics: list[str], labels: dict[str, Any]) -> dict[str, Any]:
    text = load_texts(source)[labels["row"]][slice(*labels["span"])]
    aspects = [
        {
            **create_phrase(text, aspect["term"]),
            "label": aspect["label"],
            "opinions": [create_phrase(text, aspect["opinion"])] if aspect["opinion"] else [],
            "topics": [topics[index] for index in aspect["topics"]],
        }
        for aspect in labels["aspects"]
    ]
    return {"source": source, "text": text, "topics": topics, "aspects": aspects}


if __name__ == "__main__":
    for line in (DIRECTORY / "topic-labels.jsonl").read_bytes().splitlines():
        batch = json.loads(line)
        for labels in batch["texts"]:
            print(json.dumps(create_record(batch["source"], batch["topics"], labels)))
