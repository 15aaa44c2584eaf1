"""What a network reads. Environments and policies both run this code, on nothing but the view.

Every input is bounded or grows like a logarithm, and none grows with K. Rename an input when its
meaning changes, so that weights trained on the old one are refused. New ones go last.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..jit import Callback, Records, kernel, records, struct
from ..jit.intrinsics import clamp
from .covariates import Covariates
from .features import Priors
from .histograms import TAILS, Histograms
from .ledger import Ledger
from .policy import View

ARM_INPUTS = (
    "log_pulls",
    "novelty",
    "estimate",
    "t_statistic",
    "wild_estimate",
    "log_evidence",
    "progress",
    "evidence_per_pull",
    "shortfall",
    "likelihood",
    "share",
    "prior",
    "doubt",
)
CONTEXT_INPUTS = (
    "epsilon",
    "bar",
    "scarcity",
    "spent",
    "depth",
    "found",
    "spread",
    "centre",
    "promising",
    "effect",
    "runway",
    "batch",
    "coverage",
    "finality",
    "last_round",
    "guidance",
)
# With histograms.
ALL_ARM_INPUTS = (*ARM_INPUTS, "log_cost", "log_pending", *TAILS)
ALL_CONTEXT_INPUTS = (*CONTEXT_INPUTS, "log_mean_cost", *TAILS)
LIMIT = 12.0  # no input is further from 0

_OUTLIER = 6.0  # in assumed sigmas; an estimate further out is probably an outlier
_NORMAL_ROOT = 0.822  # E √|Z|
_PRIOR_ARMS = 2.0
_PENDING_SHARE = 0.5  # an outstanding pull counts as a sample at this share of the estimate
_PENDING_LOSS = 0.05  # and as this much lost log evidence
_PROMISING = 2.0  # a t statistic
_LOWEST_T, _MARKS_A_UNIT, _MARKS = -4.0, 6, 84  # the grid on which arms are ranked

_STATE = records(
    next_pull=np.int64,
    next_rejection=np.int64,
    fitted_at=np.int64,
    is_fitted=np.bool_,
    batch=np.int64,
    is_last=np.bool_,  # whether the pulls that are chosen blind use up the budget
    left=np.float64,  # the pulls that it still buys
    critical=np.float64,
    noise=np.float64,
    effect=np.float64,
)


class Inputs(NamedTuple):
    """The parts of an observation of slots, each of which holds a candidate or a bin of arms.

    Attributes:
        arms: By slot and `ARM_INPUTS` or, with histograms, `ALL_ARM_INPUTS`.
        filled: Whether each slot holds anything.
        context: By `CONTEXT_INPUTS`, or `ALL_CONTEXT_INPUTS`.
    """

    arms: Any
    filled: Any
    context: Any


def split_inputs(observation: Any) -> Inputs:
    """One such observation or a batch of them, as an array or a tensor."""
    per_slot, per_context = widths(has_histograms(observation.shape[-1]))
    slots, extra = divmod(observation.shape[-1] - per_context, per_slot)
    if slots < 1 or extra:
        raise ValueError(f"shape {observation.shape} is not that of a shortlist or of bins")
    table = observation[..., :-per_context].reshape(*observation.shape[:-1], slots, per_slot)
    return Inputs(table[..., :-1], table[..., -1] > 0, observation[..., -per_context:])


def has_histograms(size: int) -> bool:
    """Of an observation of slots, which has an odd size if so, and otherwise an even one."""
    return size % 2 == 1


def is_rescaled(observations: Any) -> bool:
    """Whether a wrapper has changed a batch of them, in which a slot ends with 0 or 1."""
    return bool((observations[:, widths(has_histograms(observations.shape[1]))[0] - 1] % 1).any())


def widths(histograms: bool) -> tuple[int, int]:
    """Of a slot and of the context. A slot ends with 1 if it is filled, and else is all zeros."""
    if histograms:
        return len(ALL_ARM_INPUTS) + 1, len(ALL_CONTEXT_INPUTS)
    return len(ARM_INPUTS) + 1, len(CONTEXT_INPUTS)


@struct
class GlobalInputs(NamedTuple):
    """The context that all arms share, held still so that a pull changes only one arm's inputs.

    It is retaken after about K/4 and K/2 pulls, to learn the noise early, and then every K pulls,
    or 16 times in a scarce budget; and before each batch of K/8 or more. It is also retaken when
    the rejections have grown by an eighth, which means at each of the first 16; at every one, it
    would cost O(K²) a trial. With side information, it is retaken as the pulls grow by an eighth.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    context: Any
    shares: Any  # the input of that name, on a grid of t statistics
    state: Records
    priors: Any  # the table of `Priors`
    refit: Callback
    histograms: Histograms
    per_slot: int
    trial: int
    epsilon: float
    budget: float

    @classmethod
    def allocate(
        cls,
        ledgers: Ledger,
        sides: Covariates,
        epsilon: float,
        budget: float | None,
        histograms: bool,
    ) -> "GlobalInputs":
        rows, (per_slot, per_context) = ledgers.tally.size, widths(histograms)
        context, shares = (np.zeros((rows, size), np.float32) for size in (per_context, _MARKS))
        state, priors = np.zeros((rows, 1), _STATE), Priors(ledgers, sides, _OUTLIER)
        kept = Histograms.allocate(rows, ledgers.arms.shape[-1], bool(histograms))
        terms = kept, per_slot, 0, epsilon, float(budget or math.inf)
        return cls(context, shares, state, priors.table, Callback.to(priors), *terms)

    @classmethod
    def of(cls, view: View, histograms: bool) -> "GlobalInputs":
        epsilon = view.assumptions.epsilon
        return cls.allocate(view.ledger, view._side, epsilon, view.budget, histograms)

    def row(self, row: int) -> "GlobalInputs":
        own = self.context[row], self.shares[row], self.state[row], self.priors[row], self.refit
        terms = self.per_slot, row, self.epsilon, self.budget
        return GlobalInputs(*own, self.histograms.row(row), *terms)

    def size(self, slots: int) -> int:
        """Of an observation."""
        return self.per_slot * slots + self.context.shape[-1]

    def write_context(self, flat: Any) -> None:
        for place in range(self.context.size):
            flat[place - self.context.size] = self.context[place]

    def restart(self) -> None:
        self.state[0].next_pull, self.state[0].is_fitted = 0, False
        self.histograms.clear()

    def learn(self, ledger: Ledger, arm: int, value: float) -> None:
        if self.histograms.counts.size:
            self.histograms.add(arm, ledger.standardise(value), ledger.arms[arm].below)

    def expire(self) -> None:
        self.state[0].next_pull = 0

    def is_stale(self, ledger: Ledger) -> bool:
        tally, state = ledger.tally[0], self.state[0]
        return tally.pulls >= state.next_pull or tally.n_rejected >= state.next_rejection

    def take(self, ledger: Ledger, batch: int) -> None:
        """`batch` is the number of pulls that will be chosen before any result is seen."""
        tally, state, n_arms = ledger.tally[0], self.state[0], ledger.arms.size
        budget = ledger.affordable(self.budget)
        budget = budget if tally.pulls < budget else math.inf  # a user may carry on
        wait = min(max(tally.pulls, n_arms / 4), n_arms, max(budget / 16, n_arms / 8))
        if self.priors.size:
            wait = min(wait, max(tally.pulls / 8, n_arms / 16, 16.0))
        state.next_pull = tally.pulls + (1 if 8 * batch >= n_arms else max(int(wait), 1))
        state.next_rejection = tally.n_rejected + max(tally.n_rejected // 8, 1)
        spread, centre = _pool(ledger)
        state.batch, state.critical = batch, max(ledger.next_critical(), 1.0)
        state.noise = clamp(spread, 0.05, 1.0)
        promising, state.effect = _leaders(ledger, state.noise)
        if self.priors.size:
            self.consult(tally.pulls, wait / 2 if batch == 1 else 1.0)
        for entry in ledger.arms:
            batch += entry.pending  # all that are chosen blind
        left, n_open = budget - tally.pulls, max(n_arms - tally.n_rejected, 1)
        context, state.left, state.is_last = self.context, left, batch > 1 and batch >= left
        context[0] = 3 * math.sqrt(self.epsilon) - 0.5
        context[1] = min(state.critical, 11.0) / 3 - 2
        context[2] = 3 / (1 + budget / (20 * n_arms))
        context[3] = 2 * tally.pulls / budget
        context[4] = min(math.log1p(tally.pulls / n_arms), 5.0) / 2 - 1
        context[5] = 2 * math.sqrt(tally.n_rejected / n_arms)
        context[6] = math.log(max(spread, 0.05))
        context[7] = clamp(2 * centre, -2.0, 2.0)
        context[8] = clamp(math.log(promising / 0.05) / 1.5, -2.0, 2.0)
        context[9] = math.log(state.effect)
        context[10] = clamp(math.log(left / n_open), -2.0, 6.0) / 2 - 1.5
        context[11] = min(math.log(batch), 5.0) / 3
        context[12] = min(math.log1p((batch - 1) / n_open), 6.0) / 1.5
        context[13] = 2 * math.sqrt(min((batch - 1) / left, 1.0))
        context[14] = state.is_last
        if self.histograms.counts.size:
            costs = 0.0
            for arm in range(len(ledger.costs) if ledger.costs.size else 0):
                costs += ledger.cost(arm) / n_arms
            context[16] = clamp(math.log(costs or 1.0), -LIMIT, LIMIT)
            self.histograms.describe(-1, False, context[17:])
        if state.batch > 1:
            self.rank(ledger, batch)

    def consult(self, pulls: int, least: float) -> None:
        """Refit the priors, if at `least` so many pulls are new."""
        state, squares = self.state[0], 0.0
        if not state.is_fitted or pulls - state.fitted_at >= least:
            self.refit.call(
                (self.trial, state.noise, pulls - state.fitted_at if state.is_fitted else -1)
            )
            state.is_fitted, state.fitted_at = True, pulls
        for arm in range(len(self.priors)):
            squares += self.priors[arm, 0] ** 2
        self.context[15] = min(math.sqrt(squares / len(self.priors)), 3.0)

    def prior(self, arm: int) -> float:
        return self.priors[arm, 0] if self.priors.size else 0.0

    def rank(self, ledger: Ledger, batch: int) -> None:
        """What each arm would get, if the batch went evenly to it and those that rank higher."""
        shares, higher = self.shares, 0.0
        for mark in range(_MARKS):
            shares[mark] = 0.0
        for arm in range(ledger.arms.size):
            if not ledger.arms[arm].rejected:
                shares[int(_place(self.standing(ledger, arm)) + 0.5)] += 1
        for mark in range(_MARKS - 1, -1, -1):
            rank, higher = higher + (shares[mark] + 1) / 2, higher + shares[mark]
            shares[mark] = clamp(math.log(batch / rank), -3.0, 8.0) / 1.5 - 2

    def standing(self, ledger: Ledger, arm: int) -> float:
        """What arms are ranked by: the t statistic, and what the prior is worth in its units."""
        entry, state = ledger.arms[arm], self.state[0]
        precision = math.sqrt(entry.pulls) / state.noise
        return _unless_outlier(entry) * precision + self.prior(arm) / max(
            state.effect * precision, 1.0
        )

    def describe(self, ledger: Ledger, arm: int, inputs: Any) -> None:
        """Write one arm's inputs. Outstanding pulls count, unless a batch is being shared."""
        entry, state = ledger.arms[arm], self.state[0]
        pending = entry.pending if state.batch == 1 else 0
        pulls, estimate = float(entry.pulls + pending), _unless_outlier(entry)
        if pending:
            estimate *= (entry.pulls + _PENDING_SHARE * pending) / pulls
        log_e = clamp(entry.log_e - _PENDING_LOSS * pending, -30.0, 30.0)
        novelty, sharpness = 1 / (1 + pulls), 1 / state.noise
        likelihood = pulls * state.effect * (estimate - state.effect / 2) * sharpness**2
        inputs[0] = min(math.log(1 + pulls) - 1.5, LIMIT)
        inputs[1] = 3 * novelty - 1
        inputs[2] = clamp(estimate, -3.0, 3.0)
        inputs[3] = soften(clamp(estimate * math.sqrt(pulls) * sharpness, -30.0, 30.0))
        inputs[4] = math.copysign(1.0, _facing(entry)) if abs(entry.location) > _OUTLIER else 0.0
        inputs[5] = soften(log_e)
        inputs[6] = 2 * clamp(log_e / state.critical, -2.0, 1.0)
        inputs[7] = 4 * clamp(log_e * novelty, -0.75, 0.75)
        inputs[8] = math.sqrt(clamp(state.critical - log_e, 0.0, 25.0)) - 2.5
        inputs[9] = soften(clamp(likelihood, -16.0, 16.0)) / 2
        inputs[10] = inputs[11] = inputs[12] = 0.0
        if self.priors.size:
            inputs[11] = soften(clamp(self.prior(arm), -16.0, 16.0)) / 2
            inputs[12] = min(self.priors[arm, 1], 4.0) / 2
        if state.batch > 1:
            place = _place(self.standing(ledger, arm))
            below, above = self.shares[int(place)], self.shares[int(place) + 1]
            inputs[10] = below + (above - below) * (place - int(place))
        if self.histograms.counts.size:
            inputs[13] = log_cost(ledger, arm)
            inputs[14] = min(math.log(1 + entry.pending), LIMIT) if entry.pending else 0.0
            self.histograms.describe(arm, entry.below, inputs[15:])


@kernel
def log_cost(ledger: Ledger, arm: int) -> float:
    return clamp(math.log(ledger.cost(arm)), -LIMIT, LIMIT) if ledger.costs.size else 0.0


@kernel
def _facing(entry: Any) -> float:
    """An arm's estimate, counted towards the side that its evidence is for."""
    return -entry.location if entry.below else entry.location


@kernel
def _unless_outlier(entry: Any) -> float:
    return _facing(entry) if abs(entry.location) <= _OUTLIER else 0.0


@kernel
def _place(t: float) -> float:
    return clamp((t - _LOWEST_T) * _MARKS_A_UNIT, 0.0, _MARKS - 2.0)


@kernel
def soften(x: float) -> float:
    """About x near 0, and a square root far from it."""
    return x / math.sqrt(1 + abs(x) / 4)


@kernel
def _pool(ledger: Ledger) -> tuple[float, float]:
    """How widely the open arms' estimates scatter, and where they centre, in assumed sigmas."""
    roots, arms, total, pulls = _PRIOR_ARMS * _NORMAL_ROOT, _PRIOR_ARMS, 0.0, _PRIOR_ARMS
    for entry in ledger.arms:
        if entry.pulls and not entry.rejected and abs(entry.location) <= _OUTLIER:
            roots += math.sqrt(min(abs(entry.location) * math.sqrt(entry.pulls), 4.0))
            arms += 1
            total += _facing(entry) * entry.pulls
            pulls += entry.pulls
    return (roots / (arms * _NORMAL_ROOT)) ** 2, total / pulls


@kernel
def _leaders(ledger: Ledger, noise: float) -> tuple[float, float]:
    """The share of the open arms that look promising, and the effect that such arms show."""
    promising, measured, total, pulls = 0.5, 10.0, _PRIOR_ARMS * noise, _PRIOR_ARMS
    for entry in ledger.arms:
        estimate, is_open = _unless_outlier(entry), entry.pulls > 0 and not entry.rejected
        measured += is_open
        if estimate > 0 and estimate**2 * entry.pulls > (_PROMISING * noise) ** 2:
            promising += is_open
            total += estimate * entry.pulls - noise * math.sqrt(entry.pulls) * is_open  # less luck
            pulls += entry.pulls
    return promising / measured, clamp(total / pulls, 0.02, 3.0)
