"""Keeps track of the arm with the highest score, in O(log K) for each change."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import Floats, struct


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

    def amend(self, arm: int, score: float) -> None:
        """`rescore`, but quicker for an arm that wins few rounds: it stops at an unchanged one."""
        node, winner = self.enter(arm, score), arm
        while node > 1:
            had_won = self.winners[np.uint64(node >> 1)] == arm
            score, winner = self.contest(node, score, winner)
            if not (had_won | (winner == arm)):
                break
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

    def runner_up(self) -> int:
        """The best arm but for the winner: one of those that it beat. Needs two arms or more."""
        node, best = self.scores.size // 2 + self.winners[1], -1
        while node > 1:
            if best < 0 or self.scores[node ^ 1] > self.scores[best]:
                best = node ^ 1
            node >>= 1
        return self.winners[best]
