"""Validating the body of a prediction request, and converting it to records."""

import json
import re
from dataclasses import fields
from typing import Any, NamedTuple

import pydantic
from fastapi import HTTPException

from ..core.errors import AbsaError
from ..core.predictor import Predictor
from ..core.records import Record, collect_aspects
from ..core.topic_list import parse_topics
from ..data.options import ReadOptions
from ..inference.batch_prediction import read_rows
from .batching import BatchOptions, Workload, measure_workload

MAX_REQUEST = Workload(texts=1_024, characters=4_000_000, aspects=50_000, topic_scores=100_000_000)

# A clause of an error message that suggests a read option or a flag, which a client cannot set.
_OPTION_NAMES = "|".join(field.name for field in fields(ReadOptions) if "_" in field.name)
_OPTION_HINT = re.compile(rf"( \(|; )[^(;]*(\b({_OPTION_NAMES})\b| --\w)[^;]*")


class Parameters(pydantic.BaseModel, extra="forbid"):
    aspects: list[str] | None = pydantic.Field(
        default=None, description="Aspects to classify in every text."
    )
    # `parse_topics` validates the values, with clearer errors than a union of types would give.
    topics: Any = pydantic.Field(
        default=None,
        description="Names, 'name: description' strings, or an object of examples by name.",
        examples=[["food", "service"]],
    )
    threshold: float | None = pydantic.Field(
        default=None,
        strict=True,
        description="From 0 to 1. Above 0.5, fewer aspects and topics are extracted; below, more.",
    )


class PredictRequest(pydantic.BaseModel, extra="forbid"):
    inputs: Any = pydantic.Field(
        description="A text, a record with 'text' and 'aspects', or a list of either.",
        examples=["Great pizza, rude staff."],
    )
    parameters: Parameters | None = None


class ParsedRequest(NamedTuple):
    """`is_single` is true if `inputs` is one input rather than a list."""

    records: list[Record]
    options: BatchOptions
    is_single: bool


def parse_request(body: bytes, predictor: Predictor) -> ParsedRequest:
    try:
        request = PredictRequest.model_validate(json.loads(body))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        location = ".".join(map(str, problem["loc"])) or "the body"
        raise AbsaError(f'{location}: {problem["msg"]}; send {{"inputs": "a text"}}') from None
    except (ValueError, RecursionError) as error:
        raise AbsaError(f"the body is not valid JSON: {error}") from None
    is_single = isinstance(request.inputs, str | dict)
    rows = [request.inputs] if is_single else request.inputs
    if not isinstance(rows, list):
        raise AbsaError(f"inputs must be a text, a record or a list, got {type(rows).__name__}")
    parameters = request.parameters or Parameters()
    aspects = parameters.aspects
    check_size(len(rows), MAX_REQUEST.texts, "inputs")
    # `aspects` is copied into every record, so a small body could exhaust the memory.
    check_size(len(rows) * len(aspects or ()), MAX_REQUEST.aspects, "aspects")
    character_count = len(rows) * sum(map(len, aspects or ()))
    check_size(character_count, MAX_REQUEST.characters, "characters of aspects")
    try:
        records = list(read_rows(rows, ReadOptions(), aspects))
    except AbsaError as error:
        cause = _OPTION_HINT.sub("", str(error))
        raise AbsaError(f"{cause}; a record has 'text' and, optionally, 'aspects'") from None
    check_size(len(collect_aspects(records)), MAX_REQUEST.aspects, "aspects")
    if not all(map(predictor.can_predict, records)):
        raise AbsaError(
            "this model cannot extract aspects; set 'aspects' in each record or in 'parameters'"
        )
    options = _create_batch_options(parameters, predictor)
    score_count = measure_workload(records, options).topic_scores
    check_size(score_count, MAX_REQUEST.topic_scores, "characters times topics")
    return ParsedRequest(records, options, is_single and bool(records))


def _create_batch_options(parameters: Parameters, predictor: Predictor) -> BatchOptions:
    # Not `read_topics`, which would open a file on the server.
    topics = None if parameters.topics is None else tuple(parse_topics(parameters.topics))
    predictor.with_options(topics=topics, threshold=parameters.threshold)  # Validates them.
    return BatchOptions(topics, parameters.threshold)


def check_size(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise HTTPException(413, f"the request has over {limit:,} {unit}; split it")


def get_openapi_schema() -> dict[str, Any]:
    """Return the body's schema, which FastAPI cannot infer since the route reads a stream."""
    schema = PredictRequest.model_json_schema()
    schema["properties"]["parameters"] = schema.pop("$defs")["Parameters"]
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
