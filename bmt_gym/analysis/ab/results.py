"""The result of `analyze` for an A/B/n table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...jit import Floats, Ints
from ..results import Analysis
from .question import ABQuestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class ABAnalysis(Analysis):
    """An `Analysis` of the variants, whose `estimates` are differences from the control.

    Attributes:
        names: The variants; with experiments, as "experiment: arm".
        lower, upper: As in any report, for the discoveries. A test that finds nothing should still
            say how large an effect could be, so each other variant has an interval too, at the
            level of a lone discovery. The chance that any of those misses is at most `fdr`;
            under an online rule, at most its level in each experiment.
        control_counts, control_estimates: Those of each variant's control.
        experiments: Each variant's experiment, if the table has any.
        levels: Under an online rule, the level of each variant's experiment.
    """

    question: ABQuestion  # type: ignore[assignment]
    control_counts: Ints
    control_estimates: Floats
    experiments: list[str] | None
    levels: Floats | None

    @property
    def lifts(self) -> Floats:
        """Each difference as a share of the control's mean; NaN unless that is plainly positive."""
        means, bounds = self.control_estimates, self.question.bounds
        error = self.question.scale / np.sqrt(np.maximum(self.control_counts, 1))
        least = 0.0 if bounds and bounds[0] >= 0 else 3 * error
        return self.estimates / np.where(means > least, means, np.nan)

    @property
    def interval_note(self) -> str:
        notes = [super().interval_note] * bool(self.rejected.any())
        if (~self.rejected).any():
            terms = f"all hold but for a chance of {100 * self.fdr:g}%"
            if self.levels is not None:  # LOND's levels can add up to more than `fdr`
                terms = "in any one experiment all hold but for a chance of its level"
            notes += [f"Variants not found have intervals that {terms}."]
        return " ".join(notes)

    @property
    def ranking(self) -> Ints:
        """Strongest evidence first; under an online rule, the experiments stay in their order."""
        return super().ranking if self.levels is None else np.arange(len(self.names))

    @property
    def table(self) -> "DataFrame":
        columns: dict[str, Any] = {
            "lift": self.lifts,
            "control_count": self.control_counts,
            "control_estimate": self.control_estimates,
            "experiment": self.experiments and np.array(self.experiments, object),
            "level": self.levels,
        }
        order = self.ranking
        return super().table.assign(
            **{name: column[order] for name, column in columns.items() if column is not None}
        )

    def figures(self) -> dict[str, Callable[[], "Figure"]]:
        """The usual picture shows e-BH's line, which an online rule does not use."""
        return super().figures() if self.levels is None else {"forest.png": self.forest}
