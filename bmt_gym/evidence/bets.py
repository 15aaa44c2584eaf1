"""Single bets: factors whose mean is at most 1 under every null and every corruption."""

from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions, NoiseAssumptions
from ..jit import Floats, kernel
from ..jit.intrinsics import clamp

# The rates are this and two doublings of it, so a sample costs one exponential in all. The highest
# is near √(2b/n), which best lets n = 3 rows reach a log wealth of b = 9.
LOWEST_RATE = 0.625
TINY = 1e-150  # within bounds scaled to [0, 1], anything less has a square that would vanish


class Bets(NamedTuple):
    """Factors of z = (x − μ₀) / scale, one for each entry of these arrays.

    Each is `constant + linear·z + curved·power` kept within [floor, cap], and `floor` up to
    `start`. The power is exp(rate·z), or |z|ᵖ where the rate is 0.
    """

    start: Floats
    constant: Floats
    linear: Floats
    curved: Floats
    floor: Floats
    cap: Floats
    rate: Floats

    def factors(self, z: Any, moment: float) -> Floats:
        """Every bet's factor at every z, with the axes of `z` first."""
        z = np.asarray(z, dtype=np.float64)[..., None]
        power = np.abs(z) ** moment
        if self.rate.any():
            power = np.where(self.rate > 0, np.exp(np.minimum(self.rate * z, 600)), power)
        return factor(self, z, power)

    @classmethod
    def join(cls, *parts: "Bets") -> "Bets":
        return cls(*np.hstack(parts))


@kernel
def bet_in(table: Floats, bet: int) -> Any:
    """One bet of `np.array(bets)`. In that form, a loop over the bets takes several at once."""
    start, constant, linear = table[0, bet], table[1, bet], table[2, bet]
    return Bets(start, constant, linear, table[3, bet], table[4, bet], table[5, bet], table[6, bet])


@kernel
def moment_power(z: float, moment: float) -> float:
    return z * z if moment == 2 else abs(z) ** moment


@kernel
def factor(bet: Bets, z: Any, power: Any) -> Any:
    """The fields of `bet` are arrays in Python and numbers in a kernel."""
    rising = (bet.constant + bet.linear * z + bet.curved * power) * (z > bet.start)
    return clamp(rising, bet.floor, bet.cap)


class Model(NamedTuple):
    """The part of the assumptions that capped bets depend on."""

    moment: float
    epsilon: float
    peeking: bool
    sub_gaussian: bool = False

    @classmethod
    def of(cls, assumptions: Assumptions) -> "Model":
        return cls(*(getattr(assumptions, name) for name in cls._fields))


def capped_bets(shapes: Floats, model: Model, rates: Any = 0.0) -> Bets:
    """Bets from rows of a knee m > 0, a floor a ≥ 0 and a cap c ≥ 1. For noise with E|z − Ez|ᵖ ≤ 1:

        h(z) = (|y|ᵖ + p·m^(p−1)·y + d) / (1 + d),  y = max(z, −m),  d = (p − 1)mᵖ

    A bet with a rate θ > 0 is for sub-Gaussian noise, E exp(θ(z − Ez)) ≤ exp(θ²/2), and has instead

        h(z) = (exp(θ(y + m)) − 1 − θ(y + m)) / (exp(θm + θ²/2) − 1 − θm)

    which for a far knee is the likelihood ratio of a normal shift of θ.

    Validity: with z in place of y, either h is convex with its minimum, 0, at −m. So h is
    non-negative, non-decreasing, and at most that expression, whose mean is at most 1 when z is
    centred. By monotonicity the same holds for any mean below the threshold. See `_protected`.
    """
    m, a, c = np.moveaxis(shapes, -1, 0)
    p, rates = model.moment, np.asarray(rates)
    d = (p - 1) * m**p
    terms = np.array([d, p * m ** (p - 1), np.ones_like(m)]) / (1 + d)
    if rates.any():
        assert model.sub_gaussian
        theta = np.where(rates > 0, rates, 1.0)
        fade = np.exp(-theta * m)  # above and below are divided by exp(θm), which may overflow
        rest = fade * (1 + theta * m)
        tilted = np.array([-rest, -fade * theta, np.ones_like(m)]) / (np.exp(theta**2 / 2) - rest)
        terms = np.where(rates > 0, tilted, terms)
    return _protected(-m, terms, a, c, rates, model)


def uncapped_bets(knees: Floats, moment: float) -> Bets:
    """The bets whose factor is h itself."""
    return capped_bets(knees[:, None] * [1, 0, 0] + [0, 0, 1e30], Model(moment, 0.0, True))


def ramp_bets(shapes: Floats, rates: Floats, touches: Floats, model: Model) -> Bets:
    """Sub-Gaussian bets whose h is the tangent, at z = `touches`, to that of `capped_bets`.

    Validity: that h is convex, with mean at most 1, for a rate of either sign. Its tangent, raised
    to 0 where it is negative, lies below it and does not decrease. See `_protected`.
    """
    assert model.sub_gaussian
    m, a, c = shapes.T
    mean = np.expm1(rates * m + rates**2 / 2) - rates * m
    rise = rates * (touches + m)
    height, slope = (np.expm1(rise) - rise) / mean, rates * np.expm1(rise) / mean
    terms = np.array([height - slope * touches, slope, np.zeros_like(m)])
    return _protected(-m, terms, a, c, 0.0, model)


def _protected(start: Floats, terms: Floats, a: Floats, c: Floats, rate: Any, model: Model) -> Bets:
    """Guards an h ≥ 0, whose clean mean is at most 1, against corruption. `terms` are as in `Bets`.

        f(z) = (a + min(c, h(z))) / Z
        Z    = a + 1 + εc, less ε if the adversary cannot peek

    Validity: the numerator has clean mean at most a + 1, and lies in [a, a + c]. An adversary who
    sees the value and replaces it with probability ε adds at most c each time, and so εc to the
    mean, whatever the noise. Mixing in outliers blindly gives at most (1 − ε)(a + 1) + ε(a + c).
    Either way E f ≤ 1.
    """
    total = a + 1 + model.epsilon * (c if model.peeking else c - 1)
    constant, linear, curved = terms / total
    floor, rate = a / total, np.full(a.shape, rate) if np.ndim(rate) == 0 else rate
    return Bets(start, floor + constant, linear, curved, floor, (a + c) / total, rate)


def bounded_bets(stakes: Floats, assumptions: Assumptions) -> Bets:
    """Bets 1 + λ(x − t) on x clipped to the bounds, with λ = stake / (t − low) and stakes below 1.

    Validity: clipping leaves clean values alone, so t = μ₀ + `null_lift` bounds the mean of
    what is bet on. The factor's mean is then at most 1, and it is at least 1 − stake > 0.
    """
    assert assumptions.bounds is not None
    low, high = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
    t = null_lift(assumptions) / assumptions.scale
    lam = stakes / max(t - low, 1e-9 * (high - low))
    start, zero = np.full_like(lam, low), np.zeros_like(lam)
    return Bets(start, 1 - lam * t, lam, zero, 1 + lam * (low - t), 1 + lam * (high - t), zero)


def quantile_bets(stakes: Floats, assumptions: Assumptions) -> Bets:
    """Bets 1 + λ(I − t), with I = 1 if x is strictly above the threshold, and otherwise 0.

    Validity: under the null a clean value is above it with probability at most 1 − q, whatever its
    distribution. Corruption raises that to at most t = 1 − q + ε, or (1 − ε)(1 − q) + ε if it is
    blind. So these are `bounded_bets` on I. A value on the threshold loses, so ties forge nothing,
    and the factor rises with x, so a censored value may stand at the least that it could be.
    """
    on_indicator, zero = bounded_bets(stakes, assumptions.for_means), np.zeros_like(stakes)
    return on_indicator._replace(start=zero, constant=on_indicator.cap, linear=zero)


def null_lift(assumptions: Assumptions) -> float:
    """How far above the threshold corruption can lift a null's mean, once clipped to the bounds."""
    assert assumptions.bounds is not None
    low, high = assumptions.bounds
    return assumptions.epsilon * (high - (low if assumptions.peeking else assumptions.threshold))


def corruption_line(assumptions: NoiseAssumptions) -> tuple[float, float]:
    """With the bounds scaled to [0, 1], corruption can raise a mean of m to lift + slope·m."""
    assert assumptions.bounds is not None
    low, high = assumptions.bounds
    lift, lifted_middle = (
        (mean - low + null_lift(assumptions.at(mean))) / (high - low)
        for mean in (low, (low + high) / 2)
    )
    return lift, 2 * (lifted_middle - lift)


def bounds_leave_room(assumptions: Assumptions) -> bool:
    """Whether there are bounds, and a mean within them that no null can be lifted to."""
    bounds = assumptions.bounds
    return bounds is not None and null_lift(assumptions) < bounds[1] - assumptions.threshold
