"""The distribution of an arm's inliers at any effect, in the model of learning.py."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions
from bmt_gym.core.tuning import Rounds
from bmt_gym.jit import Floats, Ints, bind

from ..noise import NoiseModel
from .model import normalised

_MOST_LEVELS = 12  # with no more distinct values than this, bounded data are clicks or ratings
_NODES = np.linspace(-3.5, 3.5, 15)  # these stand for the normal distribution

_PLACES = np.linspace(-8, 8, 257)  # in standard deviations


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


class Density(NamedTuple):
    """The noise's log density at each of `_PLACES`. Heavy tails or skew say more than a mean."""

    logs: Floats
    noise: float

    @classmethod
    def of(cls, residuals: Floats, arms: Ints) -> "Density | None":
        """None if a normal one serves as well, or if the tails come from arms of unequal noise."""
        if residuals.size < Rounds.fewest_residuals or (noise := float(residuals.std())) == 0:
            return None
        step, scaled = _PLACES[1] - _PLACES[0], residuals / noise
        bins = np.rint((scaled.clip(_PLACES[0], _PLACES[-1]) - _PLACES[0]) / step).astype(np.int64)
        counts = np.bincount(bins, minlength=_PLACES.size) / bins.size
        low, high = np.interp([0.25, 0.75], np.cumsum(counts), _PLACES)
        width = max(Rounds.bandwidth * (high - low) * bins.size**-0.2, 0.1)
        # The kernel has long tails, so that the density's are smooth where samples are few.
        kernel = (1 + (np.arange(-256, 257) * step / width) ** 2 / 5) ** -3
        density = np.convolve(kernel, counts, mode="valid")
        logs = np.log(density + 1e-4 * density.max() / (1 + _PLACES**2))
        information = -counts @ np.gradient(np.gradient(logs, step), step)
        is_unequal = _between_arms(np.abs(scaled).clip(max=2), arms) > Rounds.most_correlation
        if is_unequal or information < Rounds.least_information:
            return None
        return cls(Rounds.density_temper * logs, noise)

    def add_to(self, logs: Floats, z: Floats, arms: Ints, effects: Floats) -> None:
        """Add the log likelihood of each value to its arm's row, at each effect."""
        step = self.noise * (_PLACES[1] - _PLACES[0])
        bind(_add, logs)(self.logs, z / step + _PLACES.size // 2, arms, effects / step)


def _add(logs: Floats, table: Floats, places: Floats, arms: Ints, shifts: Floats) -> None:
    for sample, arm in enumerate(arms):
        for effect in range(shifts.size):
            place = min(max(places[sample] - shifts[effect], 0.0), table.size - 1.001)
            below = int(place)
            logs[arm, effect] += table[below] + (place - below) * (table[below + 1] - table[below])


def _between_arms(values: Floats, arms: Ints) -> float:
    """The correlation between two values of one arm, with the arms weighted by their counts."""
    values = values - values.mean()
    counts, totals, squares = (np.bincount(arms, w) for w in (None, values, values**2))
    products = ((totals**2 - squares) / (counts - 1).clip(1)).sum()
    return float(products / max(squares[counts > 1].sum(), 1e-9))
