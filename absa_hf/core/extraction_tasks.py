"""The optional tasks: tagging terms and opinions, linking them, and predicting categories."""

from bisect import bisect_left, bisect_right

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_absa import AbsaConfig
from .layers import PairScorer, create_span_mask, create_span_weights
from .layouts import Row
from .segmentation import Span
from .task import NO_LABEL, Batch, Criterion, OptionalTask, TrainingExample
from .windowing import Window

OUTSIDE, BEGINS, CONTINUES = TAGS = range(3)
# A token has three logits per category: as part of a term, as part of an opinion, and as evidence
# that the text mentions the category.
AS_TERM, AS_OPINION, EVIDENCE = ROLES = range(3)
# Most categories are absent from most texts, so a new head starts with negative log-odds.
_ABSENCE_PRIOR = 2.0
# Bit flags for the sides of a pair on which a token has link targets.
_TERM_SIDE, _OPINION_SIDE = 1, 2
_LINK_LOSS_WEIGHT = 0.5


class TaggingTask(OptionalTask):
    """BIO tagging of words, at each word's first token."""

    def create_head(self, config: AbsaConfig) -> nn.Module:
        return nn.Linear(config.encoder_config.hidden_size, len(TAGS))

    def create_tags(self, window: Window, spans: set[Span]) -> Row:
        """Tag the words under `spans`. Of overlapping spans, the longest is kept."""
        starts, ends, positions = window.word_table[:, :3].T.tolist()
        word_tags = [OUTSIDE] * len(starts)
        normalized_spans = map(window.normalized_text.from_original_span, spans)
        for start, end in sorted(normalized_spans, key=lambda span: (span[0] - span[1], span)):
            first, last = bisect_right(ends, start), bisect_left(starts, end)
            if first < last and not any(word_tags[first:last]):
                word_tags[first:last] = [BEGINS] + [CONTINUES] * (last - first - 1)
        token_tags = [NO_LABEL] * len(window.row["input_ids"])
        for start, position, tag in zip(starts, positions, word_tags, strict=True):
            if window.owned_span[0] <= start < window.owned_span[1]:
                token_tags[position] = tag
        return {self.target: token_tags} if starts else {}

    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        tags = batch[self.target]
        logits = logits[:, : tags.shape[1]].float().transpose(1, 2)
        return functional.cross_entropy(logits, tags, reduction="sum")


class TermsTask(TaggingTask):
    name, target, head, output = "terms", "tags", "extractor", "tag_logits"
    fields = {"tags": NO_LABEL}  # noqa: RUF012

    def is_enabled(self, config: AbsaConfig) -> bool:
        return bool(config.extract_aspects) and config.annotation_schema.terms

    def create_targets(self, example: TrainingExample) -> Row:
        spans = {aspect.span for aspect in example.aspects if aspect.span}
        return self.create_tags(example.window, spans) if example.has_term_labels else {}


class OpinionsTask(TaggingTask):
    name, target, head, output = "opinions", "opinion_tags", "opinion_tagger", "opinion_tag_logits"
    fields = {"opinion_tags": NO_LABEL}  # noqa: RUF012

    def is_enabled(self, config: AbsaConfig) -> bool:
        return config.annotation_schema.opinions

    def create_targets(self, example: TrainingExample) -> Row:
        spans = {o.span for aspect in example.aspects for o in aspect.opinions or () if o.span}
        return self.create_tags(example.window, spans) if example.has_opinion_labels else {}


class LinksTask(OptionalTask):
    """Every token of a term is linked to every token of its opinions, and no other pair is.

    The link logits therefore also verify the spans that the taggers extract.
    """

    name, target, head, output = "links", "link_sides", "linker", "link_logits"
    # A link is the span of a term's positions, followed by that of an opinion's.
    fields = {"link_sides": NO_LABEL, "links": (0, 0, 0, 0)}  # noqa: RUF012

    def is_enabled(self, config: AbsaConfig) -> bool:
        return config.annotation_schema.opinions

    def create_head(self, config: AbsaConfig) -> nn.Module:
        return PairScorer(config.encoder_config.hidden_size)

    def create_targets(self, example: TrainingExample) -> Row:
        if not example.has_opinion_labels:
            return {}
        schema, (first, last) = example.source_schema, example.window.text_positions
        sides = [NO_LABEL] * first + [_TERM_SIDE | _OPINION_SIDE] * (last - first)
        sides[0] = _TERM_SIDE * schema.implicit_aspects | _OPINION_SIDE * schema.implicit_opinions
        links = [(*term, *opinion) for _, term, opinion in example.iter_pairs()]
        return {"link_sides": sides, "links": links}

    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        sides, links = batch["link_sides"].clamp(min=0), batch["links"]
        length = sides.shape[1]
        terms, opinions = (create_span_mask(half, length) for half in links.chunk(2, -1))
        is_linked = (terms.unsqueeze(3) & opinions.unsqueeze(2)).any(1)
        has_target = (sides & _TERM_SIDE > 0).unsqueeze(2) & (sides >= _OPINION_SIDE).unsqueeze(1)
        losses = functional.binary_cross_entropy_with_logits(
            logits[:, :length, :length].float(), is_linked.float(), reduction="none"
        )
        return _LINK_LOSS_WEIGHT * torch.sum(losses * has_target)


class CategoriesTask(OptionalTask):
    """Every category is scored in every pass, so no prediction depends on which are queried.

    A category attends to its evidence, which gives its presence and the tokens for its polarity.
    """

    name, target, head, output = "categories", "mentioned", "categorizer", "category_logits"
    # A pair is the span of a term's positions, that of an opinion's, and their category id.
    fields = {"mentioned": NO_LABEL, "category_pairs": (0, 0, 0, 0, NO_LABEL)}  # noqa: RUF012

    def is_enabled(self, config: AbsaConfig) -> bool:
        return bool(config.annotation_schema.categories)

    def create_head(self, config: AbsaConfig) -> nn.Module:
        category_count = len(config.annotation_schema.categories)
        return nn.Linear(config.encoder_config.hidden_size, category_count * len(ROLES))

    def create_targets(self, example: TrainingExample) -> Row:
        schema, source = example.model_schema, example.source_schema
        if not source.categories:
            return {}
        present = {schema.get_category_id(aspect) for aspect in example.aspects}
        # A missing category is a negative example only if every aspect has a category.
        known = present if None in present else present | schema.get_category_ids(source.categories)
        mentioned = [
            int(category_id in present) if category_id in known else NO_LABEL
            for category_id in range(len(schema.categories))
        ]
        pairs = [
            (*term, *opinion, category_id)
            for aspect, term, opinion in (example.iter_pairs() if source.term_categories else ())
            if (category_id := schema.get_category_id(aspect)) is not None
        ]
        return {"mentioned": mentioned, "category_pairs": pairs}

    def compute_loss(self, logits: Tensor, batch: Batch, criterion: Criterion) -> Tensor:
        logits, mentioned, pairs = logits.float(), batch["mentioned"], batch["category_pairs"]
        pair_logits = (
            create_span_weights(pairs[..., :2], logits.shape[1]) @ logits[..., AS_TERM]
            + create_span_weights(pairs[..., 2:4], logits.shape[1]) @ logits[..., AS_OPINION]
        )
        pair_loss = functional.cross_entropy(pair_logits.mT, pairs[..., 4], reduction="sum")
        _, presence = compute_category_attention(logits, batch["attention_mask"])
        presence_losses = functional.binary_cross_entropy_with_logits(
            presence[:, : mentioned.shape[1]], mentioned.clamp(min=0).float(), reduction="none"
        )
        return pair_loss + (presence_losses * (mentioned != NO_LABEL)).sum()


def compute_category_attention(logits: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return (batch, categories, tokens) weights, and (batch, categories) log-odds of presence."""
    evidence = logits[..., EVIDENCE].float().transpose(1, 2)
    weights = evidence.masked_fill(attention_mask.unsqueeze(1) == 0, -torch.inf).softmax(-1)
    return weights, (weights * evidence).sum(-1) - _ABSENCE_PRIOR


TERMS, OPINIONS, LINKS, CATEGORIES = TermsTask(), OpinionsTask(), LinksTask(), CategoriesTask()
