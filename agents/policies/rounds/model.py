"""How common each component is, how soon it can be told apart, and how its evidence grows."""

from typing import Any, NamedTuple

import numpy as np

from bmt_gym import Assumptions
from bmt_gym.core.tuning import Rounds
from bmt_gym.evidence.design import design
from bmt_gym.jit import Floats, Ints

from ..noise import outlier_cutoff

_LEAST_NOISE = 0.01

Z = 1.5 + 3 * np.sinh(np.linspace(-1.2, 2.6, 30))  # finest where arms are undecided
_LEVELS = 12


class Model(NamedTuple):
    """An arm's samples as a random walk with unit variance, whose drift depends on its component.

    After n samples the walk stands at z√n. Each bet of `auto` evidence gains, in the log, a
    straight-line function of the walk's steps, and some noise of its own.
    """

    prior: Floats
    drifts: Floats
    gains: Floats  # by component and bet: the mean log factor
    slopes: Floats  # by component and bet: how it changes with a step
    log_weights: Floats  # of the bets
    jitter: Floats  # by component: the variance of the best bet's own noise, in steps
    growth: Floats  # by component: the best bet's gain, or 0 for a component that is never found

    @classmethod
    def of(cls, prior: Floats, points: Floats, masses: Floats, assumed: Assumptions) -> "Model":
        """Each component has a row of `masses`, at `points` in `scale`s above the threshold."""
        bets, weights = design(assumed.for_means)
        cutoff = outlier_cutoff(assumed)
        near = masses * (np.abs(points) <= cutoff) + 1e-9 * masses
        clipped = points.clip(-cutoff, cutoff)
        means = (near * clipped).sum(axis=1) / near.sum(axis=1)
        steps = clipped - means[:, None]
        noise = np.sqrt((near * steps**2).sum(axis=1) / near.sum(axis=1)).clip(_LEAST_NOISE)
        logs = np.log(bets.factors(points, assumed.moment))
        gains = np.einsum("kp,kpb->kb", masses, logs)
        slopes = np.einsum("kp,kpb->kb", near * steps / noise[:, None], logs).clip(1e-9)
        rows, best = np.arange(len(gains)), gains.argmax(axis=1)
        spread = (masses * (logs[rows, :, best] - gains[rows, best, None]) ** 2).sum(axis=1)
        jitter = (spread / slopes[rows, best] ** 2 - 1).clip(0, 25)
        growth = np.where(gains[rows, best] > 1e-7, gains[rows, best], 0.0)
        return cls(prior, _drifts(means, noise), gains, slopes, np.log(weights), jitter, growth)

    def likelihoods(self, counts: Floats, z: Floats) -> Floats:
        """Log likelihoods by count, z and component."""
        return -0.5 * (z[:, None] - np.sqrt(counts)[:, None, None] * self.drifts) ** 2

    def log_e(self, counts: Floats, z: Floats) -> Floats:
        """By count and z, the log e-value of an arm that stands there and can be found."""
        components = self.growth > 0
        shares = normalised(self.likelihoods(counts, z)[..., components])
        level = shares @ (self.gains - self.slopes * self.drifts[:, None])[components]
        rise = shares @ self.slopes[components]
        n = counts[:, None, None]
        logs = self.log_weights + n * level + np.sqrt(n) * z[:, None] * rise
        top = logs.max(axis=-1)
        log_e = top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))
        return np.maximum.accumulate(log_e, axis=1) + 1e-6 * z


class Posterior(NamedTuple):
    model: Model
    probabilities: Floats  # by arm and component

    @classmethod
    def of(cls, model: Model, likelihoods: Floats) -> "Posterior":
        probabilities = likelihoods * model.prior
        return cls(model, probabilities / probabilities.sum(axis=1, keepdims=True))


def normalised(logs: Floats) -> Floats:
    """Probabilities along the last axis, from their logarithms up to a constant."""
    probabilities = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -60))
    return probabilities / probabilities.sum(axis=-1, keepdims=True)


def _drifts(means: Floats, noise: Floats) -> Floats:
    """Distances from the threshold, each stretch measured in the noise that holds along it."""
    order = means.argsort()
    means, noise = means[order], noise[order]
    along = np.append(0, np.cumsum(np.diff(means) * 2 / (noise[1:] + noise[:-1])))
    nearest = np.abs(means).argmin()
    along += means[nearest] / noise[nearest] - along[nearest]
    excess = (np.abs(along) - Rounds.plain_drift).clip(0)
    along -= np.sign(along) * (excess - Rounds.drift_growth * np.log1p(excess))
    return along[order.argsort()]


class Walks(NamedTuple):
    """A grid over the states of an arm: its number of samples n, and the z-score of their sum."""

    counts: Floats
    places: Floats  # log(1 + counts), along which values are interpolated
    log_e: Floats  # by count and z

    @classmethod
    def of(cls, model: Model, fewest: float, most: float) -> "Walks":
        counts = np.geomspace(max(fewest, 1), max(most, fewest + 2), _LEVELS - (fewest == 0))
        counts = np.append(0.0, counts) if fewest == 0 else counts
        return cls(counts, np.log1p(counts), model.log_e(counts, Z))

    def levels(self, counts: Floats) -> tuple[Ints, Floats]:
        return between(np.log1p(counts), self.places)

    def z_at(self, counts: Floats, log_e: Floats) -> Floats:
        """Where arms stand, judged by their evidence."""
        return self.invert(self.log_e, counts, log_e)

    def invert(self, table: Floats, counts: Floats, values: Floats) -> Floats:
        """The z at which `table`, which rises with z, has each value at each count."""
        level, share = self.levels(counts)
        z = np.zeros(counts.size)
        for each in np.flatnonzero(np.bincount(level)):
            rows = level == each
            low, high = (np.interp(values[rows], table[each + step], Z) for step in (0, 1))
            z[rows] = low + share[rows] * (high - low)
        return z

    def z_to_reach(self, critical: Any) -> Floats:
        """By count, the z that brings the log e-value to `critical`."""
        passed = ((critical - self.log_e[:, :-1]) / np.diff(self.log_e)).clip(0, 1)
        return Z[0] + passed @ np.diff(Z) + Z[-1] * (passed[..., -1] == 1)


def between(values: Floats, grid: Floats) -> tuple[Ints, Floats]:
    """The grid point below each value, and the share of the way to the next."""
    place = np.interp(values, grid, np.arange(grid.size))
    below = np.minimum(place.astype(np.int64), grid.size - 2)
    return below, place - below
