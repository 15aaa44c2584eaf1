"""The result of `analyze`, as lists, a table and files."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.report import Report
from ..io.files import atomically, own_files, write_csv, write_png
from ..pages.notebook import view
from .history import LAST_RUN, History
from .layout import Layout
from .plates import Planned
from .provenance import Check, Provenance
from .question import Question
from .text_tables import arm_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Report):
    """What `analyze` returns: a `Report`, with a plan and notes.

    Attributes:
        question: The hypotheses and the promises, under the names of `analyze`'s arguments.
        rule: The name of the rejection rule.
        planned: The measurements to make next.
        next_wells: Their wells, if the plan is laid out on plates.
        skipped: The number of rows with no measurement.
        unpaired: The number of measurements left out because their pair or block has no control.
        notes: What else a reader should know, as sentences.
    """

    question: Question
    rule: str
    planned: list[Planned]
    next_wells: list[str]
    skipped: int
    unpaired: int
    notes: list[str]
    layout: Layout
    provenance: Provenance
    history: Callable[[], History]

    def __repr__(self) -> str:
        return "\n".join([self.headline, repr(self.table), self.interval_note, *self.notes])

    def _repr_html_(self) -> str:
        """The discoveries come first, even where the table keeps its experiments in order."""
        header, *rows = arm_rows(self)
        marked = np.append(self.rejected[self.ranking], np.zeros(len(rows) - len(self.names), bool))
        order = np.argsort(~marked, kind="stable")
        columns = dict(
            zip(header, np.array(rows, object).reshape(-1, len(header))[order].T, strict=True)
        )
        notes, more = [self.interval_note, *self.notes], "discoveries table next save(folder)"
        return view(self.headline, columns, notes, marked=marked[order], more=more)

    @property
    def headline(self) -> str:
        return (
            f"{self.rejected.sum():,} of {len(self.names):,} arms found {self.question.claim}, "
            f"by {self.rule} at level {self.fdr:g}"
        )

    @property
    def next(self) -> list[str]:
        """The arm of each planned measurement."""
        return [planned.arm for planned in self.planned]

    def figures(self) -> dict[str, Callable[[], "Figure"]]:
        """For each picture's file name, a function that draws it."""
        from ..plotting.analysis import analysis_figure

        terms = self.fdr, self.thresholds, self.question.promised_scale
        return {
            "analysis.png": lambda: analysis_figure(self.table, self.headline, *terms),
            "forest.png": self.forest,
        }

    def to_html(self) -> str:
        """The report: one self-contained page. See docs/reports.md."""
        from .page.content import analysis_page, is_shown  # on demand, since Jinja is slow to load

        shown = {name: draw() for name, draw in self.figures().items() if is_shown(self, name)}
        return analysis_page(self, self.provenance, shown)

    def save(self, folder: str | Path) -> list[Path]:
        """Write analysis.csv, the pictures, the report analysis.html, and any plan.

        Returns the paths. A plan has the input's columns and format. Results may have been typed
        into an earlier one, so each takes a new name: next-1.csv, next-2.csv and so on.

        The folder remembers this table. If the last one saved there had rows or arms that this one
        lacks, or this one has new arms or the same rows twice, an error says so.
        """
        from .page.content import analysis_page, is_shown

        folder, source = Path(folder).expanduser(), self.layout.file
        figures, now = self.figures(), self.history()
        names = ["analysis.csv", *figures, "analysis.html"]
        for path in (folder / name for name in names):
            if source and source.exists() and path.exists() and path.samefile(source):
                raise ValueError(f"saving would overwrite the data, {path}: choose another folder")
        checks = dict(self.provenance.checks)
        if (folder / LAST_RUN).exists() and now.check_follows(History.load(folder / LAST_RUN)):
            checks["last run"] = Check()
        paths, shown = own_files(folder, names), {}
        write_csv(self.table, paths[0], encoding=self.layout.encoding)
        for name, draw in figures.items():
            write_png(figure := draw(), folder / name)
            if is_shown(self, name):
                shown[name] = figure
        now.save(folder / LAST_RUN)
        if self.planned:
            paths.append(self.layout.save_plan(self.planned, self.next_wells, folder))
        with atomically(folder / "analysis.html") as partial:
            terms = self.provenance._replace(checks=checks), shown, [path.name for path in paths]
            partial.write_text(analysis_page(self, *terms), encoding="utf-8")
        return paths
