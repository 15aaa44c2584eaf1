"""A table's wells, which are known by their cells and never by their column's name."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..io.grouping import count_distinct, crossed, determines
from ..io.sources import EMPTY
from ..jit import Ints

if TYPE_CHECKING:
    from ..io.tables import Table

SHAPES = {96: (8, 12), 384: (16, 24)}
_WELL = re.compile(r"(?i)(?:.*[\W_])?(?:([A-P])[\W_]*|r(0\d|1[0-6])c)0?([1-9]|1\d|2[0-4])")
_LETTER, _NUMBER = re.compile("(?i)[A-P]"), re.compile(r"(?i)(r|row|c|col)? ?([01]?\d|2[0-4])")
_FEWEST_WELLS = 12  # fewer labels such as A1 or P2 are likelier to be other names
_LAST_ROWS = slice(-1000, None)  # enough to see which columns could hold wells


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
            last = table.text(position, _LAST_ROWS).drop_null()
            if len(last) and _WELL.fullmatch(last[0].as_py()):
                wells = cls.read(table, position)
                n_wells, n_rows = (count_distinct(x[x != EMPTY]) for x in (wells.codes, wells.rows))
                if n_rows > 1 and n_wells >= _FEWEST_WELLS:
                    yield wells

    @classmethod
    def _gridded(cls, table: "Table", candidates: Sequence[int], arms: Ints, blocks: Ints) -> Any:
        """A plate's rows and its columns, in two columns, if each of its wells holds one arm."""
        seen = {at: table.text(at, _LAST_ROWS).drop_null().unique()[:25] for at in candidates}
        letters, numbers = (
            [at for at in seen if len(seen[at]) and all(map(kind.fullmatch, seen[at].to_pylist()))]
            for kind in (_LETTER, _NUMBER)
        )
        for first, second in itertools.product([*letters, *numbers][:8], numbers[:8]):
            if first == second or count_distinct(arms) < _FEWEST_WELLS:
                continue
            (down, rows), (across, columns) = (
                table.labels(table.title(at)) for at in (first, second)
            )
            codes, height, width = crossed(rows, columns), len(down), len(across)
            # Two columns of numbers are likelier to be settings, unless they fill most of a plate.
            is_full = 6 <= height < width and codes.max() > 0.8 * height * width
            is_plate = is_full or (first in letters and height > 1 and width >= 6)
            is_plate &= width < count_distinct(arms) and determines(crossed(blocks, codes), arms)
            if is_plate:
                codes = np.where(rows == EMPTY, EMPTY, codes)
                return [cls((first, second), codes, rows, columns, [])]
        return []

    @property
    def plate_size(self) -> int | None:
        """The smallest plate that has these wells, if they are named like B07."""
        if self.rows.max() == EMPTY or not self.names:
            return None
        return 96 if self.rows.max() < 8 and self.columns.max() < 12 else 384
