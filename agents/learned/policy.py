"""A trained network as a compiled policy. It needs no torch."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy, PolicyKernel
from bmt_gym.jit import Floats, Ints, Records, bind, records, struct
from bmt_gym.jit.supply import Supply

from ..index import Ranking
from .compiled import CompiledScorer, NetworkInputs
from .models import Exported
from .weights import SHIPPED, Weights

_LARGEST_LOGIT = 600.0  # its exponential is finite
_BATCH = records(size=np.int64, left=np.int64)


class Learned(CompiledPolicy):
    """A small trained network, shared by all the arms, that scores each one.

    Each pull goes to the best arm. The same weights serve any number of arms. Like every policy, it
    cannot harm the FDR. The shipped weights also read `Advice`: inputs from the hand-written models
    that `adaptive` follows. A `ScorerPolicy`'s export plays just as its model did.

    Args:
        weights: An `.npz` file from `bmt-train` or `export`. By default, those that ship.
    """

    def __init__(self, weights: str | Path | Weights = SHIPPED) -> None:
        if not isinstance(weights, str | Path | Weights):
            raise ValueError(f"weights must be the path of an .npz file, not {weights!r}")
        self.weights = weights.checked() if isinstance(weights, Weights) else Weights.load(weights)

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        if self.weights.slots:
            return Exported(self.weights).build(view, rng)
        waits = Supply.of([np.random.Generator.standard_exponential], rng)
        samples, batch = self.weights.choice == "sample", np.zeros(1, _BATCH)
        memory = np.zeros(view.n_arms), np.zeros(view.n_arms, np.int64)
        index = _Index(
            CompiledScorer.of(view, self.weights), samples, waits, np.zeros(1), batch, *memory
        )
        return _Allocator(Ranking.of(index, view.n_arms))

    def scores(self, view: View) -> Floats:
        """The network's score for each arm's next pull, with the context as it is now.

        Only weights that read neither advice nor histograms can do without the samples themselves.
        """
        if self.weights.takes_advice or self.weights.version > 3:
            raise ValueError("these weights take advice or histograms, which a view cannot give")
        scores = np.empty(view.n_arms)
        bind(CompiledScorer.score_all, CompiledScorer.of(view, self.weights), view.ledger)(scores)
        return scores


@struct
class _Index(NamedTuple):
    """The network's score or, when sampling, minus the time at which the arm's alarm rings.

    Each arm waits an exponential time of rate exp(score), so the first to ring is a draw from the
    softmax. Such waits have no memory, so only the arm that rang needs a new one.

    In a round, it is the score less log(1 + 2 × the arm's outstanding pulls): Sainte-Laguë's rule,
    which rounds the softmax's shares to whole numbers. A network that reads a mixture weighs those
    pulls itself.
    """

    network: CompiledScorer
    samples: bool
    waits: Supply
    now: Floats
    batch: Records
    scores: Floats  # remembered within a round
    scored_at: Ints  # the arm's pulls at that time

    def clear(self, ledger: Ledger) -> None:
        self.network.refresh(ledger, self.batch[0].size)
        for arm in range(self.scored_at.size):
            self.scored_at[arm] = -1
        self.now[0] = 0.0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        first = self.network.inputs.urgency(ledger, arm)
        if first > 0:
            return first
        entry, advice = ledger.arms[arm], self.network.inputs.advice
        in_round = self.batch[0].size > 1 and not advice.counts_pending()
        if not in_round or self.scored_at[arm] != entry.pulls:
            self.scores[arm], self.scored_at[arm] = self.network.score(ledger, arm), entry.pulls
        score = self.scores[arm]
        if in_round:
            return score - math.log(1 + 2 * entry.pending)
        if not self.samples:
            return score
        mean_wait = math.exp(-min(max(score, -_LARGEST_LOGIT), _LARGEST_LOGIT))
        return -(self.now[0] + self.waits.take(0) * mean_wait)


@struct
class _Allocator(NamedTuple):
    """Updates the global inputs before a choice, since rejections come after `observe`."""

    ranking: Ranking

    def inputs(self) -> NetworkInputs:
        return self.ranking.scorer.network.inputs

    def is_stale(self, ledger: Ledger) -> bool:
        return self.inputs().global_inputs().is_stale(ledger)

    def start(self, ledger: Ledger) -> None:
        self.inputs().restart(ledger)
        self.ranking.scorer.batch[0].left = 0

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        self.begin(ledger, self.inputs().expect(ledger, size, cap))

    def begin(self, ledger: Ledger, size: int) -> None:
        """Scoring every arm again is worth it for the last batch, or one of quite another size."""
        global_inputs, batch = self.inputs().global_inputs(), self.ranking.scorer.batch[0]
        is_last = size > 1 and 0 < global_inputs.budget - ledger.tally[0].pulls <= size
        if is_last or 4 * abs(size - global_inputs.state[0].batch) > size:
            global_inputs.expire()
        batch.size = batch.left = size

    def get_ready(self, ledger: Ledger) -> None:
        if self.ranking.scorer.batch[0].left == 0:
            self.begin(ledger, 1)
        if self.is_stale(ledger):
            self.ranking.start(ledger)

    def choose(self, ledger: Ledger) -> int:
        ranking = self.ranking
        self.get_ready(ledger)
        ranking.scorer.batch[0].left -= 1
        arm = ranking.choose(ledger)
        now = ranking.scorer.now
        now[0] = max(now[0], -ranking.tournament.scores[1])  # a leader's turn takes no time
        return arm

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        self.inputs().learn(ledger, arm, value)
        if not self.is_stale(ledger):
            self.ranking.observe(ledger, arm, value)

    def rescore(self, ledger: Ledger, arm: int) -> None:
        if not self.is_stale(ledger):
            self.ranking.rescore(ledger, arm)

    def join(self, other: "_Allocator") -> None:
        self.inputs().advice.join(other.inputs().advice)

    def bid(self, ledger: Ledger) -> float:
        """Advice or a mixture gives two directions' scores one scale. Otherwise they take turns."""
        self.get_ready(ledger)
        advice, samples = self.inputs().advice, self.ranking.scorer.samples
        is_comparable = (advice.plans() or advice.counts_pending()) and not samples
        return self.ranking.bid(ledger) if is_comparable else 0.0

    def concede(self, ledger: Ledger, arm: int) -> None:
        self.ranking.scorer.batch[0].left -= 1
        if not self.is_stale(ledger):
            self.ranking.concede(ledger, arm)
