"""e-BH (Wang and Ramdas 2022) and e-Holm, on a whole vector of e-values with any prior weights."""

import math
from typing import Any

import numpy as np

from ..checks import as_logs, check_level, check_values
from ..io.labels import in_order, labelled_like, labels_of, plain
from ..jit import Floats, kernel

_LEAST = 1e-300  # stands for 0, whose logarithm would turn an infinite e-value into NaN


def ebh(e_values: Any, fdr: float = 0.05, *, weights: Any = None, log: bool = False) -> Any:
    """Which of K hypotheses e-BH rejects, as a mask. Pass `log=True` for log e-values.

    It rejects the k largest e-values, for the largest k at which each of them is at least
    K / (fdr · k). The false discovery rate is at most `fdr` under any dependence.
    `weights`, fixed before any data, are scaled to average 1 and multiply the e-values.
    The mask of a Series or a dict has its labels.
    """
    values = as_logs(plain("e-values", e_values), log)
    if weights is not None:
        values += np.log(as_weights(weights, e_values))
    log_critical = log_critical_value(max(values.size, 1), check_level(fdr))
    with np.errstate(over="ignore"):
        needed = smallest_set_size(values, log_critical)
    sizes = np.arange(1, values.size + 1)
    return labelled_like(e_values, needed <= sizes[np.sort(needed) <= sizes].max(initial=-1))


def log_critical_value(n_arms: int, fdr: float) -> float:
    """The log e-value that an arm needs to be rejected alone.

    It is lowered by a rounding error, so that an e-value exactly on the line is rejected.
    """
    return math.log(n_arms) - math.log(fdr) - 1e-13


@kernel
def smallest_set_size(log_e: Any, log_critical: float) -> Any:
    """The size of the smallest rejection set that this evidence may belong to."""
    return np.ceil(np.exp(log_critical - log_e))


def e_holm(e_values: Any, level: float = 0.05, *, weights: Any = None, log: bool = False) -> Any:
    """Which hypotheses e-Holm rejects. The arguments and the mask are as for `ebh`.

    It rejects i if wᵢ(eᵢ − 1/δ) ≥ Σⱼ wⱼ(1/δ − eⱼ)₊, which is to say that every set with i in it
    has a weighted mean e-value of at least 1/δ.

    Validity: a false discovery needs that of the set of nulls, whose weighted mean is an e-value.
    By Markov's inequality its probability is at most δ, under any dependence and at any stop.
    """
    logs, shares = as_logs(plain("e-values", e_values), log), as_weights(weights, e_values)
    with np.errstate(over="ignore"):
        surplus = shares * (np.exp(logs + 1e-13) - 1 / check_level(level))  # the line itself passes
    return labelled_like(e_values, surplus >= np.maximum(-surplus, 0).sum())


def as_weights(weights: Any, hypotheses: Any) -> Floats:
    """One for each of `hypotheses`, matched by label if both have labels, and averaging 1."""
    size = len(hypotheses)
    if weights is None:
        return np.ones(size)
    own = labels_of(hypotheses)
    labels = (labels_of(weights) and own) or range(size)
    numbers = check_values("weights", in_order("weights", weights, labels))
    if size and not (numbers.min() >= 0 and 0 < numbers.max() < np.inf):
        raise ValueError("weights must be finite and at least 0, and not all 0")
    numbers = numbers / numbers.max(initial=0)
    return np.maximum(numbers * size / numbers.sum(), _LEAST)
