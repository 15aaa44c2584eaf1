"""What happened in one method's trials."""

import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..jit import Records

_BLOCK_ROWS = 500_000


class Outcome(NamedTuple):
    """A record for each trial, and for each rejection (or experiment of a stream), in order."""

    trials: Records
    rejections: Records
    seconds: float

    @classmethod
    def join(cls, parts: Iterable["Outcome"]) -> "Outcome":
        """Consecutive outcomes as one, never holding more than one of them beside the result."""
        trials, rejections, seconds = bytearray(), bytearray(), 0.0
        for part in parts:
            trials += part.trials.tobytes()
            rejections += part.rejections.tobytes()
            seconds += part.seconds
        return cls(
            np.frombuffer(trials, part.trials.dtype),
            np.frombuffer(rejections, part.rejections.dtype),
            seconds,
        )

    def blocks(self) -> Iterator[tuple[int, "Outcome"]]:
        """Parts of modest size, each with its first trial and with its trials numbered from 0."""
        size = max(_BLOCK_ROWS * self.trials.size // (self.trials.size + self.rejections.size), 1)
        firsts = range(0, self.trials.size, size)
        cuts = [bisect.bisect_left(self.rejections["trial"], first) for first in firsts]
        for first, start, stop in zip(firsts, cuts, [*cuts[1:], None], strict=True):
            rejections = self.rejections[start:stop].copy()
            rejections["trial"] -= first
            yield first, Outcome(self.trials[first : first + size], rejections, 0.0)
