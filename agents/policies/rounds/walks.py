"""A grid over the states of an arm: its number of samples n, and the z-score of their sum."""

from typing import Any, NamedTuple

import numpy as np

from bmt_gym.jit import Floats, Ints

from .model import Model

Z = 1.5 + 3 * np.sinh(np.linspace(-1.2, 2.6, 30))  # finest where arms are undecided
_LEVELS = 12


class Walks(NamedTuple):
    counts: Floats
    places: Floats  # log(1 + counts), along which values are interpolated
    log_e: Floats  # by count and z

    @classmethod
    def of(cls, model: Model, fewest: float, most: float) -> "Walks":
        counts = np.geomspace(max(fewest, 1), max(most, fewest + 2), _LEVELS - (fewest == 0))
        counts = np.append(0.0, counts) if fewest == 0 else counts
        return cls(counts, np.log1p(counts), model.log_e(counts, Z))

    def levels(self, counts: Floats) -> tuple[Ints, Floats]:
        return between(np.log1p(counts), self.places)

    def z_at(self, counts: Floats, log_e: Floats) -> Floats:
        """Where arms stand, judged by their evidence."""
        return self.invert(self.log_e, counts, log_e)

    def invert(self, table: Floats, counts: Floats, values: Floats) -> Floats:
        """The z at which `table`, which rises with z, has each value at each count."""
        level, share = self.levels(counts)
        z = np.zeros(counts.size)
        for each in np.flatnonzero(np.bincount(level)):
            rows = level == each
            low, high = (np.interp(values[rows], table[each + step], Z) for step in (0, 1))
            z[rows] = low + share[rows] * (high - low)
        return z

    def z_to_reach(self, critical: Any) -> Floats:
        """By count, the z that brings the log e-value to `critical`."""
        passed = ((critical - self.log_e[:, :-1]) / np.diff(self.log_e)).clip(0, 1)
        return Z[0] + passed @ np.diff(Z) + Z[-1] * (passed[..., -1] == 1)


def between(values: Floats, grid: Floats) -> tuple[Ints, Floats]:
    """The grid point below each value, and the share of the way to the next."""
    place = np.interp(values, grid, np.arange(grid.size))
    below = np.minimum(place.astype(np.int64), grid.size - 2)
    return below, place - below
