"""The index by which `adaptive` chooses one pull at a time when its budget is ample."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Records, kernel, records, struct

from .leaders import lead
from .robust_sums import RobustSums
from .tuning import AMPLE, Caution

# Their tuner is scripts/tune_policies.py.
_PATIENCE = 3.1  # nats of bad luck to forgive, which loses about 5% of true effects at each size
_ROBUST_PATIENCE = 2.6  # with corruption, each arm's worst sample is forgiven already
_OVERSHOOT = 0.6  # a random walk crosses a line by about this many sigmas
_PRIOR_PULLS = 0.06
SCARCE_PULLS = 20.0  # an arm; at this budget or less, patience is halved and evidence leads
_LATE_WEIGHT, _SCARCE_LATE_WEIGHT = 0.3, 3.0
_PENDING_HOPE = 0.2
_PENDING_LOSS = 0.15  # nats
_BATCH_REACH = 0.8
_LOSS_TOLERANCE = 3.0

_CLOCK = records(next_refresh=np.int64, patience=np.float64, evidence_weight=np.float64)


@kernel
def largest_effect(total: float, count: float, patience: float) -> float:
    """The largest θ for which θ·total − count·θ²/2 is at least −patience."""
    return (total + math.sqrt(total * total + 2 * patience * count)) / count


@kernel
def overbooking(ledger: Ledger, arm: int, effect: float, reach: float) -> float:
    """By what share an arm's outstanding pulls exceed those that should get it rejected."""
    entry = ledger.arms[arm]
    growth = min(max(effect * effect / 4, entry.log_e / (entry.pulls + 1)), 1.0)
    needed = reach * max(ledger.next_bar() - entry.log_e, 0.5)
    return max(entry.pending * growth / needed - 1, 0.0)


@kernel
def refresh_time(pulls: int, budget: float, n_arms: int) -> int:
    """A refresh scores every arm again, so refreshes are at least K/8 pulls apart."""
    return pulls + int(max(min(pulls / 2, budget / 16), n_arms / 8, 8.0))


@struct
class LargestEffect(NamedTuple):
    """The arm that could still hold the largest effect, judged robustly.

    A search that knew the effect θ would run a sequential likelihood-ratio test on each arm, and
    set the arm aside once θS − nθ²/2, from the sum S of its n samples, fell below −L. The index is
    the largest θ whose test the arm still survives:

        θ* = (S + √(S² + 2Ln)) / n

    Pulling the largest θ* runs all those tests at once, large effects first, so each effect is
    found in about the time that knowing its size would take. S resists outliers (`RobustSums`).

    The score is log θ* and two terms in the log e-value. Lost evidence counts against an arm,
    more so for larger ε, which turns the search away from nulls that corruption makes look good.
    And as the budget gets scarce, L shrinks and evidence counts for more, to finish the leaders.
    Arms that read far out come before all others (`lead`).
    """

    sums: RobustSums
    clock: Records
    budget: float
    loss_weight: float

    @classmethod
    def of(cls, view: View, caution: Caution = AMPLE) -> "LargestEffect":
        sums = RobustSums.of(view, caution)
        loss_weight = view.assumptions.epsilon**0.5 / _LOSS_TOLERANCE
        return cls(sums, np.zeros(1, _CLOCK), float(view.budget or math.inf), loss_weight)

    def clear(self, ledger: Ledger) -> None:
        self.sums.clear()
        self.refresh(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.sums.add(arm, ledger.standardise(value), False)
        if ledger.tally[0].pulls < self.clock[0].next_refresh:
            return False
        self.refresh(ledger)
        return True

    def refresh(self, ledger: Ledger) -> None:
        self.sums.refresh()
        clock, pulls, n_arms = self.clock[0], ledger.tally[0].pulls, ledger.arms.size
        budget = self.budget if pulls < self.budget else math.inf  # a user may carry on past it
        spent, scarcity = pulls / budget, min(SCARCE_PULLS * n_arms / budget, 1.0)
        # The fewer discoveries the rest of the budget promises, the sooner to commit to a leader.
        promised = (1 - spent) * (ledger.tally[0].n_rejected + 1)
        haste = math.sqrt(1 - spent) * promised / (promised + spent) / max(2 * scarcity, 1.0)
        clock.patience = haste * (_ROBUST_PATIENCE if self.sums.epsilon > 0 else _PATIENCE)
        lateness = spent * (_LATE_WEIGHT + _SCARCE_LATE_WEIGHT * scarcity**2)
        clock.evidence_weight = scarcity**2 + lateness
        clock.next_refresh = refresh_time(pulls, budget, n_arms)

    def lead(self, ledger: Ledger, arm: int) -> float:
        return lead(ledger, arm, self.sums.spread())

    def score(self, ledger: Ledger, arm: int) -> float:
        first = self.lead(ledger, arm)
        if first > 0:
            return first
        entry, clock = ledger.arms[arm], self.clock[0]
        total, count = self.sums.standardised(arm)
        total += self.sums.forgiven(arm)
        bonus = clock.evidence_weight * entry.log_e + self.loss_weight * min(entry.log_e, 0.0)
        overshoot = _OVERSHOOT * min(count, 1.0)
        if entry.pending:
            effect = max(total, 0.0) / (count + 1)
            excess = overbooking(ledger, arm, effect * self.sums.terms[0].width, _BATCH_REACH)
            bonus -= excess + clock.evidence_weight * (excess + _PENDING_LOSS * entry.pending)
            total += _PENDING_HOPE * effect * entry.pending
            count += entry.pending
        largest = largest_effect(total - overshoot, count + _PRIOR_PULLS, clock.patience)
        return math.log(largest + 1e-300) + bonus
