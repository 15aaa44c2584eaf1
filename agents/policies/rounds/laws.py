"""The law of an arm's samples at any effect, from the noise that all the arms show."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import Assumptions
from bmt_gym.jit import Floats, Ints

_MOST_LEVELS = 12  # with no more distinct values than this, bounded data are clicks or ratings
_ENOUGH = 25  # values, to judge their law by
_PRIOR_PULLS = 4.0
_SHARES = np.array([0, 0.004, 0.02, 0.06, 0.14, 0.25, 0.37, 0.5])
_SHARES = np.append(_SHARES, 1 - _SHARES[-2::-1])  # the edges of the slices that stand for a law
_NORMAL = np.array([2.96, 2.28, 1.77, 1.29, 0.87, 0.5, 0.165])  # a normal law's mean in each
_NORMAL = np.append(-_NORMAL, _NORMAL[::-1])
_NORMAL_PULLS = 100.0  # the weight of the normal shape beside the one observed


class Sums(NamedTuple):
    """Of each arm's values within reach, in `scale`s above the threshold."""

    counts: Floats
    totals: Floats
    squares: Floats


class Shifts(NamedTuple):
    """An effect moves the noise along. Each arm's noise has a width of its own."""

    shape: Floats  # the mean of each slice of the noise
    noise: float
    variances: Floats  # by arm
    reach: float

    @classmethod
    def of(cls, sums: Sums, z: Floats, owners: Ints, reach: float) -> "Shifts":
        freedom, means = (sums.counts - 1).clip(0), sums.totals / sums.counts.clip(1)
        scatter = (sums.squares - sums.totals * means).clip(0)
        overall = min((sums.squares.sum() + 1) / (sums.counts.sum() + 1), 1.0)
        if z.size >= _ENOUGH:  # the middle half, which a few large effects do not widen
            overall = min(
                overall, max(np.ptp(np.sort(z)[[z.size // 4, -z.size // 4]]) ** 2, overall / 20)
            )
        pooled = (scatter.sum() + _PRIOR_PULLS * overall) / (freedom.sum() + _PRIOR_PULLS)
        pooled = max(pooled, 1e-4)
        # How far the arms' variances differ beyond chance says how far to trust each one's own.
        excess = ((scatter / pooled - freedom) ** 2 - 2 * freedom).sum()
        trust = 2 + 2 / max(excess / (freedom * (freedom + 2)).sum().clip(1), 1e-3)
        variances = (scatter + trust * pooled) / (freedom + trust)
        shape = _shape((z - means[owners])[sums.counts[owners] > 2])
        return cls(math.sqrt(pooled) * shape, math.sqrt(pooled), variances, reach)

    def span(self, lowest: float, highest: float) -> tuple[float, float]:
        """The range of effects worth considering, given that of the arms' means."""
        return min(lowest, -self.noise), max(highest, min(3 * self.noise, self.reach), 1.0)

    def laws(self, effects: Floats) -> tuple[Floats, Floats]:
        return effects[:, None] + self.shape, np.tile(np.diff(_SHARES), (effects.size, 1))

    def log_likelihoods(self, effects: Floats, sums: Sums) -> Floats:
        weighted = np.column_stack([sums.totals, sums.counts]) / self.variances[:, None]
        return weighted @ np.array([effects, -(effects**2) / 2])


class Tilts(NamedTuple):
    """Values come from a few levels, and an effect tilts their chances exponentially."""

    levels: Floats
    means: Floats  # at each of a range of tilts
    tilts: Floats
    log_masses: Floats  # with no tilt
    noise: float

    @classmethod
    def of(cls, levels: Floats, counts: Ints) -> "Tilts":
        tilts = np.linspace(-16, 16, 129) / np.ptp(levels)
        log_masses = np.log(counts / counts.sum())
        masses = np.exp(log_masses + tilts[:, None] * (levels - levels.mean()))
        masses /= masses.sum(axis=1, keepdims=True)
        means = masses @ levels
        noise = math.sqrt(max(np.interp(0, means, masses @ levels**2), 1e-6))
        return cls(levels, means, tilts, log_masses, noise)

    def span(self, lowest: float, highest: float) -> tuple[float, float]:
        low, high = min(lowest, -self.noise), max(highest, 2 * self.noise)
        return max(low, 0.95 * self.levels[0]), min(high, 0.98 * self.levels[-1])

    def laws(self, effects: Floats) -> tuple[Floats, Floats]:
        tilts, normalisers = self._natural(effects)
        masses = np.exp(self.log_masses + tilts[:, None] * self.levels - normalisers[:, None])
        return np.tile(self.levels, (effects.size, 1)), masses

    def log_likelihoods(self, effects: Floats, sums: Sums) -> Floats:
        return np.column_stack([sums.totals, -sums.counts]) @ np.array(self._natural(effects))

    def _natural(self, effects: Floats) -> tuple[Floats, Floats]:
        tilts = np.interp(effects, self.means, self.tilts)
        return tilts, np.logaddexp.reduce(self.log_masses + tilts[:, None] * self.levels, axis=1)


def family_of(
    sums: Sums, z: Floats, owners: Ints, reach: float, promised: Assumptions
) -> Shifts | Tilts:
    """`z` has the latest values within `reach`, and `owners` their arms."""
    if promised.bounds is not None:
        ends = (np.array(promised.bounds) - promised.threshold) / promised.scale
        levels, counts = np.unique(np.append(z.clip(*ends), ends).round(4), return_counts=True)
        seen_enough = z.size >= _ENOUGH or promised.sigma is None
        if levels.size <= _MOST_LEVELS and seen_enough and np.abs(ends).max() <= reach:
            return Tilts.of(levels, counts)
    return Shifts.of(sums, z, owners, reach)


def _shape(residuals: Floats) -> Floats:
    """The mean of each slice of the residuals, scaled to unit variance."""
    masses, shape = np.diff(_SHARES), _NORMAL_PULLS * _NORMAL
    if residuals.size:
        running = np.append(0, np.cumsum(np.sort(residuals)))
        totals = np.diff(np.interp(_SHARES * residuals.size, np.arange(running.size), running))
        shape = shape + totals / masses / max(residuals.std(), 1e-9)
    shape = shape - masses @ shape
    return shape / math.sqrt(masses @ shape**2)
