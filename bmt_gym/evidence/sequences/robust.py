"""A confidence sequence that survives corruption and heavy tails, by inverting capped bets."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, Records, records, struct
from ...jit.search import find_root
from ..design import design
from ..estimates import Inliers
from ..inversion import TOLERANCE, straightened
from ..products import Products, Samples
from ..scaling import FINITE, standardised
from .base import LOWER, ConfidenceSequence

_REFRESH_SHARE = 10  # an arm is refreshed when its count has grown by one part in this many
_FURTHEST = 64.0  # sigmas from the estimate; a bound that would be further is infinite
_FIRST_TRY = 8.0  # sigmas; like `_WIDENING`, it decides only how long a search takes
_WIDENING = 1.5
_MOST_STEPS = 20

_ARM = records(
    count=np.int64,  # these two are as of its last refresh
    centre=np.float64,
    location=np.float64,  # these two are for `Inliers`
    support=np.int64,
)


class Robust(ConfidenceSequence):
    """The bounds of `evidence.bounds` for a bounded moment, kept up to date as samples arrive.

    The lower bound is a threshold m at which `auto` evidence has reached 1/δ. The upper bound is
    the same for the mirrored samples.

    Validity: the bets and weights are fixed by the assumptions, not by δ or the data. At the true
    mean their weighted sum is a non-negative supermartingale (see `capped_bets`), so by Ville's
    inequality it ever reaches 1/δ with probability at most δ. Every factor falls as m rises, so the
    true mean is above any m at which the sum reaches 1/δ. The search returns only such an m.

    The estimate is that of `Inliers`. It ranks the arms, and validity does not depend on it.
    """

    def build(self, n_arms: int) -> "_Inverted":
        assumptions = self.assumptions
        if assumptions.sigma is None:
            assumptions = assumptions.replace(sigma=assumptions.scale, moment=2)
        assumptions = assumptions.replace(bounds=None, sub_gaussian=False)
        bets, weights = design(assumptions)
        return _Inverted(
            Samples.of(n_arms),
            np.zeros(n_arms, _ARM),
            np.zeros((n_arms, 2)),
            Products.of(bets, assumptions.moment),
            weights,
            np.zeros(weights.size),
            Inliers.of(assumptions),
            assumptions.scale,
        )

    def reserve(self, kernel: Any, samples: int) -> "_Inverted":
        larger = kernel.samples.with_room(samples)
        return kernel if larger is kernel.samples else kernel._replace(samples=larger)


@struct
class _Inverted(NamedTuple):
    """Samples, centres and distances are in units of `scale`."""

    samples: Samples
    arms: Records
    distances: Floats  # for each arm and side, from its centre to its last bound
    products: Products
    weights: Floats
    logs: Floats
    inliers: Inliers
    scale: float

    def clear(self) -> None:
        self.samples.clear()

    def add(self, arm: int, seen: int, value: float) -> None:
        if seen == 0:
            self.arms[arm].count = self.arms[arm].support = 0
            self.distances[arm, 0] = self.distances[arm, 1] = math.inf
        z = standardised(value, 0.0, self.scale, FINITE)
        self.samples.append(arm, seen, z)
        self.inliers.update(self.arms[arm], z)

    def refresh(self, arm: int, count: int) -> bool:
        entry = self.arms[arm]
        if count <= entry.count + entry.count // _REFRESH_SHARE:
            return False
        entry.count, entry.centre = count, entry.location
        return True

    def estimate(self, arm: int) -> float:
        return self.scale * self.arms[arm].centre

    def bound(self, arm: int, side: int, critical: float) -> float:
        aim = straightened(critical + TOLERANCE / 2)
        excess, slack = _Excess(self, arm, side, aim), aim - straightened(critical)
        distance = self.distances[arm, side] = excess.root(self.distances[arm, side], slack)
        return self.scale * (self.arms[arm].centre + (-distance if side == LOWER else distance))

    def minus_log_p(self, arm: int, side: int, mean: float) -> float:
        gap = self.arms[arm].centre - mean / self.scale
        return self.log_e(arm, side, gap if side == LOWER else -gap)

    def log_e(self, arm: int, side: int, distance: float) -> float:
        """Against a mean this far to one side of the centre."""
        entry = self.arms[arm]
        line = 1.0 if side == LOWER else -1.0, entry.centre, distance
        values = self.samples.pool[self.samples.first(arm, entry.count)]
        return self.products.log_mixture(self.weights, self.logs, values, line)


@struct
class _Excess(NamedTuple):
    """The `straightened` log e-value at each distance from an arm's centre, less `aim`."""

    sequence: _Inverted
    arm: int
    side: int
    aim: float

    def height(self, distance: float) -> float:
        return straightened(self.sequence.log_e(self.arm, self.side, distance)) - self.aim

    def root(self, last: float, slack: float) -> float:
        """A distance, near the `last` one, whose height was seen to be −`slack` or more; or ∞."""
        if last == math.inf and self.height(_FURTHEST) < 0:
            return math.inf
        below, tried = (0.0, -self.aim), _FIRST_TRY if last == math.inf else last
        height = self.height(tried)
        while height < -slack:
            if tried == _FURTHEST:
                return math.inf
            below, tried = (tried, height), min(_WIDENING * tried + 0.01, _FURTHEST)
            height = self.height(tried)
        if height <= slack:
            return tried
        return find_root(self, below, (tried, height), slack, _MOST_STEPS)[0]
