"""Prior weights: how much of the level each hypothesis gets."""

from typing import Any

import numpy as np

from ..checks import check_values
from ..io.labels import in_order, labels_of
from ..jit import Floats

_LEAST = 1e-300  # stands for 0, whose logarithm would turn an infinite e-value into NaN


def as_weights(weights: Any, hypotheses: Any) -> Floats:
    """One for each of `hypotheses`, matched by label if both have labels, and averaging 1."""
    size = len(hypotheses)
    if weights is None:
        return np.ones(size)
    labels = (labels_of(weights) and labels_of(hypotheses)) or range(size)
    numbers = check_values("weights", in_order("weights", weights, labels))
    if size and not (numbers.min() >= 0 and 0 < numbers.max() < np.inf):
        raise ValueError("weights must be finite and at least 0, and not all 0")
    numbers = numbers / numbers.max(initial=0)
    return np.maximum(numbers * size / numbers.sum(), _LEAST)
