"""An agent's results, which it keeps for the intervals of its reports."""

from array import array

import numpy as np

from ..evidence.bounds import Entries
from ..jit import Bools, Floats, Ints

MOST_KEPT = 10_000_000


class Kept:
    """Each result in 12 bytes, at its place in the order of counting. It stops at `MOST_KEPT`.

    A result is written before it is counted, so an interrupted tell can write it again.
    """

    def __init__(self) -> None:
        self._arms = array("i")  # with its bits flipped if it is in the unit of the one before
        self._values = array("d")

    def put(self, place: int, arm: int, value: float) -> None:
        if place < len(self._values) or self._make_room(place + 1):
            self._arms[place], self._values[place] = arm, value

    def put_all(self, start: int, arms: Ints, values: Floats, unit: bool) -> None:
        """The rows of a `unit` come sorted by arm."""
        end = start + arms.size
        if end <= len(self._values) or self._make_room(end):
            marked = np.where(np.diff(arms, prepend=-1) == 0, ~arms, arms) if unit else arms
            np.asarray(self._arms)[start:end], np.asarray(self._values)[start:end] = marked, values

    def entries(self, pulls: int, wanted: Bools) -> Entries:
        """Those of the `wanted` arms, among the first so many results."""
        marked, values = np.asarray(self._arms)[:pulls], np.asarray(self._values)[:pulls]
        arms = np.maximum(marked, ~marked)
        places = np.flatnonzero(wanted[arms])
        places = np.sort(arms[places].astype(np.int64) << 32 | places) & 2**32 - 1
        opens = marked[places] >= 0
        units = None if opens.all() else np.cumsum(opens)
        return Entries(arms[places].astype(np.int64), values[places], np.ones(places.size), units)

    def _make_room(self, size: int) -> bool:
        if size > MOST_KEPT:
            return False
        more = min(size + size // 4 + 1024, MOST_KEPT) - len(self._values)
        self._arms = self._arms + array("i", [0]) * more
        self._values = self._values + array("d", [0]) * more
        return True
