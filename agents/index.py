"""Index policies: pull the unrejected arm with the highest score, in O(log K) a pull."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmt_gym.jit import Floats, Ints, struct
from bmt_gym.ledger import Ledger
from bmt_gym.policy import CompiledPolicy, PolicyKernel, View

URGENT = 1e15  # above any ordinary score; whole numbers near it are still exact
_LOWEST = -1e300  # only rejected arms go below it


class IndexPolicy(CompiledPolicy):
    """A policy that gives only `index`: a `struct` with a `score(ledger, arm)` method.

    An arm's score may change only when that arm is asked for or told. An index with state of its
    own also has `clear(ledger)` and `learn(ledger, arm, value)`; `learn` returns True to have every
    arm scored again. Ties go to the first arm.
    """

    def index(self, view: View) -> Any:
        raise NotImplementedError

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        index = self.index(view)
        index = index if hasattr(index, "learn") else _Stateless(index)
        return Ranking(index, Tournament.of(view.n_arms), np.full(1, -1))


@struct
class _Stateless(NamedTuple):
    scorer: Any

    def clear(self, ledger: Ledger) -> None:
        pass

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return False

    def score(self, ledger: Ledger, arm: int) -> float:
        return self.scorer.score(ledger, arm)


@struct
class Tournament(NamedTuple):
    """A binary tree whose nodes hold the best score beneath them. Arm i is leaf K + i."""

    scores: Floats
    winners: NDArray[np.int32]

    @classmethod
    def of(cls, n_arms: int) -> "Tournament":
        return cls(np.zeros(2 * n_arms), np.zeros(2 * n_arms, np.int32))

    def enter(self, arm: int, score: float) -> int:
        """Set a leaf alone, and return its node."""
        node = self.scores.size // 2 + arm
        self.scores[node], self.winners[node] = score, arm
        return node

    def play_all(self) -> None:
        for node in range(self.scores.size // 2 - 1, 0, -1):
            self.contest(2 * node, self.scores[2 * node], self.winners[2 * node])

    def rescore(self, arm: int, score: float) -> None:
        node = self.enter(arm, score)
        while node > 1:
            score, arm = self.contest(node, score, arm)
            node >>= 1

    def contest(self, node: int, score: float, arm: int) -> tuple[float, int]:
        """Promote the better of a node's winner, given here, and its sibling's."""
        sibling, parent = np.uint64(node ^ 1), np.uint64(node >> 1)  # unsigned indexing is faster
        rival_score, rival = self.scores[sibling], self.winners[sibling]
        beaten = (rival_score > score) | ((rival_score == score) & (rival < arm))
        arm += (rival - arm) * beaten  # a branch here would be mispredicted half the time
        score = max(score, rival_score)
        self.scores[parent], self.winners[parent] = score, arm
        return score, arm


@struct
class Ranking(NamedTuple):
    scorer: Any
    tournament: Tournament
    asked: Ints  # the last arm chosen, until its result comes; then -1

    def start(self, ledger: Ledger) -> None:
        self.scorer.clear(ledger)
        self.asked[0] = -1
        self.score_all(ledger)

    def choose(self, ledger: Ledger) -> int:
        tournament, stale = self.tournament, self.asked[0]
        while True:
            if stale >= 0:
                tournament.rescore(stale, self.score(ledger, stale))
            stale = tournament.winners[1]
            if not ledger.arms[stale].rejected or tournament.scores[1] == -math.inf:
                self.asked[0] = stale
                return stale

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if self.scorer.learn(ledger, arm, value):
            self.score_all(ledger)
        else:
            self.tournament.rescore(arm, self.score(ledger, arm))
        if arm == self.asked[0]:
            self.asked[0] = -1

    def score(self, ledger: Ledger, arm: int) -> float:
        if ledger.arms[arm].rejected:
            return -math.inf
        score = self.scorer.score(ledger, arm)
        return score if score > _LOWEST else _LOWEST

    def score_all(self, ledger: Ledger) -> None:
        for arm in range(ledger.arms.size):
            self.tournament.enter(arm, self.score(ledger, arm))
        self.tournament.play_all()
