"""Keeps the few arms with the highest scores in order, in O(few + log K) for each change."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import Floats, Ints, struct
from .intrinsics import prefetch
from .memory import scattered_zeros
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
