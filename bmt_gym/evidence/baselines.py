"""Baselines: Hoeffding's e-process, ONS bets, always-valid p-values, t-tests."""

import math
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from ..assumptions import Assumptions
from ..jit import Floats, Records, kernel, records, struct
from ..jit.intrinsics import clamp
from ..settings import NonNegative
from .base import Evidence
from .bets import null_lift
from .scaling import FINITE, Scaling

LARGEST_LEVEL = 0.1  # the radius is proved only up to this level
_MOMENTS = records(mean=np.float64, squares=np.float64)
_MOST_TERMS = 10_000
_NEWTON_RATE = 2 / (2 - math.log(3))


class Hoeffding(Evidence):
    """The e-process of Xu, Wang and Ramdas (2021). A single outlier can forge a discovery.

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


class OnlineNewton(Evidence):
    """One bet on bounded values, staked by online Newton steps (Cutkosky and Orabona 2018).

    With x clipped to the bounds and scaled to [0, 1], the factor is 1 + λ(x − t), where t is the
    most that corruption makes of a null's mean. λ lies from `least` to `cap`/t.

    Validity: λ is fixed before the sample, so the factor's mean is at most 1, and it is positive.
    """

    cap: Annotated[float, Field(gt=0, lt=1)] = 0.75
    least: NonNegative = 0.1  # with none, a bad arm would keep its e-value, and go on being chosen

    def depends_on_order(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "_Newton":
        means = assumptions.for_means
        if means.bounds is None:
            raise ValueError("ons needs bounds, or a quantile")
        low, high = np.subtract(means.bounds, means.threshold) / means.scale
        null = (null_lift(means) / means.scale - low) / (high - low)
        most, state = self.cap / max(null, 1e-9), np.zeros((slots, 2))
        return _Newton(state, Scaling.of(assumptions), low, high, null, min(self.least, most), most)


@struct
class _Newton(NamedTuple):
    state: Floats  # by slot: λ, and 1 plus the sum of the squared gradients
    scaling: Scaling
    low: float
    high: float
    null: float
    least: float
    most: float

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        own, z = self.state[slot], self.scaling.standardise(value, FINITE)
        if seen == 0:
            own[0], own[1] = self.least, 1.0
        gap = clamp((z - self.low) / (self.high - self.low), 0.0, 1.0) - self.null
        factor = 1 + own[0] * gap
        own[1] += (gap / factor) ** 2
        own[0] = clamp(own[0] + _NEWTON_RATE * gap / factor / own[1], self.least, self.most)
        return log_e + math.log(factor)


@kernel
def level_term(log_inverse_level: float) -> float:
    return 2 * log_inverse_level + 6 * math.log(log_inverse_level)


@kernel
def log_inverse_level_of(term: float) -> float:
    """The log(1/δ) that has this `level_term`, or 0 if that δ is above the largest level."""
    nats = -math.log(LARGEST_LEVEL)
    if term < level_term(nats):
        return 0.0
    for _ in range(4):  # Newton's steps approach the root of a concave function from below
        nats += (term - level_term(nats)) / (2 + 6 / nats)
    return nats


@kernel
def time_term(pulls: int) -> float:
    return 3 * math.log(math.log(math.e * pulls / 2))


@kernel
def radius(pulls: int, level: float) -> float:
    """φ(n, δ) = √([2 log(1/δ) + 6 log log(1/δ) + 3 log log(en/2)] / n), in units of σ."""
    return math.sqrt((level_term(-math.log(min(level, LARGEST_LEVEL))) + time_term(pulls)) / pulls)


class JamiesonJain(Evidence):
    """Jamieson and Jain's (2018) always-valid p-values, for clean data and the rule `bh`.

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
        return log_inverse_level_of(excess)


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
