"""The result of `analyze`, as lists, a table and files."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.report import Report
from ..io.files import own_files, write_csv, write_png
from ..simulate.results import frame
from .history import LAST_RUN, History
from .next_batch import Planned
from .question import Question

if TYPE_CHECKING:
    from ..io.tables import Table


class Layout(NamedTuple):
    """How the user's table is laid out, so that a plan's rows can be appended to it."""

    file: Path | None
    is_workbook: bool
    separator: str
    encoding: str
    header: list[str]
    arm: int
    pair: int | None

    @classmethod
    def of(cls, table: "Table", arm: str, pair: str | None) -> "Layout":
        return cls(
            table.source.file.expanduser().resolve() if table.source else None,
            bool(table.source and table.source.is_workbook),
            table.grid.header.separator,
            table.grid.encoding,
            table.header,
            table.position(str(arm)),
            None if pair is None else table.position(pair),
        )

    def row(self, planned: Planned) -> list[str]:
        cells = {self.arm: planned.arm, self.pair: planned.pair}
        return [cells.get(position) or "" for position in range(len(self.header))]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Report):
    """What `analyze` returns: a `Report`, with a plan and notes.

    Attributes:
        planned: The measurements to make next.
        skipped: The number of rows with no measurement.
        unpaired: The number of measurements left out because their pair has no control.
        notes: What else a reader should know, as sentences.
    """

    question: Question
    rule: str
    planned: list[Planned]
    skipped: int
    unpaired: int
    notes: list[str]
    layout: Layout
    history: Callable[[], History]

    def __repr__(self) -> str:
        return "\n".join([self.headline, repr(self.table), *self.notes])

    @property
    def headline(self) -> str:
        question = self.question
        subject = "mean" if question.control is None else f"mean less that of {question.control}"
        return (
            f"{self.rejected.sum():,} of {len(self.names):,} arms found with a {subject} "
            f"{question.direction} {question.threshold:g}, by {self.rule} at level {self.fdr:g}"
        )

    @property
    def next(self) -> list[str]:
        """The arm of each planned measurement."""
        return [planned.arm for planned in self.planned]

    def save(self, folder: str | Path) -> list[Path]:
        """Write analysis.csv, analysis.png and any plan. Returns the paths.

        A plan has the input's columns and format. Results may have been typed into an earlier
        one, so each takes a new name: next-1.csv, next-2.csv and so on.

        The folder remembers this table. If the last one saved there had rows or arms that this one
        lacks, or this one has new arms or the same rows twice, an error says so.
        """
        from ..plotting.analysis import analysis_figure

        folder, source = Path(folder).expanduser(), self.layout.file
        names, now = ["analysis.csv", "analysis.png"], self.history()
        for path in (folder / name for name in names):
            if source and source.exists() and path.exists() and path.samefile(source):
                raise ValueError(f"saving would overwrite the data, {path}: choose another folder")
        if (folder / LAST_RUN).exists():
            now.check_follows(History.load(folder / LAST_RUN))
        paths = own_files(folder, names)
        write_csv(self.table, paths[0], encoding=self.layout.encoding)
        terms = self.fdr, self.question.threshold, self.question.assumptions().scale
        write_png(analysis_figure(self.table, self.headline, *terms), paths[1])
        now.save(folder / LAST_RUN)
        return [*paths, self._save_plan(folder)] if self.planned else list(paths)

    def _save_plan(self, folder: Path) -> Path:
        layout = self.layout
        suffix = "xlsx" if layout.is_workbook else "csv"
        candidates = (folder / f"next-{number}.{suffix}" for number in itertools.count(1))
        path = next(itertools.filterfalse(os.path.lexists, candidates))
        rows = [layout.header, *map(layout.row, self.planned)]
        if layout.is_workbook:
            from ..io.workbooks import write_sheet

            write_sheet(rows, path)
        else:
            table = frame(rows).rename(columns=str)
            write_csv(table, path, header=False, sep=layout.separator, encoding=layout.encoding)
        return path
