"""Turns each arm's sum into a likelihood ratio, without being told the size of the effects."""

import math

import numpy as np

from bmt_gym.jit import Floats, bind
from bmt_gym.jit.state import Stateful

from ..tuning import Features


class EffectSize(Stateful):
    """Takes effects to be normal about a usual size θ, which it follows by EM.

    Attributes:
        usual: θ, in sigmas.
    """

    def __init__(self) -> None:
        self.usual = Features.first_effect

    def log_ratios(self, totals: Floats, counts: Floats) -> Floats:
        """For an effect against none. `totals` are sums of `counts` samples, in sigmas."""
        logs = np.zeros(totals.size)
        totals, counts = np.ascontiguousarray(totals, float), np.ascontiguousarray(counts, float)
        if totals.shape != counts.shape:
            raise ValueError(f"{totals.size:,} totals need as many counts, not {counts.size:,}")
        bind(_log_ratios)(totals, counts, logs, self.usual, Features.effect_spread)
        return logs

    def learn(self, totals: Floats, counts: Floats, chances: Floats) -> None:
        """One step, given each arm's probability of holding an effect."""
        weights = chances / (1 + counts * (Features.effect_spread * self.usual) ** 2)
        guess = Features.effect_pulls * Features.first_effect
        usual = (weights @ totals + guess) / (weights @ counts + Features.effect_pulls)
        self.usual = max(float(usual), self.usual / 2, 1e-3)


def _log_ratios(totals: Floats, counts: Floats, logs: Floats, usual: float, spread: float) -> None:
    variance = (spread * usual) ** 2
    for arm in range(logs.size):
        if counts[arm] > 0:
            total = max(totals[arm], -usual / variance)  # lower still would suggest a negative one
            widening = 1 + counts[arm] * variance
            gain = total * (total * variance + 2 * usual) - counts[arm] * usual**2
            logs[arm] = (gain / widening - math.log(widening)) / 2
