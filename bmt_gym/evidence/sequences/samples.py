"""Every arm's samples, kept side by side in one array."""

from typing import NamedTuple

import numpy as np

from ...checks import check_memory
from ...jit import Floats, Ints, struct

_FIRST_ROOM = 8


@struct
class Samples(NamedTuple):
    """An arm that fills its stretch of `pool` moves to a new one of twice the length."""

    pool: Floats
    starts: Ints  # one for each arm, then the start of the unused part

    @classmethod
    def of(cls, n_arms: int) -> "Samples":
        return cls(np.zeros(0), np.zeros(n_arms + 1, np.int64))

    def with_room(self, samples: int) -> "Samples":
        """An arm's stretch is under twice its count, and those it left add up to less again."""
        size = 4 * samples + _FIRST_ROOM * self.starts.size
        if size <= self.pool.size:
            return self
        check_memory(f"keeping {samples:,} samples", 8 * size)
        pool, used = np.empty(size), self.starts[-1]
        pool[:used] = self.pool[:used]
        return Samples(pool, self.starts)

    def clear(self) -> None:
        self.starts[-1] = 0

    def append(self, arm: int, seen: int, value: float) -> None:
        if seen == 0 or (seen >= _FIRST_ROOM and seen & (seen - 1) == 0):
            old, new = self.starts[arm], self.starts[-1]
            end = new + max(2 * seen, _FIRST_ROOM)
            if end > self.pool.size:
                raise MemoryError("no room was reserved for this sample")
            for position in range(seen):
                self.pool[new + position] = self.pool[old + position]
            self.starts[arm], self.starts[-1] = new, end
        self.pool[self.starts[arm] + seen] = value

    def first(self, arm: int, count: int) -> slice:
        """Where in `pool` an arm's first `count` samples are."""
        return slice(self.starts[arm], self.starts[arm] + count)
