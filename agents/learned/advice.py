"""Further inputs for a network, from `adaptive`'s hand-written models.

They need every sample, and in rounds a plan, so they are kept here and cost an environment nothing.
"""

import math
from typing import Any, NamedTuple

from bmt_gym import View
from bmt_gym.core.inputs import LIMIT, GlobalInputs, soften
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Search
from bmt_gym.jit import struct
from bmt_gym.jit.intrinsics import clamp

from ..policies.adaptive import Adaptive, urgency
from ..policies.rounds import Planned

ADVICE_INPUTS = (
    "largest_effect",
    "odds",
    "planned",
    "high_outliers",
    "low_outliers",
    "scatter",
)
# Where training begins. With these weights alone, a round is shared exactly as it was planned.
FIRST_WEIGHTS = {"largest_effect": 1.0, "odds": 1.0, "planned": 2.0}
# Pulls an arm. Above this, and with no side information, weights expect `largest_effect`.
_AMPLE_PULLS = 150


@struct
class NoAdvice(NamedTuple):
    """For a network that reads only what an environment shows."""

    shares_batches: bool
    extreme: float  # infinite, if its inputs show what an extreme value is worth
    urgent_pulls: float = Search.urgent_pulls

    def join(self, other: "NoAdvice") -> None:
        pass

    def clear(self, ledger: Ledger) -> None:
        pass

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def next_refresh(self) -> int:
        return 0

    def is_round(self, ledger: Ledger, size: int, cap: int) -> bool:
        return self.shares_batches

    def plans(self) -> bool:
        return False

    def counts_pending(self) -> bool:
        """Whether its inputs follow a round as it is filled."""
        return False

    def urgency(self, ledger: Ledger, arm: int, noise: float) -> float:
        return urgency(ledger, arm, noise, self.extreme, self.urgent_pulls)

    def describe(self, ledger: Ledger, arm: int, overall: GlobalInputs, inputs: Any) -> None:
        pass


@struct
class Advice(NamedTuple):
    """`adaptive`'s index, its planner, and the sums that it keeps."""

    planned: Planned
    gives_odds: bool  # or else `largest_effect`; the other input is 0

    @classmethod
    def of(cls, view: View) -> "Advice":
        is_tight = (view.budget or math.inf) <= _AMPLE_PULLS * view.n_arms
        return cls(Adaptive().planner(view), is_tight or not view.side.is_empty)

    def join(self, other: "Advice") -> None:
        self.planned.join(other.planned)

    def clear(self, ledger: Ledger) -> None:
        self.planned.clear(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        """Returns whether the advice on other arms has changed too."""
        return self.planned.learn(ledger, arm, value)

    def next_refresh(self) -> int:
        """The pulls at which that will next happen, or 0 if side information decides it."""
        return 0 if self.planned.refits.has_side else self.planned.index.clock[0].next_refresh

    def is_round(self, ledger: Ledger, size: int, cap: int) -> bool:
        """Plan the batch, unless it is so small that it is better filled a pull at a time."""
        return self.planned.expect(ledger, size, cap)

    def plans(self) -> bool:
        return True

    def counts_pending(self) -> bool:
        return False

    def urgency(self, ledger: Ledger, arm: int, noise: float) -> float:
        return self.planned.index.urgency(ledger, arm)

    def describe(self, ledger: Ledger, arm: int, overall: GlobalInputs, inputs: Any) -> None:
        """Write one arm's `ADVICE_INPUTS`. A round hides the index, and shows the plan."""
        planned, pulls = self.planned, ledger.arms[arm].pulls
        inputs[0] = inputs[1] = inputs[2] = 0.0
        if overall.state[0].batch > 1:
            inputs[2] = math.log1p(10 * max(planned.goals[arm] - pulls, 0)) / 2
        else:
            index, score = planned.index, planned.index.score(ledger, arm)
            if not self.gives_odds:  # the same score, on the scale of log θ*²
                effect, tuning = index.noise.fit[0].effect, index.tuning[0]
                score = 2 * (math.log(effect) + (score + tuning.boundary) / tuning.breadth)
            inputs[int(self.gives_odds)] = clamp(soften(score), -LIMIT, LIMIT)
        own = planned.index.noise.arms[arm]
        inputs[3] = 2 * own.high / (own.high + 1 + pulls / 8)
        inputs[4] = 2 * own.low / (own.low + 1 + pulls / 8)
        near = max(pulls - own.high - own.low, 1)
        variance = (1 + max(own.squares - own.total**2 / near, 0.0)) / near
        inputs[5] = 2 * (variance - 1) / (variance + 1)
