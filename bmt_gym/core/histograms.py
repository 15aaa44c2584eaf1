"""The distribution of each arm's samples, and of all of them, as a network reads it."""

from typing import Any, NamedTuple

import numpy as np

from ..jit import struct
from ..jit.intrinsics import scattered_zeros

EDGES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 6.0)  # in `scale`s from the threshold
TAILS = tuple(f"{side}_{edge:g}" for side in ("above", "below") for edge in EDGES)

_A_SIDE = len(EDGES)
_FULL = 12.0  # no input is larger
_FIRST_SAMPLES = 16.0


@struct
class Histograms(NamedTuple):
    """Cumulative counts: of the samples above each edge, and of those below its negative.

    A log likelihood ratio is a weighted sum of such counts, whatever the noise and the attack. So
    an arm's inputs are in proportion to its counts at first, and tend to its shares as n grows:

        input = 12 · count / (n + 16).

    `allocate` gives the array a leading trial axis; the other methods act on one `row`.
    """

    counts: Any  # by arm and `TAILS`, with a last row for all the arms; or empty, if none is kept

    @classmethod
    def allocate(cls, rows: int, n_arms: int, are_kept: bool) -> "Histograms":
        return cls(scattered_zeros((rows, (n_arms + 1) * are_kept, len(TAILS)), np.float32))

    def row(self, row: int) -> "Histograms":
        return Histograms(self.counts[row])

    def clear(self) -> None:
        for arm in range(len(self.counts)):
            for tail in range(2 * _A_SIDE):
                self.counts[arm, tail] = 0.0

    def add(self, arm: int, z: float, mirrored: bool) -> None:
        own, pooled = _A_SIDE * (z <= 0), _A_SIDE * ((z <= 0) != mirrored)
        for place, edge in enumerate(EDGES):
            is_beyond = np.float32(place == 0 or abs(z) > edge)
            self.counts[arm, own + place] += is_beyond
            self.counts[-1, pooled + place] += is_beyond

    def describe(self, arm: int, mirrored: bool, inputs: Any) -> None:
        """Write an arm's `TAILS` or, for arm −1, those of all the arms."""
        counts, above = self.counts[arm], _A_SIDE * mirrored
        weight = np.float32(_FULL / (counts[0] + counts[_A_SIDE] + _FIRST_SAMPLES))
        for place in range(_A_SIDE):
            inputs[place] = weight * counts[above + place]
            inputs[_A_SIDE + place] = weight * counts[_A_SIDE - above + place]
