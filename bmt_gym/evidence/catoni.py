"""The e-process of Zhou and Liu (2026), equations 5 and 13."""

import math
from typing import NamedTuple

from ..assumptions import Assumptions
from ..jit import Floats, struct
from ..settings import Positive
from .base import Evidence
from .scaling import FINITE, Scaling


class Catoni(Evidence):
    """Zhou and Liu's robust e-process: one fixed bet, through Catoni's influence function.

    With u = λ(x − μ₀) clipped to [−1, 1], each sample multiplies the e-value by g(u) / Z:

        g(u) = 1 + u + |u|ᵖ/p below 0, and 1 / (1 − u + uᵖ/p) from 0 up
        Z    = 1 + (λσ)ᵖ/p + (p − 1/p)ε

    Validity: g is non-decreasing, so the worst null has mean μ₀. It lies below 1 + u + |u|ᵖ/p for
    every real u, so its clean mean is at most 1 + (λσ)ᵖ/p. It ranges over [1/p, p], so replacing
    a share ε of the samples, even after seeing them, adds at most (p − 1/p)ε. Each factor thus
    has conditional mean at most 1, and their product is a non-negative supermartingale.
    The mean of a unit's factors also has conditional mean at most 1, whatever their dependence.

    Attributes:
        lam: λ, by default the paper's: √ε / 2σ for p = 2, and ε^(1/p) / σ otherwise.
    """

    lam: Positive | None = None

    def takes_units(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_Catoni":
        p, epsilon, sigma = assumptions.moment, assumptions.epsilon, assumptions.for_means.scale
        if self.lam is None and epsilon == 0:
            raise ValueError(
                "catoni's default bet is 0 when epsilon is 0: give lam, as in "
                '{name = "catoni", lam = 0.3}, or use auto evidence'
            )
        lam = self.lam or epsilon ** (1 / p) / (2 * sigma if p == 2 else sigma)
        log_z = math.log1p((lam * sigma) ** p / p + (p - 1 / p) * epsilon)
        return _Catoni(Scaling.of(assumptions), lam * sigma, p, log_z)


@struct
class _Catoni(NamedTuple):
    scaling: Scaling
    stake: float  # λσ
    p: float
    log_z: float

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        u = self.stake * self.scaling.standardise(value, FINITE)
        size = min(abs(u), 1.0)
        power = size * size if self.p == 2 else size**self.p
        return log_e + math.copysign(math.log(1 - size + power / self.p), u) - self.log_z

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        total = 0.0
        for value in values:
            total += math.exp(self.update(slot, seen, 0.0, value))
        return log_e + math.log(total / values.size)
