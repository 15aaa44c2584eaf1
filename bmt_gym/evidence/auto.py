"""Our evidence: a weighted mixture of bets, designed from the assumptions alone."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions
from ..checks import check_arms, check_values
from ..jit import Floats, Ints, bind, struct
from ..jit.intrinsics import clamp
from .base import Evidence
from .bets import LOWEST_RATE, Bets, factor
from .design import design
from .scaling import FINITE, standardised

_SMALL, _LARGE = 1e-100, 1e100
_DORMANT = 1e-150
_GAINS, _POOLED = len(Bets._fields), len(Bets._fields) + 1  # a value's factors, and a unit's mean


class Auto(Evidence):
    """A mixture of capped bets that finds any detectable effect, whichever way outliers push.

    Validity: under the null, each bet's factor has conditional mean at most 1 (see `capped_bets`,
    `bounded_bets` and `quantile_bets`), so its running product is a non-negative supermartingale.
    The bets and their weights, which sum to 1, are fixed before any data. The weighted mean of the
    products is then such a supermartingale too, and does not depend on the order of the samples.

    A unit is a set of an arm's rows that may share an error, chosen before their values are seen.
    Each bet is multiplied once, by the mean of the unit's factors. Each of those has mean at most 1
    given the earlier units, so their mean has too, however they depend on each other.
    """

    def takes_units(self) -> bool:
        return True

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "Mixture":
        return Mixture.of(*design(assumptions), assumptions, slots)


@struct
class Mixture(NamedTuple):
    """Each bet's wealth, for each slot, followed by the log of the scale that they are counted in.

    Wealth is kept as a plain number, which costs one logarithm a sample in all. A bet that falls
    too far behind for that is dormant: its wealth, known by a negative sign, is counted in
    `_DORMANT` to the power of its depth, and can still come back.
    """

    bets: Floats  # a row for each field of `Bets`, and then `_GAINS` and `_POOLED`
    weights: Floats
    state: Floats
    depths: NDArray[np.int32]  # by slot and bet; read only while the bet is dormant
    threshold: float
    scale: float
    moment: float
    has_rates: bool

    @classmethod
    def of(cls, bets: Bets, weights: Floats, assumptions: Assumptions, slots: int) -> "Mixture":
        return cls(
            np.vstack([bets, np.zeros((2, weights.size))]),
            weights.copy(),
            np.zeros((slots, weights.size + 1)),
            np.zeros((slots, weights.size), np.int32),
            assumptions.threshold,
            assumptions.scale,
            assumptions.moment,
            bool(bets.rate.any()),
        )

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        self.weigh(value)
        gains, wealth, n_bets = self.bets[_GAINS], self.state[slot], self.weights.size
        if seen == 0:
            self.open(slot)
        total, done = 0.0, 0
        while done < n_bets:  # the usual case, with no call in it to slow it down
            held = wealth[np.uint64(done)] * gains[np.uint64(done)]
            if abs(held) <= _DORMANT or held < -1:
                break
            wealth[np.uint64(done)] = held
            total += clamp(held, 0.0, math.inf)
            done += 1
        for bet in range(done, n_bets):
            total += self.multiply(slot, bet, gains[bet])
        return self.close(slot, total)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        for value in values:
            self.pool(value, 1 / values.size)
        return self.stake_pool(slot, seen)

    def pool(self, value: float, share: float) -> None:
        """Add a value's factors to the mean of the current unit."""
        self.weigh(value)
        for bet, gain in enumerate(self.bets[_GAINS]):
            self.bets[_POOLED, bet] += share * gain

    def stake_pool(self, slot: int, seen: int) -> float:
        """Multiply each bet by its mean factor, and end the unit. Returns the log e-value."""
        if seen == 0:
            self.open(slot)
        total = 0.0
        for bet in range(self.weights.size):
            total += self.multiply(slot, bet, self.bets[_POOLED, bet])
            self.bets[_POOLED, bet] = 0.0
        return self.close(slot, total)

    def open(self, slot: int) -> None:
        for bet in range(self.weights.size):
            self.state[slot, bet] = self.weights[bet]
        self.state[slot, self.weights.size] = 0.0

    def close(self, slot: int, total: float) -> float:
        """The log e-value, given the total wealth, which is rescaled if it is far from 1."""
        n_bets = self.weights.size
        log_e = self.state[slot, n_bets] + math.log(total)
        if not _SMALL < total < _LARGE:
            for bet in range(n_bets):
                self.multiply(slot, bet, 1 / total)
            self.state[slot, n_bets] = log_e
        return log_e

    def weigh(self, value: float) -> None:
        """Put every bet's factor in `_GAINS`. The loop is kept simple enough to vectorise."""
        z, t = standardised(value, self.threshold, self.scale, FINITE), self.bets
        plain = z * z if self.moment == 2 else abs(z) ** self.moment
        low = math.exp(LOWEST_RATE * z) if self.has_rates else 0.0
        middle = low * low
        high = middle * middle
        for b in range(t.shape[1]):
            bet = Bets(t[0, b], t[1, b], t[2, b], t[3, b], t[4, b], t[5, b], t[6, b])
            power = low if bet.rate > 0 else plain
            power = middle if bet.rate > LOWEST_RATE else power
            power = high if bet.rate > 2 * LOWEST_RATE else power
            t[_GAINS, b] = factor(bet, z, power)

    def multiply(self, slot: int, bet: int, gain: float) -> float:
        """Multiply a bet's wealth, dormant or not. Returns the wealth, or 0 if now dormant."""
        held = self.state[slot, bet] * gain
        if abs(held) <= _DORMANT:
            self.depths[slot, bet] = 1 + (self.depths[slot, bet] if held < 0 else 0)
            held = -abs(held) / _DORMANT
        elif held < -1:
            self.depths[slot, bet] -= 1
            held *= _DORMANT if self.depths[slot, bet] else -_DORMANT
        self.state[slot, bet] = held
        return max(held, 0.0)

    def log_wealth(self, slot: int, bet: int) -> float:
        held = self.state[slot, bet]
        return math.log(abs(held)) + (held < 0) * self.depths[slot, bet] * math.log(_DORMANT)


def log_e_values(
    assumptions: Assumptions,
    n_arms: int,
    arms: Ints,
    values: Floats,
    counts: Floats,
    units: Ints | None = None,
) -> Floats:
    """What `Auto` reaches on a whole table, in time that does not grow with the counts.

    Entries are sorted by arm, and within an arm by unit. A count is so many independent repeats of
    its value or, with `units`, the value's weight in the mean of its unit. An arm with none gets 0.
    """
    arms, values = check_arms(arms, n_arms), check_values("values", values)
    counts, log_e = check_values("counts", counts), np.zeros(n_arms)
    if not arms.size == values.size == counts.size == (arms if units is None else units).size:
        raise ValueError("every entry needs an arm, a value, a count and, if any has one, a unit")
    mixture = Mixture.of(*design(assumptions), assumptions, 1)
    if units is None:
        bind(_by_row, mixture)(arms, values, counts, np.zeros(mixture.weights.size), log_e)
    else:
        bind(_by_unit, mixture)(arms, values, counts, np.ascontiguousarray(units, np.int64), log_e)
    return log_e


def _by_row(
    mixture: Mixture, arms: Ints, values: Floats, counts: Floats, logs: Floats, log_e: Floats
) -> None:
    """A repeated value's factors wait in `logs`, since their product may be out of range."""
    wealth, seen, repeated = mixture.state[0], 0, False
    for entry, arm in enumerate(arms):
        if counts[entry] == 1:
            log_e[arm] = mixture.update(0, seen, 0.0, values[entry])
            seen += 1
        elif counts[entry] > 0:
            mixture.weigh(values[entry])
            for bet, gain in enumerate(mixture.bets[_GAINS]):
                logs[bet] += counts[entry] * math.log(gain)
            repeated = True
        if entry + 1 < arms.size and arms[entry + 1] == arm:
            continue
        if repeated:
            if seen == 0:
                mixture.open(0)
            top, total = -math.inf, 0.0
            for bet in range(logs.size):
                logs[bet] += mixture.log_wealth(0, bet)
                top = max(top, logs[bet])
            for bet in range(logs.size):
                total += math.exp(logs[bet] - top)
                logs[bet] = 0.0
            log_e[arm] = wealth[logs.size] + top + math.log(total)
        seen, repeated = 0, False


def _by_unit(
    mixture: Mixture, arms: Ints, values: Floats, counts: Floats, units: Ints, log_e: Floats
) -> None:
    first, size, opened = 0, 0.0, -1
    for entry, arm in enumerate(arms):
        size += counts[entry]
        end = entry + 1
        if end < arms.size and arms[end] == arm and units[end] == units[entry]:
            continue
        if size > 0:
            for member in range(first, end):
                mixture.pool(values[member], counts[member] / size)
            log_e[arm], opened = mixture.stake_pool(0, int(opened == arm)), arm
        first, size = end, 0.0
