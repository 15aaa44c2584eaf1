"""Our evidence: a weighted mixture of bets, designed from the assumptions alone."""

import math
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..checks import check_arms, check_values
from ..jit import Floats, Ints, bind, kernel, struct, vectorised
from ..jit.intrinsics import scattered_zeros
from .base import Evidence
from .bets import LOWEST_RATE, bet_in, factor, moment_power
from .design import design
from .scaling import FINITE, standardised

_SMALL, _LARGE = 1e-100, 1e100
_DORMANT = 1e-150
_LOG_DORMANT = math.log(_DORMANT)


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
        return Mixture.of(assumptions, slots)


@struct
class Mixture(NamedTuple):
    """Each bet's wealth, for each slot, followed by the log of the scale that they are counted in.

    Wealth is kept as a plain number, which costs one logarithm a sample in all. A bet that falls
    too far behind for that is dormant: it holds the log of its wealth, known by its negative sign,
    and can still come back.
    """

    bets: Floats  # see `bet_in`
    weights: Floats
    gains: Floats  # each bet's factor for the latest value
    pooled: Floats  # and their mean over the current unit
    state: Floats
    threshold: float
    scale: float
    moment: float
    has_rates: bool

    @classmethod
    def of(cls, assumptions: Assumptions, slots: int) -> "Mixture":
        bets, weights = design(assumptions)
        return cls(
            np.array(bets),
            weights.copy(),
            np.zeros(weights.size),
            np.zeros(weights.size),
            scattered_zeros((slots, weights.size + 1)),
            assumptions.threshold,
            assumptions.scale,
            assumptions.moment,
            bool(bets.rate.any()),
        )

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        self.weigh(value)
        return self.stake(slot, seen, self.gains)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        for value in values:
            self.pool(value, 1 / values.size)
        return self.stake_pool(slot, seen)

    def pool(self, value: float, share: float) -> None:
        """Add a value's factors to the mean of the current unit."""
        self.weigh(value)
        for bet in range(self.gains.size):
            self.pooled[bet] += share * self.gains[bet]

    def stake_pool(self, slot: int, seen: int) -> float:
        """Multiply each bet by its mean factor, and end the unit. Returns the log e-value."""
        log_e = self.stake(slot, seen, self.pooled)
        for bet in range(self.pooled.size):
            self.pooled[bet] = 0.0
        return log_e

    def weigh(self, value: float) -> None:
        """Put every bet's factor in `gains`."""
        z = standardised(value, self.threshold, self.scale, FINITE)
        plain = moment_power(z, self.moment)
        low = math.exp(LOWEST_RATE * z) if self.has_rates else 0.0
        middle = low * low
        for bet in range(self.gains.size):
            own, power = bet_in(self.bets, bet), plain
            if self.has_rates:
                power = low if own.rate > 0 else power
                power = middle if own.rate > LOWEST_RATE else power
                power = middle * middle if own.rate > 2 * LOWEST_RATE else power
            self.gains[bet] = factor(own, z, power)

    def stake(self, slot: int, seen: int, gains: Floats) -> float:
        """Multiply each bet's wealth by its gain. Returns the log e-value."""
        if seen == 0:
            self.open(slot)
        total, n_dormant = self.multiply(slot, gains)
        wealth = self.state[slot]
        for bet in range(gains.size if n_dormant else 0):
            held, gain = wealth[bet], gains[bet]
            if held < _DORMANT:  # where it was a log that was multiplied, that is undone
                log_wealth = held / gain + math.log(gain) if held < 0 else math.log(held)
                wealth[bet] = _held(log_wealth)
        log_total = math.log(total)
        log_e = wealth[gains.size] + log_total
        if not _SMALL < total < _LARGE:
            for bet in range(gains.size):
                wealth[bet] = _held(self.log_wealth(slot, bet) - log_total)
            wealth[gains.size] = log_e
        return log_e

    @vectorised
    def multiply(self, slot: int, gains: Floats) -> tuple[float, int]:
        """Returns the total wealth of the bets that were awake, and how many are dormant now."""
        wealth, total, n_dormant = self.state[slot], 0.0, 0
        for bet in range(gains.size):
            wealth[bet] = held = wealth[bet] * gains[bet]
            total += held if held > 0 else 0.0
            n_dormant += held < _DORMANT
        return total, n_dormant

    def open(self, slot: int) -> None:
        for bet in range(self.weights.size):
            self.state[slot, bet] = self.weights[bet]
        self.state[slot, self.weights.size] = 0.0

    def log_wealth(self, slot: int, bet: int) -> float:
        held = self.state[slot, bet]
        return held if held < 0 else math.log(held)


@kernel
def _held(log_wealth: float) -> float:
    """What `Mixture.state` holds for a bet."""
    return math.exp(log_wealth) if log_wealth > _LOG_DORMANT else log_wealth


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
    mixture = Mixture.of(assumptions, 1)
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
            for bet, gain in enumerate(mixture.gains):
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
