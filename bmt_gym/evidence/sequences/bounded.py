"""A confidence sequence for clicks and other bounded values, which adapts to their variance."""

import math
from typing import NamedTuple

import numpy as np

from ...jit import Floats, Records, records, struct
from ..bets import TINY, corruption_line
from .base import LOWER, UPPER, ConfidenceSequence

# Boldest first. Their odds halve, so one of them has 8/9 of the best stake's growth or more.
_STAKES = 1 / (1 + 2.0 ** np.arange(-5, 21))
_LOG_SHARE = -math.log(_STAKES.size)
_REFRESH_SHARE = 64  # an arm is refreshed when its count has grown by one part in this many

# One for each arm and side, of samples scaled to [0, 1] and, for the upper side, mirrored.
_SUMS = records(
    total=np.float64,
    squares=np.float64,
    count=np.int64,  # this and the rest are as of the last refresh
    height=np.float64,
    hits=np.float64,
    stake=np.int64,  # the row of the one that gave the last bound
)


class Bounded(ConfidenceSequence):
    """Bets on values within `bounds`. It is narrow when they vary little, as rare clicks do.

    Scale the clipped samples to [0, 1]. Against a mean of at most m, the stake s multiplies its
    wealth by 1 − s + s·x/m, as in `bounded_bets`. The lower bound is the largest m at which one of
    26 fixed stakes has grown to 26/δ. The upper bound is the same for 1 − x.

    Validity: at the true mean the average wealth is a non-negative supermartingale, so by Ville's
    inequality it ever reaches 1/δ with probability at most δ; and wealth falls as m rises. To need
    only two sums, the log wealth is replaced by a lower bound. The log factor has a positive third
    derivative, so it lies above the parabola that meets it at 0 and touches it at b = Σx²/Σx.
    Summed over the samples, that parabola gives the log wealth of Σx/b samples at b and the rest
    at 0. For values of 0 and 1 nothing is lost.

    With ε > 0 this bounds the corrupted mean, which is at most `null_lift` above the clean
    one. Solving for the clean mean widens each bound by about ε times the range.
    """

    def build(self, n_arms: int) -> "_Stakes":
        assumptions = self.assumptions
        if assumptions.bounds is None:
            raise ValueError("the bounded confidence sequence needs bounds in the assumptions")
        low, high = assumptions.bounds
        stakes = np.column_stack([_STAKES, np.log1p(-_STAKES)])
        sums = np.zeros((n_arms, 2), _SUMS)
        return _Stakes(sums, stakes, low, high, *corruption_line(assumptions))


@struct
class _Stakes(NamedTuple):
    sums: Records
    stakes: Floats  # rows of s and log(1 − s)
    low: float
    high: float
    lift: float  # see `corruption_line`
    slope: float

    def clear(self) -> None:
        pass

    def add(self, arm: int, seen: int, value: float) -> None:
        for side in (LOWER, UPPER):
            sums, x = self.sums[arm, side], min(max(self.scaled(side, value), 0.0), 1.0)
            if seen == 0:
                sums.total = sums.squares = 0.0
                sums.count = sums.stake = 0
            x = x if x > TINY else 0.0
            sums.total += x
            sums.squares += x * x

    def refresh(self, arm: int, count: int) -> bool:
        last = self.sums[arm, LOWER].count
        if count <= last + last // _REFRESH_SHARE:
            return False
        for sums in self.sums[arm]:
            sums.count = count
            sums.height = sums.squares / sums.total if sums.total else 1.0
            sums.hits = sums.total / sums.height
        return True

    def estimate(self, arm: int) -> float:
        sums = self.sums[arm, LOWER]
        return self.unscaled(LOWER, sums.hits * sums.height / sums.count)

    def bound(self, arm: int, side: int, critical: float) -> float:
        """Log wealth is concave in the stake, so the best is uphill from the last bound's."""
        sums, best = self.sums[arm, side], 0.0
        row = start = min(sums.stake, len(self.stakes) - 2)
        step = 1
        while sums.hits and 0 <= row < len(self.stakes):
            stake, log_loss = self.stakes[row, 0], self.stakes[row, 1]
            log_gain = (critical - _LOG_SHARE - (sums.count - sums.hits) * log_loss) / sums.hits
            mean = stake * sums.height / (math.exp(log_gain) - 1 + stake)
            if mean >= best:
                best, sums.stake = mean, row
            elif row == start + 1:
                row, step = start, -1
            else:
                break
            row += step
        return self.unscaled(side, max(best - self.lift, 0.0) / self.slope)

    def minus_log_p(self, arm: int, side: int, mean: float) -> float:
        sums, best = self.sums[arm, side], -math.inf
        corrupted = max(self.lift + self.slope * self.scaled(side, mean), TINY)
        for row in range(len(self.stakes)):
            stake, log_loss = self.stakes[row, 0], self.stakes[row, 1]
            log_gain = math.log1p(stake * (sums.height / corrupted - 1))
            log_wealth = sums.hits * log_gain + (sums.count - sums.hits) * log_loss
            if log_wealth < best:
                break
            best = log_wealth
        return best + _LOG_SHARE

    def scaled(self, side: int, value: float) -> float:
        return (value - self.low if side == LOWER else self.high - value) / (self.high - self.low)

    def unscaled(self, side: int, x: float) -> float:
        distance = x * (self.high - self.low)
        return self.low + distance if side == LOWER else self.high - distance
