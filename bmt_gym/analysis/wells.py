"""A table's wells, which are known by their cells and never by their column's name."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..io.sources import EMPTY
from ..jit import Ints
from .grouping import count_distinct, crossed, determines

if TYPE_CHECKING:
    from ..io.tables import Table

SHAPES = {96: (8, 12), 384: (16, 24)}
_WELL = re.compile(r"(?i)(?:.*[\W_])?(?:([A-P])[\W_]*|r(0\d|1[0-6])c)0?([1-9]|1\d|2[0-4])")
_FEWEST_WELLS, _FEWEST_ROWS = 12, 6  # fewer labels such as A1 or P2 are likelier to be other names
_LOOKED_AT = 1000  # rows, to see which columns could hold wells


class Wells(NamedTuple):
    """The arrays are by row of the table. `rows` and `columns` are `EMPTY` where not known."""

    positions: tuple[int, ...]  # of the column that names them, or of their rows and their columns
    codes: Ints
    rows: Ints
    columns: Ints
    names: list[str]

    @classmethod
    def find(
        cls, table: "Table", candidates: Sequence[int], arms: Ints, blocks: Ints
    ) -> Self | None:
        """Of the columns that could hold them, the one in which the arms move about most."""
        found = list(cls._named(table, candidates)) or cls._gridded(table, candidates, arms, blocks)
        return max(found, key=lambda each: count_distinct(crossed(arms, each.codes)), default=None)

    @classmethod
    def read(cls, table: "Table", position: int) -> Self:
        names, codes = table.labels(table.title(position))
        matches = [_WELL.fullmatch(name) for name in [*names, ""]]
        if sum(map(bool, matches)) < 0.9 * len(names):  # these are not plates of either size
            return cls((position,), codes, unknown := np.full(codes.size, EMPTY), unknown, names)
        places = [
            (int(m[2] or ord(m[1].upper()) - 64) - 1, int(m[3]) - 1) if m else (EMPTY, EMPTY)
            for m in matches
        ]
        rows, columns = np.array(places)[codes].T
        codes = np.where(rows == EMPTY, EMPTY, rows * SHAPES[384][1] + columns)  # A1 is A01
        return cls((position,), codes, rows, columns, names)

    @classmethod
    def _named(cls, table: "Table", candidates: Sequence[int]) -> Iterator[Self]:
        for position in candidates:
            last = table.text(position, np.arange(table.n_rows)[-_LOOKED_AT:]).drop_null()
            if len(last) and _WELL.fullmatch(last[0].as_py()):
                wells = cls.read(table, position)
                n_wells, n_rows = (count_distinct(x[x != EMPTY]) for x in (wells.codes, wells.rows))
                if n_rows > 1 and n_wells >= _FEWEST_WELLS:
                    yield wells

    @classmethod
    def _gridded(cls, table: "Table", candidates: Sequence[int], arms: Ints, blocks: Ints) -> Any:
        """Two columns that make a nearly full plate, each of whose wells holds one arm."""
        some = np.random.default_rng(0).integers(table.n_rows, size=_LOOKED_AT)
        sizes = sorted((len(table.text(at, some).drop_null().unique()), at) for at in candidates)
        sides = [(size, at) for size, at in sizes if _FEWEST_ROWS <= size <= SHAPES[384][1]]
        for (height, first), (width, second) in itertools.combinations(sides[:_FEWEST_WELLS], 2):
            if height < width < count_distinct(arms) and height <= SHAPES[384][0]:
                rows, columns = (table.labels(table.title(at))[1] for at in (first, second))
                codes = crossed(rows, columns)
                if codes.max() > 0.8 * height * width and determines(crossed(blocks, codes), arms):
                    codes = np.where(rows == EMPTY, EMPTY, codes)
                    return [cls((first, second), codes, rows, columns, [])]
        return []

    @property
    def plate_size(self) -> int | None:
        """The smallest plate that has these wells, if they are named like B07."""
        if self.rows.max() == EMPTY or not self.names:
            return None
        return 96 if self.rows.max() < 8 and self.columns.max() < 12 else 384
