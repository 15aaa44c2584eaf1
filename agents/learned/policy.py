"""A trained network as a compiled policy. It needs no torch."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.inputs import ARM_INPUTS, Snapshot
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy, PolicyKernel
from bmt_gym.jit import Floats, Ints, Records, bind, kernel, records, struct
from bmt_gym.jit.supply import Supply

from ..index import Ranking
from ..policies.leaders import lead
from .weights import SHIPPED, Layers, Matrix, Weights

_LARGEST_LOGIT = 600.0  # its exponential is finite
_BATCH = records(size=np.int64, left=np.int64)


class Learned(CompiledPolicy):
    """A small trained network, shared by all the arms, that scores each one.

    A single pull goes to the best arm, and a batch is shared in proportion to exp(score). The same
    weights serve any number of arms. Like every policy, it cannot harm the FDR. Arms that read far
    out come first, whatever the weights (`lead`).

    Args:
        weights: An `.npz` file from `bmt-train`. By default, the weights that ship with bmt-gym.
    """

    def __init__(self, weights: str | Path | Weights = SHIPPED) -> None:
        if not isinstance(weights, str | Path | Weights):
            raise ValueError(f"weights must be the path of an .npz file, not {weights!r}")
        self.weights = weights.checked() if isinstance(weights, Weights) else Weights.load(weights)

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        waits = Supply.of([np.random.Generator.standard_exponential], rng)
        samples, batch = self.weights.choice == "sample", np.zeros(1, _BATCH)
        memory = np.zeros(view.n_arms), np.zeros(view.n_arms, np.int64)
        index = _Index(self._scorer(view), samples, waits, np.zeros(1), batch, *memory)
        return _Allocator(Ranking.of(index, view.n_arms), self.weights.version > 1)

    def scores(self, view: View) -> Floats:
        """The network's score for each arm, with the context as it is now."""
        scores = np.empty(view.n_arms)
        bind(_Scorer.score_all, self._scorer(view), view.ledger)(scores)
        return scores

    def _scorer(self, view: View) -> "_Scorer":
        layers = self.weights.layers
        return _Scorer(
            layers,
            Snapshot.of(view),
            np.zeros(len(ARM_INPUTS), np.float32),
            *np.zeros((3, layers.output.size), np.float32),
        )


@struct
class _Scorer(NamedTuple):
    layers: Layers
    snapshots: Snapshot  # of one trial; its `row` would come apart from the priors in a pickle
    inputs: Matrix
    shared: Matrix  # the context's part of the first layer, the same for every arm
    first: Matrix
    second: Matrix

    def snapshot(self) -> Snapshot:
        return self.snapshots.row(0)

    def refresh(self, ledger: Ledger, batch: int) -> None:
        self.snapshot().take(ledger, batch)
        _affine(self.snapshot().context, self.layers.context, self.layers.first_bias, self.shared)

    def score(self, ledger: Ledger, arm: int) -> float:
        layers, inputs, first, second = self.layers, self.inputs, self.first, self.second
        self.snapshot().describe(ledger, arm, inputs)
        _affine(inputs, layers.arm, self.shared, first)
        for unit in range(first.size):
            first[unit] = max(first[unit], np.float32(0))
        _affine(first, layers.hidden, layers.second_bias, second)
        score = np.float32(0)
        for unit in range(second.size):
            score += max(second[unit], np.float32(0)) * layers.output[unit]
        for place in range(layers.direct.size):
            score += inputs[place] * layers.direct[place]
        return float(score)

    def score_all(self, ledger: Ledger, scores: Floats) -> None:
        self.refresh(ledger, 1)
        for arm in range(scores.size):
            scores[arm] = self.score(ledger, arm)


@kernel
def _affine(inputs: Any, matrix: Any, bias: Any, outputs: Any) -> None:
    for unit in range(outputs.size):
        outputs[unit] = bias[unit]
    for row in range(matrix.shape[0]):
        value = inputs[row]
        for unit in range(outputs.size):
            outputs[unit] += value * matrix[row, unit]


@struct
class _Index(NamedTuple):
    """The network's score or, when sampling, minus the time at which the arm's alarm rings.

    Each arm waits an exponential time of rate exp(score), so the first to ring is a draw from the
    softmax. Such waits have no memory, so only the arm that rang needs a new one.

    In a batch, it is the score less log(1 + 2 × the arm's outstanding pulls): Sainte-Laguë's rule,
    which rounds the softmax's shares to whole numbers.
    """

    network: _Scorer
    samples: bool
    waits: Supply
    now: Floats
    batch: Records
    scores: Floats  # remembered within a batch
    scored_at: Ints  # the arm's pulls at that time

    def clear(self, ledger: Ledger) -> None:
        self.network.refresh(ledger, self.batch[0].size)
        for arm in range(self.scored_at.size):
            self.scored_at[arm] = -1
        self.now[0] = 0.0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        first = lead(ledger, arm, self.network.snapshot().state[0].noise)
        if first > 0:
            return first
        if self.batch[0].size > 1:
            entry = ledger.arms[arm]
            if self.scored_at[arm] != entry.pulls:
                self.scores[arm], self.scored_at[arm] = self.network.score(ledger, arm), entry.pulls
            return self.scores[arm] - math.log(1 + 2 * entry.pending)
        score = self.network.score(ledger, arm)
        if not self.samples:
            return score
        mean_wait = math.exp(-min(max(score, -_LARGEST_LOGIT), _LARGEST_LOGIT))
        return -(self.now[0] + self.waits.take(0) * mean_wait)


@struct
class _Allocator(NamedTuple):
    """Retakes the snapshot before a choice, since rejections come after `observe`."""

    ranking: Ranking
    shares_batches: bool

    def start(self, ledger: Ledger) -> None:
        self.ranking.scorer.network.snapshot().restart()
        self.ranking.scorer.batch[0].left = 0

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        if self.shares_batches:
            self.begin(ledger, size)

    def begin(self, ledger: Ledger, size: int) -> None:
        """Scoring every arm again is worth it for the last batch, or one of quite another size."""
        snapshot, batch = self.ranking.scorer.network.snapshot(), self.ranking.scorer.batch[0]
        is_last = size > 1 and 0 < snapshot.budget - ledger.tally[0].pulls <= size
        if is_last or 4 * abs(size - snapshot.state[0].batch) > size:
            snapshot.expire()
        batch.size = batch.left = size

    def choose(self, ledger: Ledger) -> int:
        ranking, batch = self.ranking, self.ranking.scorer.batch[0]
        if batch.left == 0:
            self.begin(ledger, 1)
        batch.left -= 1
        if ranking.scorer.network.snapshot().is_stale(ledger):
            ranking.start(ledger)
        arm = ranking.choose(ledger)
        now = ranking.scorer.now
        now[0] = max(now[0], -ranking.tournament.scores[1])  # a leader's turn takes no time
        return arm

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if not self.ranking.scorer.network.snapshot().is_stale(ledger):
            self.ranking.observe(ledger, arm, value)

    def concede(self, ledger: Ledger, arm: int) -> None:
        if not self.ranking.scorer.network.snapshot().is_stale(ledger):
            self.ranking.concede(ledger, arm)
