"""The weights of the pairs of bets, and the least value of a convex function."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, kernel, struct, vectorised

ARM, CONTROL = 0, 1
STAKES = np.append(6 * 0.5 ** np.arange(14), 0.0)  # the least suits about 10⁸ samples
TOLERANCE = 0.002  # on the log e-value

_MOST_STEPS, _SECANT_STEPS = 200, 12
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_NEGLIGIBLE = 18  # a bet this far behind in log wealth is left out, which can only lower E


class Prior(NamedTuple):
    """Power depends on these; validity does not.

    Attributes:
        matched: The weight of the pairs whose two stakes are equal, as suits equal groups.
        adjacent: That of the pairs whose stakes are next to each other. The rest is independent.
        fade: Stakes below this get less weight, in proportion to their square root.
        idle: The weight of not betting, beside 1 for a bold stake.
        reserve: Its share under corruption, where it is all that is left of a side at a far θ.
    """

    matched: float
    adjacent: float
    fade: float
    idle: float
    reserve: float

    def weights(self, stakes: Floats) -> Floats:
        weights = np.where(stakes > 0, np.minimum(np.sqrt(stakes / self.fade), 1), self.idle)
        return weights / weights.sum()


PRIOR = Prior(0.3, 0.3, 0.02, 0.1, 0.1)  # chosen by scripts/tune_joint.py


@struct
class Mixer(NamedTuple):
    """Σ wⱼₖ·Aⱼ·Cₖ, in time linear in the bets. They are boldest first, and the last is no bet."""

    weights: Floats
    logs: Floats  # for `ARM` and `CONTROL`, each bet's log wealth
    slopes: Floats  # and its derivative in θ
    shares: Floats  # and its wealth, over the side's largest
    tops: Floats  # the log of that largest
    matched: float
    adjacent: float
    least: float  # the log weight of the pair that does not bet, below which log E never falls

    @classmethod
    def of(cls, weights: Floats, prior: Prior) -> "Mixer":
        idle, rest = weights[-1], 1 - prior.matched - prior.adjacent
        least = math.log(idle * (prior.matched + prior.adjacent / 2 + rest * idle))
        logs, slopes, shares = np.zeros((3, 2, weights.size))
        return cls(weights, logs, slopes, shares, np.zeros(2), prior.matched, prior.adjacent, least)

    def tangent(self) -> tuple[float, float]:
        """The log of the sum, and its derivative, from `logs` and `slopes`."""
        for side in (ARM, CONTROL):
            self.take_logs(side)
        return self.add_up()

    def height(self) -> float:
        """The log of the sum, from the wealth that each side last took."""
        return self.add_up()[0]

    @vectorised
    def take_logs(self, side: int) -> None:
        """Fill `shares` with exp(x), as the Taylor series of exp(x/64), squared six times.

        That is right to 13 digits, and unlike `math.exp` it is done for several bets at once.
        """
        logs, shares, top = self.logs[side], self.shares[side], 0.0
        for bet in range(logs.size):
            top = logs[bet] if logs[bet] > top else top
        for bet in range(logs.size):
            behind, share = logs[bet] - top, 0.0
            for term in _EXP_SERIES:
                share = share * (behind / 64) + term
            for _ in range(6):
                share *= share
            shares[bet] = share if behind > -_NEGLIGIBLE else 0.0
        self.tops[side] = top

    def take_wealth(self, side: int, wealth: Floats) -> None:
        """As `take_logs`, from the wealth of all the bets but the last."""
        top = 1.0
        for bet in range(wealth.size):
            top = wealth[bet] if wealth[bet] > top else top
        self.shares[side, -1], self.tops[side] = 1 / top, math.log(top)
        for bet in range(wealth.size):
            self.shares[side, bet] = wealth[bet] * (1 / top)

    @vectorised
    def add_up(self) -> tuple[float, float]:
        """The log of the sum, and its derivative. With weights w, the sum is

            Σⱼ wⱼ·Aⱼ·(matched·Cⱼ + adjacent·(Cⱼ₋₁ + Cⱼ₊₁)/2) + rest·(Σ wⱼ·Aⱼ)·(Σ wₖ·Cₖ)

        where a bet at either end stands in for the neighbour that it lacks.
        """
        shift, last = self.tops[ARM] + self.tops[CONTROL], self.weights.size - 1
        near = near_rise = arms = arms_rise = controls = controls_rise = 0.0
        before, before_rise = same, same_rise = self.wealth(CONTROL, 0)
        for bet in range(last + 1):
            after, after_rise = self.wealth(CONTROL, bet + (bet < last))
            paired = self.matched * same + self.adjacent / 2 * (before + after)
            paired_rise = self.matched * same_rise + self.adjacent / 2 * (before_rise + after_rise)
            weight, (own, own_rise) = self.weights[bet], self.wealth(ARM, bet)
            near += weight * own * paired
            near_rise += weight * (own_rise * paired + own * paired_rise)
            arms, arms_rise = arms + weight * own, arms_rise + weight * own_rise
            controls, controls_rise = controls + weight * same, controls_rise + weight * same_rise
            before, before_rise, same, same_rise = same, same_rise, after, after_rise
        rest = 1 - self.matched - self.adjacent
        total = near + rest * arms * controls
        rise = near_rise + rest * (arms_rise * controls + arms * controls_rise)
        return shift + math.log(total), rise / total

    def wealth(self, side: int, bet: int) -> tuple[float, float]:
        """A bet's share, and its derivative."""
        return self.shares[side, bet], self.shares[side, bet] * self.slopes[side, bet]

    def alone(self, side: int) -> float:
        """The log of the terms in which only this side bets, and independently of the other."""
        total = 0.0
        for bet in range(self.weights.size):
            total += self.weights[bet] * self.shares[side, bet]
        rest = 1 - self.matched - self.adjacent
        return self.tops[side] + math.log(rest * self.weights[-1] * total)


@kernel
def convex_floor(
    curve: Any, low: float, high: float, start: float, step: float, critical: float, enough: float
) -> float:
    """A lower bound on a convex function from `low` to `high`; −∞ if it is seen below `critical`.

    `curve` is a `struct` whose `tangent(x)` gives the height and the slope. The search goes
    downhill from `start` until the slope turns. The function lies above the tangents on the two
    sides of its minimum, so it is nowhere below their crossing, however soon the search ends. It
    ends at once if that is `enough`.
    """
    x = min(max(start, low), high)
    left = right = (x, 0.0, 0.0)
    floor = -math.inf
    for turn in range(_MOST_STEPS):
        height, slope = curve.tangent(x)
        if height < critical:
            return -math.inf
        if slope == 0 or x == (low if slope > 0 else high):
            return height
        if slope < 0:
            left = (x, height, slope)
        else:
            right = (x, height, slope)
        if left[2] == 0 or right[2] == 0:
            x, step = min(max(x - math.copysign(step, slope), low), high), 3 * step
            continue
        width, share = right[0] - left[0], left[2] / (left[2] - right[2])
        floor = (1 - share) * left[1] + share * (right[1] - right[2] * width)
        if floor >= enough or min(left[1], right[1]) - floor <= TOLERANCE + 1e-9 * abs(floor):
            break
        if turn > _SECANT_STEPS and turn % 2:  # secants creep up on a sharp bend: try the crossing
            share = (floor - left[1]) / left[2] / width
        x = left[0] + width * min(max(share, 0.02), 0.98)
    return floor
