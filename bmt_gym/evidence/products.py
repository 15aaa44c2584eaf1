"""The bets' log wealth on stored samples, for a search that tries one mean after another."""

from typing import NamedTuple

import numpy as np

from ..jit import Floats, Records, apart, struct
from ..jit.lanes import WIDTH, load, spread, store
from ..jit.logarithms import log
from .bets import bets_in, factor, moment_power

_RUN = 16  # so many factors can be multiplied with no fear of overflow


@struct
class Products(NamedTuple):
    """Multiplies out bets that have no rate, a block of them at a time."""

    blocks: Records  # from `Bets.blocks`
    staged: Floats  # for each value of a run, z and its power
    products: Floats  # of each bet's factors in the run
    moment: float

    @classmethod
    def of(cls, blocks: Records, moment: float) -> "Products":
        return cls(blocks, np.zeros((_RUN, 2)), np.zeros(WIDTH * blocks.size), moment)

    @apart
    def add_logs(
        self,
        logs: Floats,
        blocks: range,
        values: Floats,
        line: tuple[float, float, float],
        weight: float,
    ) -> None:
        """Add `weight` times the log factors of these blocks' bets, each in its place in `logs`.

        `line` is a sign, an origin and a shift: z = sign · (value − origin) + shift.
        """
        sign, origin, shift = line
        for first in range(0, values.size, _RUN):
            size = min(values.size - first, _RUN)
            for place in range(size):
                z = sign * (values[first + place] - origin) + shift
                self.staged[place, 0], self.staged[place, 1] = z, moment_power(z, self.moment)
            for block in blocks:
                bets, product = bets_in(self.blocks[block]), spread(1.0)
                for place in range(size):
                    product *= factor(bets, self.staged[place, 0], self.staged[place, 1])
                store(self.products, WIDTH * block, product)
            for block in blocks:  # in a loop of their own, the logarithms overlap
                gained = weight * log(load(self.products, WIDTH * block))
                store(logs, WIDTH * block, load(logs, WIDTH * block) + gained)
