"""Student's t-test: the analysis that most users would otherwise run."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Records, kernel, records, struct
from .base import Evidence
from .scaling import FINITE, Scaling

_MOMENTS = records(mean=np.float64, squares=np.float64)
_MOST_TERMS = 10_000


class TTest(Evidence):
    """One-sided t-tests, as a baseline. They have no guarantee under outliers or early stops.

    In place of log E it holds −log p. It ignores the assumed σ, and gives p = 1 to an arm whose
    samples are all equal. The method `t-test` runs it with even sampling, and BH at the end.
    """

    is_e_process: ClassVar[bool] = False

    def objection(self, assumptions: Assumptions) -> str | None:
        return "a t-test needs near-normal noise, no outliers, and sample sizes fixed in advance"

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_Student":
        return _Student(np.zeros(slots, _MOMENTS), Scaling.of(assumptions))


@struct
class _Student(NamedTuple):
    arms: Records
    scaling: Scaling

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        own, z = self.arms[slot], self.scaling.standardise(value, FINITE)
        if seen == 0:
            own.mean, own.squares = z, 0.0
        step = z - own.mean
        own.mean += step / (seen + 1)
        own.squares += step * (z - own.mean)
        if own.squares <= 0:
            return 0.0
        signal = (seen + 1) * own.mean**2
        if signal == 0:
            return math.log(2)
        log_tail = _log_beta_cdf(seen / 2, 0.5, own.squares, signal) - math.log(2)
        return -log_tail if own.mean > 0 else -math.log1p(-math.exp(log_tail))


@kernel
def _log_beta_cdf(a: float, b: float, left: float, right: float) -> float:
    """log I_x(a, b) at x = left / (left + right), by its continued fraction (DLMF 8.17.22)."""
    mirrored = left * (b + 1) > right * (a + 1)  # where the other tail converges faster
    if mirrored:
        a, b, left, right = b, a, right, left
    x, total = left / (left + right), math.log(left + right)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MOST_TERMS):
        m = term // 2
        rise = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        step = x * rise / ((a + term - 1) * (a + term))
        upper, lower = 1 + step / upper, 1 / (1 + step * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-10:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    powers = a * (math.log(left) - total) + b * (math.log(right) - total)
    log_cdf = powers - log_beta - math.log(a * fraction)
    return math.log1p(-math.exp(log_cdf)) if mirrored else log_cdf
