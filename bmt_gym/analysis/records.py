"""From a table's rows to the values that are tested."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..fdr.weights import as_weights
from ..io.measurements import Cells, Measurements, check_shares, read_cells
from ..io.sources import EMPTY, Columns
from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .question import Question

if TYPE_CHECKING:
    from ..io.tables import Table

_DIGITS = re.compile(r"\d+")


class Roles(NamedTuple):
    """The columns that say how rows belong together or are of no concern; the arms to leave out."""

    pair: str | None
    ids: Sequence[str]
    units: Sequence[str]
    ignored: Sequence[str]
    excluded: Sequence[str]
    weights: str | None

    def columns(self) -> list[str]:
        return [*filter(None, [self.pair, self.weights]), *self.ids, *self.units]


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
    """

    names: list[str]
    arms: Ints
    values: Floats
    counts: Floats
    exact: Bools
    rows: NDArray[np.uint32]
    units: Ints | None

    def select(self, chosen: Bools) -> Self:
        entries = (self.arms, self.values, self.counts, self.exact, self.rows, self.units)
        parts: list[Any] = [None if part is None else part[chosen] for part in entries]
        return type(self)(self.names, *parts)

    @cached_property
    def by_arm(self) -> Measurements:
        return Measurements.of(self.names, self.arms, self.values, self.counts)

    @cached_property
    def groups(self) -> tuple[Ints, Ints]:
        """The arm of each unit, where a unit is of one arm; and each entry's unit."""
        assert self.units is not None
        keys, groups = np.unique(combined(self.arms, self.units), return_inverse=True)
        arms = np.empty(keys.size, np.int64)
        arms[groups] = self.arms
        return arms, groups

    @cached_property
    def by_unit(self) -> Measurements:
        """The measurements, with each of `groups` in the place of an arm."""
        arms, groups = self.groups
        return Measurements.of([""] * arms.size, groups, self.values, self.counts)

    def weights(self) -> Floats:
        """The counts, scaled so that each unit counts once."""
        if self.units is None:
            return self.counts
        groups = self.groups[1]
        return self.counts / np.bincount(groups, self.counts)[groups]


class Reading(NamedTuple):
    """The records, and what else was found on the way to them."""

    records: Records
    names: list[str]  # the tested arms, then any control
    arms: Ints  # each row's place among those
    cells: Cells
    pair_names: list[str]
    skipped: int  # rows with no measurement
    unpaired: int  # measurements left out because their pair has no control measurement
    weights: Floats | None  # of the tested arms


def read_records(table: "Table", columns: Columns, question: Question, roles: Roles) -> Reading:
    control = question.control
    if (roles.pair is None) != (control is None):
        raise ValueError(
            "--control and --pair go together: the first names the control arm, and the second "
            "the column that says which control measurement each row belongs with"
        )
    if control is not None and columns.has_counts:
        raise ValueError("pairing with a control needs one measurement a row, not counts")
    listed, arms = table.labels(columns.arm)
    tested = _tested_arms(listed, control, roles.excluded)
    names = tested if control is None else [*tested, control]
    places = {name: place for place, name in enumerate(names)}
    excluded = np.isin(arms, [listed.index(name) for name in roles.excluded])
    arms = np.array([*(places.get(name, EMPTY) for name in listed), EMPTY])[arms]
    cells = read_cells(table, columns, names, arms)
    if cells.are_shares:
        check_shares(cells.low, question.threshold, question.bounds)
    measured = cells.counts.max(axis=0) > 0
    if columns.successes and columns.trials and (cells.counts[1] > 0)[measured].all():
        # Pivot tables leave a zero blank, and to skip those rows would keep only the successes.
        blank = table.is_empty(columns.successes) & (table.counts(columns.trials) > 0)
        problem = "is empty: write 0, or NA if nothing was measured"
        table.refuse(columns.successes, blank & np.isin(arms, arms[measured]), problem)
    if roles.ids:
        _refuse_repeated_records(table, roles.ids, measured)
    table.forget([name for name in columns.used() if name not in roles.columns()])
    least, most = _signed_ends(cells, question)
    exact, counted = (cells.low == cells.high) & (least > -np.inf), cells.counts > 0
    pair_names: list[str] = []
    unpaired = 0
    if roles.pair is not None:
        pair_names, pairs = table.labels(roles.pair, needed=measured)
        _refuse_reused_controls(table, names, arms, pair_names, pairs, measured)
        is_control = measured & (arms == len(tested))
        controls = np.full(len(pair_names) + 1, -1)
        controls[pairs[is_control]] = np.flatnonzero(is_control)
        partners = controls[pairs]
        has_control = (partners >= 0) & counted[:, partners]
        unpaired = int((counted & ~has_control).sum())
        least = np.clip(least, -1e300, 1e300) - np.clip(most[:, partners], -2e300, 2e300)
        exact, counted = exact & exact[:, partners], counted & has_control & ~is_control
    all_rows = np.broadcast_to(np.arange(arms.size, dtype=np.uint32), counted.shape)
    entries = np.broadcast_to(arms, counted.shape), least, cells.counts, exact, all_rows
    parts: list[Any] = [part.reshape(-1) if counted.all() else part[counted] for part in entries]
    parts.append(_units(table, roles.units, arms, parts[-1]) if roles.units else None)
    records = Records(tested, *parts)
    skipped = int((~measured & ~excluded).sum())
    weights = _weights(table, roles.weights, tested, arms) if roles.weights else None
    return Reading(records, names, arms, cells, pair_names, skipped, unpaired, weights)


def combined(first: Any, second: Any) -> Ints:
    """One number for each pair of codes, in the order of the first and then the second."""
    return first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second


def _tested_arms(listed: list[str], control: str | None, excluded: Sequence[str]) -> list[str]:
    for kind, name in [("control arm", control), *zip(itertools.repeat("arm"), excluded)]:
        if name is not None and name not in listed:
            raise unknown(kind, name, listed[:30])
    tested = sorted(set(listed) - {control, *excluded}, key=_natural_order)
    if listed and not tested:
        raise ValueError("the table has no arm besides the control and those excluded")
    return tested


def _weights(table: "Table", column: str, tested: list[str], arms: Ints) -> Floats:
    """An arm's rows that give a weight must agree. Others may be blank, as a plan's are."""
    low, high, _ = table.readings(column)
    given = ~np.isnan(low) & (arms != EMPTY) & (arms < len(tested))
    table.refuse(column, given & ~((low == high) & (low >= 0) & (low < np.inf)), "is not a weight")
    weights = np.full(len(tested), np.nan)
    weights[arms[given][::-1]] = low[given][::-1]
    differs = given & (low != weights[np.where(given, arms, 0)])
    table.refuse(column, differs, "differs from that arm's earlier weight: an arm has one")
    for place in np.flatnonzero(np.isnan(weights))[:1]:
        raise ValueError(
            f"column {column!r} gives {tested[place]!r} no weight: every arm needs one"
        )
    return as_weights(weights, tested)


def _natural_order(name: str) -> tuple[Any, ...]:
    """Puts A2 before A10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def _signed_ends(cells: Cells, question: Question) -> tuple[Floats, Floats]:
    """The least and the most that each reading could be, once multiplied by the question's sign."""
    low, high = cells.low, cells.high
    if question.bounds is not None and low is not high:
        low, high = (
            np.where(low < high, np.clip(end, *question.bounds), end) for end in (low, high)
        )
    return (low, high) if question.sign > 0 else (-high, -low)


def _units(table: "Table", columns: Sequence[str], arms: Ints, rows: Ints) -> Ints:
    """The unit of each of these rows, numbered by name so that their order leaves no trace.

    Rows of an arm that share a name in any of the columns, directly or through other rows, are one.
    """
    keys = []
    for column in columns:
        names, codes = table.labels(column, needed=np.bincount(rows, minlength=arms.size) > 0)
        keys.append(np.argsort(np.argsort(np.array(names, object)))[codes[rows]])
    if len(keys) == 1:
        return keys[0]
    from scipy.sparse import coo_array, csgraph

    named = [combined(arms[rows], key) * len(keys) + place for place, key in enumerate(keys)]
    nodes, ends = np.unique(named, return_inverse=True)
    links = np.tile(ends[0], len(keys)), ends.ravel()
    graph = coo_array((np.ones(ends.size), links), shape=(nodes.size, nodes.size))
    return csgraph.connected_components(graph, directed=False)[1][ends[0]]


def _first_repeat(keys: list[Ints], measured: Bools) -> tuple[int, int] | None:
    """Two measured rows that agree in every key."""
    rows = np.flatnonzero(measured)
    rows = rows[np.lexsort([key[rows] for key in keys])]
    same = np.flatnonzero(np.all([np.diff(key[rows]) == 0 for key in keys], axis=0))
    return (rows[same[0]], rows[same[0] + 1]) if same.size else None


def _refuse_repeated_records(table: "Table", ids: Sequence[str], measured: Bools) -> None:
    labelled = [table.labels(column, needed=measured) for column in ids]
    if repeat := _first_repeat([codes for _, codes in labelled], measured):
        first, again = repeat
        record = ", ".join(repr(names[codes[first]]) for names, codes in labelled)
        raise table.error(
            again,
            f"the record {record} is also in {table.place(first)}. Counting it twice would forge "
            "evidence: remove the repeat, or give --id once for each column that tells them apart",
        )


def _refuse_reused_controls(
    table: "Table",
    names: list[str],
    arms: Ints,
    pair_names: list[str],
    pairs: Ints,
    measured: Bools,
) -> None:
    if repeat := _first_repeat([arms, pairs], measured):
        first, again = repeat
        raise table.error(
            again,
            f"pair {pair_names[pairs[first]]!r} already has {names[arms[first]]!r}, in "
            f"{table.place(first)}. A pair has one control measurement, which serves each arm at "
            "most once: each replicate needs a pair with a control measurement of its own, not a "
            "copy of another's",
        )
