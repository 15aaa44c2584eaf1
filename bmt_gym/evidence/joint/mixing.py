"""The weights of the pairs of bets, and the least value of a convex function."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, apart, kernel, struct
from ...jit.lanes import WIDTH, larger, largest_of, load, padded, spread, store, sum_of, where
from ...jit.logarithms import exp

ARM, CONTROL = 0, 1
STAKES = np.append(6 * 0.5 ** np.arange(14), 0.0)  # the least suits about 10⁸ samples
TOLERANCE = 0.002  # on the log e-value

_RISING = 2  # in `Mixer.shares`, the row of a side's derivatives is this far below its own
_MOST_STEPS = 200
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
    """Σ wⱼₖ·Aⱼ·Cₖ, in time linear in the bets. They are boldest first, and the last is no bet.

    The arrays are padded to whole lanes, with more of that last, at no weight.
    """

    weights: Floats
    log_shares: Floats  # of each bet, paired with no bet on the other side
    logs: Floats  # for `ARM` and `CONTROL`, each bet's log wealth
    slopes: Floats  # and its derivative in θ
    shares: Floats  # wealth over the side's largest; the first and last bets are repeated outside
    n_bets: int
    matched: float
    adjacent: float
    least: float  # the log weight of the pair that does not bet, below which log E never falls

    @classmethod
    def of(cls, weights: Floats, prior: Prior) -> "Mixer":
        idle, rest = weights[-1], 1 - prior.matched - prior.adjacent
        least = math.log(idle * (prior.matched + prior.adjacent / 2 + rest * idle))
        size = padded(weights.size)
        logs, slopes = np.zeros((2, 2, size))
        return cls(
            np.append(weights, np.zeros(size - weights.size)),
            np.append(np.log(rest * idle * weights), np.full(size - weights.size, -math.inf)),
            logs,
            slopes,
            np.zeros((2 + _RISING, size + 2)),
            weights.size,
            prior.matched,
            prior.adjacent,
            least,
        )

    def height(self) -> float:
        """The log of the sum."""
        shift, total = self.add_up()
        return shift + math.log(total)

    def tangent(self) -> tuple[float, float]:
        """The log of the sum, and its derivative."""
        shift, total = self.add_up()
        return shift + math.log(total), self.rise() / total

    @apart
    def add_up(self) -> tuple[float, float]:
        """Fill `shares`. Returns the log of the unit that they make, and the sum in that unit."""
        shift = 0.0
        for side in (ARM, CONTROL):
            logs, tops = self.logs[side], spread(0.0)
            for first in range(0, logs.size, WIDTH):
                tops = larger(load(logs, first), tops)
            top = largest_of(tops)
            for first in range(0, logs.size, WIDTH):
                behind = load(logs, first) - top
                store(self.shares[side], 1 + first, where(behind > -_NEGLIGIBLE, exp(behind), 0.0))
            shift += top
        return shift, self.pair(ARM, CONTROL)

    @apart
    def rise(self) -> float:
        """The derivative of the sum that `add_up` last gave."""
        for side in (ARM, CONTROL):
            for first in range(0, self.weights.size, WIDTH):
                rising = load(self.shares[side], 1 + first) * load(self.slopes[side], first)
                store(self.shares[side + _RISING], 1 + first, rising)
        return self.pair(ARM + _RISING, CONTROL) + self.pair(ARM, CONTROL + _RISING)

    def pair(self, arm_row: int, control_row: int) -> float:
        """Σ wⱼₖ·aⱼ·cₖ, for two rows of `shares`."""
        arm, control = self.shares[arm_row], self.shares[control_row]
        control[0], control[self.n_bets + 1] = control[1], control[self.n_bets]
        near = arms = controls = spread(0.0)
        for first in range(0, self.weights.size, WIDTH):
            weight, same = load(self.weights, first), load(control, 1 + first)
            own = weight * load(arm, 1 + first)
            beside = load(control, first) + load(control, 2 + first)
            near = near + own * (self.matched * same + self.adjacent / 2 * beside)
            arms, controls = arms + own, controls + weight * same
        return sum_of(near) + (1 - self.matched - self.adjacent) * sum_of(arms) * sum_of(controls)

    def alone(self, side: int) -> float:
        """The largest term in which only this side bets."""
        tops = spread(-math.inf)
        for first in range(0, self.weights.size, WIDTH):
            tops = larger(load(self.log_shares, first) + load(self.logs[side], first), tops)
        return largest_of(tops)


@kernel
def convex_floor(
    curve: Any, low: float, high: float, start: float, step: float, bar: float, enough: float
) -> float:
    """A lower bound on a convex function from `low` to `high`; −∞ if it is seen below `bar`.

    `curve` is a `struct` whose `tangent(x)` gives the height and the slope. The search goes
    downhill from `start` until the slope turns. The function lies above the tangents on the two
    sides of its minimum, so it is nowhere below their crossing, however soon the search ends. It
    ends at once if that is `enough`.
    """
    x = min(max(start, low), high)
    left = right = (x, 0.0, 0.0)
    floor = -math.inf
    for _ in range(_MOST_STEPS):
        height, slope = curve.tangent(x)
        if height < bar:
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
        x = left[0] + width * min(max(share, 0.02), 0.98)
    return floor
