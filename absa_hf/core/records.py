"""A text with its aspects. `to_dict` returns the public schema, and `make_record` reads it."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from .segmentation import Span

# The topic of an aspect that belongs to none of the listed ones.
OTHER = "other"


@dataclass(slots=True)
class Opinion:
    """The words that carry an aspect's sentiment. Without a `span`, they are not in the text."""

    term: str
    span: Span | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"term": self.term, **_format_offsets(self.span)}


@dataclass(slots=True)
class Prediction:
    """A predicted label. `by_occurrence` has a label and a score for each occurrence."""

    label: str
    scores: dict[str, float]
    by_occurrence: list[tuple[str, float]] = field(default_factory=list)

    @property
    def score(self) -> float | None:
        return self.scores.get(self.label)


@dataclass(slots=True)
class Aspect:
    """A target of sentiment in a text. Without a `span`, its term does not occur in the text.

    The term of an implicit aspect is its category, or empty if it has none. `opinions` is None
    where the source does not label opinions, and empty where there is none.
    `occurrences` lists the spans of a term that came without offsets and occurs more than once.
    `was_looked_up` is true if the term came without offsets.
    `is_corrected` is true if a person wrote `gold` over a prediction. `soft_target` holds a
    probability for each label, to be trained on instead of `gold`.
    """

    term: str
    span: Span | None = None
    category: str | None = None
    opinions: list[Opinion] | None = None
    gold: str | None = None
    prediction: Prediction | None = None
    occurrences: tuple[Span, ...] = ()
    was_looked_up: bool = field(default=False, compare=False)
    is_corrected: bool = False
    soft_target: list[float] | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str | None:
        """The label to show: the predicted one, or else the gold one."""
        return self.prediction.label if self.prediction else self.gold

    @property
    def topics(self) -> tuple[str, ...]:
        """The names under `topic` or, as labelled data may have several, under `topics`."""
        return _parse_names(self.extras.get("topics") or [self.extras.get("topic")])

    @property
    def is_implicit(self) -> bool:
        """Whether no word names the aspect. A term that was not found is not implicit."""
        return self.span is None and self.term in ("", self.category)

    @property
    def mention_spans(self) -> tuple[Span | None, ...]:
        """The span of each mention that is classified. An aspect without a span has one mention."""
        return self.occurrences or (self.span,)

    @property
    def opinion_spans(self) -> list[Span]:
        return [opinion.span for opinion in self.opinions or () if opinion.span]

    @property
    def name(self) -> str:
        """The display name."""
        return self.term or "(implicit)"

    @property
    def details(self) -> str:
        """The opinions and the category, for display after the name and the label."""
        category = [f"[{self.category}]"] if self.category not in (None, self.term) else []
        opinions = ", ".join(f'"{opinion.term}"' for opinion in self.opinions or ())
        return " ".join(filter(None, [opinions, *category]))

    def copy(self) -> "Aspect":
        """Return a shallow copy, several times faster than `dataclasses.replace`."""
        return Aspect(*_get_aspect_fields(self))

    def to_dict(self) -> dict[str, Any]:
        fields = {"term": self.term or None, **_format_offsets(self.span), **self.extras}
        if self.label is not None:
            fields["label"] = self.label
        if self.prediction and self.prediction.scores:
            fields["score"] = self.prediction.score
            if len(self.prediction.scores) > 1:
                fields["scores"] = self.prediction.scores
        if self.prediction and self.gold is not None:
            fields["gold_label"] = self.gold
        if self.category is not None:
            fields["category"] = self.category
        if self.opinions is not None:
            fields["opinions"] = [opinion.to_dict() for opinion in self.opinions]
        if self.occurrences:
            fields["occurrences"] = occurrences = [
                _format_offsets(span) for span in self.occurrences
            ]
            predictions = self.prediction.by_occurrence if self.prediction else ()
            for occurrence, (label, score) in zip(occurrences, predictions, strict=False):
                occurrence.update(label=label, score=score)
        return fields


_get_aspect_fields = attrgetter(*Aspect.__dataclass_fields__)


@dataclass(slots=True)
class Record:
    """`aspects` is None if the text is not annotated, and empty if it has none.

    `columns` holds the user's other fields. `dropped` holds aspects whose label is left out: to an
    extractor they are still terms. `group_id` is shared by the variants of one ARTS text.
    `source_annotation` is the serialized `AnnotationSchema` of the record's source in a mixture.
    `text_spans` maps each column to the span of its cell in `text`, if `text` joins several.
    """

    text: str
    aspects: list[Aspect] | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    dropped: list[Aspect] = field(default_factory=list)
    group_id: str | None = None
    source_annotation: dict[str, Any] | None = None
    text_spans: dict[str, Span] = field(default_factory=dict, compare=False)

    @property
    def aspects_or_empty(self) -> list[Aspect]:
        """The aspects, or [] if the text is not annotated."""
        return self.aspects or []

    @property
    def topics(self) -> tuple[str, ...]:
        """The topic list against which this text was labelled, if it has its own."""
        return _parse_names(self.columns.get("topics"))

    @property
    def term_spans(self) -> set[Span]:
        return {aspect.span for aspect in (*self.aspects_or_empty, *self.dropped) if aspect.span}

    def with_aspects(self, aspects: list[Aspect] | None) -> "Record":
        return Record(
            self.text,
            aspects,
            self.columns,
            [],
            self.group_id,
            self.source_annotation,
            self.text_spans,
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {**self.columns, "text": self.text}
        if self.aspects is not None:
            fields["aspects"] = [aspect.to_dict() for aspect in self.aspects]
        if self.dropped:
            fields["dropped_aspects"] = [aspect.to_dict() for aspect in self.dropped]
        return fields


def collect_aspects(records: list[Record]) -> list[Aspect]:
    return [aspect for record in records for aspect in record.aspects_or_empty]


def merge_opinions(aspects: list[Aspect]) -> list[Aspect]:
    """Merge the tuples that differ only in their opinion into one aspect.

    A tuple without an opinion stays separate from those with one, or it would be lost.
    """
    merged: dict[object, Aspect] = {}
    for index, aspect in enumerate(aspects):
        if aspect.opinions is None or aspect.prediction or aspect.gold is None:
            merged[index] = aspect
            continue
        key = aspect.term, aspect.span, aspect.category, aspect.gold, bool(aspect.opinions)
        first = merged.setdefault((key, aspect.topics), aspect)
        both = (*(first.opinions or ()), *aspect.opinions)
        first.opinions = list({(opinion.term, opinion.span): opinion for opinion in both}.values())
    return list(merged.values())


def _parse_names(cell: object) -> tuple[str, ...]:
    items = cell if isinstance(cell, list) else ()
    return tuple(item.strip() for item in items if isinstance(item, str) and item.strip())


def _format_offsets(span: Span | None) -> dict[str, Any]:
    start, end = span or (None, None)
    return {"start": start, "end": end}
