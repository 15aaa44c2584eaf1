"""Keeps the few arms with the highest scores in order, in O(few + log K) for each change."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import Floats, Ints, struct
from .tournament import Tournament

EMPTY = -1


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
        rest = Tournament(np.zeros((rows, 2 * n_arms)), np.zeros((rows, 2 * n_arms), np.int32))
        return cls(np.zeros((rows, size), np.int64), np.zeros((rows, size)), rest)

    def row(self, row: int) -> "Top":
        rest = Tournament(self.rest.scores[row], self.rest.winners[row])
        return Top(self.arms[row], self.scores[row], rest)

    def fill(self) -> None:
        """Begin, once every arm has been entered in `rest`."""
        self.rest.play_all()
        for place in range(self.arms.size):
            self.arms[place], self.scores[place] = self.promote()

    def promote(self) -> tuple[Any, float]:
        """Take the best arm out of `rest`."""
        arm: Any = np.int64(self.rest.winners[1])
        score = self.rest.scores[1]
        self.rest.rescore(arm, -math.inf)
        return (arm if score > -math.inf else EMPTY), score

    def find(self, arm: int) -> int:
        for place in range(self.arms.size):
            if self.arms[place] == arm:
                return place
        return EMPTY

    def rescore(self, arm: int, score: float) -> int:
        """Returns the arm that changed places with it, into the list or out of it, or `EMPTY`."""
        place, other = self.find(arm), EMPTY
        if place != EMPTY:
            if score < self.rest.scores[1] or score == -math.inf:
                other, best = self.promote()
                self.rest.rescore(arm, score)
                arm, score = other, best
        elif score > self.scores[-1]:
            place, other = self.arms.size - 1, self.arms[-1]
            self.rest.rescore(arm, -math.inf)
            if other != EMPTY:
                self.rest.rescore(other, self.scores[-1])
        elif score != self.rest.scores[self.rest.scores.size // 2 + arm]:
            self.rest.rescore(arm, score)
        if place != EMPTY:
            self.insert(place, arm, score)
        return other

    def insert(self, place: int, arm: int, score: float) -> None:
        """Put an arm in a vacant place, and move it up or down to where it belongs."""
        arms, scores = self.arms, self.scores
        while place > 0 and scores[place - 1] < score:
            arms[place], scores[place] = arms[place - 1], scores[place - 1]
            place -= 1
        while place + 1 < arms.size and scores[place + 1] > score:
            arms[place], scores[place] = arms[place + 1], scores[place + 1]
            place += 1
        arms[place], scores[place] = arm, score
