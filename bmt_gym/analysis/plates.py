"""Wells' names, and plans laid out over plates."""

import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..io.sources import EMPTY
from ..jit import Ints

if TYPE_CHECKING:
    from ..io.tables import Table

SHAPES = {96: (8, 12), 384: (16, 24)}
_WELL_COLUMN = re.compile(r"(?i)(.*[ _.])?(well([ _.]?(id|name|pos|position))?|position)")
_WELL = re.compile(r"([A-Pa-p])[ -]?0?([1-9]|1\d|2[0-4])")


class Planned(NamedTuple):
    """One measurement to make: its arm, and its new pair or plate if it has one."""

    arm: str
    block: str | None = None


class Plan(NamedTuple):
    """The measurements to make and, if they are laid out on plates, each one's well."""

    rows: list[Planned]
    wells: list[str]


class Wells(NamedTuple):
    """A table's column of wells. `rows` and `columns` are `EMPTY` unless a name is like B07."""

    position: int
    codes: Ints  # these three have an entry for each of the table's rows
    rows: Ints
    columns: Ints
    names: list[str]

    @classmethod
    def find(cls, table: "Table", column: str | None, unused: Sequence[int]) -> Self | None:
        """From the column that is named, or else from an unused one called `well` or the like."""
        likely = (table.header[at] for at in unused if _WELL_COLUMN.fullmatch(table.header[at]))
        for name in [column] if column else likely:
            wells = cls._read(table, name)
            if column or "well" in name.lower() or wells.plate_size or not wells.names:
                return wells  # a position may also be one in a genome
        return None

    @classmethod
    def _read(cls, table: "Table", column: str) -> Self:
        names, codes = table.labels(column)
        matches = [_WELL.fullmatch(name) for name in [*names, ""]]
        if sum(map(bool, matches)) < 0.9 * len(names):  # these are not plates of either size
            matches = [None] * len(matches)
        places = [(ord(m[1].upper()) - 65, int(m[2]) - 1) if m else (EMPTY,) * 2 for m in matches]
        rows, columns = np.array(places)[codes].T
        return cls(table.position(column), codes, rows, columns, names)

    @property
    def plate_size(self) -> int | None:
        """The smallest plate that has these wells, if any is named."""
        if self.rows.max() == EMPTY:
            return None
        return 96 if self.rows.max() < 8 and self.columns.max() < 12 else 384

    def regions(self) -> list[tuple[str, list[str], Ints]]:
        """Coarser ways to say where a well is: what each is called, its labels, and each row's."""
        height, width = SHAPES[self.plate_size or 96]
        at_edge = np.isin(self.rows, [0, height - 1]) | np.isin(self.columns, [0, width - 1])
        return [
            ("row", [chr(65 + row) for row in range(height)], self.rows),
            ("column", [str(column + 1) for column in range(width)], self.columns),
            ("edge", ["inner wells", "outer wells"], np.where(self.rows == EMPTY, EMPTY, at_edge)),
        ]


def new_names(used: Sequence[str], prefix: str = "") -> Iterator[str]:
    """Names for new pairs or plates. A column of plain numbers stays one."""
    taken, prefix = set(used), "" if used and all(map(str.isdigit, used)) else prefix
    names = (f"{prefix}{number}" for number in itertools.count(len(used) + 1))
    return (name for name in names if name not in taken)


def deal(arms: Sequence[str], n_plates: int) -> list[list[str]]:
    """Plates that are equally full, with each arm's repeats spread over them."""
    in_order = sorted(arms)
    return [in_order[plate::n_plates] for plate in range(n_plates)]


def pair_up(arms: Sequence[str], control: str, n: int, size: int) -> list[list[str]]:
    """As many of `arms` as fit in `n` with their controls, each repeat in a further pair."""
    pairs: list[list[str]] = []
    after: Counter[str] = Counter()  # for each arm, the first pair that it may still join
    full = 0
    for planned, arm in enumerate(arms, start=1):
        pair = max(after[arm], full)
        if planned + max(len(pairs), pair + 1) > n:
            break
        if pair == len(pairs):
            pairs.append([control])
        pairs[pair].append(arm)
        after[arm] = pair + 1
        full += len(pairs[full]) == size
    return pairs


def lay_out(plates: dict[str, list[str]], size: int, known: Wells | None, measured: int) -> Plan:
    """Each plate's members in its first wells, in random order.

    Whatever a position does to a reading then strikes arms and controls alike. The same table gives
    the same plan, and one with another number of measurements gets another shuffle.
    """
    width, plan = SHAPES[size][1], Plan([], [])
    digits = 1 if known and any(len(name) == 2 for name in known.names) else 2  # A1, or A01
    for name, members in plates.items():
        rng = np.random.default_rng([measured, zlib.crc32("\n".join([name, *members]).encode())])
        for well, member in enumerate(rng.permutation(len(members))):
            row, column = divmod(well, width)
            plan.rows.append(Planned(members[member], name))
            plan.wells.append(f"{chr(65 + row)}{column + 1:0{digits}}")
    return plan
