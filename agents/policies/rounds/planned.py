"""The compiled side of planning: an index that first serves a plan, which Python makes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Callback, Ints, struct
from bmt_gym.jit.state import Stateful

from ..tuning import Rounds
from .model import Posterior
from .planner import plan_round

_MOST_ARMS = 10**6  # a plan takes about 1.5 kB an arm
_PLANNED = 1e9  # above any score of an index


@struct
class Planned(NamedTuple):
    """Scores arms as `index` does, except that those which a round still owes samples come first.

    The planner is behind a `Callback`, so a run with no batches neither compiles nor calls it.
    """

    index: Any  # it also has `refresh(ledger)`, and `urgency(ledger, arm)`, which is usually 0
    refits: Any  # keeps the index's priors up to date with any side information
    goals: Ints  # the pulls, told or pending, that the plan gives each arm in all
    planner: Callback
    limits: tuple[float, float, float]  # which say whether a batch is a round
    budget: float

    @classmethod
    def of(cls, view: View, index: Any, infer: Callable[..., Posterior], refits: Any) -> "Planned":
        goals = np.zeros(view.n_arms, np.int64)
        planner = Callback.to(_Planner(view, infer, goals))
        limits = Rounds.smallest_batch, Rounds.large_batch, Rounds.most_rounds
        return cls(index, refits, goals, planner, limits, float(view.budget or math.inf))

    def join(self, other: "Planned") -> None:
        """For Python: plan the other direction's rounds together with these."""
        mine, theirs = (cast(Any, each.planner.address).function for each in (self, other))
        mine.sides, theirs.sides = mine.sides + theirs.sides, ()

    def clear(self, ledger: Ledger) -> None:
        self.index.clear(ledger)
        if self.refits.restart():
            self.index.refresh(ledger)
        for arm in range(self.goals.size):
            self.goals[arm] = 0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        refreshed = self.index.learn(ledger, arm, value)
        refitted = self.refits.hear(ledger, self.index, arm)
        if refitted:
            self.index.refresh(ledger)
        return refreshed or refitted

    def expect(self, ledger: Ledger, size: int, cap: int) -> bool:
        tally, (smallest_batch, large_batch, most_rounds) = ledger.tally[0], self.limits
        left = self.budget - tally.pulls - tally.lost
        few_rounds = 0 < left <= most_rounds * size
        large = size >= large_batch * (ledger.arms.size - tally.n_rejected)
        is_round = size >= smallest_batch and (few_rounds or large)
        if not is_round or ledger.arms.size > _MOST_ARMS:
            return False
        self.planner.call((size, cap))
        if not 0 < left <= size:  # a later round can use what this shows
            for arm, entry in enumerate(ledger.arms):
                if self.index.urgency(ledger, arm) > 0:
                    self.goals[arm] = max(self.goals[arm], entry.pulls + 1)
        return True

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, score = ledger.arms[arm], self.index.score(ledger, arm)
        if entry.pulls + entry.pending < self.goals[arm]:  # each in turn, so repeats lie apart
            return score + _PLANNED * (1 + 1 / (1 + entry.pending))
        return score


class _Planner(Stateful):
    def __init__(self, view: View, infer: Callable[..., Posterior], goals: Ints) -> None:
        self.sides: tuple[Any, ...] = ((view, infer, goals),)

    def __call__(self, size: int, cap: int) -> None:
        plans = plan_round([side[:2] for side in self.sides], size, cap) if self.sides else []
        for (view, _, goals), plan in zip(self.sides, plans, strict=True):
            goals[:] = view.counts + view.pending + plan
