"""A confidence sequence that survives corruption and heavy tails, by inverting capped bets."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Records, records, struct
from ...jit.roots import find_root
from ..bets import factor
from ..design import design
from ..scaling import FINITE, standardised
from .base import LOWER, UPPER, ConfidenceSequence
from .samples import Samples, median

_REFRESH_SHARE = 10  # an arm is refreshed when its count has grown by one part in this many
_FURTHEST = 64.0  # sigmas from the estimate; a bound that would be further is infinite
_TOLERANCE = 0.05  # a search ends when the log wealth is no more than this above its aim
_MOST_STEPS = 20
_BLOCK = 16  # so many factors can be multiplied with no fear of overflow

_ARM = records(count=np.int64, centre=np.float64)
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

    The estimate is the mean of the samples near the median, in a window that widens as far as ε
    allows. It ranks the arms, and validity does not depend on it.
    """

    def build(self, n_arms: int) -> "_Inverted":
        assumptions = self.assumptions
        if assumptions.sigma is None:
            assumptions = assumptions.replace(sigma=assumptions.scale, moment=2)
        bets, weights = design(assumptions.replace(bounds=None, sub_gaussian=False))
        table = bets.table("log_weight", "log_cap")
        table["log_weight"], table["log_cap"] = np.log(weights), np.log(bets.cap)
        return _Inverted(
            Samples.of(n_arms),
            np.zeros(n_arms, _ARM),
            np.zeros((n_arms, 2), _SIDE),
            table[np.argsort(-bets.cap)],
            assumptions.scale,
            assumptions.moment,
            assumptions.epsilon,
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
    bets: Records  # boldest first
    scale: float
    moment: float
    epsilon: float

    def clear(self) -> None:
        self.samples.clear()

    def add(self, arm: int, seen: int, value: float) -> None:
        if seen == 0:
            self.arms[arm].count = 0
            for search in self.sides[arm]:
                search.bet, search.distance = 0, _FURTHEST
        self.samples.append(arm, seen, standardised(value, 0.0, self.scale, FINITE))

    def refresh(self, arm: int, count: int) -> bool:
        entry = self.arms[arm]
        if count <= entry.count + entry.count // _REFRESH_SHARE:
            return False
        values = self.samples.pool[self.samples.first(arm, count)]
        middle, window = median(values), 2 * (self.epsilon + 1 / count) ** (-1 / self.moment)
        total, near = 0.0, 0
        for value in values:
            inside = abs(value - middle) <= window
            total += (value - middle) * inside
            near += inside
        entry.count, entry.centre = count, middle + total / near
        return True

    def estimate(self, arm: int) -> float:
        return self.scale * self.arms[arm].centre

    def bound(self, arm: int, side: int, surprise: float) -> float:
        """The last search's bet goes first. Any other that gets there too then takes over."""
        search, count = self.sides[arm, side], self.arms[arm].count
        first, distance = search.bet, math.inf
        for turn in range(len(self.bets)):
            bet = (first + turn) % len(self.bets)
            if self.bets[bet].log_weight + count * self.bets[bet].log_cap < surprise:
                continue
            tried = min(distance, 1.5 * search.distance + 0.01, _FURTHEST)
            surplus = self.log_wealth(arm, side, bet, tried) - surprise
            if surplus < 0 and distance == math.inf and tried < _FURTHEST:
                tried = _FURTHEST
                surplus = self.log_wealth(arm, side, bet, tried) - surprise
            if surplus > (0 if distance == math.inf else _TOLERANCE):
                distance = self.approach(arm, side, bet, surprise, tried, surplus)
                search.bet, search.distance = bet, distance
        return self.scale * (self.arms[arm].centre + (distance if side == UPPER else -distance))

    def approach(
        self, arm: int, side: int, bet: int, surprise: float, distance: float, surplus: float
    ) -> float:
        """The least distance at which `bet` reaches `surprise`, given one at which it does."""
        shortfall = self.log_wealth(arm, side, bet, 0.0) - surprise
        if shortfall >= 0:
            return 0.0
        excess = _Excess(self, arm, side, bet, surprise)
        below, above = (0.0, shortfall), (distance, surplus)
        return find_root(excess, below, above, _TOLERANCE / 2, _MOST_STEPS)[0]

    def surprise(self, arm: int, side: int, mean: float) -> float:
        gap = self.arms[arm].centre - mean / self.scale
        distance = gap if side == LOWER else -gap
        return self.log_wealth(arm, side, self.sides[arm, side].bet, distance)

    def log_wealth(self, arm: int, side: int, bet: int, distance: float) -> float:
        """A bet's weighted wealth against a mean this far to one side of the estimate."""
        entry, row = self.arms[arm], self.bets[bet]
        sign = 1.0 if side == LOWER else -1.0
        values = self.samples.pool[self.samples.first(arm, entry.count)]
        log_wealth, wealth = row.log_weight, 1.0
        for first in range(0, values.size, _BLOCK):
            if not 1e-50 < wealth < 1e50:
                log_wealth, wealth = log_wealth + math.log(wealth), 1.0
            for value in values[first : first + _BLOCK]:
                z = sign * (value - entry.centre) + distance
                power = z * z if self.moment == 2 else abs(z) ** self.moment
                wealth *= factor(row, z, power)
        return log_wealth + math.log(wealth)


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
