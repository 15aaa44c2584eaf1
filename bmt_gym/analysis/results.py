"""The result of `analyze`, as lists, a table and files."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..jit import Bools, Floats, Ints
from ..study.files import write_csv
from ..study.results import frame
from ..tables import Table
from ..workbooks import is_workbook, write_sheet
from .next_batch import Planned
from .question import Question

if TYPE_CHECKING:
    from pandas import DataFrame

LARGEST_E_VALUE = 1e300


class Layout(NamedTuple):
    """How the user's table is laid out, so that a plan's rows can be appended to it."""

    file: Path | None
    separator: str
    header: list[str]
    arm: int
    pair: int | None

    @classmethod
    def of(cls, table: Table, arm: str, pair: str | None) -> "Layout":
        file = table.source.file.resolve() if table.source else None
        pair_position = None if pair is None else table.position(pair)
        return cls(file, table.separator, table.header, table.position(arm), pair_position)

    def row(self, planned: Planned) -> list[str]:
        cells = {self.arm: planned.arm, self.pair: planned.pair}
        return [cells.get(position) or "" for position in range(len(self.header))]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyze` returns. The arrays have an entry for each of `names`.

    Attributes:
        counts: The number of measurements, or of differences from the control.
        estimates: Robust estimates of the means; NaN for an arm with no usable measurement.
        planned: The measurements to make next.
        skipped: The number of rows left out for an empty cell.
        unpaired: The number of measurements left out because their pair has no control.
    """

    question: Question
    fdr: float
    names: list[str]
    counts: Ints
    estimates: Floats
    log_e_values: Floats
    rejected: Bools
    planned: list[Planned]
    skipped: int
    unpaired: int
    layout: Layout

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.table!r}"

    @property
    def headline(self) -> str:
        question = self.question
        subject = "mean" if question.control is None else f"mean less that of {question.control}"
        return (
            f"{self.rejected.sum():,} of {len(self.names):,} arms found with a {subject} "
            f"{question.direction} {question.threshold:g}, at FDR level {self.fdr:g}"
        )

    @property
    def ranking(self) -> Ints:
        """Positions in `names`, strongest evidence first."""
        return np.argsort(-self.log_e_values, kind="stable")

    @property
    def discoveries(self) -> list[str]:
        """The rejected arms, in order of name. They replace those of any earlier run."""
        return list(itertools.compress(self.names, self.rejected))

    @property
    def next(self) -> list[str]:
        """The arm of each planned measurement."""
        return [planned.arm for planned in self.planned]

    @property
    def table(self) -> "DataFrame":
        """One row an arm, strongest evidence first. `e_value` stops at 10³⁰⁰; its log does not."""
        columns = {
            "arm": np.array(self.names, dtype=object),
            "count": self.counts,
            "estimate": self.estimates,
            "e_value": np.exp(np.minimum(self.log_e_values, np.log(LARGEST_E_VALUE))),
            "log_e_value": self.log_e_values,
            "discovery": self.rejected,
        }
        return frame(columns).take(self.ranking).reset_index(drop=True)

    def save(self, folder: str | Path) -> list[Path]:
        """Write analysis.csv, analysis.png and any plan. Returns the paths.

        A plan has the input's columns and format. Results may have been typed into an earlier
        one, so each takes a new name: next-1.csv, next-2.csv and so on.
        """
        from .figure import analysis_figure

        folder, source = Path(folder), self.layout.file
        paths = [folder / "analysis.csv", folder / "analysis.png"]
        for path in paths:
            if source and source.exists() and path.exists() and path.samefile(source):
                raise ValueError(f"saving would overwrite the data, {path}: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(self.table, paths[0])
        analysis_figure(self).savefig(paths[1], dpi=150)
        return [*paths, self._save_plan(folder)] if self.planned else paths

    def _save_plan(self, folder: Path) -> Path:
        layout = self.layout
        suffix = "xlsx" if layout.file and is_workbook(layout.file) else "csv"
        candidates = (folder / f"next-{number}.{suffix}" for number in itertools.count(1))
        path = next(itertools.filterfalse(Path.exists, candidates))
        rows = [layout.header, *map(layout.row, self.planned)]
        if suffix == "xlsx":
            write_sheet(rows, path)
        else:
            write_csv(frame(rows).rename(columns=str), path, header=False, sep=layout.separator)
        return path
