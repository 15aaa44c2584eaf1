"""A table's column of wells, which is known by its cells and never by its name."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..io.sources import EMPTY
from ..jit import Ints
from .grouping import combined, count_distinct

if TYPE_CHECKING:
    from ..io.tables import Table

SHAPES = {96: (8, 12), 384: (16, 24)}
_WELL = re.compile(r"([A-Pa-p])[ -]?0?([1-9]|1\d|2[0-4])")
_FEWEST_SHARED = 24  # fewer names that several arms share, such as P1 to P9, are not wells


class Wells(NamedTuple):
    """`rows` and `columns` are `EMPTY` unless a well's name is like B07."""

    position: int
    codes: Ints  # these three have an entry for each of the table's rows
    rows: Ints
    columns: Ints
    names: list[str]

    @classmethod
    def find(cls, table: "Table", candidates: Sequence[int], arms: Ints) -> Self | None:
        """The first of these columns that holds wells' names."""
        for position in candidates:
            first = table.text(position, np.flatnonzero(arms != EMPTY)[-200:]).drop_null()
            if len(first) and _WELL.fullmatch(first[0].as_py()):
                wells = cls.read(table, position)
                named = (wells.rows != EMPTY) & (arms != EMPTY)
                codes, n_rows = wells.codes[named], count_distinct(wells.rows[named])
                hold_one_arm = count_distinct(combined(codes, arms[named])) == count_distinct(codes)
                is_grid = n_rows > 1 and len(wells.names) >= _FEWEST_SHARED
                if wells.plate_size and (hold_one_arm or is_grid):
                    return wells
        return None

    @classmethod
    def read(cls, table: "Table", position: int) -> Self:
        names, codes = table.labels(table.title(position))
        matches = [_WELL.fullmatch(name) for name in [*names, ""]]
        if sum(map(bool, matches)) < 0.9 * len(names):  # these are not plates of either size
            matches = [None] * len(matches)
        places = [(ord(m[1].upper()) - 65, int(m[2]) - 1) if m else (EMPTY,) * 2 for m in matches]
        rows, columns = np.array(places)[codes].T
        if (rows != EMPTY).any():  # so that A1 is A01
            codes = np.where(rows == EMPTY, EMPTY, rows * SHAPES[384][1] + columns)
        return cls(position, codes, rows, columns, names)

    @property
    def plate_size(self) -> int | None:
        """The smallest plate that has these wells, if any is named."""
        if self.rows.max() == EMPTY:
            return None
        return 96 if self.rows.max() < 8 and self.columns.max() < 12 else 384
