"""What the network reads. Training and use both run this code, on nothing but the view.

Every feature is bounded or grows like a logarithm, and none grows with K. Rename a feature when
its meaning changes, so that weights trained on the old one are refused.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Records, kernel, records, struct
from bmt_gym.jit.intrinsics import clamp

ARM_FEATURES = (
    "log_pulls",
    "novelty",
    "estimate",
    "t_statistic",
    "wild_estimate",
    "log_evidence",
    "progress",
    "evidence_per_pull",
)
CONTEXT_FEATURES = (
    "epsilon",
    "bar",
    "scarcity",
    "spent",
    "depth",
    "found",
    "spread",
    "centre",
)

_WILD = 6.0  # in promised sigmas; an estimate further out is probably an outlier
_NORMAL_ROOT = 0.822  # E √|Z|
_PRIOR_ARMS = 2.0
_PENDING_HOPE = 0.5  # an outstanding pull counts as a sample at this share of the estimate
_PENDING_LOSS = 0.05  # and as this much lost log evidence

_STATE = records(next_pull=np.int64, next_rejection=np.int64, bar=np.float64, noise=np.float64)


@struct
class Snapshot(NamedTuple):
    """The context that all arms share, held still so that a pull changes only one arm's score.

    It is retaken after about K/4 and K/2 pulls, to learn the noise early, and then every K pulls.
    It is also retaken when the rejections have grown by an eighth, which means at each of the
    first 16; at every one, it would cost O(K²) a trial.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    context: Any
    state: Records
    epsilon: float
    budget: float

    @classmethod
    def allocate(cls, rows: int, epsilon: float, budget: int | None) -> "Snapshot":
        context = np.zeros((rows, len(CONTEXT_FEATURES)), np.float32)
        return cls(context, np.zeros((rows, 1), _STATE), epsilon, float(budget or math.inf))

    def row(self, row: int) -> "Snapshot":
        return Snapshot(self.context[row], self.state[row], self.epsilon, self.budget)

    def expire(self) -> None:
        self.state[0].next_pull = 0

    def is_stale(self, ledger: Ledger) -> bool:
        tally, state = ledger.tally[0], self.state[0]
        return tally.pulls >= state.next_pull or tally.n_rejected >= state.next_rejection

    def take(self, ledger: Ledger) -> None:
        tally, state, n_arms = ledger.tally[0], self.state[0], ledger.arms.size
        spread, centre = _pool(ledger)
        state.next_pull = tally.pulls + min(max(tally.pulls, n_arms // 4, 1), n_arms)
        state.next_rejection = tally.n_rejected + max(tally.n_rejected // 8, 1)
        state.bar, state.noise = max(ledger.next_bar(), 1.0), clamp(spread, 0.05, 1.0)
        budget = self.budget if tally.pulls < self.budget else math.inf  # a user may carry on
        context = self.context
        context[0] = 3 * math.sqrt(self.epsilon) - 0.5
        context[1] = min(state.bar, 11.0) / 3 - 2
        context[2] = 3 / (1 + budget / (20 * n_arms))
        context[3] = 2 * tally.pulls / budget
        context[4] = min(math.log1p(tally.pulls / n_arms), 5.0) / 2 - 1
        context[5] = 2 * math.sqrt(tally.n_rejected / n_arms)
        context[6] = math.log(max(spread, 0.05))
        context[7] = clamp(2 * centre, -2.0, 2.0)

    def describe(self, ledger: Ledger, arm: int, features: Any) -> None:
        """Write one arm's `ARM_FEATURES`."""
        entry, state = ledger.arms[arm], self.state[0]
        pulls = float(entry.pulls + entry.pending)
        wild = abs(entry.location) > _WILD
        estimate = 0.0 if wild else entry.location
        if entry.pending:
            estimate *= (entry.pulls + _PENDING_HOPE * entry.pending) / pulls
        log_e = clamp(entry.log_e - _PENDING_LOSS * entry.pending, -30.0, 30.0)
        novelty = 1 / (1 + pulls)
        features[0] = math.log(1 + pulls) - 1.5
        features[1] = 3 * novelty - 1
        features[2] = clamp(estimate, -3.0, 3.0)
        features[3] = _soften(estimate * math.sqrt(pulls) / state.noise)
        features[4] = math.copysign(1.0, entry.location) if wild else 0.0
        features[5] = _soften(log_e)
        features[6] = 2 * clamp(log_e / state.bar, -2.0, 1.0)
        features[7] = 4 * clamp(log_e * novelty, -0.75, 0.75)


@kernel
def _soften(x: float) -> float:
    """About x near 0, and a square root far out."""
    return x / math.sqrt(1 + abs(x) / 4)


@kernel
def _pool(ledger: Ledger) -> tuple[float, float]:
    """How widely the open arms' estimates scatter, and where they centre, in promised sigmas."""
    roots, arms, total, pulls = _PRIOR_ARMS * _NORMAL_ROOT, _PRIOR_ARMS, 0.0, _PRIOR_ARMS
    for entry in ledger.arms:
        if entry.pulls and not entry.rejected and abs(entry.location) <= _WILD:
            roots += math.sqrt(min(abs(entry.location) * math.sqrt(entry.pulls), 4.0))
            arms += 1
            total += entry.location * entry.pulls
            pulls += entry.pulls
    return (roots / (arms * _NORMAL_ROOT)) ** 2, total / pulls
