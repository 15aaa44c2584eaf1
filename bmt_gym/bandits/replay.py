"""Arms whose samples are drawn, with replacement, from a table of real measurements."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..jit import Floats, Ints, struct
from ..measurements import MeasurementFile, Measurements


@struct
class Urns(NamedTuple):
    """Each arm's recorded values in rising order, with the running total of their counts."""

    values: Floats
    cumulative: Floats  # starts with 0, so it is one longer than `values`
    starts: Ints

    @classmethod
    def empty(cls) -> "Urns":
        return cls(np.zeros(0), np.zeros(1), np.zeros(1, np.int64))

    def quantile(self, urn: int, share: float) -> float:
        low, high = self.starts[urn], self.starts[urn + 1]
        wanted = self.cumulative[low] + share * (self.cumulative[high] - self.cumulative[low])
        while high - low > 1:
            middle = (low + high) // 2
            if self.cumulative[middle] <= wanted:
                low = middle
            else:
                high = middle
        return self.values[low]


class Replay(MeasurementFile):
    """A table to resample. An arm's true mean is the mean of its recorded values."""

    @cached_property
    def measurements(self) -> Measurements:
        table = self.read()
        if (table.totals() == 0).any():
            name = table.names[int(table.totals().argmin())]
            raise ValueError(f"{self.file}: arm {name!r} has no measurements to resample")
        if not np.isfinite(table.values).all():
            name = table.names[table.arms[np.isinf(table.values).argmax()]]
            raise ValueError(f"{self.file}: arm {name!r} has an infinite value, and so no mean")
        return table

    @cached_property
    def _derived(self) -> "_Derived":
        return _Derived(self.measurements)

    @property
    def urns(self) -> Urns:
        return self._derived.urns

    @property
    def means(self) -> Floats:
        return self._derived.means

    def non_null(self, threshold: float) -> np.ndarray:
        """Which means are above `threshold` by more than rounding error."""
        return self.means - threshold > 1e-13 * self._derived.sizes


class _Derived:
    def __init__(self, table: Measurements) -> None:
        shares = table.counts / table.totals()[table.arms]
        self.means = np.bincount(table.arms, shares * table.values).astype(np.float64)
        self.sizes = np.bincount(table.arms, shares * np.abs(table.values))
        starts = np.searchsorted(table.arms, np.arange(len(table.names) + 1))
        self.urns = Urns(table.values, np.append(0, np.cumsum(table.counts)), starts)
