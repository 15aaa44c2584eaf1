"""Confidence limits for means over trials, which hold however few the trials are."""

import math
from typing import Any

import numpy as np

from ..jit import Floats

TAIL = 0.025  # on each side of a 95% interval
FDR_FALSE_ALARM = 0.01
_SKEW_GUARD = 30


def mean_and_error(values: Floats) -> tuple[float | None, float | None]:
    mean = float(values.mean()) if values.size else None
    return mean, float(values.std(ddof=1)) / math.sqrt(values.size) if values.size > 1 else None


def lower_limit(mean: Any, error: Any, n: int, tail: Any = TAIL) -> Any:
    """For n values of at least 0, from their mean and its standard error. It takes arrays too.

    Of all samples with these two moments, the one that takes only 0 and one other value is the
    most skewed towards 0. This is Clopper and Pearson's limit for that sample. So it is exact for
    trials that succeed or fail whole, allows for a kind of trial too rare to have been seen, and
    tends to the normal limit.
    """
    from scipy.special import betaincinv

    mean = np.maximum(np.asarray(mean, float), 1e-300)
    height = mean + np.nan_to_num(np.asarray(error, float)) ** 2 * (n - 1) / mean
    successes = np.maximum(n * mean / height, 1e-9)
    return np.where(mean <= 1e-12, 0.0, height * betaincinv(successes, n - successes + 1, tail))


def rate_limits(mean: Any, error: Any, n: int) -> tuple[Any, Any]:
    """A 95% interval for the mean of n values from 0 to 1."""
    return lower_limit(mean, error, n), 1 - lower_limit(1 - np.asarray(mean, float), error, n)


def bounded_interval(values: Floats, low: float, high: float) -> tuple[float, float]:
    """A 95% interval for the mean of values from `low` to `high`; NaN if there are none."""
    limits = rate_limits(*mean_and_error((values - low) / (high - low)), values.size)
    return low + (high - low) * float(limits[0]), low + (high - low) * float(limits[1])


def total_interval(values: Floats, low: float, high: float) -> tuple[float, float]:
    """The same for sums of many parts, whose bounds are too far off to be of use.

    It is Student's interval, with a smaller tail when there are few values, to allow for skew.
    """
    from scipy.special import stdtrit

    mean, error = mean_and_error(values)
    if mean is None or not error:
        return bounded_interval(values, low, high)
    n = values.size
    margin = -float(stdtrit(n - 1, TAIL * n / (n + _SKEW_GUARD))) * error
    return max(mean - margin, low), min(mean + margin, high)


def exceeds(fdr: Any, error: Any, n: int, level: float, alpha: float = FDR_FALSE_ALARM) -> bool:
    """The one test of "FDR exceeded": it is further above `level` than sampling error explains.

    `fdr` and `error` are one estimate, or a series of them that ends with the final one. Valid
    methods are marked with probability at most `alpha`: half for the final FDR, half for the rest.
    """
    if np.max(fdr) <= level:  # and so are the limits, without loading SciPy
        return False
    tails = np.full(np.size(fdr), alpha / 2 / max(np.size(fdr) - 1, 1))
    tails[-1] = alpha / 2
    return bool((lower_limit(fdr, error, n, tails) > level).any())
