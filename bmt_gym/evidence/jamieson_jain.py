"""The confidence radius and always-valid p-values of Jamieson and Jain (2018)."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, kernel, struct
from .base import Evidence
from .hoeffding import needs_clean_sub_gaussian, tail_scale
from .scaling import FINITE, Scaling

LARGEST_LEVEL = 0.1  # the radius is proved only up to this level


@kernel
def level_term(log_inverse_level: float) -> float:
    return 2 * log_inverse_level + 6 * math.log(log_inverse_level)


@kernel
def level_surprise(term: float) -> float:
    """The log(1/δ) that has this `level_term`, or 0 if that δ is above the largest level."""
    surprise = -math.log(LARGEST_LEVEL)
    if term < level_term(surprise):
        return 0.0
    for _ in range(4):  # Newton's steps approach the root of a concave function from below
        surprise += (term - level_term(surprise)) / (2 + 6 / surprise)
    return surprise


@kernel
def time_term(pulls: int) -> float:
    return 3 * math.log(math.log(math.e * pulls / 2))


@kernel
def radius(pulls: int, level: float) -> float:
    """φ(n, δ) = √([2 log(1/δ) + 6 log log(1/δ) + 3 log log(en/2)] / n), in units of σ."""
    return math.sqrt((level_term(-math.log(min(level, LARGEST_LEVEL))) + time_term(pulls)) / pulls)


class JamiesonJain(Evidence):
    """Always-valid p-values for clean sub-Gaussian data, for use with the rule `bh`.

    In place of log E it holds −log p, where p is the smallest δ with mean − μ₀ ≥ σ·φ(n, δ).

    Validity: by the law of the iterated logarithm in its finite form (Kaufmann, Cappé and Garivier
    2016), a null arm's mean ever passes that line with probability at most δ. So the smallest p so
    far is a p-value at any stopping time. 1/p is not an e-value.
    """

    is_e_process: ClassVar[bool] = False

    def objection(self, assumptions: Assumptions) -> str | None:
        return needs_clean_sub_gaussian(assumptions.for_means)

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_PValues":
        return _PValues(np.zeros(slots), Scaling.of(assumptions, tail_scale(assumptions.for_means)))


@struct
class _PValues(NamedTuple):
    sums: Floats
    scaling: Scaling

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        z = self.scaling.standardise(value, FINITE)
        self.sums[slot] = z + (self.sums[slot] if seen else 0.0)
        excess = max(self.sums[slot], 0.0) ** 2 / (seen + 1) - time_term(seen + 1)
        return level_surprise(excess)
