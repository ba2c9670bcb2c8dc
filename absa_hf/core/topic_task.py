"""The topic task: scoring each token against topic names that are given at run time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .annotation_schema import AnnotationSchema, normalize_category
from .configuration_absa import AbsaConfig
from .layers import create_span_mask, create_span_weights
from .layouts import Row
from .records import Aspect, Record
from .task import NO_LABEL, Batch, Criterion, OptionalTask, TrainingExample

# A score is 0 where the cosine is 0.3, which separates related texts in a sentence encoder.
_COSINE_SCALE, _SCORE_OFFSET = 20.0, 6.0
# Slows the linear map's departure from the identity, at the heads' high learning rate.
_RESIDUAL_SCALE = 0.25
_SPAN_LOSS_WEIGHT, _ATTENTION_LOSS_WEIGHT, _NAME_LOSS_WEIGHT = 0.5, 0.5, 10.0
_MASKED_SCORE = -1e4


class TopicHead(nn.Module):
    """Maps token states into the space of the encoder's mean-pooled sentence embeddings.

    `name_vectors` holds the starting model's embeddings of the training data's topic names.
    Encoding them again in every step would nearly double its time.
    """

    name_vectors: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.residual = nn.Linear(width, width)
        self.register_buffer("name_vectors", torch.zeros(1, width), persistent=False)

    def forward(self, states: Tensor, attention_mask: Tensor) -> Tensor:
        """Return (batch, tokens, width) unit vectors. Token 0 has the embedding of the row."""
        embedding = (states.float() * attention_mask.unsqueeze(2)).sum(1, keepdim=True)
        tokens = states[:, 1:] + _RESIDUAL_SCALE * self.residual(states[:, 1:])
        return functional.normalize(torch.cat([embedding, tokens.float()], 1), dim=2)


class TopicsTask(OptionalTask):
    """A topic attends to its evidence, as a category does, but its weights come from its name.

    Each name is also a training row, whose embedding is held near the one in `name_vectors`.
    The trained encoder can therefore embed new names.
    """

    name, target, head, output = "topics", "topic_presence", "topic_head", "topic_vectors"
    fields = {  # noqa: RUF012
        "topic_presence": NO_LABEL,
        "topic_ids": 0,
        "topic_spans": (0, 0, NO_LABEL),  # Positions, and an index into `topic_ids`.
        "name_id": NO_LABEL,
    }

    def is_enabled(self, config: AbsaConfig) -> bool:
        return config.topic_head

    def create_head(self, config: AbsaConfig) -> TopicHead:
        return TopicHead(config.encoder_config.hidden_size)

    def create_targets(self, example: TrainingExample) -> Row:
        record, source, ids = example.record, example.source_schema, example.topic_ids
        if record.text in ids and not example.aspects and not record.topics:
            return {"name_id": [ids[record.text]]}
        gold = [get_gold_topics(aspect, record, source) for aspect in example.aspects]
        # Without the record's own list, an aspect without a topic may belong to any.
        listed = record.topics or (source.topics or source.categories if all(gold) else ())
        names = [name for name in dict.fromkeys(map(normalize_category, listed)) if name in ids]
        if not names:
            return {}
        spans = {
            (*positions, index): None
            for aspect, topics in zip(example.aspects, gold, strict=True)
            for span in filter(None, [aspect.span, *aspect.opinion_spans])
            if (positions := example.window.get_positions(span))
            for index in [i for i, name in enumerate(names) if name in topics] or [NO_LABEL]
        }
        return {
            "topic_presence": [int(any(name in topics for topics in gold)) for name in names],
            "topic_ids": [ids[name] for name in names],
            "topic_spans": list(spans),
        }

    def count_items(self, batch: Batch) -> Tensor:
        return super().count_items(batch) + (batch["name_id"] != NO_LABEL).sum()

    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        labels, table, name_id = batch["topic_presence"], batch["name_vectors"], batch["name_id"]
        with torch.autocast(logits.device.type, enabled=False):
            scores = score_topics(logits, table[batch["topic_ids"]], batch["attention_mask"])
            cosines = (logits[:, :1] * table[name_id.clamp(min=0)]).sum(2)
            losses = _compute_binary_loss(pool_presence(scores), labels > 0)
            losses = losses + _compute_span_losses(scores, batch["topic_spans"])
        name_loss = ((1 - cosines) * (name_id != NO_LABEL)).sum()
        return (losses * (labels != NO_LABEL)).sum() + _NAME_LOSS_WEIGHT * name_loss


TOPICS = TopicsTask()


def score_topics(topic_vectors: Tensor, name_vectors: Tensor, attention_mask: Tensor) -> Tensor:
    """Return (batch, topics, tokens) log-odds, for (topics, width) or batched `name_vectors`."""
    scores = _COSINE_SCALE * (name_vectors.float() @ topic_vectors.float().mT) - _SCORE_OFFSET
    is_token = functional.pad(attention_mask[:, 1:], (1, 0)).bool()
    return scores.masked_fill(~is_token.unsqueeze(1), _MASKED_SCORE)


def pool_presence(scores: Tensor) -> Tensor:
    """Pool (..., tokens) scores into the log-odds that the row mentions the topic."""
    return (scores.softmax(-1) * scores).sum(-1)


def get_gold_topics(aspect: Aspect, record: Record, source: AnnotationSchema) -> set[str]:
    """Return the normalized topics of `aspect` or, in data without topics, its category."""
    if record.topics:
        names = set(map(normalize_category, aspect.topics or filter(None, [aspect.category])))
        # An aspect may name a listed topic without its description.
        listed = map(normalize_category, record.topics)
        return {text for text in listed if names & {text, text.partition(":")[0].strip()}}
    if source.topics:
        return set(map(normalize_category, aspect.topics))
    category_id = source.get_category_id(aspect)
    return set() if category_id is None else {normalize_category(source.categories[category_id])}


def _compute_span_losses(scores: Tensor, spans: Tensor) -> Tensor:
    """Return the (batch, topics) losses of the spans' topics, and of the attention on them."""
    positions, length = spans[..., :2], scores.shape[2]
    topic_indices = torch.arange(scores.shape[1], device=scores.device).unsqueeze(1)
    has_topic = (spans[..., 2].unsqueeze(1) == topic_indices).float()
    # A span with two topics is listed twice.
    is_same = (positions.unsqueeze(1) == positions.unsqueeze(2)).all(3).float()
    span_scores = scores @ create_span_weights(positions, length).mT
    span_weights = (positions[..., 1] > 0) / is_same.sum(2)
    span_losses = _compute_binary_loss(span_scores, has_topic @ is_same > 0)

    is_evidence = has_topic @ create_span_mask(positions, length).float() > 0
    log_attention = scores.log_softmax(2).masked_fill(~is_evidence, _MASKED_SCORE).logsumexp(2)
    return _SPAN_LOSS_WEIGHT * (span_losses * span_weights.unsqueeze(1)).sum(
        2
    ) - _ATTENTION_LOSS_WEIGHT * log_attention * is_evidence.any(2)


def _compute_binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")
