"""A table of measurements, in any of its three shapes, as values and counts by arm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from .checks import MAX_BUDGET
from .jit import Floats, Ints
from .settings import Settings
from .tables import EMPTY, Table, TableFile


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arm `names[arms[i]]` read `values[i]` on `counts[i]` occasions.

    The entries are distinct and sorted by arm, then value, whatever the rows' order was.
    """

    names: list[str]
    arms: Ints
    values: Floats
    counts: Floats
    skipped: int  # rows with an empty cell

    @classmethod
    def of(cls, names: list[str], arms: Ints, values: Floats, counts: Floats, skipped: int) -> Self:
        """From entries in any order. Those with a count of 0 are dropped."""
        kept = np.flatnonzero(counts)
        kept = kept[np.argsort(values[kept])]
        narrow = arms[kept].astype(np.min_scalar_type(len(names)))  # NumPy sorts these faster
        kept = kept[np.argsort(narrow, kind="stable")]
        arms, values = arms[kept], values[kept]
        is_new = np.ones(kept.size, np.bool_)
        is_new[1:] = (arms[1:] != arms[:-1]) | (values[1:] != values[:-1])
        firsts = np.flatnonzero(is_new)
        counts = np.add.reduceat(counts[kept], firsts)
        return cls(names, arms[firsts], values[firsts], counts, skipped)

    def totals(self) -> Floats:
        return np.bincount(self.arms, self.counts, len(self.names)).astype(np.float64)


class Columns(Settings):
    """The names of a table's columns.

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
        """The arms' names, and each row's position among them, or `EMPTY`."""
        return table.labels(self.arm, allow_empty=True)

    def entries(self, table: Table) -> tuple[list[str], Ints, Floats, Floats, int]:
        """The arguments of `Measurements.of`, row by row. A row with an empty cell counts 0."""
        used = list(filter(None, (self.arm, self.value, self.count, self.successes, self.trials)))
        if len(set(map(table.position, used))) < len(used):
            raise ValueError(f"the columns {', '.join(map(repr, used))} must all differ")
        names, arms = self.identify(table)
        if not names:
            raise ValueError(f"{table.name} names no arms: column {self.arm!r} is empty")
        _refuse_totals(table, names, arms)
        if self.successes and self.trials:
            ones, trials = table.counts(self.successes), table.counts(self.trials)
            for row in np.flatnonzero(ones > trials)[:1]:
                claim = f"{ones[row]:.0f} {self.successes}"
                raise table.error(row, f"{claim} cannot come from {trials[row]:.0f} {self.trials}")
            empty = np.isnan(ones + trials) | (arms == EMPTY)
            arms, values = np.tile(arms, 2), np.repeat([0.0, 1.0], arms.size)
            counts = np.where(empty, 0, [trials - ones, ones]).ravel()
        else:
            values = table.numbers(self.value or "")
            counts = table.counts(self.count) if self.count else np.ones(arms.size)
            empty = np.isnan(values) | np.isnan(counts) | (arms == EMPTY)
            counts = np.where(empty, 0, counts)
        if counts.sum() > MAX_BUDGET:
            raise ValueError(f"{table.name} counts more than {MAX_BUDGET:,} measurements")
        return names, arms, values, counts, int(empty.sum())


class MeasurementFile(TableFile, Columns):
    """A table file and the names of its columns."""

    def read(self) -> Measurements:
        return Measurements.of(*self.entries(Table(self)))


def _refuse_totals(table: Table, names: list[str], arms: Ints) -> None:
    """Read as an arm, a spreadsheet's row of totals could come out as a discovery."""
    for code, name in enumerate(names):
        if name.casefold() in ("total", "totals", "grand total"):
            rows = np.flatnonzero(arms == code)
            if rows.size == 1:
                problem = f"{name!r} looks like a row of totals; remove it, or rename that arm"
                raise table.error(rows[0], problem)
