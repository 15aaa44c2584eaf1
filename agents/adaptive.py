"""Our policy."""

import math
from typing import NamedTuple

from bmt_gym import View
from bmt_gym.jit import struct
from bmt_gym.ledger import Ledger

from .index import IndexPolicy


class Adaptive(IndexPolicy):
    """The arm with the most evidence, less a little for each pull it has had."""

    def index(self, view: View) -> "_Promise":
        return _Promise()


@struct
class _Promise(NamedTuple):
    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        return entry.log_e - 0.2 * math.log1p(entry.pulls) - 0.2 * entry.pending
