"""An agent's checks on its results: for a batch that is told twice, and for false assumptions.

`bounds` and `sigma` have a sequential test, in constant time and memory a result.

A result x has several losses in [0, 1], whose means the assumptions bound. One is 1 if x is outside
the bounds, with mean at most q = ε. The others are min((x − μ)² / (cσ)², 1) for a few c, where μ is
the arm's clean mean, with mean at most q = c⁻ᵖ + ε for a moment p ≤ 2.

Validity: raise the losses until their mean is q. If an arm's N results then have a total of S,

    (r / q)^S · ((1 − r) / (1 − q))^(N − S)

is a supermartingale for any r, by convexity. Its mean over Jeffreys' prior on r is at least
exp(N·KL(S/N, q)) / (2√N), which rises with S above qN, so a lower bound on S will do. As μ is
unknown, each group of consecutive results adds the least loss that it could have for any μ.

The test is the mean over the losses and the arms. It is no product, because the arms of one plate
may fail together. By Ville's inequality, it ever reaches 1 / level with probability at most level.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import ImplausibleAssumptionsError, NoiseAssumptions
from ..evidence.scaling import FINITE, standardised
from ..jit import Floats, Ints, Records, apart, bind, kernel, records, struct
from ..jit.state import Stateful

FALSE_ALARMS = 0.001
_ROUNDING = 1e-6  # of the range; a bound kept as a float32 may be this far outside itself
_N_CAPS, _GROUP = 4, 8
_WIDE = 4.0  # in sigmas; values nearer together than this are not worth a look
_NO_SHARES = np.zeros(0)

_ARM = records(
    count=np.int64,
    size=np.int64,  # of the open group
    e_value=np.float64,  # as of its last suspect result
    group=(np.float64, _GROUP),
    losses=(np.float64, 1 + _N_CAPS),  # the first is for the bounds; the rest omit the open group
)
MANY_VALUES = 20  # so many different ones do not all come back to their arms by chance
_REMEMBERED = 4096  # values, which show whether the data are coarse


class Plausibility(Stateful):
    """Refuses the results that would take the test to 1 / `level`.

    Args:
        worst: The least favourable reading, −inf or inf, which has no loss; or NaN.
        control: The arm for which that is the opposite one.
        takes_nan: Whether NaN is a reading that failed, and so has no loss either.
    """

    def __init__(
        self,
        assumptions: NoiseAssumptions,
        n_arms: int,
        worst: float = math.nan,
        control: int | None = None,
        level: float = FALSE_ALARMS,
        takes_nan: bool = False,
    ) -> None:
        self.assumptions, epsilon = assumptions, assumptions.epsilon
        low, high = assumptions.bounds or (-math.inf, math.inf)
        # Each cᵖ, from 8 up to 10 / ε, beyond which ε swamps c⁻ᵖ.
        n_caps = _N_CAPS * (assumptions.sigma == assumptions.scale)
        caps = [8 * (1.25 / (epsilon + 1e-4)) ** (k / (_N_CAPS - 1)) for k in range(n_caps)]
        n_arms *= assumptions.quantile is None
        self.test = LossTest(
            np.zeros(n_arms, _ARM),
            np.zeros(n_arms, _ARM),
            np.zeros(1),
            np.zeros(_GROUP + 1),
            np.array([0.0] + [cap ** (2 / assumptions.moment) for cap in caps]),
            np.array([epsilon] + [1 / cap + epsilon for cap in caps]),
            low - _ROUNDING * (high - low),
            high + _ROUNDING * (high - low),
            assumptions.scale,
            worst,
            -1 if control is None else control,
            n_arms / level,
            takes_nan,
        )

    def admit(self, arms: Ints, values: Floats, unit: bool) -> bool:
        """Note a batch that is about to be counted, unless it is refused.

        An arm's rows in a unit count once: by their share outside the bounds, and one at random.
        """
        if not self.test.arms.size:
            return True
        if not unit:
            return self._admit(arms, values, _NO_SHARES)
        order = self._rng.permutation(arms.size)
        told, first, places = np.unique(arms[order], return_index=True, return_inverse=True)
        outside = np.bincount(places, self.test.is_outside(arms, values)[order])
        return self._admit(told, values[order[first]], outside / np.bincount(places))

    _rng = cached_property(lambda self: np.random.default_rng(0))
    _admit = cached_property(lambda self: bind(LossTest.admit_batch, self.test))

    def objection(self, arms: Ints, values: Floats) -> tuple[str, bool]:
        """Why these results were refused, and whether it was for their scatter."""
        stated, outside = self.assumptions, self.test.is_outside(arms, values)
        problem = f"more values lie outside the bounds {stated.bounds} than"
        if not outside.any():
            problem = f"the arms' values scatter more than sigma = {stated.scale:g} with"
        return (
            f"{problem} epsilon = {stated.epsilon:g} explains, so nothing was counted in the call "
            f"with {values[outside.argmax()]:g} for arm {arms[outside.argmax()]}. If its values "
            "are in other units, convert them and tell them again. Otherwise the assumption is "
            "false and this agent's discoveries cannot be trusted: make a new agent, with bounds "
            "or a sigma from what is known of the measurement. Do not drop or clip the values"
        ), not outside.any()


@struct
class LossTest(NamedTuple):
    """The compiled part. With no `arms`, it refuses only NaN."""

    arms: Records
    spare: Records  # arms as they were before results that may be refused
    total: Floats  # of the arms' `e_value`
    squares: Floats  # the least sum of squared deviations of so many values in a group
    caps: Floats  # each loss's c²,
    allowed: Floats  # and its q
    low: float
    high: float
    sigma: float
    worst: float
    control: int
    critical: float
    takes_nan: bool

    def admit(self, arm: int, value: float) -> bool:
        """Note a result, unless it is refused."""
        is_usable = value == value or self.takes_nan
        if not (is_usable and self.arms.size):
            return is_usable
        self.spare[0] = self.arms[arm]
        self.note(arm, value, 1.0 * self.is_outside(arm, value))
        if self.holds():
            return True
        self.arms[arm] = self.spare[0]
        self.refresh()
        return False

    def admit_batch(self, arms: Ints, values: Floats, shares: Floats) -> bool:
        """Likewise. Units come with their `shares` outside the bounds."""
        is_small = arms.size < self.arms.size
        for at in range(arms.size if is_small else self.arms.size):
            self.spare[at] = self.arms[arms[at] if is_small else at]
        for at, arm in enumerate(arms):
            outside = shares[at] if shares.size else 1.0 * self.is_outside(arm, values[at])
            self.note(arm, values[at], outside)
        if self.holds():
            return True
        for at, arm in enumerate(arms):
            self.arms[arm] = self.spare[at if is_small else arm]
        self.refresh()
        return False

    def is_worst(self, arm: Any, value: Any) -> Any:
        return (value == self.worst * (1 - 2 * (arm == self.control))) | (value != value)

    def is_outside(self, arm: Any, value: Any) -> Any:
        return ((value < self.low) | (value > self.high)) > self.is_worst(arm, value)

    def note(self, arm: int, value: float, outside: float) -> None:
        entry, gap = self.arms[arm], 0.0
        entry.count += 1
        entry.losses[0] += outside
        if self.caps.size > 1 and not self.is_worst(arm, value):
            if entry.size == _GROUP:
                self.close_group(arm)
            entry.group[entry.size] = z = standardised(value, 0.0, self.sigma, FINITE)
            gap = min(abs(z - entry.group[0]), abs(z - entry.group[max(entry.size - 1, 0)]))
            entry.size += 1
        if outside or gap > _WIDE:
            self.renew(arm)

    def holds(self) -> bool:
        if self.total[0] >= self.critical:
            self.refresh()
        return self.total[0] < self.critical

    def refresh(self) -> None:
        self.total[0] = 0.0
        for arm, entry in enumerate(self.arms):
            if entry.e_value:
                entry.e_value = 0.0
                self.renew(arm)

    def close_group(self, arm: int) -> None:
        entry = self.arms[arm]
        if max(entry.group) - min(entry.group) > _WIDE:
            self.sum_squares(entry.group)
            for loss in range(1, self.caps.size):
                entry.losses[loss] += self.least_loss(_GROUP, self.caps[loss])
        entry.size = 0

    @apart
    def renew(self, arm: int) -> None:
        entry, total = self.arms[arm], 0.0
        self.sum_squares(entry.group[: entry.size])
        for loss, allowed in enumerate(self.allowed):
            lost = entry.losses[loss]
            if loss:
                lost += self.least_loss(entry.size, self.caps[loss])
            rate = lost / entry.count
            if rate > allowed:
                log_e = lost * math.log(rate / allowed) if allowed else math.inf
                log_e += (entry.count - lost) * math.log(max(1 - rate, 1e-300) / (1 - allowed))
                total += math.exp(log_e) / (2 * math.sqrt(entry.count))
        e_value = min(total / self.allowed.size, 2 * self.critical)
        self.total[0] += e_value - entry.e_value
        entry.e_value = e_value

    @apart
    def sum_squares(self, group: Floats) -> None:
        """Fill `squares`. The tightest values of any number are neighbours, once sorted."""
        for end in range(group.size):
            self.squares[end + 1] = math.inf
            for at in range(end):
                group[at], group[end] = min(group[at], group[end]), max(group[at], group[end])
        for first in range(group.size):
            total = squared = 0.0
            for size in range(1, group.size - first + 1):
                gap = group[first + size - 1] - group[first]
                total, squared = total + gap, squared + gap * gap
                self.squares[size] = min(self.squares[size], squared - total * total / size)

    def least_loss(self, size: int, cap: float) -> float:
        """Whatever μ is, some values lose their squared deviations, and the others 1 each."""
        least = float(size)
        for near in range(1, size + 1):
            least = min(least, self.squares[near] / cap + size - near)
        return least


@kernel
def check_and_tell(state: tuple[Any, LossTest], arm: int, value: float) -> bool:
    """Count a single result, unless it is refused."""
    loop, test = state
    is_admitted = test.admit(arm, value)
    if is_admitted:
        loop.receive(arm, value)
        loop.settle()
    return is_admitted


class Copies:
    """Coarse values repeat by chance, so a copy needs `MANY_VALUES`, or `fewest` that are rare.

    A value is rare if it came only once before. Evenly spaced values, such as ranks, never count.
    """

    def __init__(self, fewest: int = MANY_VALUES) -> None:
        self.fewest, self.earlier, self.digests = fewest, np.zeros(0), set[int]()

    _digest = cached_property(lambda self: bind(_digest))

    def check(self, arms: Ints, values: Floats, *parts: slice) -> list[int]:
        """Refuse a batch if it, or one of these parts of it, is a copy. Gives what `note` takes."""
        digests = []
        for part in (slice(None), *parts) if values.size >= self.fewest else ():
            digests.append(self._digest(arms[part], values[part].view(np.int64)))
            if digests[-1] in self.digests and self._is_telling(values, values[part]):
                raise ImplausibleAssumptionsError(
                    f"{values[part].size:,} of these values are copies of those in an earlier "
                    "call, and counting them again would forge evidence, so nothing was counted. "
                    "Tell each measurement once, and a block whole, in one call"
                )
        return digests

    def note(self, digests: list[int], values: Floats) -> None:
        self.digests.update(digests)
        if (room := _REMEMBERED - self.earlier.size) > 0 and self.fewest < MANY_VALUES:
            self.earlier = np.append(self.earlier, values[:room])

    def _is_telling(self, batch: Floats, repeated: Floats) -> bool:
        gaps, levels = np.diff(np.unique(batch.clip(-1e300, 1e300))), np.unique(repeated)
        seen, times = np.unique(self.earlier, return_counts=True)
        rare = np.isin(levels, seen[times > 1], invert=True).sum()
        is_rich = rare >= self.fewest or levels.size >= MANY_VALUES
        return bool(is_rich and gaps.max() > 1.001 * gaps.min())


def _digest(arms: Ints, bits: Ints) -> int:
    """A sum, so that order does not matter, of hashes by multiplying and shifting."""
    total, odd, half = np.uint64(0), np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for at, arm in enumerate(arms):
        mixed = np.uint64(arm + 1) * odd + np.uint64(bits[at])
        for _ in range(3):
            mixed = (mixed ^ (mixed >> half)) * odd
        total += mixed
    return int(total)
