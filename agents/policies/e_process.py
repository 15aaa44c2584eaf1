"""Algorithms 2 and 3 of Zhou and Liu (2026)."""

import math
from typing import Literal, NamedTuple

from bmt_gym import View
from bmt_gym.checks import check_whole
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import struct

from ..index import URGENT, IndexPolicy

_PENDING_LOSS = 0.1  # in a batch, an outstanding pull counts as this much lost log evidence


class EProcess(IndexPolicy):
    """The unrejected arm with the largest e-value (Zhou and Liu, Algorithms 2 and 3).

    Args:
        burn_in: Pulls of every arm to make first, or "printed" for the paper's
            ⌈4 log(4K/δ²) / ε⌉. FDR control needs none.
    """

    def __init__(self, burn_in: int | Literal["printed"] = 0) -> None:
        self.burn_in = burn_in if burn_in == "printed" else check_whole("burn_in", burn_in, 0)

    def index(self, view: View) -> "_LargestEValue":
        if self.burn_in != "printed":
            return _LargestEValue(int(self.burn_in))
        if view.assumptions.epsilon == 0:
            raise ValueError("the printed burn-in is infinite when epsilon is 0")
        pulls = 4 * math.log(4 * view.n_arms / view.fdr**2) / view.assumptions.epsilon
        return _LargestEValue(math.ceil(pulls))


@struct
class _LargestEValue(NamedTuple):
    burn_in: int

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        if entry.pulls + entry.pending < self.burn_in:
            return URGENT - (entry.pulls + entry.pending)
        return entry.log_e - _PENDING_LOSS * entry.pending
