"""Notices a batch of results that an agent has been told before, in any order."""

from functools import cached_property

import numpy as np

from ..assumptions import ImplausibleAssumptionsError
from ..jit import Floats, Ints, bind

MANY_VALUES = 20  # so many different ones do not all come back to their arms by chance
_REMEMBERED = 4096  # values, which show whether the data are coarse


class Copies:
    """Coarse values repeat by chance, so a copy needs `MANY_VALUES`, or `fewest` that are rare.

    A value is rare if it came only once before. Evenly spaced values, such as ranks, never count.
    """

    def __init__(self, fewest: int = MANY_VALUES) -> None:
        self.fewest, self.earlier, self.digests = fewest, np.zeros(0), set[int]()

    _digest = cached_property(lambda self: bind(_digest))

    def check(self, arms: Ints, values: Floats, *parts: slice) -> list[int]:
        """Refuse a batch if it, or one of these parts of it, is a copy. Gives what `note` takes."""
        digests = []
        for part in (slice(None), *parts) if values.size >= self.fewest else ():
            digests.append(self._digest(arms[part], values[part].view(np.int64)))
            if digests[-1] in self.digests and self._is_telling(values, values[part]):
                raise ImplausibleAssumptionsError(
                    f"{values[part].size:,} of these values are copies of those in an earlier "
                    "call, and counting them again would forge evidence, so nothing was counted. "
                    "Tell each measurement once, and a block whole, in one call"
                )
        return digests

    def note(self, digests: list[int], values: Floats) -> None:
        self.digests.update(digests)
        if (room := _REMEMBERED - self.earlier.size) > 0 and self.fewest < MANY_VALUES:
            self.earlier = np.append(self.earlier, values[:room])

    def _is_telling(self, batch: Floats, repeated: Floats) -> bool:
        gaps, levels = np.diff(np.unique(batch.clip(-1e300, 1e300))), np.unique(repeated)
        seen, times = np.unique(self.earlier, return_counts=True)
        rare = np.isin(levels, seen[times > 1], invert=True).sum()
        is_rich = rare >= self.fewest or levels.size >= MANY_VALUES
        return bool(is_rich and gaps.max() > 1.001 * gaps.min())


def _digest(arms: Ints, bits: Ints) -> int:
    """A sum, so that order does not matter, of hashes by multiplying and shifting."""
    total, odd, half = np.uint64(0), np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for at, arm in enumerate(arms):
        mixed = np.uint64(arm + 1) * odd + np.uint64(bits[at])
        for _ in range(3):
            mixed = (mixed ^ (mixed >> half)) * odd
        total += mixed
    return int(total)
