"""The options for reading data. This module has no heavy imports, since `--help` lists them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..core.errors import AbsaError
from ..utils.option_fields import create_option

COLUMN_KEYS = (
    *("text_column", "aspect_column", "label_column", "start_column", "end_column"),
    *("category_column", "opinion_column", "aspect_encoding", "wide_columns", "absent_value"),
)
# These determine the names of gold labels, so prediction does not use them.
LABEL_KEYS = (
    *("labels", "label_map", "drop_labels", "absent_label", "trust_predictions"),
    "topic_column",
)


@dataclass
class ReadOptions:
    """How to read a file."""

    text_column: str | list[str] | None = create_option(
        None, "the column of texts, or several to join; review.body names a nested one"
    )
    aspect_column: str | None = create_option(
        None, "the column of aspects, or none to use no column"
    )
    label_column: str | None = create_option(None, "the column of labels")
    start_column: str | None = create_option(None, "the column of start offsets")
    end_column: str | None = create_option(None, "the column of end offsets")
    category_column: str | None = create_option(
        None, "the column of the terms' categories, or none"
    )
    opinion_column: str | None = create_option(None, "the column of opinion words, or none")
    topic_column: str | None = create_option(None, "the column of the aspects' topics, or none")
    aspect_encoding: str | None = create_option(
        None, "the encodings of the aspect cells, as absa data prints them: objects,mapping"
    )
    tuple_order: str | None = create_option(
        None, "the elements of a tuple of strings: term,category,label,opinion"
    )
    wide_columns: str | list[str] | None = create_option(
        None, "the columns that are each a category: a,b"
    )
    absent_value: str | int | None = create_option(
        None, "the value in wide_columns that means not mentioned"
    )
    column_names: list[str] | None = create_option(None, "names for a table without a header row")
    offset_unit: Literal["characters", "utf-16"] | None = create_option(
        None, "the unit of offsets, characters or utf-16; by default inferred"
    )
    offset_convention: str | None = create_option(
        None, "standard, or any of one-based,inclusive-end,crlf-as-one; by default inferred"
    )
    encoding: str | None = create_option(None, "the encoding of text files, if not UTF-8")
    sheet: str | None = create_option(None, "the sheet of a workbook, if several hold texts")
    field: str | None = create_option(
        None, "the list of rows in a JSON document, if it has several"
    )
    dataset_config_name: str | None = create_option(None, "the configuration of a Hub dataset")
    skip_bad_rows: bool = create_option(
        False, "list and count the rows that cannot be read, and continue"
    )
    labels: list[str | int] | None = create_option(None, "the label set, in order")
    label_map: dict[str, str] | None = create_option(None, 'renames labels: {"0": "negative"}')
    drop_labels: list[str | int] | None = create_option(
        None, "aspects with these labels are excluded"
    )
    absent_label: str | None = create_option(
        None, "a label for the categories that a text does not list"
    )
    trust_predictions: bool = create_option(
        False, "take a model's unchanged predictions as gold labels"
    )

    def clear_columns(self) -> "ReadOptions":
        return replace(self, **dict.fromkeys(COLUMN_KEYS))  # type: ignore[arg-type]


@dataclass
class DataOptions(ReadOptions):
    """What to train on."""

    dataset_name: str | list[str] | None = create_option(
        None, "a benchmark, 'sample' or a Hub dataset id; or several"
    )
    train_file: str | list[str] | None = create_option(
        None, "the training data; or several files or sets"
    )
    validation_file: str | None = create_option(
        None, "chooses the checkpoint; else some is held out"
    )
    test_file: str | None = create_option(None, "scored once, at the end")
    unlabelled_file: str | None = create_option(None, "more texts, for the teacher to label")
    validation_fraction: float | None = create_option(
        None, "the fraction of texts held out; by default 0.1, or none of under 300", ge=0, lt=1
    )
    cross_validation_folds: int | None = create_option(
        None, "also score by training once for each of this many folds", ge=2, le=100
    )
    score_test: bool = create_option(
        True, "turn off while tuning, and the test split is never scored"
    )
    max_train_texts: int | None = create_option(
        None, "sample this many texts, hold-out included", gt=0
    )
    language: str | list[str] | None = create_option(
        None, "the texts' language codes, for the model card"
    )


def as_list(value: str | list[str] | None) -> list[str]:
    return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))


def split_choices(name: str, value: str | None, choices: Sequence[str]) -> list[str]:
    """Return the comma-separated items of the option `name`, which must be among `choices`."""
    items = [item.strip() for item in value.split(",")] if value else []
    if not set(items) <= set(choices):
        raise AbsaError(f"{name} takes a list of {', '.join(choices)}; got {value!r}")
    return items
