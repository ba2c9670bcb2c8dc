"""A recipe's keys, with the types and bounds that pydantic validates."""

import enum
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pydantic

from ..core.errors import AbsaError, format_suggestion, quote
from ..data.options import DataOptions
from ..training.arguments import AbsaTrainingArguments
from ..training.options import ModelOptions, RunOptions

OPTION_GROUPS = (ModelOptions, DataOptions, RunOptions)
_REJECTED_KEYS = {
    "resume_from_checkpoint": "the same command resumes by itself",
    "save_only_model": "resuming needs complete checkpoints",
    "overwrite_output_dir": "a used directory is never overwritten; delete it or choose another",
    "warmup_ratio": "set warmup_steps to a fraction below 1",
    "group_by_length": "that is train_sampling_strategy, and the default",
    "label_names": "the model defines its label names",
    "length_column_name": "lengths come from the encoded rows",
}
# Keys of `TrainingArguments` that accept only this value.
_FIXED_KEYS = {
    "do_train": True,
    "do_eval": True,
    "do_predict": True,
    "remove_unused_columns": False,
    "average_tokens_across_devices": True,
    "hub_strategy": "end",
    "hub_always_push": False,
    "eval_do_concat_batches": True,
}
_STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)


def check_settings(settings: Mapping[str, Any]) -> None:
    schema_fields = _build_schema().model_fields
    for key, value in settings.items():
        if key in _REJECTED_KEYS:
            raise AbsaError(f"{key} is not a recipe key: {_REJECTED_KEYS[key]}")
        if key not in schema_fields:
            raise AbsaError(f"unknown key {quote(key)}{format_suggestion(key, schema_fields)}")
        if key in _FIXED_KEYS and value != _FIXED_KEYS[key]:
            raise AbsaError(
                f"{key} can only be {json.dumps(_FIXED_KEYS[key])}, got {quote(value)}; remove it"
            )
    try:
        _build_schema().model_validate(dict(settings))
    except pydantic.ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        value, choices = settings[key], _list_choices(schema_fields[key].annotation)
        reasons = (problem["msg"] for problem in error.errors() if problem["loc"][0] == key)
        expected = dict.fromkeys(reason.removeprefix("Input should be ") for reason in reasons)
        message = f": it must be {' or '.join(expected)}"
        if choices and isinstance(value, str):
            message = f": it must be one of {', '.join(choices)}" if len(choices) < 8 else ""
            message += format_suggestion(value, choices)
        shown = "(hidden)" if key == "hub_token" else quote(value)
        raise AbsaError(f"bad value {shown} for {key}{message}") from None


def parse_flag_value(key: str, words: list[str]) -> Any:
    """Parse the arguments after `--key` as the key's type."""
    candidates = list(_iter_interpretations(words))
    for candidate in candidates:
        with suppress(AbsaError):
            check_settings({key: candidate})
            return candidate
    check_settings({key: candidates[0]})


def _iter_interpretations(words: list[str]) -> Iterator[Any]:
    if not words:
        yield True
        return
    if len(words) == 1:
        yield _parse_scalar(words[0])
        yield words[0]
    items = [item.strip() for word in words for item in word.split(",") if item.strip()]
    yield [_parse_scalar(item) for item in items]
    yield items
    yield dict(item.partition("=")[::2] for item in items if "=" in item) or items


def _parse_scalar(word: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(word.lower() if word in ("True", "False") else word)
    with suppress(ValueError):
        return float(word)
    return word


def _list_choices(hint: Any) -> list[str]:
    """Return the strings of a literal or enum type."""
    if isinstance(hint, str):
        return [hint]
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return [member.value for member in hint]
    is_container = get_origin(hint) in (list, dict)
    return (
        []
        if is_container
        else [choice for part in get_args(hint) for choice in _list_choices(part)]
    )


@cache
def _build_schema() -> type[pydantic.BaseModel]:
    keys: dict[str, Any] = {}
    for group in (AbsaTrainingArguments, *OPTION_GROUPS):
        hints = get_type_hints(group)
        for field in fields(group):
            hint: Any = hints[field.name]
            if str in get_args(hint) and _list_choices(hint):
                hint = Literal[*_list_choices(hint)]  # Replaces `SomeEnum | str`.
            if field.init and field.name not in _REJECTED_KEYS:
                keys[field.name] = hint, pydantic.Field(None, **field.metadata.get("bounds", {}))
    return pydantic.create_model("Recipe", __config__=_STRICT, **keys)
