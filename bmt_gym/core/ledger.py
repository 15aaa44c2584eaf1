"""Per-arm evidence and the rejection set: the one place where a sample is counted."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..assumptions import Assumptions
from ..checks import MAX_ARMS, check_level, check_memory, check_whole
from ..evidence.base import EvidenceKernel, locate, reset, show
from ..evidence.estimates import Inliers, Sketches
from ..evidence.scaling import FAR, Scaling
from ..fdr.ebh import log_critical_value
from ..fdr.rules import Freezing
from ..fdr.step_up import NOBODY, StepUp
from ..jit import Floats, Records, records, struct
from ..jit.intrinsics import scattered_zeros

BYTES_PER_ARM = 420

_ARM = records(
    log_e=np.float64,
    location=np.float64,  # a robust estimate of the mean of what `standardise` gives
    pulls=np.int64,
    support=np.int64,  # samples that agree with `location`, less those that do not
    pending=np.int32,  # asked for and not yet told
    rejected=np.bool_,
    below=np.bool_,  # whether `log_e` is evidence that it lies below the threshold
)
_TALLY = records(
    pulls=np.int64,
    spent=np.float64,  # the sum of their costs
    lost=np.int64,  # asks that were cancelled or went stale, which plans count as spent
    n_rejected=np.int64,
    last_pull=np.int64,  # that of a round which is declared to be final, or 0
    seed=np.int64,  # for evidence that is random
    unsettled=np.bool_,
)


@struct
class Ledger(NamedTuple):
    """All that is known about a trial's arms, and nothing of the truth.

    A rejected arm's e-value is frozen. That is a stopped e-process, so still an e-process, and it
    makes the rejection set only grow. e-BH on the current e-values therefore controls the FDR at
    every stopping time, however the arms were chosen.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    arms: Records
    tally: Records
    order: NDArray[np.int32]  # the rejected arms, earliest first
    step_up: StepUp
    costs: Floats  # as in `Covariates`
    first_slot: int  # where this trial's arms begin in the evidence's state
    scaling: Scaling
    inliers: Inliers
    sketches: Sketches
    log_entry: float  # below this, an arm is in no rejection set of any size
    keep_best: bool  # BH on the p-values 1 / max E, in place of e-BH
    is_shared: bool  # the evidence depends on all the arms, so it hears of rejected ones too

    @classmethod
    def allocate(
        cls,
        rows: int,
        n_arms: int,
        assumptions: Assumptions,
        fdr: float,
        freezes: Freezing = "e-bh",
        is_shared: bool = False,
        has_control: bool = False,
    ) -> "Ledger":
        """A control is one of the `n_arms`, but it is not tested, so it takes none of the level."""
        n_arms = check_whole("n_arms", n_arms, 1, MAX_ARMS)
        sides = len(assumptions.signs)  # two share the level: see evidence/directions.py
        size = sides * (BYTES_PER_ARM + Sketches.bytes_per_arm(assumptions))
        check_memory(f"{rows * n_arms:,} arms", rows * n_arms * size)
        step_up = StepUp.allocate(rows, n_arms, fdr := check_level(fdr) / sides)
        step_up = step_up._replace(log_critical=log_critical_value(n_arms - has_control, fdr))
        arms = scattered_zeros((rows, n_arms), _ARM)
        arms["below"] = assumptions.direction == "below"
        entries = {"alone": step_up.log_critical, "never": math.inf}
        return cls(
            arms,
            np.zeros((rows, 1), _TALLY),
            np.zeros((rows, n_arms), np.int32),
            step_up,
            np.zeros((rows, n_arms, 0)),
            0,
            Scaling.of(assumptions),
            Inliers.of(assumptions.for_means),
            Sketches.allocate(rows, n_arms, assumptions),
            entries.get(freezes, -math.log(fdr) - 1e-9),
            freezes == "bh",
            is_shared or has_control,
        )

    def row(self, row: int) -> "Ledger":
        return Ledger(
            self.arms[row],
            self.tally[row],
            self.order[row],
            self.step_up.row(row),
            self.costs[row],
            row * self.arms.shape[1],
            self.scaling,
            self.inliers,
            self.sketches.row(row),
            self.log_entry,
            self.keep_best,
            self.is_shared,
        )

    def seed(self, rng: np.random.Generator, rows: Any = ...) -> None:
        """For Python: take the randomness of the coming trials' evidence from `rng`."""
        seeds = self.tally["seed"]
        seeds[rows] = rng.integers(2**62, size=seeds[rows].shape)

    def restart(self, evidence: EvidenceKernel) -> None:
        for arm in self.arms:
            arm.log_e = arm.location = 0.0
            arm.pulls = arm.support = arm.pending = 0
            arm.rejected = False
        tally = self.tally[0]
        tally.pulls = tally.lost = tally.n_rejected = 0
        tally.spent, tally.unsettled = 0.0, False
        self.step_up.clear()
        reset(evidence, self)

    def record(self, evidence: EvidenceKernel, arm: int, value: float) -> float:
        """Bet on one pull, and count it. Rejections wait for `settle`, so a batch is one look."""
        entry = self.arms[arm]
        if self.is_shared or not entry.rejected:
            log_e = evidence.update(self.first_slot + arm, entry.pulls, entry.log_e, value)
            self.revise(arm, log_e)
        return self.count_sample(evidence, arm, value)

    def bet_on_unit(self, evidence: Any, arm: int, values: Floats) -> None:
        """Bet once on all of an arm's values in a unit. The caller then counts each of them."""
        entry = self.arms[arm]
        if self.is_shared or not entry.rejected:
            log_e = evidence.update_unit(self.first_slot + arm, entry.pulls, entry.log_e, values)
            self.revise(arm, log_e)

    def count_sample(self, evidence: EvidenceKernel, arm: int, value: float) -> float:
        """Count a sample, and update its arm's estimate. Returns what a policy is shown of it."""
        self.arms[arm].pulls += 1
        self.tally[0].pulls += 1
        self.tally[0].spent += self.cost(arm)
        shown = show(evidence, value)
        locate(evidence, self, arm, shown if value == value else value)
        return shown

    def cost(self, arm: int) -> float:
        return self.costs[arm, 0] if self.costs.size else 1.0

    def affordable(self, budget: float) -> float:
        """About how many pulls a budget buys in all, if they go on costing what they have."""
        if not self.costs.size:
            return budget
        total, tally = 0.0, self.tally[0]
        for arm in range(self.arms.size):
            total += self.cost(arm)
        usual = (tally.spent + total / self.arms.size) / (tally.pulls + 1)
        return tally.pulls + (budget - tally.spent) / usual

    def answer(self, arm: int) -> None:
        """A result ends one of its arm's asks. If none is outstanding, a lost one has turned up."""
        if self.arms[arm].pending:
            self.arms[arm].pending -= 1
        elif self.tally[0].lost:
            self.tally[0].lost -= 1

    def revise(self, arm: int, log_e: float) -> None:
        """Set an arm's log e-value, unless it is frozen."""
        entry, tally = self.arms[arm], self.tally[0]
        if entry.rejected:
            return
        if max(log_e, entry.log_e) >= self.log_entry:
            filed = log_e if log_e >= self.log_entry else -math.inf
            tally.unsettled |= self.step_up.file(arm, filed, tally.n_rejected, self.keep_best)
        entry.log_e = log_e

    def settle(self) -> int:
        """Reject what the rule now rejects. Returns the number of new rejections."""
        tally = self.tally[0]
        if not tally.unsettled:
            return 0
        tally.unsettled = False
        before = tally.n_rejected
        for rank in range(before + 1, self.step_up.largest_set() + 1):
            arm = self.step_up.heads[rank]
            while arm != NOBODY:
                self.arms[arm].rejected = True
                self.order[tally.n_rejected] = arm
                tally.n_rejected += 1
                arm = self.step_up.entries[arm].after
        return tally.n_rejected - before

    def next_critical(self) -> float:
        """The log e-value at which one more arm would be rejected."""
        size, alone = min(self.tally[0].n_rejected + 1, self.arms.size), self.step_up.log_critical
        return alone if self.log_entry == alone else alone - math.log(size)

    def standardise(self, value: float) -> float:
        """What a policy should make of a value. It satisfies the assumptions of `for_means`."""
        return self.scaling.standardise(value, FAR)

    def estimate(self, arm: int, value: float) -> None:
        """Take an arm's latest sample into its estimates. An infinite one is in no mean."""
        if value != value:  # a reading that failed
            return
        if abs(value) < math.inf or self.scaling.share:
            self.inliers.update(self.arms[arm], self.standardise(value))
        if self.sketches.quantile:
            self.sketches.add(arm, self.arms[arm].pulls - 1, value)
