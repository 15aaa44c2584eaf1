"""Arms whose samples are drawn from a table of real measurements."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..core.covariates import Covariates
from ..io.measurements import Cells, Measurements, read_cells, summary_arms
from ..io.side_columns import named_columns, read_side
from ..io.sources import Columns, TableFile
from ..jit import Bools, Floats, Ints, struct
from ..jit.search import count_below

if TYPE_CHECKING:
    from ..io.tables import Table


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
        return self.values[low + count_below(self.cumulative[low + 1 : high], wanted, True)]


class Replay(TableFile, Columns):
    """A table to resample. An arm's true mean, or quantile, is that of its recorded values.

    Attributes:
        features: Columns of numbers that describe the arms: names, ranges (`f0..f63`) or patterns.
        groups: Likewise, columns of labels.
        item: The column of items, if every arm was scored once on each of the same ones.
    """

    stored_if_changed = ("features", "groups", "item")

    features: str | tuple[str, ...] = ()
    groups: str | tuple[str, ...] = ()
    item: str | None = None

    def __eq__(self, other: object) -> bool:
        """By the fields alone. Pydantic would also compare the arrays that were read."""
        return type(other) is type(self) and self.model_dump() == other.model_dump()

    @property
    def side(self) -> Covariates:
        assert self.measurements  # reading the table, once, finds its side
        return vars(self)["_side"]

    @property
    def scores(self) -> Floats:
        """By arm and `item`."""
        assert self.measurements
        return vars(self)["_scores"]

    def used(self) -> list[str]:
        return [*super().used(), *filter(None, [self.item])]

    @cached_property
    def measurements(self) -> Measurements:
        from ..io.tables import Table  # on demand, since Arrow is slow to import

        table = Table(self, self.used())
        names, arms = self.identify(table)
        cells = read_cells(table, self, names, arms)
        for name in summary_arms(names, arms, cells, self.has_counts):
            problem = f"{name!r} looks like a row of totals; remove it, or rename that arm"
            raise table.error(int((arms == names.index(name)).argmax()), problem)
        features = named_columns(table, self.features, self.used())
        groups = named_columns(table, self.groups, self.used())
        described = read_side(table, features, groups, names, arms)
        vars(self)["_side"] = Covariates.at_unit_cost(*described)
        inexact = (cells.counts > 0) & ((cells.low != cells.high) | np.isinf(cells.low))
        for column, rows in zip(self.value_columns, inexact, strict=False):
            table.refuse(column, rows, "is censored or infinite, so there is no mean to simulate")
        if self.item is not None:
            vars(self)["_scores"] = self._by_item(table, self.item, names, arms, cells)
        arms = np.tile(arms, len(cells.low))
        read = Measurements.of(
            names, arms, cells.low.ravel(), cells.counts.ravel(), cells.skipped, cells.are_shares
        )
        if (read.totals() == 0).any():
            name = names[int(read.totals().argmin())]
            raise ValueError(f"{self.file}: arm {name!r} has no measurements to resample")
        return read

    def _by_item(
        self, table: "Table", item: str, names: list[str], arms: Ints, cells: Cells
    ) -> Floats:
        if self.has_counts or len(self.value_columns) > 1:
            raise ValueError("a table of items needs one column of values, and no counts")
        rows = np.flatnonzero(cells.counts[0])
        items, codes = table.labels(item, needed=cells.counts[0] > 0)
        places = arms[rows] * len(items) + codes[rows]
        known, first = np.unique(places, return_index=True)
        for row in np.delete(rows, first)[:1]:
            cell = f"{names[arms[row]]!r} on {items[codes[row]]!r}"
            raise table.error(row, f"this is a second score for {cell}")
        if known.size < len(names) * len(items):
            arm, code = divmod(np.searchsorted(known - np.arange(known.size), 1), len(items))
            raise ValueError(
                f"{self.file}: {names[arm]!r} has no score on {items[code]!r}. Every arm needs "
                "every item, or leave out --item to draw each arm's values with replacement"
            )
        return cells.low[0, rows[first]].reshape(len(names), len(items))

    def identify(self, table: "Table") -> tuple[list[str], Ints]:
        """The arms' names, and each row's place among them."""
        return table.labels(self.arm)

    @cached_property
    def _derived(self) -> "_Derived":
        return _Derived(self.measurements)

    @property
    def urns(self) -> Urns:
        return self._derived.urns

    @property
    def means(self) -> Floats:
        return self._derived.means

    def effects(self, threshold: float, quantile: float | None = None, sign: int = 1) -> Floats:
        """How far each mean is above `threshold`, or the share above it exceeds 1 − `quantile`.

        With a `sign` of −1: how far below, or how far the share below exceeds `quantile`.
        """
        if quantile is None:
            return sign * (self.means - threshold)
        table = self.measurements
        beyond = np.bincount(table.arms, table.counts * (sign * table.values > sign * threshold))
        return beyond / table.totals() - (1 - quantile if sign > 0 else quantile)

    def non_null(self, threshold: float, quantile: float | None = None, sign: int = 1) -> Bools:
        """Which `effects` are above 0 by more than rounding error."""
        sizes = self._derived.sizes if quantile is None else 1.0
        return self.effects(threshold, quantile, sign) > 1e-13 * sizes

    def non_null_by_side(self, assumptions: Assumptions) -> dict[int, Bools]:
        """For each sign that is tested."""
        null = assumptions.threshold, assumptions.quantile
        return {sign: self.non_null(*null, sign) for sign in assumptions.signs}


class _Derived:
    def __init__(self, table: Measurements) -> None:
        shares = table.counts / table.totals()[table.arms]
        self.means = np.bincount(table.arms, shares * table.values).astype(np.float64)
        self.sizes = np.bincount(table.arms, shares * np.abs(table.values))
        self.urns = Urns(table.values, np.append(0, np.cumsum(table.counts)), table.starts)
