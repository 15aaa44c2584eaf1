"""The bets' log wealth on stored samples, for a search that tries one mean after another."""

import math
from typing import NamedTuple

import numpy as np

from ..jit import Floats, Records, apart, struct, vectorised
from .bets import Bets, factor, moment_power

_STAGED = 256
_LOG_RANGE = 600  # a product within exp(±this) neither overflows nor vanishes


@struct
class Products(NamedTuple):
    """Multiplies out bets that have no rate, with one logarithm for a whole run of samples."""

    bets: Records  # the fields of `Bets`, and `run`: how many factors can safely be multiplied
    staged: Floats  # a row of z and a row of its powers, which all the bets share
    moment: float

    @classmethod
    def of(cls, bets: Bets, moment: float, **more: Floats) -> "Products":
        runs = _LOG_RANGE // np.log(np.maximum(np.maximum(bets.cap, 1 / bets.floor), 2))
        return cls(bets.records(run=runs, **more), np.zeros((2, _STAGED)), moment)

    @apart
    def add_logs(
        self, logs: Floats, bets: range, values: Floats, sign: float, mean: float, weight: float
    ) -> None:
        """Add `weight` times these bets' log factors at z = sign · (value − mean) to `logs`."""
        for first in range(0, values.size, _STAGED):
            part = values[first : first + _STAGED]
            for place in range(part.size):
                z = sign * (part[place] - mean)
                self.staged[0, place], self.staged[1, place] = z, moment_power(z, self.moment)
            for bet in bets:
                start, run = 0, int(self.bets[bet].run)
                while start < part.size:
                    product = self.product(bet, start, min(run, part.size - start))
                    logs[bet] += weight * math.log(product)
                    start += run

    @vectorised
    def product(self, bet: int, start: int, size: int) -> float:
        own, z, powers, product = self.bets[bet], self.staged[0, start:], self.staged[1, start:], 1.0
        for place in range(size):
            product *= factor(own, z[place], powers[place])
        return product
