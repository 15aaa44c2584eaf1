"""Estimates of an arm's mean or quantile. No evidence rests on them.

The robust mean is the plain mean of the values that agree with the majority. `Inliers` says which
values those are. An agent applies it as the samples arrive, and `robust_means` to a whole table.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Bools, Floats, Ints, Records, records, struct
from .scaling import FAR, FINITE, standardised

_TIE = 1e-7  # a share of an arm's weight, above the rounding error of a running total
_KEPT = 16
_LARGEST = 1e300

_CLUSTER = records(value=np.float64, size=np.float64)
_NARROWEST_REACH = 5.0


def quantile_ends(
    arms: Ints, values: Floats, weights: Floats, n_arms: int, quantile: float
) -> Floats:
    """Two rows: each arm's lowest and highest sample quantile, or NaN for an arm with no weight.

    The entries are sorted by arm and then by value.
    """
    totals = np.bincount(arms, weights, n_arms)
    measured = np.flatnonzero(totals)
    # Shares, since one arm's huge counts would swamp the next one's in a running total.
    running = np.cumsum(weights / np.where(totals, totals, 1)[arms])
    ends = running[np.searchsorted(arms, measured, side="right") - 1]
    above = np.clip(1 - quantile + np.array([[_TIE], [-_TIE]]), _TIE, 1 - _TIE)
    found = np.full((2, n_arms), np.nan)
    found[:, measured] = values[np.searchsorted(running, ends - above)]
    return found


def sample_quantiles(
    arms: Ints, values: Floats, weights: Floats, n_arms: int, quantile: float
) -> Floats:
    """Halfway between the `quantile_ends`, as a median is; NaN if either is not a real reading."""
    ends = quantile_ends(arms, values, weights, n_arms, quantile)
    return np.where(np.abs(ends) < _LARGEST / 10, ends, np.nan).mean(axis=0)


@struct
class Sketches(NamedTuple):
    """Each arm's samples as a few clusters in rising order, in constant time and memory.

    Up to `_KEPT` distinct values are held exactly. After that two neighbours merge for each new
    one: those whose size is least beside their distance, in ranks, from the quantile.
    """

    clusters: Records  # by arm, with one spare place
    quantile: float

    @classmethod
    def allocate(cls, rows: int, n_arms: int, assumptions: Assumptions) -> Any:
        if assumptions.quantile is None:
            return _NoSketches(0.0)
        return cls(np.zeros((rows, n_arms, _KEPT + 1), _CLUSTER), assumptions.quantile)

    @staticmethod
    def bytes_per_arm(assumptions: Assumptions) -> int:
        return 0 if assumptions.quantile is None else (_KEPT + 1) * _CLUSTER.itemsize

    def row(self, row: int) -> "Sketches":
        return Sketches(self.clusters[row], self.quantile)

    def add(self, arm: int, seen: int, value: float) -> None:
        """An arm starts afresh whenever `seen` is 0."""
        own, value = self.clusters[arm], min(max(value, -_LARGEST), _LARGEST)
        for place in range(0 if seen else own.size):
            own[place].size = 0.0
        place = 0
        while own[place].size and own[place].value < value:
            place += 1
        if not (own[place].size and own[place].value == value):
            for later in range(_KEPT, place, -1):
                own[later].value, own[later].size = own[later - 1].value, own[later - 1].size
            own[place].value, own[place].size = value, 0.0
        own[place].size += 1
        if own[_KEPT].size:
            self.merge(arm, seen + 1)

    def merge(self, arm: int, count: int) -> None:
        own, wander = self.clusters[arm], math.sqrt(count * self.quantile * (1 - self.quantile))
        rank, least, first = 0.0, math.inf, 0
        for place in range(_KEPT):
            rank += own[place].size
            distance = abs(rank - self.quantile * count) + wander
            cost = (own[place].size + own[place + 1].size) / distance
            if cost < least:
                least, first = cost, place
        kept, merged = own[first], own[first + 1]
        kept.size += merged.size
        kept.value += (merged.value - kept.value) * (merged.size / kept.size)
        for later in range(first + 1, _KEPT):
            own[later].value, own[later].size = own[later + 1].value, own[later + 1].size
        own[_KEPT].size = 0.0


@struct
class _NoSketches(NamedTuple):
    """Stands in when means are tested, so that no loop compiles code that it never runs."""

    quantile: float

    def row(self, row: int) -> "_NoSketches":
        return self

    def add(self, arm: int, seen: int, value: float) -> None:
        pass


def sketched_quantiles(sketches: Sketches, counts: Ints) -> Floats:
    """NaN for an arm with no samples."""
    held = (sketches.clusters["size"] > 0) & (counts > 0)[:, None]
    clusters, arms = sketches.clusters[held], np.nonzero(held)[0]
    ends = quantile_ends(arms, clusters["value"], clusters["size"], len(held), sketches.quantile)
    return ends.mean(axis=0)


@struct
class Inliers(NamedTuple):
    """The values within the bounds and within `reach` of the centre, in `scale`s."""

    low: float
    high: float
    reach: float

    @classmethod
    def of(cls, assumptions: Assumptions) -> "Inliers":
        """At most a share ε of the clean values lie out of reach; with ε = 0, none do.

        Nor does any value within the bounds, unless they are so much wider than `sigma` that
        outliers inside them would swamp the mean.
        """
        low, high = (
            (bound - assumptions.threshold) / assumptions.scale
            for bound in assumptions.bounds or (-math.inf, math.inf)
        )
        if assumptions.epsilon == 0:
            return cls(low, high, FAR / 2)
        reach = max(assumptions.epsilon ** (-1 / assumptions.moment), _NARROWEST_REACH)
        return cls(low, high, FAR / 2 if high - low <= 2 * reach else min(reach, FAR / 2))

    def possible(self, z: Any) -> Any:
        return (self.low <= z) & (z <= self.high)

    def agree(self, centre: Any, z: Any) -> Any:
        return np.abs(z - centre) <= self.reach

    def update(self, entry: Any, z: float) -> None:
        """Take a sample into a record's `location` and `support`, in constant time and memory.

        A sample far from the estimate is left out, and cancels one that agreed. If that leaves no
        support, the estimate starts again from the next sample: the majority wins, as in a median.
        """
        if not self.possible(z):
            return
        if entry.support == 0:
            entry.location, entry.support = z, 1
        elif self.agree(entry.location, z):
            entry.support += 1
            entry.location += (z - entry.location) / entry.support
        else:
            entry.support -= 1
            if entry.support == 0 and abs(z) < abs(entry.location):
                entry.location, entry.support = z, 1  # a tie goes to the less surprising side


def have_estimates(entries: Records) -> Bools:
    """Which records `Inliers.update` has taken a sample into."""
    return (entries["support"] > 0) | (entries["location"] != 0)


def robust_means(
    arms: Ints, values: Floats, counts: Floats, n_arms: int, assumptions: Assumptions
) -> Floats:
    """Each arm's mean of the inliers about its median, or NaN if it has none.

    The entries are sorted by arm and then by value, and weighted by `counts`.
    """
    inliers = Inliers.of(assumptions)
    with np.errstate(over="ignore"):
        z = standardised(values, assumptions.threshold, assumptions.scale, FINITE)
    kept = counts * inliers.possible(z)
    kept = kept * inliers.agree(_medians(arms, z, kept, n_arms)[arms], z)
    sums, sizes = (np.bincount(arms, part, n_arms) for part in (kept * z, kept))
    return assumptions.threshold + assumptions.scale * sums / np.where(sizes, sizes, np.nan)


def _medians(arms: Ints, z: Floats, weights: Floats, n_arms: int) -> Floats:
    """Of two middle values, the one closer to the threshold; 0 for an arm with no weight."""
    lower, upper = np.nan_to_num(quantile_ends(arms, z, weights, n_arms, 0.5))
    return np.where(np.abs(lower) <= np.abs(upper), lower, upper)
