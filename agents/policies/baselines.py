"""Simple baselines: uniform sampling, the largest e-value, aLTT, UCB and Thompson sampling."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.checks import check_whole
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy
from bmt_gym.evidence.baselines import radius
from bmt_gym.jit import Floats, Records, records, struct
from bmt_gym.jit.supply import Supply

from ..index import URGENT, IndexPolicy

_PENDING_LOSS = 0.1  # in a batch, an outstanding pull counts as this much lost log evidence
_INCREMENTS = records(log_e=np.float64, squares=np.float64, mean=np.float64, spread=np.float64)
_INFLATION = 1.1
_FIRST_PULLS = 2  # the fewest that give a variance


class Uniform(IndexPolicy):
    """Round-robin over the arms not yet rejected."""

    def index(self, view: View) -> "_FewestPulls":
        return _FewestPulls()


@struct
class _FewestPulls(NamedTuple):
    def score(self, ledger: Ledger, arm: int) -> float:
        return -float(ledger.arms[arm].pulls + ledger.arms[arm].pending)


class EProcess(IndexPolicy):
    """The unrejected arm with the largest e-value (Zhou and Liu, Algorithms 2 and 3).

    Args:
        burn_in: Pulls of every arm to make first, or "printed" for the paper's
            ⌈4 log(4K/δ²) / ε⌉. FDR control needs none.
    """

    def __init__(self, burn_in: int | Literal["printed"] = 0) -> None:
        self.burn_in = burn_in if burn_in == "printed" else check_whole("burn_in", burn_in, 0)

    def index(self, view: View) -> "_LargestEValue":
        if self.burn_in != "printed":
            return _LargestEValue(int(self.burn_in))
        if view.assumptions.epsilon == 0:
            raise ValueError("the printed burn-in is infinite when epsilon is 0")
        pulls = 4 * math.log(4 * view.n_arms / view.fdr**2) / view.assumptions.epsilon
        return _LargestEValue(math.ceil(pulls))


@struct
class _LargestEValue(NamedTuple):
    burn_in: int

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        if entry.pulls + entry.pending < self.burn_in:
            return URGENT - (entry.pulls + entry.pending)
        return entry.log_e - _PENDING_LOSS * entry.pending


class ALTT(EProcess):
    """The largest e-value, or at times a random open arm (Zecchin, Park and Simeone 2025).

    With the evidence `ons` it is adaptive Learn-then-Test, which the method `altt` runs.

    Args:
        exploration: The probability of a random arm.
    """

    def __init__(self, exploration: float = 0.25) -> None:
        super().__init__()
        if not 0 <= exploration <= 1:
            raise ValueError(f"exploration must be from 0 to 1, not {exploration}")
        self.exploration = float(exploration)

    def build(self, view: View, rng: np.random.Generator) -> "_Exploring":
        uniforms = Supply.of([np.random.Generator.random], rng)
        return _Exploring(super().build(view, rng), uniforms, self.exploration)


@struct
class _Exploring(NamedTuple):
    greedy: Any
    uniforms: Supply
    exploration: float

    def start(self, ledger: Ledger) -> None:
        self.greedy.start(ledger)

    def choose(self, ledger: Ledger) -> int:
        best = self.greedy.choose(ledger)
        explores = self.uniforms.take(0) < self.exploration and not ledger.arms[best].rejected
        while explores:
            arm = int(self.uniforms.take(0) * ledger.arms.size)
            if not ledger.arms[arm].rejected:
                self.greedy.concede(ledger, arm)
                return arm
        return best

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        self.greedy.observe(ledger, arm, value)

    def rescore(self, ledger: Ledger, arm: int) -> None:
        self.greedy.rescore(ledger, arm)


class UCB(IndexPolicy):
    """Each arm once, then the largest mean plus the radius of Jamieson and Jain (2018)."""

    def index(self, view: View) -> "_UpperBound":
        return _UpperBound(np.zeros(view.n_arms), view.fdr)


@struct
class _UpperBound(NamedTuple):
    sums: Floats
    fdr: float

    def clear(self, ledger: Ledger) -> None:
        for arm in range(self.sums.size):
            self.sums[arm] = 0.0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        self.sums[arm] += ledger.standardise(value)
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        entry = ledger.arms[arm]
        planned = entry.pulls + entry.pending
        if planned == 0:
            return URGENT
        return self.sums[arm] / max(entry.pulls, 1) + radius(planned, self.fdr)


class Thompson(CompiledPolicy):
    """The largest draw from N(log E / n, v / n), after the e-PS rule of Lin et al. (2026).

    v is 1.1 times the variance of the arm's log increments, so each arm is first pulled twice.
    Every choice draws afresh for every arm, and so costs O(K).
    """

    def build(self, view: View, rng: np.random.Generator) -> "_Draws":
        normals = Supply.of([np.random.Generator.standard_normal], rng)
        return _Draws(np.zeros(view.n_arms, _INCREMENTS), normals, np.zeros(1))


@struct
class _Draws(NamedTuple):
    arms: Records
    normals: Supply
    pooled: Records  # the sum of all squared increments

    def start(self, ledger: Ledger) -> None:
        self.pooled[0] = 0.0
        for arm in self.arms:
            arm.log_e = arm.squares = arm.mean = arm.spread = 0.0

    def choose(self, ledger: Ledger) -> int:
        best, choice = -math.inf, 0
        for arm in range(self.arms.size):
            entry, own = ledger.arms[arm], self.arms[arm]
            if entry.rejected:
                continue
            if entry.pulls + entry.pending < _FIRST_PULLS:
                draw = URGENT - (entry.pulls + entry.pending)
            else:
                draw = own.mean + own.spread * self.normals.take(0)
            if draw > best:
                best, choice = draw, arm
        return choice

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        entry, own = ledger.arms[arm], self.arms[arm]
        square = (entry.log_e - own.log_e) ** 2
        own.squares += square
        self.pooled[0] += square
        own.log_e, own.mean = entry.log_e, entry.log_e / entry.pulls
        # One pooled pseudo-sample keeps two equal increments from shutting an arm out for good.
        prior = self.pooled[0] / ledger.tally[0].pulls
        variance = (max(own.squares - own.mean * own.log_e, 0.0) + prior) / entry.pulls
        own.spread = math.sqrt(_INFLATION * variance / entry.pulls)
