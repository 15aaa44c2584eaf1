"""How far each arm's mean over the items may lie past its level. Only power depends on it."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats, apart, struct

_RATIO = 1.6
_STEPS = 0.08 * _RATIO ** np.arange(9)
_SHIFTS = np.concatenate([_STEPS[::-1], [-0.02], -_STEPS])  # in log odds, from the highest
_WIDTHS = -np.gradient(_SHIFTS)
_SPREADS = np.minimum(_WIDTHS, np.abs(_SHIFTS)) / 2  # the middle one is for nulls on the level
N_COMPONENTS = _SHIFTS.size


@struct
class Effects(NamedTuple):
    """A normal mixture for the arms' effects on each side, fitted by empirical Bayes.

    One normal would take a few large effects among many nulls for noise. The components lie at
    growing distances from the level, and their weights are fitted by the EM algorithm.
    """

    priors: Floats  # by side: the components' means, variances and weights
    # By arm and side: the probability of each component and of an effect in it, that effect's mean,
    # and the probability of the component alone.
    posteriors: Floats
    base: Floats  # the weights before any data, in arms

    @classmethod
    def of(cls, n_arms: int, spread: float, weight: float) -> "Effects":
        base = _WIDTHS * np.exp(-np.abs(_SHIFTS) / spread)
        priors, posteriors = np.zeros((2, 3, N_COMPONENTS)), np.zeros((n_arms, 2, 3, N_COMPONENTS))
        return cls(priors, posteriors, weight * base / base.sum())

    def clear(self) -> None:
        for arm in range(len(self.posteriors)):
            for place in range(N_COMPONENTS):
                self.posteriors[arm, 0, 2, place] = self.posteriors[arm, 1, 2, place] = 0.0

    def refit(self, side: int, level: float) -> None:
        """`level` is the highest mean of a null arm."""
        level = min(max(level, 0.01), 0.99)
        for place in range(N_COMPONENTS):
            mean = 1 / (1 + (1 - level) / level * math.exp(-_SHIFTS[place]))
            self.priors[side, 0, place] = mean - level
            self.priors[side, 1, place] = (mean * (1 - mean) * _SPREADS[place]) ** 2
            self.priors[side, 2, place] = self.base[place]
        for arm in range(len(self.posteriors)):
            for place in range(N_COMPONENTS):
                self.priors[side, 2, place] += self.posteriors[arm, side, 2, place]

    @apart
    def update(self, arm: int, side: int, estimate: float, variance: float) -> None:
        """An arm's posterior, from an unshrunken `estimate` of its effect."""
        prior, own, best, total = self.priors[side], self.posteriors[arm, side], math.inf, 0.0
        for place in range(N_COMPONENTS):
            own[2, place] = (estimate - prior[0, place]) ** 2 / (variance + prior[1, place]) / 2
            best = min(best, own[2, place])
        for place in range(N_COMPONENTS):
            density = math.exp(best - own[2, place]) / math.sqrt(variance + prior[1, place])
            own[2, place] = prior[2, place] * density
            total += own[2, place]
        for place in range(N_COMPONENTS):
            share = prior[1, place] / (variance + prior[1, place])
            error = math.sqrt(share * variance)
            z = max((prior[0, place] + share * (estimate - prior[0, place])) / error, -25.0)
            above = math.erfc(-z / math.sqrt(2)) / 2
            own[2, place] /= total
            own[0, place] = own[2, place] * above
            own[1, place] = error * (z + math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / above)

    def moments(self, arm: int, side: int) -> tuple[float, float, float]:
        """The probability of an effect and, if there is one, its mean and its mean square."""
        own, probability, first, second = self.posteriors[arm, side], 1e-300, 0.0, 0.0
        for place in range(N_COMPONENTS):
            probability += own[0, place]
            first += own[0, place] * own[1, place]
            second += own[0, place] * own[1, place] ** 2
        return probability, first / probability, second / probability
