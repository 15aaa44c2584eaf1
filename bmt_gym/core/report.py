"""The answer at a stop: each arm's evidence and estimate, the discoveries, and their intervals."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..assumptions import Hypothesis
from ..fdr.intervals import thresholds_of
from ..io.labels import RANK
from ..jit import Bools, Floats, Ints
from ..pages import view

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

LARGEST_E_VALUE = 1e300
NONE_BY_RANKS = "ranks show which side of the controls an arm is on, and not how far"


def directions_of(signs: ArrayLike, rejected: Bools) -> NDArray[np.str_]:
    """The words for the discoveries' signs, 1 and −1. The other arms get an empty one."""
    return np.array(["", "above", "below"])[np.asarray(signs) * rejected]


def report_without_intervals(
    fdr: float,
    hypotheses: tuple[Hypothesis, ...],
    counts: Ints,
    estimates: Floats,
    log_e: Floats,
    signs: Ints,
    rejected: Bools,
    reason: str = "",
) -> "Report":
    """An agent's report, from each arm's log e-value on its stronger side and that side's sign."""
    log_e, directions = log_e + np.log(hypotheses[0].share), directions_of(signs, rejected)
    lower, upper = np.full((2, counts.size), np.nan)
    thresholds = thresholds_of({side.sign: side.margin for side in hypotheses})
    by_arm = counts, estimates, log_e, rejected, directions, lower, upper
    return Report(fdr, range(counts.size), *by_arm, reason, thresholds)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The arrays have an entry for each of `names`.

    Attributes:
        fdr: The level.
        names: The arms: their names in a table, or an agent's numbers.
        counts: The number of measurements, or of differences from the control.
        estimates: Robust estimates of the means, or quantiles; NaN with no usable measurement.
        log_e_values: Each arm's evidence against its null.
        rejected: A mask of the discoveries.
        directions: Each discovery's side, "above" or "below", and "" for the other arms.
        lower, upper: Each discovery's interval, which allows for its having been selected: on
            average at most a share `fdr` of them miss, whenever one stops. An end may be infinite.
            Both are NaN where there is no interval.
        why_no_intervals: The reason, if this kind of evidence has none; otherwise "".
        thresholds: What a discovery lies beyond, in the estimates' units: one value, or two.
        p_values: After a final round, what Benjamini-Hochberg was given: that round's exact p-value
            over the e-value before it, doubled if there are two sides. Otherwise None.
    """

    fdr: float
    names: Any
    counts: Ints
    estimates: Floats
    log_e_values: Floats
    rejected: Bools
    directions: NDArray[np.str_]
    lower: Floats
    upper: Floats
    why_no_intervals: str
    thresholds: tuple[float, ...]
    p_values: Floats | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        table = self.table.drop(columns="log_e_value")
        text = table.to_string(
            max_rows=60, min_rows=30, max_colwidth=50, float_format="{:.4g}".format
        )
        return "\n".join([self.headline, text, *self._remarks()])

    def _remarks(self) -> list[str]:
        return [self.interval_note, *getattr(self, "notes", ())]

    def _repr_html_(self) -> str:
        table, more = self.table.drop(columns="log_e_value"), "discoveries table forest()"
        found = table["discovery"].to_numpy()
        return view(self.headline, table, self._remarks(), marked=found, more=more)

    @property
    def headline(self) -> str:
        """What was found, in a line."""
        return f"{self.rejected.sum():,} of {len(self.names):,} arms found, at level {self.fdr:g}"

    @property
    def interval_note(self) -> str:
        """For a reader: what the intervals mean, or why they are empty."""
        if self.why_no_intervals:
            return f"There are no intervals: {self.why_no_intervals}."
        if not self.rejected.any():
            return "There are no intervals: only discoveries get one."
        note = (
            "The discoveries' intervals allow for their selection: on average at most "
            f"{100 * self.fdr:g}% of them miss."
        )
        is_short = np.where(
            self.directions == "above",
            self.lower < max(self.thresholds),
            self.upper > min(self.thresholds),
        )
        if short := (is_short & self.rejected).sum():
            note += (
                f" Of the {self.rejected.sum():,}, {short:,} cannot rule out the threshold: a rule "
                "can name an arm on less evidence than its interval needs for that."
            )
        return note

    @property
    def ranking(self) -> Ints:
        """Positions in `names`, strongest evidence first."""
        return np.argsort(self.weakness, kind="stable")

    @property
    def weakness(self) -> Floats:
        """For each arm, a number that is lower the stronger its evidence is."""
        return -self.log_e_values if self.p_values is None else np.log(self.p_values.clip(1e-300))

    @property
    def discoveries(self) -> list[Any]:
        """The rejected arms, in order. They replace those of any earlier report."""
        return [self.names[place] for place in np.flatnonzero(self.rejected)]

    @property
    def table(self) -> "DataFrame":
        """One row an arm, strongest evidence first. `e_value` stops at 10³⁰⁰; its log does not."""
        import pandas as pd  # on demand, since it is slow to load

        columns = {
            "arm": self.names if isinstance(self.names, range) else np.fromiter(self.names, object),
            "count": self.counts,
            "estimate": self.estimates,
            "e_value": np.exp(np.minimum(self.log_e_values, np.log(LARGEST_E_VALUE))),
            "log_e_value": self.log_e_values,
            "discovery": self.rejected,
            "direction": np.where(self.rejected, self.directions.astype(object), np.array(None)),
            "lower": self.lower,
            "upper": self.upper,
        }
        columns |= {} if self.p_values is None else {"p_value": self.p_values}
        return pd.DataFrame(columns).take(self.ranking).reset_index(drop=True).rename_axis(RANK)

    def forest(self) -> "Figure":
        """A forest plot: the estimates and their intervals, against the threshold."""
        from ..plotting.analysis import forest_figure

        return forest_figure(self.table, self.headline, self.interval_note, self.thresholds)
