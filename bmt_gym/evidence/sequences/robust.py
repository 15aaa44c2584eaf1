"""A confidence sequence that survives corruption and heavy tails, by inverting capped bets."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, Records, records, struct
from ...jit.roots import find_root
from ..bets import Bets
from ..design import design
from ..estimates import Inliers
from ..products import Products
from ..scaling import FINITE, standardised
from .base import LOWER, UPPER, ConfidenceSequence
from .samples import Samples

_REFRESH_SHARE = 10  # an arm is refreshed when its count has grown by one part in this many
_FURTHEST = 64.0  # sigmas from the estimate; a bound that would be further is infinite
_FIRST_TRY = 8.0  # sigmas; like `_WIDENING`, it decides only how long a search takes
_WIDENING = 2.0
_TOLERANCE = 0.05  # a search ends when the log wealth is no more than this above its aim
_MOST_STEPS = 20

_ARM = records(
    count=np.int64,  # these two are as of its last refresh
    centre=np.float64,
    location=np.float64,  # these two are for `Inliers`
    support=np.int64,
)
_SIDE = records(bet=np.int64, distance=np.float64)  # where the last search ended


class Robust(ConfidenceSequence):
    """Inverts the capped bets of `auto` evidence. Needs only a moment bound, and allows ε > 0.

    The lower bound is a threshold m at which some bet's wealth, times its weight, has reached 1/δ.
    The upper bound is the same for the mirrored samples.

    Validity: the bets and weights are fixed by the assumptions, not by δ or the data. At the true
    mean their weighted sum is a non-negative supermartingale (see `capped_bets`), so by Ville's
    inequality it ever reaches 1/δ with chance at most δ. No single term is larger than the sum,
    and every factor falls as m rises, so the true mean is above any m at which one term reaches
    1/δ. The search may thus pick its bet from the data and stop early: it only returns such an m.

    The estimate is that of `Inliers`. It ranks the arms, and validity does not depend on it.
    """

    def build(self, n_arms: int) -> "_Inverted":
        assumptions = self.assumptions
        if assumptions.sigma is None:
            assumptions = assumptions.replace(sigma=assumptions.scale, moment=2)
        assumptions = assumptions.replace(bounds=None, sub_gaussian=False)
        bets, weights = design(assumptions)
        order = np.argsort(-bets.cap)
        return _Inverted(
            Samples.of(n_arms),
            np.zeros(n_arms, _ARM),
            np.zeros((n_arms, 2), _SIDE),
            Products.of(Bets(*np.array(bets)[:, order]), assumptions.moment),
            np.log(weights[order]),
            np.log(bets.cap[order]),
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
    sides: Records
    products: Products  # boldest first
    log_weights: Floats
    log_caps: Floats
    logs: Floats  # each bet's weighted log wealth, where its block was last tried
    inliers: Inliers
    scale: float

    def clear(self) -> None:
        self.samples.clear()

    def add(self, arm: int, seen: int, value: float) -> None:
        if seen == 0:
            self.arms[arm].count = self.arms[arm].support = 0
            for search in self.sides[arm]:
                search.bet, search.distance = 0, _FIRST_TRY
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

    def bound(self, arm: int, side: int, surprise: float) -> float:
        """The last search's bet goes first. Any other that gets there too then takes over."""
        search, count = self.sides[arm, side], self.arms[arm].count
        first, distance, n_bets = search.bet, math.inf, self.log_caps.size
        for turn in range(first, first + n_bets):
            bet = turn if turn < n_bets else turn - n_bets
            if self.log_weights[bet] + count * self.log_caps[bet] < surprise:
                continue
            tried = min(distance, 1.1 * search.distance + 0.01, _FURTHEST)
            surplus = self.log_wealth(arm, side, bet, tried) - surprise
            below = 0.0, self.log_weights[bet] - surprise  # a guess: it has won nothing there
            while surplus <= 0 and distance == math.inf and tried < _FURTHEST:
                below = tried, surplus
                tried = min(_WIDENING * tried + 1, _FURTHEST)
                surplus = self.log_wealth(arm, side, bet, tried) - surprise
            if surplus > (0 if distance == math.inf else _TOLERANCE):
                excess = _Excess(self, arm, side, bet, surprise)
                distance, _ = find_root(
                    excess, below, (tried, surplus), _TOLERANCE / 2, _MOST_STEPS
                )
                search.bet, search.distance = bet, distance
        return self.scale * (self.arms[arm].centre + (distance if side == UPPER else -distance))

    def surprise(self, arm: int, side: int, mean: float) -> float:
        gap = self.arms[arm].centre - mean / self.scale
        distance = gap if side == LOWER else -gap
        return self.log_wealth(arm, side, self.sides[arm, side].bet, distance)

    def log_wealth(self, arm: int, side: int, bet: int, distance: float) -> float:
        """A bet's weighted wealth against a mean this far to one side of the estimate."""
        entry, sign = self.arms[arm], 1.0 if side == LOWER else -1.0
        values = self.samples.pool[self.samples.first(arm, entry.count)]
        self.logs[bet], mean = self.log_weights[bet], entry.centre - sign * distance
        self.products.add_logs(self.logs, range(bet, bet + 1), values, sign, mean, 1.0)
        return self.logs[bet]


@struct
class _Excess(NamedTuple):
    """A bet's log wealth at each distance, less the middle of the range at which a search ends."""

    sequence: _Inverted
    arm: int
    side: int
    bet: int
    surprise: float

    def height(self, distance: float) -> float:
        log_wealth = self.sequence.log_wealth(self.arm, self.side, self.bet, distance)
        return log_wealth - self.surprise - _TOLERANCE / 2
