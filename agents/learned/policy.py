"""A trained network as a compiled policy. It needs no torch."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy, PolicyKernel
from bmt_gym.jit import Floats, bind, kernel, struct
from bmt_gym.jit.supply import Supply

from ..index import Ranking
from ..policies.leaders import lead
from .features import ARM_FEATURES, Snapshot
from .weights import SHIPPED, Layers, Matrix, Weights

_LARGEST_LOGIT = 600.0  # its exponential is finite


class Learned(CompiledPolicy):
    """A small trained network, shared by all the arms, that scores each one.

    The same weights serve any number of arms. Like every policy, it cannot harm the FDR.
    Arms that read far out come first, whatever the weights (`lead`).

    Args:
        weights: An `.npz` file from `bmt-train`. By default, the weights that ship with bmt-gym.
    """

    def __init__(self, weights: str | Path | Weights = SHIPPED) -> None:
        if not isinstance(weights, str | Path | Weights):
            raise ValueError(f"weights must be the path of an .npz file, not {weights!r}")
        self.weights = weights.checked() if isinstance(weights, Weights) else Weights.load(weights)

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        waits = Supply.of([np.random.Generator.standard_exponential], rng)
        index = _Index(self._scorer(view), self.weights.choice == "sample", waits, np.zeros(1))
        return _Allocator(Ranking.of(index, view.n_arms))

    def scores(self, view: View) -> Floats:
        """The network's score for each arm, with the context as it is now."""
        scores = np.empty(view.n_arms)
        bind(_Scorer.score_all, self._scorer(view), view.ledger)(scores)
        return scores

    def _scorer(self, view: View) -> "_Scorer":
        layers = self.weights.layers
        return _Scorer(
            layers,
            Snapshot.allocate(1, view.assumptions.epsilon, view.budget).row(0),
            np.zeros(len(ARM_FEATURES), np.float32),
            *np.zeros((3, layers.output.size), np.float32),
        )


@struct
class _Scorer(NamedTuple):
    layers: Layers
    snapshot: Snapshot
    features: Matrix
    shared: Matrix  # the context's part of the first layer, the same for every arm
    first: Matrix
    second: Matrix

    def refresh(self, ledger: Ledger) -> None:
        self.snapshot.take(ledger)
        _affine(self.snapshot.context, self.layers.context, self.layers.first_bias, self.shared)

    def score(self, ledger: Ledger, arm: int) -> float:
        layers, features, first, second = self.layers, self.features, self.first, self.second
        self.snapshot.describe(ledger, arm, features)
        _affine(features, layers.arm, self.shared, first)
        for unit in range(first.size):
            first[unit] = max(first[unit], np.float32(0))
        _affine(first, layers.hidden, layers.second_bias, second)
        score = np.float32(0)
        for unit in range(second.size):
            score += max(second[unit], np.float32(0)) * layers.output[unit]
        for feature in range(features.size):
            score += features[feature] * layers.direct[feature]
        return float(score)

    def score_all(self, ledger: Ledger, scores: Floats) -> None:
        self.refresh(ledger)
        for arm in range(scores.size):
            scores[arm] = self.score(ledger, arm)


@kernel
def _affine(inputs: Any, matrix: Any, bias: Any, outputs: Any) -> None:
    for unit in range(outputs.size):
        outputs[unit] = bias[unit]
    for row in range(inputs.size):
        value = inputs[row]
        for unit in range(outputs.size):
            outputs[unit] += value * matrix[row, unit]


@struct
class _Index(NamedTuple):
    """The network's score or, when sampling, minus the time at which the arm's alarm rings.

    Each arm waits an exponential time of rate exp(score), so the first to ring is a draw from the
    softmax. Such waits have no memory, so only the arm that rang needs a new one.
    """

    network: _Scorer
    samples: bool
    waits: Supply
    now: Floats

    def clear(self, ledger: Ledger) -> None:
        self.network.refresh(ledger)
        self.now[0] = 0.0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        first = lead(ledger, arm, self.network.snapshot.state[0].noise)
        if first > 0:
            return first
        score = self.network.score(ledger, arm)
        if not self.samples:
            return score
        mean_wait = math.exp(-min(max(score, -_LARGEST_LOGIT), _LARGEST_LOGIT))
        return -(self.now[0] + self.waits.take(0) * mean_wait)


@struct
class _Allocator(NamedTuple):
    """Retakes the snapshot before a choice, since rejections come after `observe`."""

    ranking: Ranking

    def start(self, ledger: Ledger) -> None:
        self.ranking.scorer.network.snapshot.expire()

    def choose(self, ledger: Ledger) -> int:
        ranking = self.ranking
        if ranking.scorer.network.snapshot.is_stale(ledger):
            ranking.start(ledger)
        arm = ranking.choose(ledger)
        now = ranking.scorer.now
        now[0] = max(now[0], -ranking.tournament.scores[1])  # a leader's turn takes no time
        return arm

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if not self.ranking.scorer.network.snapshot.is_stale(ledger):
            self.ranking.observe(ledger, arm, value)
