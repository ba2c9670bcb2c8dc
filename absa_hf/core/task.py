"""The interface of a training task, and the example from which it computes its targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from .annotation_schema import AnnotationSchema
from .configuration_absa import AbsaConfig
from .layouts import Row
from .records import Aspect, Record
from .segmentation import Span
from .windowing import IMPLICIT_SPAN, Window

NO_LABEL = -100

Batch = Mapping[str, Any]
# Maps (..., classes) logits and target probabilities to (...) losses.
Criterion = Callable[[Tensor, Tensor], Tensor]


@dataclass
class TrainingExample:
    """One window of a labelled record, with the schemas of the model and of the record's source.

    A task gets no targets from a source that does not label it, since a missing opinion or
    category there does not mean that the text has none.
    """

    window: Window
    record: Record
    source_schema: AnnotationSchema
    model_schema: AnnotationSchema
    labels: list[str]
    absent_label: str
    topic_ids: Mapping[str, int]

    @cached_property
    def aspects(self) -> list[Aspect]:
        """The aspects that the text mentions, including those with a dropped label."""
        aspects = (*self.record.aspects_or_empty, *self.record.dropped)
        return [aspect for aspect in aspects if aspect.gold != self.absent_label]

    @property
    def has_term_labels(self) -> bool:
        # Unless categories come with terms, a record of only categories has no term annotation.
        schema = self.source_schema
        has_terms = any(aspect.span or aspect.opinions is not None for aspect in self.aspects)
        return schema.terms and (schema.term_categories or has_terms or not self.aspects)

    @property
    def has_opinion_labels(self) -> bool:
        return self.source_schema.opinions and all(a.opinions is not None for a in self.aspects)

    def iter_pairs(self) -> Iterator[tuple[Aspect, Span, Span]]:
        """Yield each aspect with the positions of its term and of one opinion in this row."""
        locate = self.window.get_positions
        for aspect in self.aspects:
            term = locate(aspect.span) if aspect.span else aspect.is_implicit and IMPLICIT_SPAN
            opinions = [locate(opinion.span) for opinion in aspect.opinions or () if opinion.span]
            for opinion in opinions if aspect.opinions else [IMPLICIT_SPAN]:
                if term and opinion:
                    yield aspect, term, opinion


class Task(ABC):
    """A task is stateless: its weights are in the model, and its settings in the config.

    Attributes:
        fields: The padding value of each row field. A row without targets is all padding.
        target: The field that holds the gold labels.
        head, output: The attribute names in `AbsaModel` and in `AbsaOutput`.
    """

    name: str
    fields: Mapping[str, int | tuple[int, ...]]
    target: str
    head: str
    output: str

    @abstractmethod
    def create_targets(self, example: TrainingExample) -> Row:
        """Return this task's row fields for `example`, or {} if it has no targets."""

    def count_items(self, batch: Batch) -> Tensor:
        """Count the items in a labelled batch, each of which has weight 1 in the mean loss."""
        return (batch[self.target] != NO_LABEL).flatten(1).any(-1).sum()

    @abstractmethod
    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        """Return the sum of the items' losses."""


class OptionalTask(Task):
    """A task that is enabled by what the training data labels."""

    @abstractmethod
    def is_enabled(self, config: AbsaConfig) -> bool:
        """Return whether a model with `config` has this task."""

    @abstractmethod
    def create_head(self, config: AbsaConfig) -> nn.Module:
        """Return a new head that maps the encoder's last hidden state to this task's logits."""
