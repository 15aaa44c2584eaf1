"""Further inputs for a network, from `adaptive`'s hand-written models.

They need every sample, and in rounds a plan, so they are kept here and cost an environment nothing.
"""

import math
from typing import Any, NamedTuple

from bmt_gym import View
from bmt_gym.core.inputs import LIMIT, soften
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import struct
from bmt_gym.jit.intrinsics import clamp

from ..policies.adaptive import Adaptive
from ..policies.largest_effect import LargestEffect
from ..policies.leaders import lead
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
TRUST = {"largest_effect": 1.0, "odds": 1.0, "planned": 2.0}


@struct
class NoAdvice(NamedTuple):
    """For a network that reads only what an environment shows."""

    shares_batches: bool

    def join(self, other: "NoAdvice") -> None:
        pass

    def clear(self, ledger: Ledger) -> None:
        pass

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def is_round(self, ledger: Ledger, size: int, cap: int) -> bool:
        return self.shares_batches

    def plans(self) -> bool:
        return False

    def lead(self, ledger: Ledger, arm: int, noise: float) -> float:
        return lead(ledger, arm, noise)

    def describe(self, ledger: Ledger, arm: int, in_round: bool, inputs: Any) -> None:
        pass


@struct
class Advice(NamedTuple):
    """`adaptive`'s index for this run, its planner, and the sums that it keeps."""

    planned: Planned
    gives_odds: bool  # or else the largest effect; the other input is 0

    @classmethod
    def of(cls, view: View) -> "Advice":
        planned = Adaptive().index(view)
        return cls(planned, not isinstance(planned.index, LargestEffect))

    def join(self, other: "Advice") -> None:
        self.planned.join(other.planned)

    def clear(self, ledger: Ledger) -> None:
        self.planned.clear(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        """Returns whether the advice on other arms has changed too."""
        return self.planned.learn(ledger, arm, value)

    def is_round(self, ledger: Ledger, size: int, cap: int) -> bool:
        """Plan the batch, unless it is so small that it is better filled a pull at a time."""
        return self.planned.expect(ledger, size, cap)

    def plans(self) -> bool:
        return True

    def lead(self, ledger: Ledger, arm: int, noise: float) -> float:
        return self.planned.index.lead(ledger, arm)

    def describe(self, ledger: Ledger, arm: int, in_round: bool, inputs: Any) -> None:
        """Write one arm's `ADVICE_INPUTS`. A round hides the index, and shows the plan."""
        planned, pulls = self.planned, ledger.arms[arm].pulls
        inputs[0] = inputs[1] = inputs[2] = 0.0
        if in_round:
            inputs[2] = math.log1p(10 * max(planned.goals[arm] - pulls, 0)) / 2
        else:
            score = planned.index.score(ledger, arm) * (1 if self.gives_odds else 2)
            inputs[int(self.gives_odds)] = clamp(soften(score), -LIMIT, LIMIT)
        own = planned.witness.arms[arm]
        inputs[3] = 2 * own.high / (own.high + 1 + pulls / 8)
        inputs[4] = 2 * own.low / (own.low + 1 + pulls / 8)
        near = max(pulls - own.high - own.low, 1)
        variance = (1 + max(own.squares - own.total**2 / near, 0.0)) / near
        inputs[5] = 2 * (variance - 1) / (variance + 1)
