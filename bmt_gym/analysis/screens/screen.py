"""From a table's rows to the units that are ranked, and the controls that each is ranked among.

A unit's readings are reduced to one value. That is exchangeable with a control unit's only if both
are made alike: the mean of two readings strays further than the mean of three. So units are sorted
into strata, whose members have equally many readings from each block and value column. The strata
share no control, and each is a block to the evidence.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from ...io.measurements import sorting_order
from ...io.sources import Columns
from ...jit import Bools, Floats, Ints
from ..grouping import combined, dense, means, medians
from ..plates import Wells
from ..rows import Roles, Rows, natural_order, unit_codes
from .question import RankQuestion

if TYPE_CHECKING:
    from ...io.tables import Table

MOST_COUNTED = 10_000_000
AS_SHARES = "Put each row's share of successes in a column, and give that as --value"
_FAR = 1e290  # stands for infinity, so that a unit's sum is a number
_MOST_UNMATCHED = 0.2
_MOST_PARTIAL = 0.1


@dataclass(frozen=True, eq=False)
class Screen:
    """An entry for each reading, the controls' too.

    Attributes:
        names: The tested arms. Entries whose arm is past these are controls.
        low, high: The least and the most that each reading could be.
        rows: The table's row that each came from.
        cells: A number for each block and value column.
        units: A number, from 0, for each unit of each arm.
        listed: For each block that has a reading, its number of rows, measured or not.
        has_trials: Whether a row holds successes out of trials, each of which is a reading.
    """

    names: list[str]
    block_names: list[str]
    arms: Ints
    low: Floats
    high: Floats
    rows: Ints
    blocks: Ints
    cells: Ints
    units: Ints
    listed: dict[str, int]
    has_trials: bool

    @classmethod
    def of(
        cls,
        table: "Table",
        read: Rows,
        columns: Columns,
        question: RankQuestion,
        roles: Roles,
        wells: Wells | None,
    ) -> Self:
        cells, wide = read.cells, len(columns.value_columns) > 1
        if columns.has_counts and cells.counts.sum() > MOST_COUNTED:
            raise ValueError(f"ranks take a table of counts with at most {MOST_COUNTED:,} in all")
        block_names, by_row = _blocks(table, question.block, read.measured)
        layers, rows = np.nonzero(cells.counts)
        layers, rows = np.repeat([layers, rows], cells.counts[layers, rows].astype(int), axis=1)
        low, high, blocks = cells.low[layers, rows], cells.high[layers, rows], by_row[rows]
        # That a whole block failed says the same of its arms as of its controls.
        kept = np.isin(blocks, blocks[(low > -np.inf) | (high < np.inf)])
        layers, rows, low, high, blocks = (part[kept] for part in (layers, rows, low, high, blocks))
        if roles.units:
            keys = combined(read.arms[rows], unit_codes(table, roles.units, read.arms, rows))
            if wells and [wells.position] == list(map(table.position, roles.units)):
                keys = combined(dense(keys), blocks)  # B07 is another well on every plate
        else:
            keys = rows if wide and not question.independent else np.arange(rows.size)
        sizes = np.bincount(by_row + 1, minlength=len(block_names) + 1)[1:]
        screen = cls(
            read.tested,
            block_names,
            read.arms[rows],
            low,
            high,
            rows,
            blocks,
            dense(combined(blocks, layers * wide)),
            dense(keys),
            {block_names[block]: int(sizes[block]) for block in np.unique(blocks)},
            bool(columns.successes),
        )
        screen._check_spans(table)
        screen._check_matches(table, question)
        return screen

    @cached_property
    def sizes(self) -> Ints:
        """Each unit's number of readings."""
        return np.bincount(self.units)

    def by_unit(self, values: Ints) -> Ints:
        """For each unit, the value of one of its entries."""
        result = np.zeros(self.sizes.size, values.dtype)
        result[self.units] = values
        return result

    @cached_property
    def unit_arms(self) -> Ints:
        """Each unit's arm, with all the controls as one arm after the others."""
        return np.minimum(self.by_unit(self.arms), len(self.names))

    @cached_property
    def is_control(self) -> Bools:
        return self.unit_arms == len(self.names)

    @cached_property
    def strata(self) -> Ints:
        """Each unit's stratum, known by a sum of 64 random bits for each reading's cell."""
        marks = np.random.default_rng(0).integers(2**63, size=self.cells.max(initial=0) + 1)
        sums = np.zeros(self.sizes.size, np.int64)
        np.add.at(sums, self.units, marks[self.cells])
        return dense(sums)

    @cached_property
    def is_compared(self) -> Bools:
        """Which units are of tested arms, and have a control in their stratum."""
        return ~self.is_control & np.isin(self.strata, self.strata[self.is_control])

    @cached_property
    def spans_blocks(self) -> bool:
        return bool((self.by_unit(self.blocks)[self.units] != self.blocks).any())

    @cached_property
    def shown(self) -> Floats:
        """Each reading for estimates, checks and pictures: at its limit, or NaN if it failed."""
        values = np.where(np.isinf(self.low), self.high, self.low)
        return np.where(np.isinf(values), np.nan, np.clip(values, -_FAR, _FAR))

    @cached_property
    def leads(self) -> Floats:
        """Each reading less the median of the controls in its block and column."""
        is_control, n_cells = self.is_control[self.units], self.cells.max(initial=0) + 1
        centres = medians(self.cells[is_control], self.shown[is_control], n_cells)
        return self.shown - centres[self.cells]

    @cached_property
    def unit_leads(self) -> Floats:
        return medians(self.units, self.leads, self.sizes.size)

    @cached_property
    def spread(self) -> float:
        """A robust standard deviation of the controls within blocks; 0 if they do not show one."""
        sizes = np.abs(self.leads[self.is_control[self.units]])
        return 1.4826 * float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 0.0

    def estimates(self) -> Floats:
        chosen = self.is_compared
        return medians(self.unit_arms[chosen], self.unit_leads[chosen], len(self.names))

    def unit_values(self, sign: int) -> list[Floats]:
        """The units' means and, if they can differ from those, their medians.

        A censored or failed reading stands at its worst for an arm, and at its best for a control.
        Both summaries rise with every reading, so that can only lower the evidence.
        """
        is_low = self.is_control[self.units] == (sign < 0)
        values = np.clip(sign * np.where(is_low, self.low, self.high), -_FAR, _FAR)
        middles = medians(self.units, values, self.sizes.size)
        if self.sizes.max(initial=0) < 3:
            return [middles]
        order = sorting_order(self.units, values)  # so that the rows' order cannot touch a sum
        return [means(self.units[order], values[order]), middles]

    def _check_spans(self, table: "Table") -> None:
        """A unit that was measured again for its result is like no control."""
        if not self.spans_blocks:
            return
        width = len(self.block_names)
        units, blocks = np.divmod(np.unique(self.units * width + self.blocks), width)
        spans, widest = np.bincount(units)[units], np.zeros(width, np.int64)
        np.maximum.at(widest, blocks, spans)
        is_partial = np.bincount(units, spans < widest[blocks]) > 0
        if is_partial[~self.is_control].sum() > _MOST_PARTIAL * (~self.is_control).sum():
            row = self.rows[(is_partial & ~self.is_control)[self.units]].min()
            raise table.error(
                row,
                "this unit is in fewer blocks than others beside it. A unit that spans blocks "
                "counts once, so its blocks must be fixed in advance, and the same as its "
                "controls'. If units of one name in different blocks share no error, give them "
                "different names. If some were measured again for their results, leave out those "
                "later blocks",
            )

    def _check_matches(self, table: "Table", question: RankQuestion) -> None:
        is_control = self.is_control[self.units]
        beside = ~is_control & np.isin(self.blocks, self.blocks[is_control])
        if (~is_control).any() and not beside.any():
            where = f" in the same {' and '.join(question.block)} as an arm" * bool(question.block)
            raise ValueError(f"{' and '.join(question.control)} has no measurement{where}")
        unmatched = beside & ~self.is_compared[self.units]
        if unmatched.sum() > _MOST_UNMATCHED * beside.sum():
            entry = unmatched.argmax()
            advice = (
                "Name plates with --block, not --unit; give different control reagents different "
                "names, but never split one; or keep equally many rows of every unit, chosen "
                "without regard to their values"
            )
            raise table.error(
                self.rows[entry],
                f"this unit has {self.sizes[self.units[entry]]:,} reading(s), and no control unit "
                f"has the same number from the same blocks and columns, as is so for "
                f"{unmatched.sum() / beside.sum():.0%} of the arms' readings. Only like can be "
                f"ranked against like. {AS_SHARES if self.has_trials else advice}",
            )


def _blocks(table: "Table", columns: tuple[str, ...], measured: Bools) -> tuple[list[str], Ints]:
    """The blocks' names in order, and each row's place among them, which is −1 if it has none."""
    if not columns:
        return [""], np.zeros(measured.size, np.int64)
    labels = [table.labels(column, needed=measured) for column in columns]
    keys = reduce(lambda a, b: dense(combined(a, b)), (codes + 1 for _, codes in labels))
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    named = {
        place: ", ".join(names[codes[row]] for names, codes in labels)
        for place, row in enumerate(firsts)
        if all(codes[row] >= 0 for _, codes in labels)
    }
    order, codes = sorted(named, key=lambda at: natural_order(named[at])), np.full(firsts.size, -1)
    codes[order] = np.arange(len(order))
    return [named[place] for place in order], codes[places]
