"""Our evidence: a weighted mixture of bets, designed from the assumptions alone."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..checks import check_arms, check_values
from ..jit import Floats, Ints, Records, bind, kernel, struct
from ..jit.lanes import WIDTH, Lanes, any_of, larger, load, spread, store, sum_of, where
from ..jit.logarithms import exp, log
from ..jit.memory import scattered_zeros
from .base import Evidence
from .bets import LOWEST_RATE, bets_in, factor, moment_power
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

    blocks: Records  # from `Bets.blocks`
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
        blocks, weights = _in_blocks(assumptions)
        return cls(
            blocks.copy(),
            weights.copy(),
            np.zeros(weights.size),
            np.zeros(weights.size),
            scattered_zeros((slots, weights.size + 1)),
            assumptions.threshold,
            assumptions.scale,
            assumptions.moment,
            bool(np.count_nonzero(blocks["rate"])),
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
        for first in range(0, self.gains.size, WIDTH):
            store(self.pooled, first, load(self.pooled, first) + share * load(self.gains, first))

    def stake_pool(self, slot: int, seen: int) -> float:
        """Multiply each bet by its mean factor, and end the unit. Returns the log e-value."""
        log_e = self.stake(slot, seen, self.pooled)
        for first in range(0, self.pooled.size, WIDTH):
            store(self.pooled, first, spread(0.0))
        return log_e

    def weigh(self, value: float) -> None:
        """Put every bet's factor in `gains`."""
        z = standardised(value, self.threshold, self.scale, FINITE)
        plain = moment_power(z, self.moment)
        low = math.exp(LOWEST_RATE * z) if self.has_rates else 0.0
        middle = low * low
        for block in range(self.blocks.size):
            bets, power = bets_in(self.blocks[block]), spread(plain)
            if self.has_rates:
                power = where(bets.rate > 0.0, low, power)
                power = where(bets.rate > LOWEST_RATE, middle, power)
                power = where(bets.rate > 2 * LOWEST_RATE, middle * middle, power)
            store(self.gains, WIDTH * block, factor(bets, z, power))

    def stake(self, slot: int, seen: int, gains: Floats) -> float:
        """Multiply each bet's wealth by its gain. Returns the log e-value."""
        wealth, totals = self.state[slot], spread(0.0)
        if seen == 0:
            self.open(slot)
        for block in range(self.blocks.size):
            old, gain = load(wealth, WIDTH * block), load(gains, WIDTH * block)
            held = old * gain
            if any_of(held < _DORMANT):
                held = _with_dormant(old, gain)
            store(wealth, WIDTH * block, held)
            totals += larger(held, 0.0)
        total = sum_of(totals)
        log_total = math.log(total)
        log_e = self.state[slot, gains.size] + log_total
        if not _SMALL < total < _LARGE:
            for bet in range(gains.size):
                log_share = self.log_wealth(slot, bet) - log_total
                wealth[bet] = math.exp(log_share) if log_share > _LOG_DORMANT else log_share
            wealth[gains.size] = log_e
        return log_e

    def open(self, slot: int) -> None:
        for block in range(self.blocks.size):
            store(self.state[slot], WIDTH * block, load(self.weights, WIDTH * block))
        self.state[slot, self.weights.size] = 0.0

    def log_wealth(self, slot: int, bet: int) -> float:
        held = self.state[slot, bet]
        return held if held < 0 else math.log(held)


@functools.lru_cache(maxsize=256)
def _in_blocks(assumptions: Assumptions) -> tuple[Records, Floats]:
    """The design. The copies of the last bet that fill its block share its weight."""
    bets, weights = design(assumptions)
    blocks = bets.blocks()
    copies = WIDTH * blocks.size - weights.size + 1
    return blocks, np.append(weights[:-1], [weights[-1] / copies] * copies)


@kernel
def _with_dormant(old: Lanes, gain: Lanes) -> Lanes:
    """The new wealth of bets that may be dormant, become so, or wake."""
    dormant = old < 0.0
    plain = where(dormant, 0.0, old * gain)
    logs = where(dormant, old, 0.0) + log(where(dormant, gain, plain))
    wakes = dormant * (logs > _LOG_DORMANT)
    if any_of(wakes):
        logs = where(wakes, exp(logs), logs)
    return where(plain < _DORMANT, logs, plain)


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
