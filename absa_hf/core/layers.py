"""Layers and tensor helpers for the heads."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_PAIR_HIDDEN, _PAIR_WIDTH = 256, 128
# Distances fall into buckets that double every two steps, on either side.
_MAX_DISTANCE, _MAX_BUCKET = 32, 10
_BUCKET_COUNT = 2 * _MAX_BUCKET + 2
# Nearly all pairs are unlinked, so a new head starts with negative log-odds.
_UNLINKED_PRIOR = 3.0


def gather_tokens(states: Tensor, positions: Tensor) -> Tensor:
    """Gather `positions` (batch, ...) from `states` (batch, tokens, width)."""
    rows = torch.arange(states.shape[0], device=states.device)
    return states[rows.view(-1, *[1] * (positions.dim() - 1)), positions]


def create_span_mask(spans: Tensor, length: int) -> Tensor:
    """Map (..., 2) spans of positions to a (..., length) mask."""
    positions = torch.arange(length, device=spans.device)
    return (positions >= spans[..., :1]) & (positions < spans[..., 1:])


def create_span_weights(spans: Tensor, length: int) -> Tensor:
    """Return the (..., length) weights that average over each span."""
    mask = create_span_mask(spans, length)
    return mask / mask.sum(-1, keepdim=True).clamp(min=1)


class PairScorer(nn.Module):
    """Scores each ordered pair of tokens, by how they match and by how far apart they are.

    Each side also scores the distances that it expects. Pairs with the first token, which
    represents an implicit span, have a separate distance bucket.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                nn.Linear(width, _PAIR_HIDDEN),
                nn.GELU(),
                nn.Linear(_PAIR_HIDDEN, _PAIR_WIDTH + _BUCKET_COUNT),
            )
            for _ in range(2)
        )

    def forward(self, states: Tensor) -> Tensor:
        """Map (batch, tokens, width) to (batch, tokens, tokens)."""
        first, first_by_distance = self.first(states).split([_PAIR_WIDTH, _BUCKET_COUNT], -1)
        second, second_by_distance = self.second(states).split([_PAIR_WIDTH, _BUCKET_COUNT], -1)
        positions = torch.arange(states.shape[1], device=states.device)
        distances = (
            (positions - positions.unsqueeze(1)).clamp(-_MAX_DISTANCE, _MAX_DISTANCE).float()
        )
        buckets = (
            distances.sign() * (2 * (distances.abs() + 1).log2()).round()
        ).long() + _MAX_BUCKET
        is_implicit = positions * positions.unsqueeze(1) == 0
        buckets = buckets.masked_fill(is_implicit, _BUCKET_COUNT - 1).expand(
            states.shape[0], -1, -1
        )
        return (
            (first @ second.transpose(1, 2)).float() / math.sqrt(_PAIR_WIDTH)
            + first_by_distance.gather(2, buckets)
            + second_by_distance.gather(2, buckets).transpose(1, 2)
            - _UNLINKED_PRIOR
        )


class LocalFeatureExtractor(nn.Module):
    """PConv's LSFE: layers of `(X + GLU(Conv1d(X))) * sqrt(0.5)`, then a dense layer.

    The output at a mask depends only on the tokens within `radius` of it, so only those are
    computed. Beyond a sequence's ends the convolutions see zeros, at every layer.
    """

    def __init__(self, width: int, layers: int, kernel_size: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(width, 2 * width, kernel_size) for _ in range(layers)
        )
        self.dense = nn.Linear(width, width)
        self.margin = kernel_size // 2
        self.radius = layers * self.margin

    def forward(
        self, embeddings: Tensor, attention_mask: Tensor, positions: Tensor | None
    ) -> Tensor:
        """Map (batch, tokens, width) to (batch, masks, width) at (batch, masks), or all tokens."""
        if positions is None:
            margins = self.radius, self.radius
            states = functional.pad(embeddings.transpose(1, 2), margins)
            keep = functional.pad(attention_mask, margins).bool().unsqueeze(1)
            return self.dense(self._convolve(states, keep).transpose(1, 2))
        steps = torch.arange(-self.radius, self.radius + 1, device=positions.device)
        window = positions.unsqueeze(-1) + steps
        inside = window.clamp(0, embeddings.shape[1] - 1)
        is_token = (inside == window) & gather_tokens(attention_mask, inside).bool()
        keep = is_token.flatten(0, 1).unsqueeze(1)
        states = gather_tokens(embeddings, inside).flatten(0, 1).transpose(1, 2)
        return self.dense(self._convolve(states, keep).reshape(*positions.shape, -1))

    def _convolve(self, states: Tensor, keep: Tensor) -> Tensor:
        """Run the layers on (windows, width, tokens), which loses `radius` tokens at each end."""
        states = states * keep
        for convolution in self.convolutions:
            centre = slice(self.margin, states.shape[-1] - self.margin)
            gated = functional.glu(convolution(states), dim=1)
            keep = keep[..., centre]
            states = (states[..., centre] + gated) * math.sqrt(0.5) * keep
        return states


class LayerMix(nn.Module):
    """PESA's weighted sum of the encoder's layers. The weights are learned, through a softmax."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.empty(layers))

    def get_initial_logits(self) -> Tensor:
        """Return logits that weight layers by depth, since sentiment is resolved late."""
        return torch.arange(1, len(self.logits) + 1, dtype=torch.float32).log()

    def forward(self, layer_states: Sequence[Tensor]) -> Tensor:
        """Mix one (batch, masks, width) tensor per layer."""
        states = torch.stack(list(layer_states))
        # Pre-norm encoders such as ModernBERT grow by orders of magnitude from layer to layer.
        states = functional.layer_norm(states, states.shape[-1:])
        return (states * self.logits.softmax(0).view(-1, 1, 1, 1)).sum(0)
