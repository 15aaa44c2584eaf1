"""Checks that the controls are alike, whatever their name, position or other labels.

Within a stratum they should be exchangeable, whichever arms were chosen and whatever is a hit. So
their ranks are held against each label by the test of Kruskal and Wallis, summed over strata.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...assumptions import ImplausibleAssumptionsError
from ...io.sources import EMPTY
from ...jit import Floats, Ints
from ..grouping import combined, dense, distinct, mid_ranks
from ..plates import Wells
from ..shared_errors import FALSE_ALARMS, LEAST_INFLATION
from .screen import Screen

if TYPE_CHECKING:
    from ...io.tables import Table

_LEAST_SHARE = 0.03  # of the ranks' variance; less is not worth a word, if arms have few units
_MOST_COLUMNS = 48  # on any plate; a "row" with more names numbers something else
_COORDINATE = re.compile(r"(?i)((well|plate)[ _.]?)?(row|col|column)|edge")


class Difference(NamedTuple):
    """The labels whose controls rank lowest and highest, and their mean ranks from 0 to 1."""

    lowest: int
    highest: int
    low: float
    high: float

    def between(self, names: Sequence[str]) -> str:
        return (
            f"on a scale from 0 to 1, their mean rank runs from {self.low:.2f} for "
            f"{names[self.lowest]!r} to {self.high:.2f} for {names[self.highest]!r}"
        )


class Controls:
    """The control units, each with its rank among those of its stratum."""

    def __init__(self, screen: Screen) -> None:
        self.entries = np.flatnonzero(screen.is_control[screen.units] & ~np.isnan(screen.shown))
        self.rows, self.units = screen.rows[self.entries], dense(screen.units[self.entries])
        self.firsts = np.unique(self.units, return_index=True)[1]
        self.strata = dense(screen.strata[screen.units[self.entries[self.firsts]]])
        means = np.bincount(self.units, screen.shown[self.entries]) / np.bincount(self.units)
        self.ranks: Floats = mid_ranks(self.strata, means, np.ones(means.size))
        # An error that is shared by n units adds n times its share to the variance of their mean.
        sizes = np.bincount(screen.unit_arms[screen.is_compared])
        self.least_share = min(_LEAST_SHARE, LEAST_INFLATION / sizes[sizes > 0].mean())

    def difference(self, labels: Ints) -> Difference | None:
        """By these labels of `rows`, if it is plain. A unit with several labels is passed over."""
        from scipy.special import chdtrc

        own = labels[self.firsts]
        kept = (own != EMPTY) & (np.bincount(self.units, labels != own[self.units]) == 0)
        if kept.sum() < 3:
            return None
        (names, labels), strata = (
            distinct(own[kept]),
            dense(self.strata[kept]),
        )
        sizes = np.bincount(strata)
        x = self.ranks[kept] - (np.bincount(strata, self.ranks[kept]) / sizes)[strata]
        variances = (np.bincount(strata, x**2) / np.maximum(sizes - 1, 1))[strata]
        cells = dense(combined(strata, labels))
        contrasts = variances * (1 - np.bincount(cells)[cells] / sizes[strata])
        sums, scales = np.bincount(labels, x), np.maximum(np.bincount(labels, variances), 1e-300)
        statistic, freedom = (
            (sums**2 / scales).sum(),
            (np.bincount(labels, contrasts) / scales).sum(),
        )
        excess = (statistic - freedom) / x.size
        if excess < self.least_share or chdtrc(max(freedom, 1), statistic) > FALSE_ALARMS:
            return None
        scores, means = sums / np.sqrt(scales), 0.5 + sums / np.bincount(labels)
        ends = [scores.argmin(), scores.argmax()]
        return Difference(*names[ends].tolist(), *means[ends].tolist())


def check_names(screen: Screen, controls: Controls, names: Sequence[str]) -> None:
    """`names` are the controls', in the order of their arms."""
    if seen := controls.difference(screen.arms[controls.entries] - len(screen.names)):
        raise ImplausibleAssumptionsError(
            f"the controls differ from each other: {seen.between(names)}. An arm that is just like "
            "one of them could be found for not being like the rest. Give --control only for what "
            "an arm with no effect would be like, and --exclude for the others"
        )


def position_columns(table: "Table", unused: Sequence[int], wells: Wells | None) -> list[int]:
    named = (at for at in unused if _COORDINATE.fullmatch(table.header[at]))
    coordinates = [at for at in named if len(table.labels(table.header[at])[0]) <= _MOST_COLUMNS]
    return [wells.position, *coordinates] if wells else coordinates


def position_note(
    table: "Table", screen: Screen, controls: Controls, columns: Sequence[int], wells: Wells | None
) -> str | None:
    """This refuses nothing: after a shuffle, an effect of position is only noise."""
    ways = [(table.header[at], *table.labels(table.header[at])) for at in columns]
    if wells and wells.plate_size:
        ways += wells.regions()
    for kind, names, labels in ways:
        if seen := controls.difference(labels[controls.rows]):
            finding = f"The controls differ by position ({kind}): {seen.between(names)}."
            return f"{finding} {_meaning(screen, wells)}"
    return None


def _meaning(screen: Screen, wells: Wells | None) -> str:
    risk = (
        "an arm can be found for where it sits, and the FDR is not guaranteed against that. A "
        "discovery then says that the arm, in its position, differs from the controls. Confirm the "
        "hits in a new table, on plates shuffled as --next does."
    )
    if wells and _is_fixed(screen, wells.codes[screen.rows]):
        return f"Arms or controls keep their wells from plate to plate, so {risk}"
    return f"If every plate was shuffled, controls included, that costs only power. If not, {risk}"


def _is_fixed(screen: Screen, wells: Ints) -> bool:
    """Whether the controls, or the arms, come back to their wells far more than by chance."""
    arms, n_wells = screen.unit_arms[screen.units], np.unique(wells).size
    firsts = np.unique(combined(dense(combined(arms, wells + 1)), screen.blocks), return_index=True)
    arms, wells = arms[firsts[1]], wells[firsts[1]]
    is_control = arms == len(screen.names)
    for group in (is_control, ~is_control):
        visits = np.bincount(dense(combined(arms[group], wells[group] + 1)))
        sizes = np.bincount(arms[group])
        if visits @ (visits - 1) > 20 + 3 * (sizes @ (sizes - 1)) / n_wells:
            return True
    return False
