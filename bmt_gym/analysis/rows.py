"""A table's rows as they stand: each one's arm and readings."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..fdr.ebh import as_weights
from ..io.grouping import crossed, distinct
from ..io.measurements import Cells, read_cells
from ..io.side_columns import by_arm
from ..io.sources import EMPTY
from ..jit import Bools, Floats, Ints
from ..settings import unknown
from .options import Options
from .wells import Wells

if TYPE_CHECKING:
    from ..io.tables import Table

_DIGITS = re.compile(r"\d+")
_MOSTLY = 0.9


class Arms(NamedTuple):
    """The tested arms and then, if there are any, the controls: one for each experiment.

    Attributes:
        names: With experiments, as "experiment: arm".
        experiments: Each one's place in `titles`, which go by their first rows.
        first_rows: With experiments, the first row that names each.
    """

    names: list[str]
    n_tested: int
    titles: list[str]
    experiments: Ints
    first_rows: Ints

    @property
    def tested(self) -> list[str]:
        return self.names[: self.n_tested]

    @property
    def controls(self) -> Ints:
        """For each tested arm, the place of its control."""
        return self.n_tested + self.experiments[: self.n_tested]


class Rows(NamedTuple):
    """The arrays, but for `weights`, have an entry for each of the table's rows."""

    table: "Table"
    listed: list[str]  # the names in the column of arms
    codes: Ints  # each row's place among those
    roster: Arms
    arms: Ints  # each row's place in the roster, or `EMPTY`
    cells: Cells
    measured: Bools
    skipped: int  # rows with no measurement
    weights: Floats | None  # of the tested arms
    unused: list[int]  # the positions of the columns that hold neither arms nor measurements
    wells: Wells | None

    @classmethod
    def read(cls, table: "Table", options: Options) -> Self:
        columns, (listed, codes) = options.columns, table.labels(options.arm)
        tested = _tested_arms(listed, options.control, options.exclude)
        names = [*tested, *[" and ".join(options.control)] * bool(options.control and tested)]
        places = {name: place for place, name in enumerate(tested)}
        places |= dict.fromkeys(options.control, len(tested))
        excluded = np.isin(codes, [at for at, name in enumerate(listed) if name in options.exclude])
        arms = np.array([*(places.get(name, EMPTY) for name in listed), EMPTY])[codes]
        is_blank = codes == EMPTY
        if len(listed) > 1 and is_blank[1:][~is_blank[:-1]].mean() > _MOSTLY:
            problem = "is empty, as if only each arm's first row were named: name it in every row"
            table.refuse(options.arm, is_blank, problem)
        cells = read_cells(table, columns, names, arms)
        measured = cells.counts.max(axis=0) > 0
        if columns.successes and columns.trials and (cells.counts[1] > 0)[measured].all():
            # Pivot tables leave a zero blank, and to skip those rows would keep only the successes.
            blank = table.is_empty(columns.successes) & (table.counts(columns.trials) > 0)
            problem = "is empty: write 0, or NA if nothing was measured"
            table.refuse(columns.successes, blank & np.isin(arms, arms[measured]), problem)
        if options.id:
            _refuse_repeated_records(table, options.id, measured)
        used = set(map(table.position, columns.used()))
        unused = [position for position in range(len(table.header)) if position not in used]
        kept = [*options.declared(), *options.id]
        kept += filter(None, [columns.trials or columns.count])  # running totals tell 0 from NA
        table.forget([name for name in columns.used() if name not in kept])
        zeros = np.zeros(len(names), np.int64)
        roster = Arms(names, len(tested), [""], zeros, zeros)
        if options.experiment:
            roster, arms = _by_experiment(
                roster, arms, *table.labels(options.experiment, arms != EMPTY)
            )
        weights = _weights(table, options.weights, roster.tested, arms) if options.weights else None
        skipped, wells = int((~measured & ~excluded).sum()), _wells(table, options, unused, arms)
        return cls(
            table, listed, codes, roster, arms, cells, measured, skipped, weights, unused, wells
        )

    def undeclared(self, options: Options) -> list[int]:
        """The positions of the columns of which the user has said nothing."""
        roles = [*options.declared(), *options.ignore]
        named = [*map(self.table.position, roles), *(self.wells.positions if self.wells else ())]
        return [position for position in self.unused if position not in named]


def _tested_arms(listed: list[str], controls: Sequence[str], excluded: Sequence[str]) -> list[str]:
    known = set(listed)
    for kind, names in (("control arm", controls), ("arm", excluded)):
        for name in names:
            if listed and name not in known:
                raise unknown(kind, name, listed)
    for name in set(controls) & set(excluded):
        raise ValueError(f"{name!r} cannot be both a control and excluded")
    tested = sorted(known - {*controls, *excluded}, key=natural_order)
    if listed and not tested:
        raise ValueError("the table has no arm besides the control and those excluded")
    return tested


def _by_experiment(roster: Arms, arms: Ints, titles: list[str], codes: Ints) -> tuple[Arms, Ints]:
    """Each experiment has the arms that its rows name, and a control even if they do not."""
    width, named = len(roster.names), np.flatnonzero(arms != EMPTY)
    present, experiments = distinct(codes[named])
    size, controls = present.size * width, np.arange(present.size) * width + roster.n_tested
    keys = experiments * width + arms[named] + size * (arms[named] == roster.n_tested)
    keys, places = distinct(
        np.append(keys, size + controls if width > roster.n_tested else keys[0])
    )
    arms, first_rows = arms.copy(), np.full(keys.size, arms.size)
    arms[named] = places[: named.size]
    np.minimum.at(first_rows, arms[named], named)
    owners, members = np.divmod(keys % size, width)
    titles = [titles[code] for code in present]
    names = [f"{titles[at]}: {roster.names[arm]}" for at, arm in zip(owners, members, strict=True)]
    return Arms(names, int((keys < size).sum()), titles, owners, first_rows), arms


def _wells(table: "Table", options: Options, unused: list[int], arms: Ints) -> Wells | None:
    if options.well:
        return Wells.read(table, table.position(options.well))
    grouping = [*options.blocks, *filter(None, [options.experiment, options.running])]
    taken = set(map(table.position, [*grouping, *options.ignore]))
    if not (candidates := [position for position in unused if position not in taken]):
        return None
    blocks = crossed(0 * arms, *(table.labels(column)[1] for column in grouping))
    return Wells.find(table, candidates, arms, blocks)


def _weights(table: "Table", column: str, tested: list[str], arms: Ints) -> Floats:
    """An arm's rows that give a weight must agree. Others may be blank, as a plan's are."""
    low, high, _ = table.readings(column)
    arms = np.where(arms < len(tested), arms, EMPTY)
    is_wrong = ~(np.isnan(low) | ((low == high) & (low >= 0) & (low < np.inf)))
    table.refuse(column, is_wrong & (arms != EMPTY), "is not a weight")
    return as_weights(by_arm(table, column, low, tested, arms, "Every arm needs a weight"), tested)


def natural_order(name: str) -> tuple[Any, ...]:
    """Puts A2 before A10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name), name


def natural_ranks(names: list[str]) -> Ints:
    """Each name's place in that order, and then `EMPTY`, so that codes can index it."""
    order = sorted(range(len(names)), key=lambda place: natural_order(names[place]))
    return np.append(np.argsort(order), EMPTY)


def first_repeat(keys: list[Ints], among: Bools | None = None) -> tuple[int, int] | None:
    """The places of two entries that agree in every key."""
    rows = np.arange(keys[0].size) if among is None else np.flatnonzero(among)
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
