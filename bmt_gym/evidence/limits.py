"""The least effect that any test can find, and bets that find whatever lies past it."""

import math

import numpy as np

from .bets import Bets, Model, capped_bets, ramp_bets, uncapped_bets


def smallest_detectable(model: Model) -> float:
    """The effect, in sigmas, up to which some noise and attack make an arm look exactly null."""
    return 2 * _hardest_noise(model)[0] if model.epsilon else 0.0


def last_resort(model: Model, gap: float) -> Bets:
    """A bet with a stake so small that it gains on any noise, `gap` past `smallest_detectable`.

    Its knee is the null's far point, and its cap is twice its height at the shared point, which
    makes it the best test between the two hardest distributions. Where corruption is too slight to
    matter, it is designed for the larger ε at which those two are about half of `gap` apart.
    """
    p = model.moment
    slight = gap / 40 if model.sub_gaussian else (gap / 4) ** min(p / (p - 1), 8) / 2
    near, far = _hardest_noise(model._replace(epsilon=max(model.epsilon, slight)))
    if not model.sub_gaussian:
        cap = 2 * uncapped_bets(np.array([far]), p).factors(near, p)[0]
        return capped_bets(np.array([[far, cap * 4 * near / gap, cap]]), model)
    span, cap = near + far, 2 * (near + far) / far
    rate = 2 * math.log(near / far) / span  # at which the hardest null is just sub-Gaussian
    rate = math.copysign(max(abs(rate), 1e-3), rate)
    shape = np.array([[far, 4 * cap / span / gap, cap]])
    return ramp_bets(shape, np.array([rate]), np.array([near]), model)


def _hardest_noise(model: Model) -> tuple[float, float]:
    """The noise that best hides an effect: two points, (near, far) from its mean.

    Corruption on both sides can make a null and a non-null arm look the same if their distributions
    differ on a share q of their mass. Their means are then furthest apart when each puts that share
    on one far point, and the rest on a near point that they have in common.
    """
    epsilon, p = model.epsilon, model.moment
    q = max(2 * epsilon if model.peeking else epsilon / (1 - epsilon), 1e-200)
    if q >= 1:
        return math.inf, 0.0
    far = (q + (1 - q) * (q / (1 - q)) ** p) ** (-1 / p)
    if model.sub_gaussian:
        far = (1 - q) / coin_scale(q)
    return far * q / (1 - q), far


def coin_scale(p: float) -> float:
    """The least sub-Gaussian scale of a coin that gives 1 or 0 (Kearns and Saul's constant)."""
    if abs(p - 0.5) < 1e-6:
        return 0.5
    if p in (0, 1):
        return 0.0
    return math.sqrt((1 - 2 * p) / (2 * math.log((1 - p) / p)))
