"""Preparing a topic head for the names in its training data."""

import logging

import torch

from ..core.annotation_schema import AnnotationSchema, normalize_category
from ..core.backend import TorchBackend
from ..core.errors import AbsaError
from ..core.modeling_absa import AbsaModel
from ..core.predictor import Predictor
from ..core.processing_absa import AbsaProcessor
from ..core.records import Record
from ..core.topic_task import TOPICS
from ..data.topic_labels import get_topic_key
from .pseudo_labels import is_trained

logger = logging.getLogger(__name__)

# The names whose predictions fine-tuning retains. Few texts allow rows for only the first ones.
COMMON_NAMES = (
    *("price", "customer service", "quality", "delivery", "ease of use", "crashes and bugs"),
    *("food", "staff", "cleanliness", "login problems", "design", "performance", "location"),
    *("billing and refunds", "waiting time", "battery", "comfort", "size and fit", "features"),
    *("reliability", "atmosphere", "rooms", "app or website", "drinks", "screen", "sound"),
    *("connectivity", "packaging", "management", "pay and benefits", "updates", "advertising"),
)


def has_only_topics(schema: AnnotationSchema) -> bool:
    return bool(schema.topics) and not (schema.terms or schema.opinions or schema.categories)


def get_shared_topics(records: list[Record]) -> tuple[str, ...]:
    """Return the records' own topic list, if the last of the longest has the names of all."""
    lists = list(dict.fromkeys(record.topics for record in reversed(records)))
    longest = max(lists, key=len, default=())
    keys = set(map(get_topic_key, longest))
    return longest if all(keys.issuperset(map(get_topic_key, other)) for other in lists) else ()


def list_topic_names(records: list[Record], schema: AnnotationSchema) -> list[str]:
    """Return the normalized names that the data labels for `TopicsTask`."""
    names = {*schema.topics, *schema.categories}.union(*(record.topics for record in records))
    return sorted(set(map(normalize_category, names)))


def fit_topic_names(
    model: AbsaModel, processor: AbsaProcessor, names: list[str], keep_heads: bool
) -> list[str]:
    """Set `processor.topic_ids`, or remove a head that nothing trains. Return the added names."""
    retained = []
    if keep_heads and is_trained(model, TOPICS):
        candidates = *model.config.annotation_schema.topics, *COMMON_NAMES
        retained = list(dict.fromkeys(map(normalize_category, candidates)))
    elif model.config.topic_head and not names:
        if not is_trained(model, TOPICS):
            raise AbsaError(
                "topic_head=True needs aspects with a topic or a category, and the training data "
                "has none; set topic_column or category_column, or remove topic_head"
            )
        logger.warning("With keep_heads=False and no topic labels, the topic head is removed.")
        model.config.topic_head = False
    all_names = list(dict.fromkeys(names + retained)) if model.config.topic_head else []
    processor.topic_ids = {name: index for index, name in enumerate(all_names)}
    return all_names[len(names) :]


def embed_topic_names(model: AbsaModel, processor: AbsaProcessor) -> None:
    """Store the embeddings of `processor.topic_ids` in the model's topic head."""
    if model.topic_head is not None and processor.topic_ids:
        predictor = Predictor(TorchBackend(model), processor)
        vectors = predictor.embed_names(list(processor.topic_ids))
        model.topic_head.name_vectors = vectors.to(model.device, torch.float32)


def create_name_records(names: list[str], processor: AbsaProcessor) -> list[Record]:
    """Return one record per name of the topic head, which trains only that name's embedding."""
    annotation = AnnotationSchema().to_dict()
    return [Record(n, [], source_annotation=annotation) for n in names if n in processor.topic_ids]
