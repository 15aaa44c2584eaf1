"""A multiple test against a shared control: its evidence, and how often the control is pulled."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions, Hypothesis, margins_of
from ..evidence.auto import Auto
from ..evidence.base import Evidence
from ..evidence.directions import BySide
from ..evidence.estimates import Inliers, have_estimates
from ..evidence.joint import JointTest, add_unit, joint_test, tables
from ..evidence.scaling import FAR, FINITE, standardised
from ..fdr.rules import leading
from ..jit import Floats, Ints, Records, records, struct
from .ledger import Ledger
from .policy import CompiledPolicy, PolicyKernel, View, announce

_ARM_SHARE, _CONTROL_SHARE = 32, 8  # e-values are renewed when a count grows by one part in these

_ARM = records(
    location=np.float64,  # these two are for `Inliers`, on the arm's own values
    support=np.int64,
    counted=np.int64,  # its pulls when it was last renewed or, for the control, when all were
    renewed=np.int64,  # the `updates` at that time
    changed=np.bool_,
)
_STATUS = records(
    updates=np.int64,  # of all the arms
    n_changed=np.int64,  # since the last look
    is_batch=np.bool_,  # whether there has been more than a single pull since then
    weight=np.float64,  # of each row in the open unit
)
_ALLOCATION = records(
    squares=np.float64,  # the sum of the variants' squared pulls
    quota=np.int64,  # of the batch that is being asked for: the control's pulls still to come,
    left=np.int64,  # and all of them
    is_absent=np.bool_,  # whether the control is unavailable just now
)


def for_differences(assumptions: Assumptions, threshold: float | None = None) -> Assumptions:
    """What a policy is shown: each value less the control's estimate, against the threshold."""
    threshold = assumptions.threshold if threshold is None else threshold
    if assumptions.quantile is not None:
        raise ValueError("a shared control compares means, not quantiles: give sigma or bounds")
    margins_of(assumptions.direction, threshold, has_control=True)  # which refuses a bad one
    low, high = assumptions.bounds or (0, math.inf)
    if abs(threshold) >= high - low:
        raise ValueError(f"no two means within the bounds differ by over {abs(threshold):g}")
    return assumptions.replace(threshold=threshold, sigma=assumptions.scale, bounds=None)


def check_evidence_for_control(evidence: Evidence) -> None:
    if not isinstance(evidence, Auto):
        raise ValueError(
            f"{type(evidence).__name__} evidence tests against a known threshold: a shared control "
            "needs auto, which is then the joint test"
        )


@struct
class AgainstControl(NamedTuple):
    """The joint test of each arm against the control, as an `EvidenceKernel` for one trial.

    Validity: each arm's joint e-value is an e-process in the filtration of all the samples, so it
    may be frozen at any stopping time. e-BH allows any dependence between arms, and so allows their
    shared control. But a value that is out of date is *not* a stopped e-process: one could choose,
    after seeing more of the control, whether to renew it. So such values only guide the policy.
    Before anything is rejected, every arm that could be is renewed, and a report is made from
    `current` values. An arm is thus frozen at its value at the moment of its rejection.

    In a unit that holds both the control and a variant, their factors f and g may depend on each
    other. Each is raised to its share of the unit's rows: for v + w ≤ 1, fᵛgʷ has mean at most 1.
    With equal shares for the arms, regular users would weigh more in a small arm than in a large
    one. No e-value is computed until a unit is whole.

    Where readings may fail, as NaN, each arm has a second slot, for the tests in which it is to be
    the lower of the two. A failure is −∞ in the first slot, and ∞ in the second.

    The control is no hypothesis. It is marked as rejected, so that policies pass over it.
    """

    joint: JointTest
    hypotheses: tuple[Hypothesis, ...]
    by_side: BySide
    log_weights: Floats
    own: Records
    status: Records
    changed: Ints  # the arms with samples since the last look
    inliers: Inliers
    control: int
    scale: float
    lower: int  # from an arm's first slot to its second, or 0

    @classmethod
    def of(
        cls,
        assumptions: Assumptions,
        view: View,
        control: int,
        by_side: BySide,
        log_weights: Floats,
        takes_failures: bool,
    ) -> "AgainstControl":
        """`assumptions` are about the arms' own values, and the view's about their differences."""
        n_arms, scale = view.n_arms, assumptions.scale
        low, high = np.divide(assumptions.bounds or (-math.inf, math.inf), scale)
        return cls(
            joint_test(assumptions, n_arms * (1 + takes_failures)),
            view.assumptions.hypotheses(has_control=True),
            by_side,
            log_weights,
            np.zeros(n_arms, _ARM),
            np.zeros(1, _STATUS),
            np.zeros(n_arms, np.int64),
            Inliers(float(low), float(high), Inliers.of(assumptions).reach),
            control,
            scale,
            n_arms * takes_failures,
        )

    def with_room(self, samples: int) -> "AgainstControl":
        """For Python."""
        return self._replace(joint=self.joint.with_room(samples * (2 if self.lower else 1)))

    def reset(self, ledger: Ledger) -> None:
        self.joint.clear()
        ledger.arms[self.control].rejected = True
        for arm, own in enumerate(self.own):
            own.location, own.changed = 0.0, False
            own.support = own.counted = own.renewed = 0
            self.by_side.clear(arm)
            ledger.revise(arm, self.log_weights[arm])
        status = self.status[0]
        status.updates, status.n_changed, status.is_batch = 0, 0, False

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        own = self.own[slot]
        self.joint.add(slot, value if value == value else -math.inf, 1.0)
        if self.lower:
            self.joint.add(slot + self.lower, value if value == value else math.inf, 1.0)
        self.estimate(slot, value)
        self.mark(slot, self.status[0].n_changed > 0)
        is_due = seen >= own.counted + own.counted // _ARM_SHARE
        if is_due and not self.by_side.arms[slot].rejected:
            return self.evaluate(slot, seen + 1)
        return log_e

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        self.status[0].weight = 1 / max(arms.size, 1)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        add_unit(self.joint, slot, values, values.size * self.status[0].weight)
        for value in values:
            self.estimate(slot, value)
        self.mark(slot, True)
        return log_e

    def estimate(self, arm: int, value: float) -> None:
        if abs(value) < math.inf:
            self.inliers.update(self.own[arm], standardised(value, 0.0, self.scale, FINITE))

    def mark(self, arm: int, is_batch: bool) -> None:
        """Note that an arm has changed since the last look."""
        own, status = self.own[arm], self.status[0]
        status.updates, status.is_batch = status.updates + 1, is_batch
        if not own.changed:
            own.changed, self.changed[status.n_changed] = True, arm
            status.n_changed += 1

    def show(self, value: float) -> float:
        if value != value:
            return -math.inf * self.hypotheses[0].sign if len(self.hypotheses) == 1 else 0.0
        return value - self.scale * self.own[self.control].location

    def locate(self, ledger: Ledger, arm: int, shown: float) -> None:
        """The estimate is the difference of two estimates, and not a mean of what was shown."""
        entry, own = ledger.arms[arm], self.own[arm]
        gap = own.location - self.own[self.control].location - ledger.scaling.threshold / self.scale
        entry.location, entry.support = min(max(gap, -FAR), FAR) * (entry.pulls > 0), own.support

    def evaluate(self, arm: int, pulls: int) -> float:
        """An arm's weighted log e-value as of now, on its stronger side."""
        self.own[arm].counted, self.own[arm].renewed = pulls, self.status[0].updates
        above = below = -math.inf
        for side in self.hypotheses:
            high, low = (arm, self.control) if side.sign > 0 else (self.control, arm)
            log_e = self.joint.log_e(high, low + self.lower, side.margin, -math.inf, math.inf)
            above, below = (log_e, below) if side.sign > 0 else (above, log_e)
        return self.by_side.note(arm, above, below) + self.log_weights[arm]

    def renew_arm(self, ledger: Ledger, arm: int) -> None:
        entry = ledger.arms[arm]
        if not entry.rejected and self.own[arm].renewed < self.status[0].updates:
            ledger.revise(arm, self.evaluate(arm, entry.pulls))

    def renew(self, ledger: Ledger, is_stop: bool) -> None:
        status, control = self.status[0], self.own[self.control]
        for arm in self.changed[: status.n_changed]:
            self.own[arm].changed = False
            if status.is_batch:
                self.renew_arm(ledger, arm)
        status.n_changed, pulls = 0, ledger.arms[self.control].pulls
        if is_stop or pulls > control.counted + control.counted // _CONTROL_SHARE:
            control.counted = pulls
            for arm in range(ledger.arms.size):
                self.locate(ledger, arm, 0.0)
                self.renew_arm(ledger, arm)
        if ledger.tally[0].unsettled:
            for arm in range(ledger.arms.size):
                if ledger.arms[arm].log_e >= ledger.log_entry:
                    self.renew_arm(ledger, arm)

    def current(self, arms: Ints) -> tuple[Floats, Ints]:
        """For Python: these arms' unweighted log e-values now, and their stronger sides' signs."""
        sides = {}
        for sign, margin, _ in self.hypotheses:
            high, low = self.slots(sign, arms)
            sides[sign] = tables.log_e_values(self.joint, high, low, margin)
        return leading(sides)[:2]

    def slots(self, sign: int, arms: Ints) -> Ints:
        """For Python: a row of those that are to be higher, and a row of the lower."""
        high, low = [arms, np.full(arms.size, self.control)][::sign]
        return np.array([high, low + self.lower])

    def differences(self) -> Floats:
        """For Python: each arm's estimate less the control's, or NaN if either has none."""
        means = np.where(have_estimates(self.own), self.scale * self.own["location"], np.nan)
        return means - means[self.control]


class WithControl(CompiledPolicy):
    """`policy`, with the control pulled until its count is the root of the others' summed squares.

    For K arms of equal counts that is √K times theirs, the best share for an arm in K comparisons.
    The policy chooses the other pulls, and may choose the control too, but never hears its results.
    """

    def __init__(self, policy: CompiledPolicy, control: int) -> None:
        self.policy, self.control = policy, control

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        return ControlShare(self.policy.build(view, rng), np.zeros(1, _ALLOCATION), self.control)

    def reserve(self, kernel: Any, samples: int) -> PolicyKernel:
        policy = self.policy.reserve(kernel.policy, samples)
        return kernel if policy is kernel.policy else kernel._replace(policy=policy)


@struct
class ControlShare(NamedTuple):
    policy: Any
    allocation: Records
    control: int

    def start(self, ledger: Ledger) -> None:
        allocation = self.allocation[0]
        allocation.squares, allocation.quota, allocation.left = 0.0, 0, 0
        self.policy.start(ledger)

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        """Set the control's part of a batch aside, supposing that the others keep their shares."""
        allocation, control = self.allocation[0], ledger.arms[self.control]
        pulls, ratio = ledger.tally[0].pulls, 1 / math.sqrt(ledger.arms.size - 1)
        if allocation.squares:
            ratio = math.sqrt(allocation.squares) / (pulls - control.pulls)
        due = round((pulls + size) * ratio / (1 + ratio)) - control.pulls - control.pending
        allocation.quota = 0 if allocation.is_absent else min(max(due, 0), size - 1)
        allocation.left = size
        announce(self.policy, ledger, size - allocation.quota, cap)

    def is_due(self, ledger: Ledger) -> bool:
        """Whether the next pull is the control's."""
        allocation, control = self.allocation[0], ledger.arms[self.control]
        is_behind = float(control.pulls + control.pending) ** 2 <= allocation.squares
        return (allocation.quota > 0 if allocation.left else is_behind) and not allocation.is_absent

    def choose(self, ledger: Ledger) -> int:
        allocation, is_due = self.allocation[0], self.is_due(ledger)
        if allocation.left:
            allocation.quota, allocation.left = allocation.quota - 1, allocation.left - 1
        return self.control if is_due else self.policy.choose(ledger)

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if arm != self.control:
            self.allocation[0].squares += 2 * ledger.arms[arm].pulls - 1
            self.policy.observe(ledger, arm, value)
