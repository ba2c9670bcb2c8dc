"""Temperature scaling (Guo et al., 2017): one number that makes scores read as probabilities."""

import math

from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

_BOUNDS = math.log(0.25), math.log(16)


def fit_temperature(logits: Tensor, gold: Tensor) -> float:
    """Return the temperature that maximizes the likelihood of `gold` under `logits`."""
    count, class_count = logits.shape
    if not count:
        return 1.0
    # A pseudo-count of one error keeps a small error-free set from implying certainty.
    smoothing = class_count / (class_count - 1) / (count + 2)

    def compute_loss(log_temperature: float) -> float:
        scaled = logits.double() / math.exp(log_temperature)
        return functional.cross_entropy(scaled, gold, label_smoothing=smoothing).item()

    return round(math.exp(minimize_scalar(compute_loss, bounds=_BOUNDS, method="bounded").x), 4)
