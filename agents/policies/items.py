"""`adaptive`'s index for a finite set of items."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.items import Outlook
from bmt_gym.jit import Ints, Records, struct

from .tuning import Items, Rounds, packed


@struct
class SoonestFound(NamedTuple):
    """Scores an arm by its probability P of being non-null, and by the calls that it would need.

    The evidence's own model gives P, the arm's mean gap δ over its n uncounted items if it is
    non-null, and the noise σ of a draw. With replacement, gaining the L nats that it lacks would
    take T = 2·L·σ²/δ² calls. Without replacement it takes C = T·n/(T + n), and

        score = confidence·log P − log(C·cost),

    less a penalty for outstanding calls that may prove to be needless.
    """

    outlook: Outlook
    side: int
    refits: Ints  # as of the last scoring of all the arms
    tuning: Records

    @classmethod
    def of(cls, view: View, outlook: Outlook) -> "SoonestFound":
        tuning = packed(Items, mixing_nats=Rounds.mixing_nats)
        return cls(outlook, int(view.mirrored), np.zeros(1, np.int64), tuning)

    def clear(self, ledger: Ledger) -> None:
        self.refits[0] = self.outlook.status[0].refits

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        is_news = self.refits[0] != self.outlook.status[0].refits
        self.clear(ledger)
        return is_news

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, own, tuning = ledger.arms[arm], self.outlook.arms[arm], self.tuning[0]
        left, log_probability = self.outlook.n_items - entry.pulls, own.log_probability[self.side]
        if entry.pending >= left:
            return -math.inf
        lacking = max(ledger.next_critical() - entry.log_e, 0.0) + tuning.mixing_nats
        calls = 1 / ((own.excess[self.side] / left / own.noise) ** 2 / (2 * lacking) + 1 / left)
        # So many more calls would double the precision, and could show that the arm is null.
        telling = own.precision * own.noise**2
        needless = -math.expm1(log_probability) * tuning.pending * entry.pending / telling
        needless += (tuning.booking * entry.pending / calls) ** 2
        return tuning.confidence * log_probability - math.log(
            calls * ledger.cost(arm) * (1 + needless)
        )
