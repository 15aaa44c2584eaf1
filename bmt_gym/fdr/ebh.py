"""The e-BH procedure (Wang and Ramdas 2022), on a whole vector of e-values."""

import math
from typing import Any

import numpy as np

from ..checks import as_logs, check_level
from ..io.labels import labelled_like, plain
from ..jit import kernel
from .weights import as_weights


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
    log_critical = log_solo_bar(max(values.size, 1), check_level(fdr))
    with np.errstate(over="ignore"):
        needed = smallest_set_size(values, log_critical)
    sizes = np.arange(1, values.size + 1)
    return labelled_like(e_values, needed <= sizes[np.sort(needed) <= sizes].max(initial=-1))


def log_solo_bar(n_arms: int, fdr: float) -> float:
    """The log e-value that an arm needs to be rejected alone.

    It is lowered by a rounding error, so that an e-value exactly on the line is rejected.
    """
    return math.log(n_arms) - math.log(fdr) - 1e-13


@kernel
def smallest_set_size(log_e: Any, log_critical: float) -> Any:
    """The size of the smallest rejection set that this evidence may belong to."""
    return np.ceil(np.exp(log_critical - log_e))
