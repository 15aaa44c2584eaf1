"""Writes a plan in the form of the user's table, so that its rows can be appended to it."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from ..io.files import write_csv
from .plates import Plan, Planned, Wells

if TYPE_CHECKING:
    from ..io.tables import Table


class Layout(NamedTuple):
    """The table's format, and the positions of the columns that a plan fills in."""

    file: Path | None
    is_workbook: bool
    separator: str
    encoding: str
    header: list[str]
    arm: int
    block: int | None
    well: int | None
    trials: int | None = None  # with this, a plan has a row of totals for each arm

    @classmethod
    def of(cls, table: "Table", arm: str, block: str | None, wells: Wells | None) -> Self:
        return cls(
            table.source.file.expanduser().resolve() if table.source else None,
            bool(table.source and table.source.is_workbook),
            table.grid.header.separator,
            table.grid.encoding,
            table.header,
            table.position(arm),
            None if block is None else table.position(block),
            None if wells is None else wells.position,
        )

    def notes(self, plan: Plan) -> Iterator[str]:
        lacking = [name for name, at in (("plate", self.block), ("well", self.well)) if at is None]
        if plan.wells and lacking:
            yield (
                f"The table has no column named {' or '.join(lacking)}, so a saved plan has none. "
                "Its rows go plate by plate, in the order A1, A2 and so on."
            )
        if plan.rows and self.trials is not None:
            yield (
                "A saved plan has a row for each arm, with its number in the column "
                f"{self.header[self.trials]!r}. Correct that to the number that it really gets."
            )

    def save_plan(self, planned: list[Planned], wells: list[str], folder: Path) -> Path:
        suffix = "xlsx" if self.is_workbook else "csv"
        candidates = (folder / f"next-{number}.{suffix}" for number in itertools.count(1))
        path = next(itertools.filterfalse(os.path.lexists, candidates))
        if self.trials is None:
            entries = [
                (row, {self.well: well}) for row, well in itertools.zip_longest(planned, wells)
            ]
        else:
            entries = [(row, {self.trials: str(size)}) for row, size in Counter(planned).items()]
        rows = [self.header, *itertools.starmap(self._row, entries)]
        if self.is_workbook:
            from ..io.workbooks import write_sheet

            write_sheet(rows, path)
        else:
            import pandas as pd

            table = pd.DataFrame(rows).rename(columns=str)
            write_csv(table, path, header=False, sep=self.separator, encoding=self.encoding)
        return path

    def _row(self, planned: Planned, more: dict[int | None, str]) -> list[str]:
        cells = more | {self.block: planned.block, self.arm: planned.arm}
        return [cells.get(position) or "" for position in range(len(self.header))]
