"""The evidence of arms that are all compared with one control, by the joint test."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..evidence.directions import DirectedJoint, Leads
from ..evidence.estimates import Inliers
from ..evidence.joint import JointTest, joint_test
from ..evidence.scaling import FAR, FINITE, standardised
from ..fdr.ebh import log_solo_bar
from ..fdr.rules import Freezing
from ..jit import Floats, Ints, Records, apart, bind, records, struct
from .ledger import Ledger

_ARM_SHARE, _CONTROL_SHARE = 32, 8  # e-values are renewed when a count grows by one part in these

_ARM = records(
    location=np.float64,  # these two are for `Inliers`, on the arm's own values
    support=np.int64,
    counted=np.int64,  # its pulls when it was last renewed or, for the control, when all were
    renewed=np.int64,  # all the arms' pulls at that time
    changed=np.bool_,
)
_STATUS = records(
    n_changed=np.int64,
    settled=np.int64,  # the pulls at the last `settle`
    squares=np.float64,  # the sum of the variants' squared pulls
    quota=np.int64,  # of the batch that is being asked for: the control's pulls still to come,
    left=np.int64,  # and all of them
)


def allocate_beside_control(
    n_arms: int, assumptions: Assumptions, fdr: float, freezes: Freezing
) -> Ledger:
    """A ledger whose bars are those for one arm fewer."""
    ledger = Ledger.allocate(1, n_arms, assumptions, fdr, freezes).row(0)
    step_up = ledger.step_up._replace(
        log_bar=log_solo_bar(n_arms - 1, fdr / len(assumptions.signs))
    )
    log_entry = step_up.log_bar if freezes == "alone" else ledger.log_entry
    return ledger._replace(step_up=step_up, log_entry=log_entry)


@struct
class SharedLedger(NamedTuple):
    """Keeps a `Ledger` whose e-values all depend on the control's samples.

    Validity: each arm's joint e-value is an e-process in the filtration of all the samples, so it
    may be frozen at any stopping time. e-BH allows any dependence between arms, and so allows their
    shared control. But a value that is out of date is *not* a stopped e-process: one could choose,
    after seeing more of the control, whether to renew it. So such values only guide the policy.
    Before anything is rejected, every arm that could be is renewed, and a report
    is made from `current` ones. An arm is thus frozen at its value at the moment of its rejection.

    The control is no hypothesis. It is marked as rejected, so that policies pass over it.
    """

    arms: Records
    tally: Records
    order: Any
    inner: Ledger
    joint: JointTest
    own: Records
    status: Records
    changed: Ints
    inliers: Inliers
    control: int
    margin: float
    scale: float

    @classmethod
    def of(
        cls, inner: Ledger, assumptions: Assumptions, control: int, leads: Leads
    ) -> "SharedLedger":
        """`assumptions` are about the arms' own values, and `inner` is for their differences."""
        n_arms, scale = inner.arms.size, assumptions.scale
        low, high = np.divide(assumptions.bounds or (-math.inf, math.inf), scale)
        joint: Any = joint_test(assumptions.about_noise, n_arms)
        if assumptions.direction != "above":
            joint = DirectedJoint(joint, leads, assumptions.direction == "both")
        return cls(
            inner.arms,
            inner.tally,
            inner.order,
            inner,
            joint,
            np.zeros(n_arms, _ARM),
            np.zeros(1, _STATUS),
            np.zeros(n_arms, np.int64),
            Inliers(float(low), float(high), inner.inliers.reach),
            control,
            inner.scaling.threshold,
            scale,
        )

    def clear(self) -> None:
        self.inner.clear()
        self.joint.clear()
        for own in self.own:
            own.location, own.changed = 0.0, False
            own.support = own.counted = own.renewed = 0
        status = self.status[0]
        status.n_changed = status.settled = status.quota = status.left = 0
        status.squares, self.arms[self.control].rejected = 0.0, True

    def record(self, arm: int, value: float) -> None:
        entry, own, status = self.arms[arm], self.own[arm], self.status[0]
        self.joint.add(arm, value, 1.0)
        self.inliers.update(own, standardised(value, 0.0, self.scale, FINITE))
        status.squares += (2 * entry.pulls + 1) * (arm != self.control)
        entry.pulls += 1
        self.tally[0].pulls += 1
        self.locate(arm)
        if not own.changed:
            own.changed, self.changed[status.n_changed] = True, arm
            status.n_changed += 1
        if entry.pulls > own.counted + own.counted // _ARM_SHARE:
            self.renew(arm)

    def locate(self, arm: int) -> None:
        entry, own = self.arms[arm], self.own[arm]
        lead = own.location - self.own[self.control].location - self.margin / self.scale
        entry.location, entry.support = min(max(lead, -FAR), FAR) * (entry.pulls > 0), own.support

    @apart
    def renew(self, arm: int) -> None:
        entry, own, now = self.arms[arm], self.own[arm], self.tally[0].pulls
        if not entry.rejected and own.renewed < now:
            own.counted, own.renewed = entry.pulls, now
            log_e = self.joint.log_e(arm, self.control, self.margin, -math.inf, math.inf)
            self.inner.revise(arm, log_e)

    def catch_up(self) -> None:
        for arm in range(self.arms.size):
            self.locate(arm)
            self.renew(arm)

    def current(self) -> Records:
        """For Python: a copy of `arms`, with each open one's evidence as of now."""
        arms, joint = self.arms.copy(), self.joint
        if isinstance(joint, DirectedJoint):
            joint = joint._replace(
                leads=Leads(joint.leads.logs.copy(), arms, joint.leads.keep_best)
            )
        bind(_renew_all, joint, arms)(self.control, self.margin)
        return arms

    def differences(self) -> Floats:
        """For Python: each arm's estimate less the control's, or NaN if either has no result."""
        means = np.where(self.arms["pulls"] > 0, self.scale * self.own["location"], np.nan)
        return means - means[self.control]

    def settle(self) -> int:
        tally, status, control = self.tally[0], self.status[0], self.own[self.control]
        is_batch, status.settled = tally.pulls > status.settled + 1, tally.pulls
        for arm in self.changed[: status.n_changed]:
            self.own[arm].changed = False
            if is_batch:
                self.renew(arm)
        status.n_changed = 0
        if self.arms[self.control].pulls > control.counted + control.counted // _CONTROL_SHARE:
            control.counted = self.arms[self.control].pulls
            self.catch_up()
        if tally.unsettled:
            for arm in range(self.arms.size):
                if self.arms[arm].log_e >= self.inner.log_entry:
                    self.renew(arm)
        return self.inner.settle()


def _renew_all(joint: JointTest, arms: Records, control: int, margin: float) -> None:
    for arm, entry in enumerate(arms):
        if not entry.rejected:
            entry.log_e = joint.log_e(arm, control, margin, -math.inf, math.inf)
