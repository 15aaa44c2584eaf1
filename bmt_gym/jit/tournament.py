"""Keeps track of the arm, or the few arms, with the highest score, in O(log K) for each change."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import Floats, Ints, struct
from .intrinsics import prefetch, scattered_zeros

EMPTY = -1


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


@struct
class Top(NamedTuple):
    """The best arms, best first, and a tournament of the rest. A score of −∞ is never listed.

    `allocate` gives the arrays a leading trial axis; the other methods act on one `row`.
    """

    arms: Ints  # `EMPTY` where too few can be listed
    scores: Floats
    rest: Tournament

    @classmethod
    def allocate(cls, rows: int, size: int, n_arms: int) -> "Top":
        nodes = rows, 2 * n_arms
        rest = Tournament(scattered_zeros(nodes), scattered_zeros(nodes, np.int32))
        return cls(np.zeros((rows, size), np.int64), np.zeros((rows, size)), rest)

    def row(self, row: int) -> "Top":
        rest = Tournament(self.rest.scores[row], self.rest.winners[row])
        return Top(self.arms[row], self.scores[row], rest)

    def expect(self, row: int, arm: int) -> None:
        """Fetch a row's list, and most of an arm's way through its tournament."""
        prefetch(self.arms, row * self.arms.shape[1], 2)
        prefetch(self.scores, row * self.arms.shape[1], 2)
        size = self.rest.scores.shape[1]
        leaf = size // 2 + arm
        for node in (leaf, leaf // 2, leaf // 4, 1):
            prefetch(self.rest.scores, row * size + node, 1)
            prefetch(self.rest.winners, row * size + node, 1)

    def fill(self) -> None:
        """Begin, once every arm has been entered in `rest`."""
        self.rest.play_all()
        for place in range(self.arms.size):
            self.arms[place], self.scores[place] = self.promote()

    def promote(self) -> tuple[Any, float]:
        """Take the best arm out of `rest`."""
        arm: Any = np.int64(self.rest.winners[1])
        score = self.rest.scores[1]
        self.rest.amend(arm, -math.inf)
        return (arm if score > -math.inf else EMPTY), score

    def find(self, arm: int) -> int:
        found = EMPTY
        for place in range(self.arms.size):  # leaving early would be mispredicted
            found = place if self.arms[place] == arm else found
        return found

    def rescore(self, arm: int, score: float) -> tuple[int, int, int]:
        """Returns the arm that changed places with it, into the list or out of it; the place that
        was vacated; and the place that was filled. Each is `EMPTY` if there is none.
        """
        place, other = self.find(arm), EMPTY
        if place != EMPTY:
            if score < self.rest.scores[1] or score == -math.inf:
                other, best = self.promote()
                self.rest.amend(arm, score)
                arm, score = other, best
        elif score > self.scores[-1]:
            place, other = self.arms.size - 1, self.arms[-1]
            self.rest.amend(arm, -math.inf)
            if other != EMPTY:
                self.rest.amend(other, self.scores[-1])
        elif score != self.rest.scores[self.rest.scores.size // 2 + arm]:
            self.rest.amend(arm, score)
        return other, place, self.insert(place, arm, score) if place != EMPTY else EMPTY

    def insert(self, place: int, arm: int, score: float) -> int:
        """Put an arm in a vacant place, and move it up or down to where it belongs."""
        arms, scores = self.arms, self.scores
        while place > 0 and scores[place - 1] < score:
            arms[place], scores[place] = arms[place - 1], scores[place - 1]
            place -= 1
        while place + 1 < arms.size and scores[place + 1] > score:
            arms[place], scores[place] = arms[place + 1], scores[place + 1]
            place += 1
        arms[place], scores[place] = arm, score
        return place
