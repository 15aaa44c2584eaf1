"""The confidence radius of the MAB-FDR paper, from the law of the iterated logarithm."""

import math
from typing import NamedTuple

import numpy as np

from ...jit import Records, records, struct
from ..baselines import (
    LARGEST_LEVEL,
    level_term,
    log_inverse_level_of,
    needs_clean_sub_gaussian,
    tail_scale,
    time_term,
)
from ..scaling import FINITE, standardised
from .base import LOWER, ConfidenceSequence

_LEAST_CRITICAL = -math.log(LARGEST_LEVEL)
_ARM = records(total=np.float64, mean=np.float64, count=np.float64, time=np.float64)


class Lil(ConfidenceSequence):
    """The paper's radius about the sample mean, for clean sub-Gaussian or bounded data.

        φₙ(δ) = σ·√(2·[log(1/d) + 3 log log(1/d) + 1.5 log log(en)] / n),  d = min(δ, 0.1)

    Validity: by the finite law of the iterated logarithm (Kaufmann, Cappé and Garivier 2016), the
    mean of σ-sub-Gaussian samples is ever so far to one side with probability at most d. The factor
    2, which the paper's equation 3 lacks, is needed. One outlier is enough to break the bound.
    """

    def objection(self) -> str | None:
        return needs_clean_sub_gaussian(self.assumptions)

    def build(self, n_arms: int) -> "_Radius":
        return _Radius(np.zeros(n_arms, _ARM), tail_scale(self.assumptions))


@struct
class _Radius(NamedTuple):
    arms: Records
    scale: float

    def clear(self) -> None:
        pass

    def add(self, arm: int, seen: int, value: float) -> None:
        entry = self.arms[arm]
        entry.total = standardised(value, 0.0, self.scale, FINITE) + (entry.total if seen else 0.0)

    def refresh(self, arm: int, count: int) -> bool:
        entry = self.arms[arm]
        entry.mean, entry.count = self.scale * entry.total / count, count
        entry.time = time_term(2 * count)
        return True

    def estimate(self, arm: int) -> float:
        return self.arms[arm].mean

    def bound(self, arm: int, side: int, critical: float) -> float:
        entry = self.arms[arm]
        square = (level_term(max(critical, _LEAST_CRITICAL)) + entry.time) / entry.count
        radius = self.scale * math.sqrt(square)
        return entry.mean - radius if side == LOWER else entry.mean + radius

    def minus_log_p(self, arm: int, side: int, mean: float) -> float:
        entry = self.arms[arm]
        gap = max(entry.mean - mean if side == LOWER else mean - entry.mean, 0.0) / self.scale
        # The last term keeps rounding from putting a bound at level 0.1 short of that level.
        return log_inverse_level_of(entry.count * gap * gap - entry.time + 1e-9)
