"""Upper confidence bounds (Jamieson and Jain 2018; Xu, Wang and Ramdas 2021)."""

from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.baselines import radius
from bmt_gym.jit import Floats, struct

from ..index import URGENT, IndexPolicy


class UCB(IndexPolicy):
    """Each arm once, then the largest mean plus a confidence radius. For clean data."""

    def index(self, view: View) -> "_UpperBound":
        return _UpperBound(np.zeros(view.n_arms), view.fdr)


@struct
class _UpperBound(NamedTuple):
    sums: Floats
    fdr: float

    def clear(self, ledger: Ledger) -> None:
        for arm in range(self.sums.size):
            self.sums[arm] = 0.0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.sums[arm] += ledger.standardise(value)
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        planned = entry.pulls + entry.pending
        if planned == 0:
            return URGENT
        return self.sums[arm] / max(entry.pulls, 1) + radius(planned, self.fdr)
