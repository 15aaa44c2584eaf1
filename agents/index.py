"""Index policies: pull the unrejected arm with the highest score, in O(log K) a pull."""

import math
from typing import Any, NamedTuple

import numpy as np

from bmt_gym.core.ledger import Ledger
from bmt_gym.core.policy import CompiledPolicy, PolicyKernel, View, announce
from bmt_gym.jit import Ints, struct
from bmt_gym.jit.tournament import Tournament

URGENT = 1e15  # above any ordinary score; whole numbers near it are still exact
_LOWEST = -1e300  # only rejected arms go below it


class IndexPolicy(CompiledPolicy):
    """A policy that gives only `index`: a `struct` with a `score(ledger, arm)` method.

    An arm's score may change only when that arm is asked for or told. An index with state of its
    own also has `clear(ledger)` and `learn(ledger, arm, value)`; `learn` returns True to have every
    arm scored again, and so does `expect(ledger, size, cap)`, if it has that too: see
    `Policy.expect`. Ties go to the first arm. With both directions, each side has its own index,
    and the highest score on either is pulled.
    """

    def index(self, view: View) -> Any:
        """The struct that scores the arms in this run."""
        raise NotImplementedError

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        index = self.index(view)
        index = index if hasattr(index, "learn") else _Stateless(index)
        return Ranking.of(index, view.n_arms)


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
class Ranking(NamedTuple):
    scorer: Any
    tournament: Tournament
    asked: Ints  # the last arm chosen, until its result comes; then -1

    @classmethod
    def of(cls, scorer: Any, n_arms: int) -> "Ranking":
        return cls(scorer, Tournament.of(n_arms), np.full(1, -1))

    def join(self, other: "Ranking") -> None:
        if hasattr(self.scorer, "join"):
            self.scorer.join(other.scorer)

    def start(self, ledger: Ledger) -> None:
        self.scorer.clear(ledger)
        self.asked[0] = -1
        self.score_all(ledger)

    def expect(self, ledger: Ledger, size: int, cap: int) -> None:
        if announce(self.scorer, ledger, size, cap):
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

    def bid(self, ledger: Ledger) -> float:
        self.choose(ledger)
        self.asked[0] = -1
        return self.tournament.scores[1]

    def concede(self, ledger: Ledger, arm: int) -> None:
        if self.asked[0] >= 0:
            self.rescore(ledger, self.asked[0])
        self.asked[0] = arm

    def rescore(self, ledger: Ledger, arm: int) -> None:
        self.tournament.rescore(arm, self.score(ledger, arm))

    def observe(self, ledger: Ledger, arm: int, value: float) -> None:
        if self.scorer.learn(ledger, arm, value):
            self.score_all(ledger)
        else:
            self.rescore(ledger, arm)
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
