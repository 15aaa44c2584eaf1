"""The result of `analyze`, as lists, a table and files."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.report import Report
from ..jit import Floats, Ints
from ..pages import view
from . import folder as folders
from .wording import arm_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from .designs import Wording
    from .designs.replay import Round
    from .folder import History
    from .last_round import Ending
    from .options import Options
    from .plans import NextRound, Planned


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Report):
    """What `analyze` returns: a `Report`, with a plan and notes.

    Against a control, the `estimates` are differences from it. In an A/B/n test the variants that
    are not found have intervals too, at the level of a lone discovery.

    Attributes:
        question: The hypotheses and the assumptions, under the names of `analyze`'s arguments.
        rule: The name of the rejection rule. At a last look it is "ep-bh", and the e-values are
            those from before the last round.
        signs: 1 if an arm's stronger evidence is that it lies above, and −1 if below.
        skipped: The number of rows with no measurement.
        unpaired: The number of measurements left out because their pair or block has no control.
        notes: What else a reader should know, as sentences.
        experiments: Each arm's experiment, if there are any. `names` are then "experiment: arm".
        levels: Under an online rule, the level of each arm's experiment.
        weights: Any prior weights, scaled to average 1.
        replay: If one was asked for, the state of an adaptive replay after each of its rounds.
        control_counts, control_estimates: In an A/B/n test, those of each variant's control.
        lifts: There, each difference as a share of the control's mean, if that is plainly positive.
    """

    question: Any
    ending: "Ending"
    rule: str
    signs: Ints
    skipped: int
    unpaired: int
    notes: list[str]
    experiments: list[str] | None
    levels: Floats | None
    weights: Floats | None
    replay: "list[Round]"
    options: "Options"
    wording: "Wording"
    outcomes: dict[tuple[str, str], list[str]]
    has_units: bool
    plan: "NextRound"
    source: folders.Source
    history: "Callable[[Analysis], History]"
    control_counts: Ints | None = None
    control_estimates: Floats | None = None
    lifts: Floats | None = None
    scale: float = 0.0
    pictures: "dict[str, Callable[[Analysis], Figure]]" = field(default_factory=dict)

    def _repr_html_(self) -> str:
        """The discoveries come first, even where the table keeps its experiments in order."""
        header, *rows = arm_rows(self)
        marked = np.append(self.rejected[self.ranking], np.zeros(len(rows) - len(self.names), bool))
        order = np.argsort(~marked, kind="stable")
        columns = dict(
            zip(header, np.array(rows, object).reshape(-1, len(header))[order].T, strict=True)
        )
        more = "discoveries table next save(folder)"
        return view(self.headline, columns, self._remarks(), marked=marked[order], more=more)

    @property
    def headline(self) -> str:
        rule = self.rule if self.p_values is None else "Benjamini-Hochberg on exact p-values"
        in_place = ", each in its own well" * self.options.fixed_layout
        return (
            f"{self.rejected.sum():,} of {len(self.names):,} arms found {self.wording.claim}"
            f"{in_place}, by {rule} at level {self.fdr:g}"
        )

    @property
    def interval_note(self) -> str:
        if self.lifts is None or self.rejected.all():
            return super().interval_note
        terms = f"all hold but for a probability of {100 * self.fdr:g}%"
        if self.levels is not None:  # LOND's levels can add up to more than `fdr`
            terms = "in any one experiment all hold but for a probability of its level"
        found = f"{super().interval_note} " * bool(self.rejected.any())
        return f"{found}Variants not found have intervals that {terms}."

    @property
    def ranking(self) -> Ints:
        """Strongest evidence first; under an online rule, the experiments stay in their order."""
        if self.levels is not None:
            return np.arange(len(self.names))
        if self.options.ranks:  # arms that beat every control tie, and go by their estimates
            return np.lexsort((-self.signs * self.estimates, np.round(self.weakness, 9)))
        return super().ranking

    @property
    def table(self) -> "DataFrame":
        """One row an arm, in the order of `ranking`. `e_value` stops at 10³⁰⁰; its log does not."""
        columns: dict[str, Any] = {
            "lift": self.lifts,
            "control_count": self.control_counts,
            "control_estimate": self.control_estimates,
            "experiment": self.experiments and np.array(self.experiments, object),
            "level": self.levels,
        }
        more = {name: cells[self.ranking] for name, cells in columns.items() if cells is not None}
        return super().table.assign(**more)

    @property
    def planned(self) -> "list[Planned]":
        """The measurements to make next: each one's `arm`, and its new `block` if it has one."""
        return self.plan.planned

    @property
    def next(self) -> list[str]:
        """The arm of each planned measurement."""
        return [planned.arm for planned in self.planned]

    @property
    def next_wells(self) -> list[str]:
        """Their wells, if the plan is laid out on plates."""
        return self.plan.wells

    def figures(self) -> dict[str, Callable[[], "Figure"]]:
        """For each picture's file name, a function that draws it."""
        from ..plotting.analysis import analysis_figure

        if self.pictures:
            return {name: functools.partial(draw, self) for name, draw in self.pictures.items()}
        terms = self.headline, self.fdr, self.thresholds, self.scale
        with_line = {"analysis.png": lambda: analysis_figure(self.table, *terms)}
        # That picture shows e-BH's line, which an online rule and a last look do not use.
        has_line = self.levels is None and self.p_values is None
        return (with_line if has_line else {}) | {"forest.png": self.forest}

    def to_html(self) -> str:
        """The report: one self-contained page. See docs/which-test.md."""
        from .page import analysis_page, is_shown  # on demand, since Jinja is slow to load

        figures = self.figures().items()
        return analysis_page(self, {name: draw() for name, draw in figures if is_shown(self, name)})

    def save(self, folder: str | Path) -> list[Path]:
        """Write analysis.csv, the pictures, the report analysis.html and any plan, or else nothing.

        Returns the paths. A plan has the input's columns and format. Results may have been typed
        into an earlier one, so each takes a new name: next-1.csv, next-2.csv and so on.

        A folder holds one study. Unless this is the last run that was saved there, with the same
        test and only rows added, an error says what has changed.
        """
        return folders.save(self, Path(folder).expanduser())
