"""One period's wealth, and a lower bound on it over every θ.

With A and C the wealths of the arm's bet and the control's, and a reserve α that is not bet,

    F(θ) = (α + (1 − α)·A(θ + margin)) · (α + (1 − α)·C(θ))

With matched stakes A·C is nearly level about the data's θ, but falls far from it. There one side
has won, and the reserve keeps the other from losing as much. So the infimum stays near the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, Records, apart, records, struct
from ...jit.intrinsics import clamp
from ..bets import moment_power
from ..scaling import FINITE
from .mixing import ARM, CONTROL, convex_floor

POINT = records(theta=np.float64, arm=np.float64, control=np.float64, following=np.int64)

_EDGE = 100 * FINITE  # further out, F does not fall
_SLACK = 0.002  # the share of a large log F that is not worth searching for


@struct
class CellBet(NamedTuple):
    """A cell's bet. Its factor is 1 + share·(f − 1), which has mean at most 1 if f has."""

    values: Floats
    counts: Floats
    bet: Any  # the fields of `Bets`, for f
    share: float
    size: float
    width: float  # of the lattice on which the values were gathered, or 0
    origin: float
    moment: float

    @apart
    def log_wealth(self, theta: float) -> float:
        """Against a mean of at most `origin` + θ. It falls as θ rises."""
        bet, total = self.bet, -self.sag(self.width)
        for entry in range(self.values.size):
            z = self.values[entry] - self.origin - theta
            rising = bet.constant + bet.linear * z + bet.curved * moment_power(z, self.moment)
            gain = self.share * (clamp(rising * (z > bet.start), bet.floor, bet.cap) - 1)
            total += self.counts[entry] * math.log1p(max(gain, -1.0))
        return total

    def sag(self, width: float) -> float:
        """The most that the log wealth is below a chord so wide, as in `capped._sags`."""
        gap = 4 * self.share * self.bet.curved * moment_power(width / 4, self.moment)
        return self.size * gap / (1 + self.share * (self.bet.floor - 1))


@struct
class Wealth(NamedTuple):
    """F, with θ counted from about where it is least."""

    arm: CellBet
    control: CellBet
    log_reserve: float
    log_rest: float
    stride: float  # the first step of a search

    @apart
    def least(self, points: Records, floors: Floats, tolerance: float) -> float:
        """A lower bound on log F, however soon the search ends.

        `floors` bounds it from each point to the following one. The lowest stretch is split until
        it is within `tolerance` of a value that was seen.
        """
        least = min(self.visit(points[0], -_EDGE), self.visit(points[1], _EDGE))
        points[0].following, floors[1], lowest = 1, math.inf, 0
        for new in range(2, points.size):
            left, middle, right = points[lowest], points[new], points[points[lowest].following]
            near = clamp(0.0, left.theta, right.theta)
            reach = 2 * abs(near) + self.stride
            theta = clamp((left.theta + right.theta) / 2, near - reach, near + reach)
            least = min(least, self.visit(middle, theta))
            middle.following, left.following = left.following, new
            floors[lowest], floors[new] = self.between(left, middle), self.between(middle, right)
            lowest = int(floors[: new + 1].argmin())
            if floors[lowest] >= least - tolerance - _SLACK * abs(least):
                break
        return floors[lowest]

    def visit(self, point: Any, theta: float) -> float:
        """Fill `point`, and give log F there."""
        point.theta = theta
        point.arm, point.control = self.arm.log_wealth(theta), self.control.log_wealth(-theta)
        return self.with_reserve(point.arm) + self.with_reserve(point.control)

    def with_reserve(self, log_wealth: float) -> float:
        return np.logaddexp(self.log_reserve, self.log_rest + log_wealth)

    @apart
    def between(self, left: Any, right: Any) -> float:
        """The better of two bounds: each side at its poorer end, or at its chord less its sag."""
        floor = self.with_reserve(right.arm) + self.with_reserve(left.control)
        width = right.theta - left.theta
        if right.arm + left.control == -math.inf or width > FINITE:
            return floor
        starts = left.arm - self.arm.sag(width), left.control - self.control.sag(width)
        chords = _Chords(self, starts, (right.arm - left.arm, right.control - left.control))
        return max(floor, convex_floor(chords, 0.0, 1.0, 0.0, 1.0, -math.inf, -math.inf))


@struct
class _Chords(NamedTuple):
    """With lines in the place of log A and log C, log F is convex."""

    wealth: Wealth
    starts: tuple[float, float]
    rises: tuple[float, float]

    def tangent(self, share: float) -> tuple[float, float]:
        height = slope = 0.0
        for side in (ARM, CONTROL):
            kept = self.wealth.with_reserve(self.starts[side] + share * self.rises[side])
            height += kept
            slope -= self.rises[side] * math.expm1(self.wealth.log_reserve - kept)
        return height, slope
