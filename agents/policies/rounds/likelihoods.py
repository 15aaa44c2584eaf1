"""The distribution of an arm's inliers at any effect, in the model of learning.py."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions
from bmt_gym.jit import Floats, Ints

from ..noise import NoiseModel
from .model import normalised

_MOST_LEVELS = 12  # with no more distinct values than this, bounded data are clicks or ratings
_NODES = np.linspace(-3.5, 3.5, 15)  # these stand for the normal distribution


class Shifts(NamedTuple):
    """An effect moves normal noise along. Each arm's variance is shrunk towards the pooled one."""

    width: float
    variances: Floats  # by arm

    @classmethod
    def of(cls, noise: NoiseModel) -> "Shifts":
        arms, pooled = noise.arms, max(noise.pool["variance"][0], 1e-4)
        freedom = (arms["count"] - 1).clip(0)
        scatter = (arms["squares"] - arms["total"] ** 2 / arms["count"].clip(1)).clip(0)
        # The more the arms' variances differ, beyond their sampling error, the less they shrink.
        excess = ((scatter / pooled - freedom) ** 2 - 2 * freedom).sum()
        weight = 2 + 2 / max(excess / (freedom * (freedom + 2)).sum().clip(1), 1e-3)
        return cls(math.sqrt(pooled), (scatter + weight * pooled) / (freedom + weight))

    def span(self, lowest: float, highest: float) -> tuple[float, float]:
        """The range of effects worth considering, given that of the arms' means."""
        return min(lowest, -self.width), max(highest, 3 * self.width, 1.0)

    def distributions(self, effects: Floats) -> tuple[Floats, Floats]:
        """By effect, some points and their masses."""
        masses = np.tile(normalised(-(_NODES**2) / 2), (effects.size, 1))
        return effects[:, None] + self.width * _NODES, masses

    def log_likelihoods(self, effects: Floats, totals: Floats, counts: Floats) -> Floats:
        weighted = np.column_stack([totals, counts]) / self.variances[:, None]
        return weighted @ np.array([effects, -(effects**2) / 2])


class Tilts(NamedTuple):
    """Values come from a few levels, and an effect tilts their probabilities exponentially."""

    levels: Floats
    means: Floats  # at each of a range of tilts
    tilts: Floats
    log_masses: Floats  # with no tilt
    width: float

    @classmethod
    def of(cls, levels: Floats, counts: Ints) -> "Tilts":
        tilts = np.linspace(-16, 16, 129) / np.ptp(levels)
        log_masses = np.log(counts / counts.sum())
        masses = np.exp(log_masses + tilts[:, None] * (levels - levels.mean()))
        masses /= masses.sum(axis=1, keepdims=True)
        means = masses @ levels
        width = math.sqrt(max(np.interp(0, means, masses @ levels**2), 1e-6))
        return cls(levels, means, tilts, log_masses, width)

    def span(self, lowest: float, highest: float) -> tuple[float, float]:
        low, high = min(lowest, -self.width), max(highest, 2 * self.width)
        return max(low, 0.95 * self.levels[0]), min(high, 0.98 * self.levels[-1])

    def distributions(self, effects: Floats) -> tuple[Floats, Floats]:
        tilts, normalisers = self._natural(effects)
        masses = np.exp(self.log_masses + tilts[:, None] * self.levels - normalisers[:, None])
        return np.tile(self.levels, (effects.size, 1)), masses

    def log_likelihoods(self, effects: Floats, totals: Floats, counts: Floats) -> Floats:
        return np.column_stack([totals, -counts]) @ np.array(self._natural(effects))

    def _natural(self, effects: Floats) -> tuple[Floats, Floats]:
        tilts = np.interp(effects, self.means, self.tilts)
        return tilts, np.logaddexp.reduce(self.log_masses + tilts[:, None] * self.levels, axis=1)


def family_of(noise: NoiseModel, z: Floats, assumptions: Assumptions) -> Shifts | Tilts:
    """`z` has the latest inliers."""
    if assumptions.bounds is not None:
        ends = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
        levels, counts = np.unique(np.append(z.clip(*ends), ends).round(4), return_counts=True)
        seen_enough = z.size > 2 * _MOST_LEVELS or assumptions.sigma is None
        if levels.size <= _MOST_LEVELS and seen_enough and np.abs(ends).max() <= noise.cutoff:
            return Tilts.of(levels, counts)
    return Shifts.of(noise)
