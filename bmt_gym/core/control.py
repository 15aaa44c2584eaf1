"""A multiple test against a shared control: its terms, and the loop that pulls the control."""

import math
from typing import NamedTuple

from ..assumptions import Assumptions
from ..evidence.auto import Auto
from ..evidence.base import Evidence
from ..jit import Ints, struct
from .policy import PolicyKernel, announce
from .shared_ledger import SharedLedger


def for_differences(assumptions: Assumptions, threshold: float | None = None) -> Assumptions:
    """What a policy is shown: each value less the control's estimate, against the threshold."""
    threshold = assumptions.threshold if threshold is None else threshold
    if assumptions.quantile is not None:
        raise ValueError("a shared control compares means, not quantiles: give sigma or bounds")
    if assumptions.direction == "both" and threshold < 0:
        raise ValueError(
            "with a control and both directions, the threshold is a distance: at least 0"
        )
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
class ControlLoop(NamedTuple):
    """A `Loop` that pulls the control until its count is the root of the others' summed squares.

    For K arms of equal counts that is √K times theirs, the best share for an arm in K comparisons.
    The policy chooses the other pulls, and may choose the control too.
    """

    ledger: SharedLedger
    policy: PolicyKernel

    def with_room(self, samples: int) -> "ControlLoop":
        joint = self.ledger.joint.with_room(samples)
        if joint is self.ledger.joint:
            return self
        return self._replace(ledger=self.ledger._replace(joint=joint))

    def restart(self) -> None:
        self.ledger.clear()
        self.policy.start(self.ledger.inner)

    def catch_up(self) -> None:
        self.ledger.catch_up()

    def expect(self, size: int, cap: int) -> None:
        """Set the control's part of a batch aside, supposing that the others keep their shares."""
        ledger, status = self.ledger, self.ledger.status[0]
        control, pulls = ledger.arms[ledger.control], ledger.tally[0].pulls
        ratio = 1 / math.sqrt(ledger.arms.size - 1)
        if status.squares:
            ratio = math.sqrt(status.squares) / (pulls - control.pulls)
        due = round((pulls + size) * ratio / (1 + ratio)) - control.pulls - control.pending
        status.quota, status.left = min(max(due, 0), size - 1), size
        announce(self.policy, ledger.inner, size - status.quota, cap)

    def ask(self) -> int:
        ledger, status = self.ledger, self.ledger.status[0]
        arm, control = ledger.control, ledger.arms[ledger.control]
        is_due = float(control.pulls + control.pending) ** 2 <= status.squares
        if status.left:
            is_due, status.quota, status.left = status.quota > 0, status.quota - 1, status.left - 1
        if not is_due:
            arm = self.policy.choose(ledger.inner)
        if not 0 <= arm < ledger.arms.size:
            raise ValueError("the policy chose an arm that is out of range")
        ledger.arms[arm].pending += 1
        return arm

    def ask_batch(self, arms: Ints) -> None:
        if arms.size > 1:
            self.expect(arms.size, arms.size)
        for position in range(arms.size):
            arms[position] = self.ask()

    def receive(self, arm: int, value: float) -> None:
        ledger = self.ledger
        ledger.record(arm, value)
        ledger.inner.answer(arm)
        if arm != ledger.control:
            baseline = ledger.scale * ledger.own[ledger.control].location
            self.policy.observe(ledger.inner, arm, value - baseline)
