"""A table of measurements, in any of its three shapes, as values and counts by arm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..checks import MAX_BUDGET
from ..jit import Floats, Ints
from .grouping import by_group, crossed, sorting_order
from .sources import EMPTY, Columns

if TYPE_CHECKING:
    from .tables import Table

TOTAL = re.compile(r"(?i:(grand |sub-?)?totals?|overall):?|.* Total")
_AVERAGE = re.compile(r"(?i:sum|mean|median|average|avg):?")


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arm `names[arms[i]]` read `values[i]` on `counts[i]` occasions.

    The entries are distinct and sorted by arm, then value, whatever the rows' order was.
    """

    names: list[str]
    arms: Ints
    values: Floats
    counts: Floats
    skipped: int = 0  # rows with no measurement
    are_shares: bool = False

    @classmethod
    def of(cls, names: list[str], arms: Ints, values: Floats, counts: Floats, *facts: Any) -> Self:
        """From entries in any order. Those with a count of 0 are dropped."""
        order = sorting_order(arms, values)
        order = order if counts.all() else order[counts[order] > 0]
        arms, values = arms[order], values[order]
        is_new = np.ones(order.size, np.bool_)
        is_new[1:] = (arms[1:] != arms[:-1]) | (values[1:] != values[:-1])
        counts = counts[order]
        del order  # for ten million rows, each of these arrays is 80 MB
        counts = np.add.reduceat(counts, np.flatnonzero(is_new))
        arms = arms[is_new]
        return cls(names, arms, values[is_new], counts, *facts)

    @cached_property
    def starts(self) -> Ints:
        """Where each arm's entries begin, and then where the last one's end."""
        return np.searchsorted(self.arms, np.arange(len(self.names) + 1))

    def totals(self) -> Floats:
        return np.bincount(self.arms, self.counts, len(self.names)).astype(np.float64)


class Cells(NamedTuple):
    """The measurements as the table has them: a column for each of its rows.

    Each lies from `low` to `high`, and was seen `counts` times, which is 0 if it was not taken.
    """

    low: Floats
    high: Floats
    counts: Floats
    are_shares: bool  # successes, truth values or percentages

    @property
    def skipped(self) -> int:
        """The number of rows with no measurement."""
        return int((~self.counts.any(axis=0)).sum())

    def sums(self) -> Floats:
        """For each row, the total of its exact values, and its number of measurements."""
        values = np.where(self.low == self.high, self.low, 0).clip(-1e99, 1e99)
        return np.array([(self.counts * values).sum(axis=0), self.counts.sum(axis=0)])


def read_cells(table: "Table", columns: Columns, names: list[str], arms: Ints) -> Cells:
    """`arms` has each row's place among `names`. A row with no arm counts for nothing."""
    used = columns.used()
    if len(set(map(table.position, used))) < len(used):
        raise ValueError(f"the columns {', '.join(map(repr, used))} must all differ")
    if not names:
        raise ValueError(f"{table.name} names no arms: column {columns.arm!r} is empty")
    if columns.successes and columns.trials:
        ones, trials = table.counts(columns.successes), table.counts(columns.trials)
        for row in np.flatnonzero(ones > trials)[:1]:
            claim = f"{ones[row]:.0f} {columns.successes}"
            raise table.error(row, f"{claim} cannot come from {trials[row]:.0f} {columns.trials}")
        low = high = np.broadcast_to([[0.0], [1.0]], (2, arms.size))
        counts, shares = np.array([trials - ones, ones]), True
    else:
        lows, highs, flags = zip(*map(table.readings, columns.value_columns), strict=True)
        low = np.array(lows) if len(lows) > 1 else lows[0][None]
        high = low if all(a is b for a, b in zip(lows, highs, strict=True)) else np.array(highs)
        counts = (
            table.counts(columns.count)[None] if columns.count else np.broadcast_to(1.0, low.shape)
        )
        shares = any(flags)
    missing = np.isnan(low) | np.isnan(counts).any(axis=0) | (arms == EMPTY)
    counts = np.where(missing, 0.0, counts) if missing.any() else counts
    if counts.sum() > MAX_BUDGET:
        raise ValueError(f"{table.name} counts more than {MAX_BUDGET:,} measurements")
    return Cells(low, high, counts, shares)


def check_shares(values: Floats, threshold: float, bounds: tuple[float, float] | None) -> None:
    """Shares are read from 0 to 1. Against a threshold in percent, every arm would be below it."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=1.0)
    if abs(threshold) > largest or (bounds and bounds[1] >= 100 * largest):
        raise ValueError(
            "successes and percentages are read as shares, with 1 for 100%, so state the threshold "
            f"and any bounds and sigma that way: for {threshold:g}%, write {threshold / 100:g}"
        )


def summary_arms(names: list[str], arms: Ints, cells: Cells, has_counts: bool) -> list[str]:
    """The names under which a spreadsheet's rows of totals or of means pass for an arm.

    `arms` has each row's place among `names`. An arm may really be called Mean, so that name is
    suspect only in a single row, or if its values average to the others'.
    """
    found = list(filter(TOTAL.fullmatch, names))
    averages = list(filter(_AVERAGE.fullmatch, names))
    if not (averages or has_counts):
        return found
    rows = np.flatnonzero(cells.counts.any(axis=0))
    arms, (sums, sizes) = arms[rows], cells.sums()[:, rows]
    for name in averages:
        is_own = (np.array(names, object) == name)[arms]
        own, rest = (
            [sums[at].sum(), sums[at].sum() / max(sizes[at].sum(), 1)] for at in (is_own, ~is_own)
        )
        is_close = is_own.any() and np.isclose(own, rest, rtol=2e-3, atol=0).any()
        found += [name] * bool(is_close or is_own.sum() == 1)
    for arm in adding_up(0 * arms, arms, [sums, sizes]) if has_counts else ():
        is_chance = (arms == arm).sum() == 1 and arms[-1] != arm  # a lone row, amid the others
        found += [names[arm]] * (not is_chance)
    return list(dict.fromkeys(found))


def adding_up(owners: Ints, labels: Ints, sums: Sequence[Floats]) -> Ints:
    """The labels that hold just half of every sum of each of their owners, beside two others."""
    cells = crossed(owners, labels)
    owner, label = by_group(cells, owners), by_group(cells, labels)
    halves = [2 * np.bincount(cells, x) == np.bincount(owners, x)[owner] for x in sums]
    is_half = np.all([*halves, np.bincount(owner)[owner] > 2], axis=0)
    are_many = np.bincount(labels, sums[0]) >= 20  # a few successes may match by chance
    return np.flatnonzero(are_many & (np.bincount(label, ~is_half) == 0))
