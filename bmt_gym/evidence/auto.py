"""Our evidence: a weighted mixture of bets, designed from the assumptions alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, struct
from .base import Evidence
from .bets import Bets, factor
from .design import design

_FAR = 1e100  # every bet is flat long before this, and its square is finite
_SMALL, _LARGE = 1e-100, 1e100
_DORMANT = 1e-250
_LOG_DORMANT = math.log(_DORMANT)


class Auto(Evidence):
    """A mixture of capped bets that finds any detectable effect, whichever way outliers push.

    Validity: under the null, each bet's factor has conditional mean at most 1 (see `capped_bets`
    and `bounded_bets`), so its running product is a non-negative supermartingale. The bets and
    their weights, which sum to 1, are fixed before any data. The weighted mean of the products is
    then such a supermartingale too, and it does not depend on the order of the samples.
    """

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> "Mixture":
        return Mixture.of(*design(assumptions), assumptions, slots)


@struct
class Mixture(NamedTuple):
    """Each bet's wealth, for each slot, followed by the log of the unit that they are counted in.

    Wealth is kept as a plain number, which costs one logarithm a sample in all. A bet that falls
    too far behind for that is dormant: it is kept as a logarithm, known by its negative sign, and
    can still come back.
    """

    bets: Floats  # a row for each bet, with the fields of `Bets`
    weights: Floats
    state: Floats
    threshold: float
    scale: float
    moment: float

    @classmethod
    def of(cls, bets: Bets, weights: Floats, assumptions: Assumptions, slots: int) -> "Mixture":
        return cls(
            np.column_stack(bets),
            weights.copy(),
            np.zeros((slots, weights.size + 1)),
            assumptions.threshold,
            assumptions.scale,
            assumptions.moment,
        )

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        z = min(max((value - self.threshold) / self.scale, -_FAR), _FAR)
        power = z * z if self.moment == 2 else abs(z) ** self.moment
        wealth, n_bets = self.state[slot], self.weights.size
        if seen == 0:
            for bet in range(n_bets):
                wealth[bet] = self.weights[bet]
            wealth[n_bets] = 0.0
        total, done = 0.0, 0
        while done < n_bets:  # the usual case, with no call in it to slow it down
            held = wealth[np.uint64(done)] * self.gain(np.uint64(done), z, power)
            if held <= _DORMANT:
                break
            wealth[np.uint64(done)] = held
            total += held
            done += 1
        for bet in range(done, n_bets):
            total += self.multiply(slot, bet, self.gain(np.uint64(bet), z, power))
        log_total = math.log(total)
        log_e = wealth[n_bets] + log_total
        if not _SMALL < total < _LARGE:
            for bet in range(n_bets):
                self.multiply(slot, bet, 1 / total)
            wealth[n_bets] = log_e
        return log_e

    def gain(self, bet: Any, z: float, power: float) -> float:
        row = self.bets[bet]
        return factor(z, power, row[0], row[1], row[2], row[3], row[4], row[5])

    def multiply(self, slot: int, bet: int, gain: float) -> float:
        """Multiply a bet's wealth, dormant or not. Returns the wealth, or 0 if now dormant."""
        held = self.state[slot, bet]
        if held * gain > _DORMANT:
            held *= gain
        else:
            log_held = (math.log(held) if held > 0 else held) + math.log(gain)
            held = math.exp(log_held) if log_held > _LOG_DORMANT else log_held
        self.state[slot, bet] = held
        return max(held, 0.0)
