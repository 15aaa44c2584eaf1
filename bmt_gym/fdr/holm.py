"""e-Holm, which controls the probability of any false discovery."""

from typing import Any

import numpy as np

from ..checks import as_logs, check_level
from ..io.labels import labelled_like, plain
from .weights import as_weights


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
