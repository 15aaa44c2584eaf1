"""A table of measurements, in any of its three shapes, as values and counts by arm."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..checks import MAX_BUDGET
from ..jit import Floats, Ints
from .sources import EMPTY, Columns

if TYPE_CHECKING:
    from .tables import Table

_SUMMARY = re.compile(r"(?i:(grand |sub-?)?totals?|sum|mean|average|median):?|.* Total")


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


def sorting_order(arms: Ints, values: Floats) -> Ints:
    """By arm and then value, several times as fast as `np.lexsort`."""
    by_value = np.argsort(values)
    keys = arms[by_value]
    keys <<= 32
    keys += np.arange(keys.size, dtype=np.uint32)
    keys.sort()
    keys &= 2**32 - 1
    return by_value[keys]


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


def read_cells(
    table: "Table", columns: Columns, names: list[str], arms: Ints, refuse_summaries: bool = True
) -> Cells:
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
        counts, shares, figures = np.array([trials - ones, ones]), True, np.array([ones, trials])
    else:
        lows, highs, flags = zip(*map(table.readings, columns.value_columns), strict=True)
        figures = low = np.array(lows) if len(lows) > 1 else lows[0][None]
        high = low if all(a is b for a, b in zip(lows, highs, strict=True)) else np.array(highs)
        counts = (
            table.counts(columns.count)[None] if columns.count else np.broadcast_to(1.0, low.shape)
        )
        shares = any(flags)
    missing = np.isnan(low) | np.isnan(counts).any(axis=0) | (arms == EMPTY)
    counts = np.where(missing, 0.0, counts) if missing.any() else counts
    if counts.sum() > MAX_BUDGET:
        raise ValueError(f"{table.name} counts more than {MAX_BUDGET:,} measurements")
    if refuse_summaries:
        _refuse_summaries(table, names, arms, figures, any_name=bool(columns.successes))
    return Cells(low, high, counts, shares)


def check_shares(values: Floats, threshold: float, bounds: tuple[float, float] | None) -> None:
    """Shares are read from 0 to 1. Against a threshold in percent, every arm would be below it."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=1.0)
    if abs(threshold) > largest or (bounds and bounds[1] >= 100 * largest):
        raise ValueError(
            "successes and percentages are read as shares, with 1 for 100%, so state the threshold "
            f"and any bounds and sigma that way: for {threshold:g}%, write {threshold / 100:g}"
        )


def _refuse_summaries(
    table: "Table", names: list[str], arms: Ints, figures: Floats, any_name: bool
) -> None:
    """Read as an arm, a spreadsheet's row of totals or of means could come out as a discovery."""
    suspects = [code for code, name in enumerate(names) if _SUMMARY.fullmatch(name)]
    if any_name and arms.size > 3 and (2 * figures[:, -1] == np.nansum(figures, axis=1)).all():
        suspects += [arms[-1]] * bool(figures[0, -1] >= 20 and arms[-1] != EMPTY)
    sizes = np.bincount(arms[arms != EMPTY], minlength=len(names)) if suspects else ()
    for code in suspects:
        if sizes[code] == 1 and not np.isnan(figures[:, arms == code]).all():
            problem = f"{names[code]!r} looks like a row of totals; remove it, or rename that arm"
            raise table.error(int((arms == code).argmax()), problem)
