"""A table of measurements, in any of its three shapes, as values and counts by arm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from .jit import Floats, Ints
from .tables import Table, TableFile


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arm `names[arms[i]]` read `values[i]` on `counts[i]` occasions. Sorted by arm, then value."""

    names: list[str]
    arms: Ints
    values: Floats
    counts: Floats
    skipped: int  # rows with an empty number cell

    def totals(self) -> Floats:
        return np.bincount(self.arms, self.counts, len(self.names)).astype(np.float64)


class MeasurementFile(TableFile):
    """A table file and the names of its columns.

    Attributes:
        arm: The column of arm names.
        value: The column of measurements, one a row unless `count` says how many.
        count: The column of how often each value was seen.
        successes: The column of ones, in place of `value`.
        trials: The column of how many measurements those successes came from.
    """

    arm: str = "arm"
    value: str | None = None
    count: str | None = None
    successes: str | None = None
    trials: str | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        given = {name for name in ("value", "count", "successes", "trials") if getattr(self, name)}
        if given not in ({"value"}, {"value", "count"}, {"successes", "trials"}):
            raise ValueError(
                "name either a value column (and perhaps a count column), "
                "or a successes column and a trials column"
            )
        return self

    def identify(self, table: Table) -> tuple[list[str], Ints]:
        """The arms' names, and each row's position among them."""
        return table.labels(self.arm)

    def read(self) -> Measurements:
        table = Table(self)
        names, arms = self.identify(table)
        if self.successes and self.trials:
            ones, trials = table.counts(self.successes), table.counts(self.trials)
            if (ones > trials).any():
                row = int((ones > trials).argmax())
                raise ValueError(
                    f"{self.file}, data row {row + 1}: {ones[row]:.0f} {self.successes} "
                    f"cannot come from {trials[row]:.0f} {self.trials}"
                )
            empty = np.isnan(ones + trials)
            arms, values = np.tile(arms, 2), np.repeat([0.0, 1.0], arms.size)
            counts = np.append(trials - ones, np.where(empty, 0, ones))
        else:
            values = table.numbers(self.value or "")
            counts = table.counts(self.count) if self.count else np.ones(arms.size)
            empty = np.isnan(values) | np.isnan(counts)
        kept = np.flatnonzero((counts > 0) & ~np.isnan(values))
        kept = kept[np.lexsort((values[kept], arms[kept]))]
        return Measurements(names, arms[kept], values[kept], counts[kept], int(empty.sum()))
