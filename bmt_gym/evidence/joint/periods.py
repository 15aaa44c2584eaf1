"""The joint test by periods, between which the means and the split of traffic may change.

The null is that in every period t the arm's clean mean is at most the control's plus the margin.
For each stake j, let Fⱼₜ(θ) be a period's wealth against "the arm's mean is at most θ + margin, and
the control's is at least θ": see `matched`. With weights fixed in advance, the e-value is

    E = Σⱼ wⱼ · Πₜ inf over θ of Fⱼₜ(θ)

Validity: under the null each period has a θ that makes both statements true. At those θ, the sum is
a mixture of products with one factor for each sample, each of conditional mean at most 1. So E is
below a non-negative supermartingale, however the samples interleave, and even if a unit has rows in
several periods. The bets depend on a period's two sizes, so those must not depend on its values,
and it must be complete when it is counted. No bet depends on the margin, so E falls as that rises.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Floats, Ints, apart, struct

_NEGLIGIBLE = 6.0  # a stake this far behind in log wealth is left out, which can only lower E
_TOLERANCE = 0.02  # on the log e-value, shared between the periods


@struct
class ByPeriods(NamedTuple):
    """Has the `log_e` of a `JointTest`, whose slots are groups. A cell is a group in one period."""

    bets: Any  # has the cells' `sizes`, and bounds log inf F by `log_floor` and `log_ceiling`
    log_weights: Floats  # the last is that of not betting
    ceilings: Floats  # on the log of each stake's term in E
    cells: Ints  # those that are not empty
    periods: Ints
    starts: Ints  # where each group begins in `cells`
    pairs: Ints  # for the two groups in hand, the two cells of each period that has both

    @classmethod
    def of(cls, bets: Any, weights: Floats, groups: Ints, periods: Ints, slots: int) -> "ByPeriods":
        cells = np.flatnonzero(bets.sizes)
        starts = np.searchsorted(groups[cells], np.arange(slots + 1))
        pairs = np.zeros((np.diff(starts).max(initial=0), 2), np.int64)
        ceilings, periods = np.zeros(weights.size - 1), periods[cells].astype(np.int64)
        return cls(bets, np.log(weights), ceilings, cells, periods, starts, pairs)

    @apart
    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        pairs, log_e = self.pairs[: self.pair_up(slot, control)], self.log_weights[-1]
        if len(pairs) == 0:
            return 0.0
        for bet in range(self.ceilings.size):
            self.ceilings[bet] = self.log_weights[bet]
            for pair in pairs:
                self.ceilings[bet] += self.bets.log_ceiling(bet, pair[0], pair[1], margin)
        for _ in range(self.ceilings.size):
            best, tolerance = self.ceilings.argmax(), _TOLERANCE / len(pairs)
            if self.ceilings[best] < log_e - _NEGLIGIBLE:
                break
            term, self.ceilings[best] = self.log_weights[best], -math.inf
            for pair in pairs:
                term += self.bets.log_floor(best, pair[0], pair[1], margin, tolerance)
            log_e = np.logaddexp(log_e, term)
        return log_e

    def pair_up(self, slot: int, control: int) -> int:
        """Fill `pairs`, and say how many there are."""
        found, other, end = 0, self.starts[control], self.starts[control + 1]
        for own in range(self.starts[slot], self.starts[slot + 1]):
            while other < end and self.periods[other] < self.periods[own]:
                other += 1
            if other < end and self.periods[other] == self.periods[own]:
                self.pairs[found, 0], self.pairs[found, 1] = self.cells[own], self.cells[other]
                found += 1
        return found
