"""Algorithm 1 of Zhou and Liu (2026)."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import PolicyKernel
from bmt_gym.jit import Ints, struct
from bmt_gym.settings import unknown

from ..index import URGENT, IndexPolicy
from .trimmed_mean import TrimmedMeans


class MeanBased(IndexPolicy):
    """The unrejected arm with the largest trimmed mean plus a bonus (Zhou and Liu, Algorithm 1).

    Args:
        trim: The share cut from each tail, up to the median. By default 2ε; "printed" is the
            paper's ε/2, which lets one-sided outliers through.
        schedule: "single" pulls one at a time, with a bonus of 2σ/√n. "printed" pulls an arm up to
            ⌈4s log(Kπ²s²/3δ) / ε²⌉ times in its stage s, with a bonus of σε / ((1 − ε)√(2s)).
    """

    def __init__(
        self,
        trim: float | Literal["printed"] | None = None,
        schedule: Literal["single", "printed"] = "single",
    ) -> None:
        if trim not in (None, "printed") and not (
            isinstance(trim, int | float) and 0 <= trim <= 0.5
        ):
            raise ValueError(f'trim must be from 0 to 0.5, or "printed", not {trim!r}')
        if schedule not in ("single", "printed"):
            raise unknown("schedule", schedule, ("single", "printed"))
        self.trim, self.schedule = trim, schedule

    def index(self, view: View) -> "_TrimmedIndex":
        epsilon, staged = view.assumptions.epsilon, self.schedule == "printed"
        if staged and epsilon == 0:
            raise ValueError("the printed schedule is infinite when epsilon is 0")
        named: dict[Any, float] = {None: 2 * epsilon, "printed": epsilon / 2}
        means = TrimmedMeans.of(view.n_arms, float(named.get(self.trim, self.trim)))  # type: ignore[arg-type]
        stages = np.zeros(view.n_arms if staged else 0, np.int64)
        return _TrimmedIndex(means, stages, epsilon, view.n_arms * math.pi**2 / (3 * view.fdr))

    def reserve(self, kernel: Any, samples: int) -> PolicyKernel:
        means = TrimmedMeans.with_room(kernel.scorer.means, samples)
        if means is kernel.scorer.means:
            return kernel
        return kernel._replace(scorer=kernel.scorer._replace(means=means))


@struct
class _TrimmedIndex(NamedTuple):
    means: TrimmedMeans
    stages: Ints  # empty unless the schedule is the printed one
    epsilon: float
    union: float

    def clear(self, ledger: Ledger) -> None:
        self.means.clear()
        for arm in range(self.stages.size):
            self.stages[arm] = 1

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        pulls = ledger.arms[arm].pulls
        self.means.add(arm, ledger.standardise(value), pulls)
        if self.stages.size and pulls > self.stage_end(self.stages[arm]):
            self.stages[arm] += 1
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        planned = entry.pulls + entry.pending
        if entry.pulls == 0 or (self.stages.size and planned < self.stage_end(self.stages[arm])):
            waiting = entry.pulls == 0 and entry.pending > 0 and not self.stages.size
            return 2 / math.sqrt(planned) if waiting else URGENT - planned
        if self.stages.size:
            bonus = self.epsilon / ((1 - self.epsilon) * math.sqrt(2 * self.stages[arm]))
        else:
            bonus = 2 / math.sqrt(planned)
        # Outstanding pulls count as if they read the threshold, which spreads a batch out.
        return self.means.mean(arm, entry.pulls) * entry.pulls / planned + bonus

    def stage_end(self, stage: int) -> float:
        pulls = 4 * stage * math.log(self.union * (stage * stage)) / self.epsilon**2
        return math.ceil(pulls) if pulls < 2**53 else pulls  # `np.ceil` is slow to compile
