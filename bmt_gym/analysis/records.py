"""From a table's rows to the values that are tested."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..evidence.bounds import Entries
from ..fdr.intervals import thresholds_of
from ..io.measurements import Cells, Measurements, check_shares
from ..io.sources import Columns
from ..jit import Bools, Floats, Ints
from .grouping import combined, distinct
from .question import Question
from .rows import Roles, Rows, first_repeat, read_rows, unit_codes

if TYPE_CHECKING:
    from ..io.tables import Table


@dataclass(frozen=True, eq=False)
class Records:
    """An entry for each measurement of a tested arm.

    Attributes:
        values: Multiplied by the question's sign, and less their controls. A censored or failed
            reading stands at the least that it could be. Every bet rises with the value, so that
            can only lower the evidence, and it is valid whatever the reason for the censoring.
        exact: Which values are not such stand-ins.
        rows: The table's row that each came from.
        units: Entries with the same number here, and of the same arm, may share an error.
        highs: The most that each could be, unless that is its value for all of them.
    """

    names: list[str]
    arms: Ints
    values: Floats
    counts: Floats
    exact: Bools
    rows: NDArray[np.uint32]
    units: Ints | None
    highs: Floats | None = None

    def select(self, chosen: Bools) -> Self:
        entries = (
            self.arms,
            self.values,
            self.counts,
            self.exact,
            self.rows,
            self.units,
            self.highs,
        )
        parts: list[Any] = [None if part is None else part[chosen] for part in entries]
        return type(self)(self.names, *parts)

    def facing(self, signs: Ints) -> Self:
        """With the readings of each arm whose sign is −1 at the most that they could be."""
        if self.highs is None or np.all(signs > 0):
            return self
        return replace(self, values=np.where(signs[self.arms] > 0, self.values, self.highs))

    def entries(self, sign: int = 1) -> Entries:
        """For evidence: the measurements times `sign`, each at the least that it could be."""
        if sign < 0 and self.highs is not None:
            return replace(self, values=-self.highs, highs=None).entries()
        if self.units is None:
            return Entries(self.by_arm.arms, sign * self.by_arm.values, self.by_arm.counts)
        table = self.by_unit
        return Entries(self.groups[0][table.arms], sign * table.values, table.counts, table.arms)

    @cached_property
    def by_arm(self) -> Measurements:
        return Measurements.of(self.names, self.arms, self.values, self.counts)

    @cached_property
    def groups(self) -> tuple[Ints, Ints]:
        """The arm of each unit, where a unit is of one arm; and each entry's unit."""
        assert self.units is not None
        keys, groups = distinct(combined(self.arms, self.units))
        arms = np.empty(keys.size, np.int64)
        arms[groups] = self.arms
        return arms, groups

    @cached_property
    def by_unit(self) -> Measurements:
        """The measurements, with each of `groups` in the place of an arm."""
        arms, groups = self.groups
        return Measurements.of([""] * arms.size, groups, self.values, self.counts)

    def with_units_as_one(self) -> Self:
        """With `weights` for counts, and no units."""
        return self if self.units is None else replace(self, counts=self.weights(), units=None)

    def weights(self) -> Floats:
        """The counts, scaled so that each unit counts once."""
        if self.units is None:
            return self.counts
        groups = self.groups[1]
        return self.counts / np.bincount(groups, self.counts)[groups]


class Reading(NamedTuple):
    """The records, and what else was found on the way to them."""

    records: Records
    rows: Rows
    pair_names: list[str]
    unpaired: int  # measurements left out because their pair has no control measurement


def read_records(table: "Table", columns: Columns, question: Question, roles: Roles) -> Reading:
    control = question.control
    if roles.pair is not None and control is None:
        raise ValueError(
            "--pair goes with --control: that names the control arm, and --pair the column that "
            "says which control measurement each row belongs with"
        )
    if control is not None and columns.has_counts:
        raise ValueError("pairing with a control needs one measurement a row, not counts")
    rows = read_rows(table, columns, () if control is None else (control,), roles)
    tested, names, arms, cells, measured, *_ = rows
    if cells.are_shares:
        check_shares(cells.low, question.threshold, question.bounds)
    least, most = _signed_ends(cells, question)
    exact, counted = (cells.low == cells.high) & (least > -np.inf), cells.counts > 0
    has_highs = cells.low is not cells.high or bool(np.isinf(least).any())
    pair_names: list[str] = []
    unpaired, slack = 0, None if question.quantile is None else _rounding(least)
    if roles.pair is not None:
        pair_names, pairs = table.labels(roles.pair, needed=measured)
        _refuse_reused_controls(table, names, arms, pair_names, pairs, measured)
        is_control = measured & (arms == len(tested))
        controls = np.full(len(pair_names) + 1, -1)
        controls[pairs[is_control]] = np.flatnonzero(is_control)
        partners = controls[pairs]
        has_control = (partners >= 0) & counted[:, partners]
        unpaired = int((counted & ~has_control).sum())
        slack = None if slack is None else slack + _rounding(most)[:, partners]
        highs = -_less(-most, -least[:, partners]) if has_highs else most
        least, most = _less(least, most[:, partners]), highs
        exact, counted = exact & exact[:, partners], counted & has_control & ~is_control
    if slack is not None:  # a quantile's bets jump at the threshold, and 1.1 − 1.0 > 0.1 in floats
        for end in question.sign * np.array(thresholds_of(question.margins)):
            least, most = (np.where(np.abs(x - end) <= slack, end, x) for x in (least, most))
    all_rows = np.broadcast_to(np.arange(arms.size, dtype=np.uint32), counted.shape)
    entries = np.broadcast_to(arms, counted.shape), least, cells.counts, exact, all_rows
    parts: list[Any] = [part.reshape(-1) if counted.all() else part[counted] for part in entries]
    parts.append(unit_codes(table, roles.units, arms, parts[-1]) if roles.units else None)
    parts.append(most[counted] if has_highs else None)
    return Reading(Records(tested, *parts), rows, pair_names, unpaired)


def _less(values: Floats, controls: Floats) -> Floats:
    """The limits differ so that infinity less infinity, of either sign, is unfavourable."""
    return np.clip(values, -1e300, 1e300) - np.clip(controls, -5e299, 2e300)


def _signed_ends(cells: Cells, question: Question) -> tuple[Floats, Floats]:
    """The least and the most that each reading could be, once multiplied by the question's sign."""
    low, high = cells.low, cells.high
    if question.bounds is not None and low is not high:
        low, high = (
            np.where(low < high, np.clip(end, *question.bounds), end) for end in (low, high)
        )
    return (low, high) if question.sign > 0 else (-high, -low)


def _rounding(values: Floats) -> Floats:
    """How far each may be from the decimal that was meant, if stored in 64 bits or all in 32."""
    sizes = np.where(np.abs(values) < 1e38, np.abs(values), 0.0)
    is_single = (sizes.astype(np.float32) == sizes).all(axis=1, keepdims=True) & (sizes % 1 > 0)
    return sizes * np.where(is_single, 2.0**-24, 2.0**-51)


def _refuse_reused_controls(
    table: "Table",
    names: list[str],
    arms: Ints,
    pair_names: list[str],
    pairs: Ints,
    measured: Bools,
) -> None:
    if repeat := first_repeat([arms, pairs], measured):
        first, again = repeat
        raise table.error(
            again,
            f"pair {pair_names[pairs[first]]!r} already has {names[arms[first]]!r}, in "
            f"{table.place(first)}. A pair has one control measurement, which serves each arm at "
            "most once: each replicate needs a pair with a control measurement of its own, not a "
            "copy of another's",
        )
