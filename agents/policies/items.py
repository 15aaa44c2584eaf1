"""`adaptive`'s index for a finite set of items."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Items, packed
from bmt_gym.evidence.items import Outlook
from bmt_gym.jit import Ints, Records, struct


@struct
class SoonestFound(NamedTuple):
    """Scores an arm by the discoveries that it promises for each call, as a Gittins index does.

    The evidence's own model gives the noise σ of a draw, and the probability pₖ of each of several
    effects δₖ among the arm's n uncounted items. With replacement, gaining L nats takes
    T = 2·L·σ²/δ² calls, and without it takes C(L, δ) = T·n/(T + n). A search for the effects from
    δⱼ up finds one with probability P = Σ pₖ, and is otherwise given up:

        score = log of the largest, over j, of P / (Σ pₖ·C(lacking, δₖ) + (1 − P)·C(dismissal, δⱼ)),

    less the log of the arm's cost. Outstanding calls add to those of a search that is given up, and
    in the numerator they discount each effect that they may suffice to find.
    """

    outlook: Outlook
    side: int
    refits: Ints  # as of the last scoring of all the arms
    tuning: Records

    @classmethod
    def of(cls, view: View, outlook: Outlook) -> "SoonestFound":
        tuning = packed(Items)
        return cls(outlook, int(view.mirrored), np.zeros(1, np.int64), tuning)

    def clear(self, ledger: Ledger) -> None:
        self.refits[0] = self.outlook.status[0].refits

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        is_news = self.refits[0] != self.outlook.status[0].refits
        self.clear(ledger)
        return is_news

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, own, tuning = ledger.arms[arm], self.outlook.arms[arm], self.tuning[0]
        posterior, size = self.outlook.posteriors[arm, self.side], self.outlook.n_items
        left = size - entry.pulls
        if entry.pending >= left:
            return -math.inf
        lacking = max(ledger.next_critical() - entry.log_e, 0.0) + tuning.mixing_nats
        found, unbooked, spent, best = 0.0, 0.0, 0.0, 1e-300
        for place in range(posterior.shape[1]):
            probability = posterior[0, place]
            growth = (posterior[1, place] * size / left / own.noise) ** 2 / 2
            calls = 1 / (growth / lacking + 1 / left)
            wasted = 1 / (growth / tuning.dismissal + 1 / left) + tuning.pending * entry.pending
            found, spent = found + probability, spent + probability * calls
            unbooked += probability * math.exp(-tuning.booking * entry.pending / calls)
            best = max(best, unbooked / (spent + (1 - found) * wasted + 1e-9))
        return math.log(best / ledger.cost(arm))
