"""A table's rows as every test needs them: each one's arm, readings and unit."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..fdr.weights import as_weights
from ..io.measurements import Cells, read_cells
from ..io.sources import EMPTY, Columns
from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .grouping import combined

if TYPE_CHECKING:
    from ..io.tables import Table

_DIGITS = re.compile(r"\d+")


class Roles(NamedTuple):
    """The columns that say how rows belong together or are of no concern; the arms to leave out."""

    pair: str | None
    weights: str | None
    well: str | None
    experiment: str | None
    ids: Sequence[str]
    units: Sequence[str]
    blocks: Sequence[str]
    ignored: Sequence[str]
    excluded: Sequence[str]

    def columns(self) -> list[str]:
        single = filter(None, [self.pair, self.weights, self.well, self.experiment])
        return [*single, *self.ids, *self.units, *self.blocks]


class Rows(NamedTuple):
    tested: list[str]
    names: list[str]  # the tested arms, then any controls
    arms: Ints  # each row's place among those
    cells: Cells
    measured: Bools
    skipped: int  # rows with no measurement
    weights: Floats | None  # of the tested arms


def read_rows(table: "Table", columns: Columns, controls: Sequence[str], roles: Roles) -> Rows:
    listed, arms = table.labels(columns.arm)
    tested = _tested_arms(listed, controls, roles.excluded)
    names = [*tested, *controls]
    places = {name: place for place, name in enumerate(names)}
    excluded = np.isin(arms, [listed.index(name) for name in roles.excluded])
    arms = np.array([*(places.get(name, EMPTY) for name in listed), EMPTY])[arms]
    cells = read_cells(table, columns, names, arms)
    measured = cells.counts.max(axis=0) > 0
    if columns.successes and columns.trials and (cells.counts[1] > 0)[measured].all():
        # Pivot tables leave a zero blank, and to skip those rows would keep only the successes.
        blank = table.is_empty(columns.successes) & (table.counts(columns.trials) > 0)
        problem = "is empty: write 0, or NA if nothing was measured"
        table.refuse(columns.successes, blank & np.isin(arms, arms[measured]), problem)
    if roles.ids:
        _refuse_repeated_records(table, roles.ids, measured)
    table.forget([name for name in columns.used() if name not in roles.columns()])
    skipped = int((~measured & ~excluded).sum())
    weights = _weights(table, roles.weights, tested, arms) if roles.weights else None
    return Rows(tested, names, arms, cells, measured, skipped, weights)


def unused_columns(table: "Table", columns: Columns) -> list[int]:
    """The positions of the columns that hold neither arms nor measurements."""
    used = set(map(table.position, columns.used()))
    return [position for position in range(len(table.header)) if position not in used]


def _tested_arms(listed: list[str], controls: Sequence[str], excluded: Sequence[str]) -> list[str]:
    known = set(listed)
    for kind, names in (("control arm", controls), ("arm", excluded)):
        for name in names:
            if name not in known:
                raise unknown(kind, name, listed)
    tested = sorted(known - {*controls, *excluded}, key=natural_order)
    if listed and not tested:
        raise ValueError("the table has no arm besides the control and those excluded")
    return tested


def misspelt_controls(tested: Sequence[str], controls: Sequence[str]) -> Iterator[str]:
    """A note for each tested arm whose name is nearly a control's."""

    def spelling(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(".")

    spelt = {spelling(name): name for name in controls}
    for name in tested:
        if control := spelt.get(spelling(name)):
            yield f"{name!r} is tested as an arm. If it is {control!r}, spell it the same way."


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


def natural_order(name: str) -> tuple[Any, ...]:
    """Puts A2 before A10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def unit_codes(table: "Table", columns: Sequence[str], arms: Ints, rows: Ints) -> Ints:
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


def first_repeat(keys: list[Ints], measured: Bools) -> tuple[int, int] | None:
    """Two measured rows that agree in every key."""
    rows = np.flatnonzero(measured)
    rows = rows[np.lexsort([key[rows] for key in keys])]
    same = np.flatnonzero(np.all([np.diff(key[rows]) == 0 for key in keys], axis=0))
    return (rows[same[0]], rows[same[0] + 1]) if same.size else None


def _refuse_repeated_records(table: "Table", ids: Sequence[str], measured: Bools) -> None:
    labelled = [table.labels(column, needed=measured) for column in ids]
    if repeat := first_repeat([codes for _, codes in labelled], measured):
        first, again = repeat
        record = ", ".join(repr(names[codes[first]]) for names, codes in labelled)
        raise table.error(
            again,
            f"the record {record} is also in {table.place(first)}. Counting it twice would forge "
            "evidence: remove the repeat, or give --id once for each column that tells them apart",
        )
