"""The compiled side of planning: an index that first serves a plan, which Python makes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Callback, Ints, struct
from bmt_gym.jit.state import Stateful

from .model import Beliefs
from .planner import plan_round
from .schedule import MOST_ROUNDS

# Their tuner is scripts/tune_policies.py.
_SMALLEST_ROUND = 8
_LARGE_BATCH = 2.0  # pulls for each open arm

_MOST_ARMS = 10**6  # a plan takes about 1.5 kB an arm
_PLANNED = 1e9  # above any score of an index


@struct
class Planned(NamedTuple):
    """Scores arms as `index` does, except that those which a round still owes samples come first.

    The planner is behind a `Callback`, so a run with no batches neither compiles nor calls it.
    """

    index: Any  # it also has `lead(ledger, arm)`, above 0 for an arm that must be measured again
    witness: Any  # keeps what the beliefs rest on: it has `clear()` and `add(arm, z)`
    goals: Ints  # the pulls, told or pending, that the plan gives each arm in all
    planner: Callback
    budget: float

    @classmethod
    def of(cls, view: View, index: Any, witness: Any, believe: Callable[..., Beliefs]) -> "Planned":
        goals = np.zeros(view.n_arms, np.int64)
        planner = Callback.to(_Planner(view, believe, goals))
        return cls(index, witness, goals, planner, float(view.budget or math.inf))

    def join(self, other: "Planned") -> None:
        """For Python: plan the other direction's rounds together with these."""
        mine, theirs = (cast(Any, each.planner.address).function for each in (self, other))
        mine.sides, theirs.sides = mine.sides + theirs.sides, ()

    def clear(self, ledger: Ledger) -> None:
        self.witness.clear()
        self.index.clear(ledger)
        for arm in range(self.goals.size):
            self.goals[arm] = 0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.witness.add(arm, ledger.standardise(value))
        return self.index.learn(ledger, arm, value)

    def expect(self, ledger: Ledger, size: int, cap: int) -> bool:
        tally = ledger.tally[0]
        left = self.budget - tally.pulls - tally.lost
        few_rounds = 0 < left <= MOST_ROUNDS * size
        large = size >= _LARGE_BATCH * (ledger.arms.size - tally.n_rejected)
        if size < _SMALLEST_ROUND or ledger.arms.size > _MOST_ARMS or not (few_rounds or large):
            return False
        self.planner.call((size, cap))
        if not 0 < left <= size:  # a later round can use what this shows
            for arm, entry in enumerate(ledger.arms):
                if self.index.lead(ledger, arm) > 0:
                    self.goals[arm] = max(self.goals[arm], entry.pulls + 1)
        return True

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, score = ledger.arms[arm], self.index.score(ledger, arm)
        if entry.pulls + entry.pending < self.goals[arm]:  # each in turn, so repeats lie apart
            return score + _PLANNED * (1 + 1 / (1 + entry.pending))
        return score


class _Planner(Stateful):
    def __init__(self, view: View, believe: Callable[..., Beliefs], goals: Ints) -> None:
        self.sides: tuple[Any, ...] = ((view, believe, goals),)

    def __call__(self, size: int, cap: int) -> None:
        plans = plan_round([side[:2] for side in self.sides], size, cap) if self.sides else []
        for (view, _, goals), plan in zip(self.sides, plans, strict=True):
            goals[:] = view.counts + view.pending + plan
