"""An agent's results, which it keeps for the intervals of its reports."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..evidence.bounds import Entries
from ..jit import Bools, Floats, Ints
from .plausibility import LossTest, check_and_tell

MOST_KEPT = 10_000_000


class Kept(NamedTuple):
    """Each result at its place in the order of counting, up to `MOST_KEPT`.

    A result is written before it is counted, so an interrupted tell can write it again.
    """

    arms: NDArray[np.int32]  # with its bits flipped if it shares a unit with the one before
    values: Floats

    @classmethod
    def empty(cls, size: int = 0) -> "Kept":
        return cls(np.zeros(size, np.int32), np.zeros(size))

    def with_room(self, size: int) -> "Kept":
        if (size := min(size, MOST_KEPT)) <= self.values.size:
            return self
        larger = Kept.empty(size)
        larger.put(0, self.arms, self.values, unit=False)
        return larger

    def put(self, start: int, arms: NDArray[np.integer], values: Floats, unit: bool) -> None:
        """The rows of a `unit` come sorted by arm."""
        if (end := start + arms.size) <= self.values.size:
            marked = np.where(np.diff(arms, prepend=-1) == 0, ~arms, arms) if unit else arms
            self.arms[start:end], self.values[start:end] = marked, values

    def entries(self, pulls: int, wanted: Bools) -> Entries:
        """Those of the `wanted` arms, among the first so many results."""
        arms = np.maximum(self.arms[:pulls], ~self.arms[:pulls])
        places = np.flatnonzero(wanted[arms])
        places = np.sort(arms[places].astype(np.int64) << 32 | places) & 2**32 - 1
        opens, values = self.arms[places] >= 0, self.values[places]
        units: Ints | None = None if opens.all() else np.cumsum(opens, dtype=np.int64)
        return Entries(arms[places].astype(np.int64), values, np.ones(places.size), units)


def keep_and_tell(state: tuple[Any, LossTest, Kept], arm: int, value: float) -> bool:
    """Compiled, since keeping a result in Python would add a quarter to the time of a pull."""
    loop, test, kept = state
    place = loop.ledger.tally[0].pulls
    if place < kept.values.size:
        kept.arms[place], kept.values[place] = arm, value
    return check_and_tell((loop, test), arm, value)
