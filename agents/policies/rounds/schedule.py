"""The rounds that a plan looks ahead to."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.jit import Floats

from ..tuning import Rounds

_STAGES = 4  # rounds looked at, this one included; later ones are merged
_SCRAP = 1 / 8  # of a round: too little to count as another


class Schedule(NamedTuple):
    capacities: Floats  # the pulls between one look at the results and the next
    discount: float  # what a discovery gains by coming a look sooner

    @classmethod
    def of(cls, view: View, size: int) -> "Schedule":
        """Pending results come with this round's, and later ones are taken to lag alike."""
        now = size + int(view.pending.sum())
        left = max((view.remaining or 0) - view.ledger.tally["lost"][0], 0)
        rounds, discount = (left or math.inf) / now - 1, Rounds.discount
        if rounds > Rounds.most_rounds:
            rounds, discount = Rounds.open_rounds - 1, Rounds.open_discount
        if rounds <= _STAGES - 1:
            ends = np.minimum(np.arange(max(math.ceil(rounds - _SCRAP), 0) + 1), rounds)
        else:
            ends = np.append(0, np.geomspace(max(rounds / 6, 1), rounds, _STAGES - 1))
        return cls(now * np.append(1.0, np.diff(ends)), discount)
