"""Successive halving: the usual way to spend a fixed budget in a few rounds."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.checks import check_whole
from bmt_gym.core.ledger import Ledger
from bmt_gym.evidence.scaling import FINITE
from bmt_gym.jit import Callback, Ints, Records, records, struct
from bmt_gym.jit.state import Stateful

from ..index import IndexPolicy

# Their tuner is scripts/tune_policies.py.
_STAGES = 23.0  # at most; there are no more than there are batches
_LAST_SHARE = 0.054  # of the arms, in the last stage
_BEND = 1.2  # below 1, the early cuts are the deepest
_FEWEST = 2.0  # arms in a stage
_EVIDENCE_WEIGHT = 1.0  # of the log e-value, beside the z-score, in ranking the arms
_FIRST_PULLS = 0.63  # an arm; a first stage too short for that leaves some arms out

_OPEN_PULLS = 32  # an arm: with no budget, the length of the first run; each later one doubles it
_CLOCK = records(asked=np.int64, stage_end=np.int64, batch=np.int64)
_ARM = records(before=np.int64, rank=np.int64)


class Halving(IndexPolicy):
    """Spends the budget in equal stages, each spread evenly over fewer of the best open arms.

    A stage is a whole number of batches. Arms are ranked afresh for each stage, by a robust z-score
    and their evidence. If all of a stage's arms are rejected, the next best take their place.

    Args:
        stages: The most stages. With 2, it screens all the arms and then confirms the best.
        last_share: The share of the arms that the last stage keeps.
        outlier: Arms whose estimates are over so many σ above the threshold rank last.
    """

    def __init__(
        self, stages: int | None = None, last_share: float | None = None, outlier: float = math.inf
    ) -> None:
        self.stages = round(_STAGES) if stages is None else check_whole("stages", stages, 1)
        self.last_share, self.outlier = _LAST_SHARE if last_share is None else last_share, outlier
        if not (0 < self.last_share <= 1 and outlier > 0):
            raise ValueError("last_share must be above 0 and at most 1, and outlier above 0")

    def index(self, view: View) -> "_Stage":
        arms, clock = np.zeros(view.n_arms, _ARM), np.zeros(1, _CLOCK)
        return _Stage(arms, clock, Callback.to(_Cutter(self, view, arms, clock)))


@struct
class _Stage(NamedTuple):
    arms: Records
    clock: Records
    cut: Callback

    def clear(self, ledger: Ledger) -> None:
        self.clock[0].batch = 1
        self.cut.call(())

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        clock = self.clock[0]
        if clock.batch > 1 or ledger.tally[0].pulls < clock.stage_end:
            return False
        self.cut.call(())
        return True

    def expect(self, ledger: Ledger, size: int, cap: int) -> bool:
        clock = self.clock[0]
        over = size > clock.batch or clock.asked + size // 2 >= clock.stage_end
        if over:
            clock.batch = max(clock.batch, size)
            self.cut.call(())
        clock.asked += size
        return over

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, own = ledger.arms[arm], self.arms[arm]
        return -float(entry.pulls + entry.pending - own.before) - own.rank / self.arms.size


class _Cutter(Stateful):
    """Begins a stage."""

    def __init__(self, plan: Halving, view: View, arms: Records, clock: Records) -> None:
        self.plan, self.view, self.arms, self.clock = plan, view, arms, clock

    def __call__(self) -> None:
        view, batch = self.view, int(self.clock["batch"][0])
        asked = view.counts + view.pending
        done = int(asked.sum() + view.ledger.tally["lost"][0])
        start, end = 0, max(_OPEN_PULLS * view.n_arms, 3 * batch)
        if view.budget:
            end = math.ceil(view.budget / (1 if view.costs is None else view.costs.mean()))
        while done >= end:
            start, end = end, 2 * end
        stages = min(self.plan.stages, math.ceil((end - start) / batch))
        length = (end - start) / stages
        stage = min(int((done - start + batch / 2) / length), stages - 1)
        entrants = min(view.n_arms, max(length / _FIRST_PULLS, 1))
        share = self.plan.last_share ** ((stage / max(stages - 1, 1)) ** _BEND)
        kept = round(max(share * entrants, _FEWEST))
        ranks = _ranks(view, self.plan.outlier)
        self.arms["rank"] = ranks
        self.arms["before"] = asked - ranks // kept * (end - start)  # each set waits for the last
        self.clock["asked"], self.clock["stage_end"] = done, math.ceil(start + (stage + 1) * length)


def _ranks(view: View, outlier: float) -> Ints:
    """From 0 for the best open arm."""
    effects = view.ledger.arms["location"]
    merit = effects.clip(-3, 3) * np.sqrt(view.counts) + _EVIDENCE_WEIGHT * view.log_e_values
    merit[effects > outlier] = -FINITE
    return np.where(view.rejected, np.inf, -merit).argsort(kind="stable").argsort()
