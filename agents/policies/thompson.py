"""Thompson sampling on the growth of the evidence."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy
from bmt_gym.jit import Records, records, struct
from bmt_gym.jit.supply import Supply

from ..index import URGENT

_INCREMENTS = records(log_e=np.float64, squares=np.float64, mean=np.float64, spread=np.float64)
_INFLATION = 1.1
_FIRST_PULLS = 2  # the fewest that give a variance


class Thompson(CompiledPolicy):
    """The largest draw from N(log E / n, v / n), after the e-PS rule of Lin et al. (2026).

    v is 1.1 times the variance of the arm's log increments, so each arm is first pulled twice.
    Every choice draws afresh for every arm, and so costs O(K).
    """

    def build(self, view: View, rng: np.random.Generator) -> "_Draws":
        normals = Supply.of([np.random.Generator.standard_normal], rng)
        return _Draws(np.zeros(view.n_arms, _INCREMENTS), normals, np.zeros(1))


@struct
class _Draws(NamedTuple):
    arms: Records
    normals: Supply
    pooled: Records  # the sum of all squared increments

    def start(self, ledger: Ledger) -> None:
        self.pooled[0] = 0.0
        for arm in self.arms:
            arm.log_e = arm.squares = arm.mean = arm.spread = 0.0

    def choose(self, ledger: Ledger) -> int:
        best, choice = -math.inf, 0
        for arm in range(self.arms.size):
            entry, own = ledger.arms[arm], self.arms[arm]
            if entry.rejected:
                continue
            if entry.pulls + entry.pending < _FIRST_PULLS:
                draw = URGENT - (entry.pulls + entry.pending)
            else:
                draw = own.mean + own.spread * self.normals.take(0)
            if draw > best:
                best, choice = draw, arm
        return choice

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        entry, own = ledger.arms[arm], self.arms[arm]
        square = (entry.log_e - own.log_e) ** 2
        own.squares += square
        self.pooled[0] += square
        own.log_e, own.mean = entry.log_e, entry.log_e / entry.pulls
        # One pooled pseudo-sample keeps two equal increments from shutting an arm out for good.
        prior = self.pooled[0] / ledger.tally[0].pulls
        variance = (max(own.squares - own.mean * own.log_e, 0.0) + prior) / entry.pulls
        own.spread = math.sqrt(_INFLATION * variance / entry.pulls)
