"""The fast gradient method (Miyato et al., 2017), by perturbing the word embeddings' output."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class EmbeddingPerturbation:
    """A hook that adds a tensor to the word embeddings' output.

    The hook stays registered and the tensor is an ordinary input, so `torch.compile` can trace it.
    """

    def __init__(self, embeddings: nn.Module) -> None:
        self.embeddings = embeddings
        self._delta: Tensor | None = None
        embeddings.register_forward_hook(self)

    def __call__(self, module: nn.Module, inputs: object, output: Tensor) -> Tensor:
        return output if self._delta is None else output + self._delta.to(output.dtype)

    @contextmanager
    def add_zeros(self, input_ids: Tensor) -> Iterator[Tensor]:
        """Add zeros, whose `grad` is then the loss's gradient at the embeddings' output."""
        weights = self.embeddings.get_parameter("weight")
        zeros = weights.new_zeros(*input_ids.shape, weights.shape[1]).requires_grad_()
        with self._add_delta(zeros):
            yield zeros

    def add_gradient(self, gradient: Any, epsilon: float) -> AbstractContextManager[None]:
        """Perturb each sequence's embeddings by `epsilon` in the direction that raises the loss."""
        return self._add_delta(epsilon * normalize_per_sequence(gradient))

    @contextmanager
    def _add_delta(self, delta: Tensor) -> Iterator[None]:
        self._delta = delta
        try:
            yield
        finally:
            self._delta = None


def normalize_per_sequence(gradient: Tensor) -> Tensor:
    """Scale each sequence to norm 1, independently of batch size, ranks and loss scale."""
    # The fp16 scaler skips the update of a gradient that overflowed.
    direction = gradient.detach().float().nan_to_num(0, 0, 0)
    tiny = torch.finfo(torch.float32).tiny
    # Squares of a well-learned example's gradient would underflow.
    direction = direction / direction.abs().amax(dim=(1, 2), keepdim=True).clamp(min=tiny)
    return direction / torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True).clamp(min=1)
