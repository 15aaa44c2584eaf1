"""The published e-process for clean, sub-Gaussian data (Xu, Wang and Ramdas 2021)."""

import math
from typing import NamedTuple

from ..assumptions import Assumptions
from ..jit import struct
from .base import Evidence
from .scaling import FINITE, Scaling


class Hoeffding(Evidence):
    """A baseline for clean sub-Gaussian data. A single outlier can forge a discovery.

    An arm's s-th sample adds λz − λ²/2 to log E, where z = (x − μ₀)/σ and

        λ = min(1, √(2 log(2/δ) / ((s + 1) log(s + 2))))

    Validity: λ ≥ 0 is fixed before the sample, and a sub-Gaussian z with mean at most 0 has
    E exp(λz) ≤ exp(λ²/2). This needs ε = 0, and `sub_gaussian` or `bounds`.
    """

    def objection(self, assumptions: Assumptions) -> str | None:
        return needs_clean_sub_gaussian(assumptions.for_means)

    def depends_on_order(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_Hoeffding":
        return _Hoeffding(
            Scaling.of(assumptions, tail_scale(assumptions.for_means)), 2 * math.log(2 / fdr)
        )


def needs_clean_sub_gaussian(assumptions: Assumptions) -> str | None:
    if assumptions.epsilon == 0 and (assumptions.sub_gaussian or assumptions.bounds):
        return None
    return "it needs epsilon = 0, and sub_gaussian or bounds"


def tail_scale(assumptions: Assumptions) -> float:
    """The sub-Gaussian scale. Within bounds it is half the range, whatever the variance."""
    if assumptions.bounds is None or assumptions.sub_gaussian:
        return assumptions.scale
    return (assumptions.bounds[1] - assumptions.bounds[0]) / 2


@struct
class _Hoeffding(NamedTuple):
    scaling: Scaling
    reach: float

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        z = self.scaling.standardise(value, FINITE)
        lam = min(1.0, math.sqrt(self.reach / ((seen + 2) * math.log(seen + 3))))
        return log_e + lam * z - lam * lam / 2
