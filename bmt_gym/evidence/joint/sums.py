"""The joint test for bounded values, and for clean sub-Gaussian ones. A few sums are all it keeps.

Each bet's log wealth is convex in θ. So is the log of any weighted sum of products of wealths.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...assumptions import NoiseAssumptions
from ...jit import Floats, Records, records, struct
from ..bets import TINY, corruption_line
from ..scaling import FINITE, standardised
from .mixing import ARM, CONTROL, STAKES, Mixer, Prior, convex_floor

_SUMS = records(count=np.float64, total=np.float64, squares=np.float64)
_FAR_BELOW = 40.0  # sigmas below the control; further on, rounding would swamp what is left of E


@struct
class Linear(NamedTuple):
    """Bets on values within `bounds`, which adapt to their variance.

    Scale the clipped values to [0, 1], and mirror the control's. Against a mean of at most m, a
    bet's factor is (1 + kx) / (1 + km), with k = exp(stake) − 1. For clicks this is the likelihood
    ratio of a shift in the log odds by the stake, so one set of stakes suits every base rate.

    Validity: the factor is positive, with mean at most 1. With ε > 0, m is the most that corruption
    can make of the clean mean. As in `Bounded`, Σ log(1 + kx) is replaced by a lower bound that
    needs only Σx and Σx², and loses nothing on values of 0 and 1.
    """

    sums: Records  # for each slot, as an arm and as a control
    gains: Floats  # for the two slots in hand, each bet's Σ log(1 + kx)
    odds: Floats  # each bet's k
    stakes: Floats
    mixer: Mixer
    low: float
    width: float
    lift: float
    slope: float

    @classmethod
    def of(cls, assumptions: NoiseAssumptions, slots: int, prior: Prior) -> "Linear":
        assert assumptions.bounds is not None
        low, high = assumptions.bounds
        sums, gains = np.zeros((slots, 2), _SUMS), np.zeros((2, STAKES.size))
        bets = np.expm1(STAKES), STAKES.copy(), Mixer.of(prior.weights(STAKES), prior)
        return cls(sums, gains, *bets, low, high - low, *corruption_line(assumptions))

    def with_room(self, samples: int) -> "Linear":
        return self

    def clear(self) -> None:
        for slot in range(len(self.sums)):
            for sums in self.sums[slot]:
                sums.count = sums.total = sums.squares = 0.0

    def add(self, slot: int, value: float, weight: float) -> None:
        share = min(max((value - self.low) / self.width, 0.0), 1.0)
        for side in (ARM, CONTROL):
            sums, x = self.sums[slot, side], share if side == ARM else 1 - share
            x = x if x > TINY else 0.0
            sums.count += weight
            sums.total += weight * x
            sums.squares += weight * x * x

    def add_unit(self, slot: int, values: Floats, weight: float) -> None:
        """The factor at the mean of the clipped values is the mean of their factors."""
        total = 0.0
        for value in values:
            total += min(max(value, self.low), self.low + self.width)
        self.add(slot, total / values.size, weight)

    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        own, other, gap = self.sums[slot, ARM], self.sums[control, CONTROL], margin / self.width
        count = own.count + other.count
        gap = max(gap, -1.0)  # a wider null only lowers E
        if count == 0 or gap >= 1:
            return self.mixer.least if count else 0.0
        self.find_gains(ARM, own)
        self.find_gains(CONTROL, other)
        start = (own.total - gap * own.count + other.count - other.total) / count
        step = math.sqrt((abs(start * (1 - start)) + 1 / count) / count) / 2
        curve = _LinearCurve(self, own.count, other.count, gap)
        floor = convex_floor(curve, max(-gap, 0.0), min(1 - gap, 1.0), start, step, cutoff, enough)
        return max(floor, self.mixer.least)

    def find_gains(self, side: int, sums: Any) -> None:
        height = sums.squares / sums.total if sums.squares else 1.0
        hits = sums.total / height if sums.squares else 0.0
        for bet in range(self.odds.size):
            gain = self.stakes[bet] if height == 1 else math.log1p(self.odds[bet] * height)
            self.gains[side, bet] = hits * gain

    def fill(self, side: int, count: float, mean: float) -> None:
        corrupted = self.lift + self.slope * mean
        rate = count * (-self.slope if side == ARM else self.slope)
        for bet in range(self.odds.size):
            odds = self.odds[bet]
            cost = count * math.log1p(odds * corrupted)
            self.mixer.logs[side, bet] = self.gains[side, bet] - cost
            self.mixer.slopes[side, bet] = rate * odds / (1 + odds * corrupted)


@struct
class _LinearCurve(NamedTuple):
    test: Linear
    arm_count: float
    control_count: float
    gap: float

    def tangent(self, mean: float) -> tuple[float, float]:
        self.test.fill(ARM, self.arm_count, mean + self.gap)
        self.test.fill(CONTROL, self.control_count, 1 - mean)
        return self.test.mixer.tangent()


@struct
class Tilted(NamedTuple):
    """Bets for sub-Gaussian noise with ε = 0: exp(λz − λ²/2), at z sigmas beyond the mean tested.

    Validity: that factor has mean at most 1 by the definition of sub-Gaussian.
    """

    sums: Records
    stakes: Floats
    mixer: Mixer
    scale: float

    @classmethod
    def of(cls, assumptions: NoiseAssumptions, slots: int, prior: Prior) -> "Tilted":
        mixer = Mixer.of(prior.weights(STAKES), prior)
        return cls(np.zeros(slots, _SUMS), STAKES.copy(), mixer, assumptions.scale)

    def with_room(self, samples: int) -> "Tilted":
        return self

    def clear(self) -> None:
        for sums in self.sums:
            sums.count = sums.total = 0.0

    def add(self, slot: int, value: float, weight: float) -> None:
        sums = self.sums[slot]
        sums.count += weight
        sums.total += weight * standardised(value, 0.0, self.scale, FINITE)

    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        own, other = self.sums[slot], self.sums[control]
        count = own.count + other.count
        if own.count == 0 or other.count == 0:
            return self.mixer.least if count else 0.0
        excess = own.total / own.count - other.total / other.count - margin / self.scale
        if excess < -_FAR_BELOW:
            return self.mixer.least
        excess = min(excess, 1e6)  # lower bounds E, and keeps the search within its steps
        curve = _TiltedCurve(self, own.count, other.count, excess)
        start, step = excess * own.count / count, 0.5 / math.sqrt(count)
        floor = convex_floor(curve, -math.inf, math.inf, start, step, cutoff, enough)
        return max(floor, self.mixer.least)

    def fill(self, side: int, count: float, z: float) -> None:
        rate = -count if side == ARM else count
        for bet in range(self.stakes.size):
            stake = self.stakes[bet]
            self.mixer.logs[side, bet] = count * stake * (z - stake / 2)
            self.mixer.slopes[side, bet] = rate * stake


@struct
class _TiltedCurve(NamedTuple):
    """θ is in sigmas above the control's sample mean."""

    test: Tilted
    arm_count: float
    control_count: float
    excess: float

    def tangent(self, mean: float) -> tuple[float, float]:
        self.test.fill(ARM, self.arm_count, self.excess - mean)
        self.test.fill(CONTROL, self.control_count, mean)
        return self.test.mixer.tangent()
