"""The design cases are distributions that a non-null arm's samples might follow."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats
from .bets import LOWEST_RATE, Model, uncapped_bets

OUTLIER = 1e9
_NORMAL = np.linspace(-4, 4, 33)
_MASSES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
_SKEWED = np.exp(0.6 * _NORMAL) - _MASSES @ np.exp(0.6 * _NORMAL)
_SKEWED /= math.sqrt(_MASSES @ _SKEWED**2)

# (the noise at each of `_MASSES`, in sigmas; what the adversary does; importance)
_FAMILIES = (
    (_NORMAL, "nothing", 1.0),
    (_NORMAL, "raise", 0.7),
    (_NORMAL, "lower", 0.6),
    (_NORMAL, "lower the best", 0.3),
    (_SKEWED, "nothing", 0.3),
    (_SKEWED, "lower the best", 0.15),
    (0.5 * _NORMAL, "nothing", 0.3),
    (0.2 * _NORMAL, "nothing", 0.2),
    (0.2 * _NORMAL, "raise", 0.2),
    (0.2 * _NORMAL, "lower", 0.1),
)
# (effect in sigmas beyond the smallest that a family lets one detect, importance)
_GAPS = (
    (4.0, 0.15),
    (2.0, 0.3),
    (1.0, 0.7),
    (0.55, 1.0),
    (0.3, 0.6),
    (0.15, 0.2),
    (0.06, 0.08),
    (0.025, 0.04),
    (0.01, 0.02),
)

# For sub-Gaussian noise, by gap. Below these, a quadratic bet grows as fast as an exponential one.
_RATES = {1.0: LOWEST_RATE, 2.0: 2 * LOWEST_RATE, 4.0: 4 * LOWEST_RATE}


class Cases(NamedTuple):
    """A row for each case: its distribution, its importance, and the rate of its best bet."""

    points: Floats
    masses: Floats
    importance: Floats
    rates: Floats


def design_cases(model: Model) -> Cases:
    cases = []
    for clean, attack, family_weight in _FAMILIES:
        if model.sub_gaussian and clean is _SKEWED:
            continue
        corrupted = 0.0 if attack == "nothing" else model.epsilon
        peeks = attack == "lower the best" and model.peeking
        kept = _without_top(_MASSES, corrupted) if peeks else (1 - corrupted) * _MASSES
        noise = np.append(clean, OUTLIER if attack == "raise" else -OUTLIER)
        mass = np.append(kept, corrupted)
        edge = _edge(noise, mass, model)
        for gap, gap_weight in _GAPS if math.isfinite(edge) else ():
            rate = _RATES.get(gap, 0.0) * model.sub_gaussian
            cases.append((noise + edge + gap, mass, family_weight * gap_weight, rate))
    return Cases(*map(np.array, zip(*cases, strict=True)))


def _edge(noise: Floats, mass: Floats, model: Model) -> float:
    """The smallest shift of `noise` on which some bet gains.

    A small enough stake gains if E min(c, h) − εc is large enough. The best cap c makes that the
    mean of h with its top share ε left out, which leaves only the knee to search.
    """
    order = np.argsort(noise)
    kept = _without_top(mass[order], model.epsilon)
    h = uncapped_bets(np.geomspace(0.1, 1e4, 80), model.moment)
    needed = 1 if model.peeking else 1 - model.epsilon
    low, high = 0.0, 32.0
    for _ in range(16):
        middle = (low + high) / 2
        gains = (kept @ h.factors(noise[order] + middle, model.moment)).max() > needed
        low, high = (low, middle) if gains else (middle, high)
    return high if high < 32 else math.inf


def _without_top(masses: Floats, share: float) -> Floats:
    return np.diff(np.minimum(np.cumsum(masses), 1 - share), prepend=0)
