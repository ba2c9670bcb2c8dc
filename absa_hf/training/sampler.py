"""The order of training rows."""

from collections.abc import Callable, Iterator

import numpy as np
from torch.utils.data import Sampler

# Rows are sorted by length within pools of this many steps: little padding, and still random.
_POOL_STEPS = 25


class StepSampler(Sampler[int]):
    """Orders rows by seed and epoch alone, so that resuming does not change the order.

    Epochs cycle through `epoch_indices`. A step has the same rows however it is split over ranks
    and accumulation. The last step is padded to `multiple` with the last row, which has no labels.
    """

    def __init__(
        self,
        lengths: list[int],
        epoch_indices: np.ndarray,
        strategy: str,
        step_size: int,
        multiple: int,
        seed: int,
        get_epoch: Callable[[], int],
    ) -> None:
        self.lengths = np.array(lengths)
        self.epoch_indices = epoch_indices
        self.strategy = strategy
        self.step_size = step_size
        self.padding_count = -epoch_indices.shape[1] % multiple
        self.seed = seed
        self.get_epoch = get_epoch

    def __len__(self) -> int:
        return self.epoch_indices.shape[1] + self.padding_count

    def __iter__(self) -> Iterator[int]:
        generator = np.random.default_rng([self.seed, self.get_epoch()])
        order = self.epoch_indices[self.get_epoch() % len(self.epoch_indices)].copy()
        if self.strategy != "sequential":
            generator.shuffle(order)
        if self.strategy == "group_by_length":
            full_steps = order[: len(order) - len(order) % self.step_size]
            pool_size = _POOL_STEPS * self.step_size
            for start in range(0, len(full_steps), pool_size):
                pool = full_steps[start : start + pool_size]
                pool[:] = pool[self.lengths[pool].argsort(kind="stable")]
            generator.shuffle(full_steps.reshape(-1, self.step_size))
        yield from order.tolist()
        yield from [len(self.lengths) - 1] * self.padding_count
