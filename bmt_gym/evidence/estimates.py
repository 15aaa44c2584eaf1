"""The robust estimate of an arm's mean: the plain mean of the values that agree with the majority.

`Inliers` says which values those are. An agent applies it as the samples arrive, and
`robust_means` to a whole table. No evidence rests on an estimate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, Ints, struct
from .quantiles import quantile_ends
from .scaling import FAR, FINITE, standardised

_NARROWEST_REACH = 5.0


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
