"""Each arm's e-value and estimate, in time that grows with the rows and not with their counts."""

import numpy as np

from ..assumptions import Assumptions
from ..evidence.design import design
from ..jit import Floats, Ints
from ..ledger import FAR
from ..measurements import Measurements

_BLOCK = 4096  # entries at a time, so that their factors stay in the processor's cache
_NARROWEST_WINDOW = 4.0


class Ranks:
    """Finds measurements by rank, as if every count were written out."""

    def __init__(self, table: Measurements) -> None:
        self.totals: Ints = table.totals().astype(np.int64)
        self.starts: Ints = np.cumsum(self.totals) - self.totals  # each arm's lowest rank
        self.ends: Ints = np.cumsum(table.counts.astype(np.int64))  # the rank after each entry

    def entry(self, ranks: Ints) -> Ints:
        return np.searchsorted(self.ends, ranks, side="right")


def standardised(table: Measurements, assumptions: Assumptions) -> Floats:
    """The values in `scale`s above the threshold, finite even when squared."""
    with np.errstate(over="ignore"):
        return np.clip((table.values - assumptions.threshold) / assumptions.scale, -1e100, 1e100)


def within_bounds(table: Measurements, assumptions: Assumptions) -> np.ndarray:
    low, high = assumptions.bounds or (-np.inf, np.inf)
    return (low <= table.values) & (table.values <= high)


def log_e_values(table: Measurements, assumptions: Assumptions) -> Floats:
    """What `auto` evidence reaches on these measurements, in whatever order it is told them.

    A bet's wealth is a product of factors, so a value seen n times adds n log factors at once.
    Validity is that of `Auto`, stopped at the time when the table was saved.
    """
    bets, weights = design(assumptions)
    log_wealth = np.tile(np.log(weights), (len(table.names), 1))
    z = standardised(table, assumptions)
    for start in range(0, z.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        gains = np.log(bets.factors(z[block], assumptions.moment)) * table.counts[block, None]
        arms, firsts = np.unique(table.arms[block], return_index=True)
        log_wealth[arms] += np.add.reduceat(gains, firsts)
    return np.where(table.totals() > 0, np.logaddexp.reduce(log_wealth, axis=1), 0.0)


def robust_means(table: Measurements, assumptions: Assumptions) -> Floats:
    """The mean of each arm's values near its median and within the bounds; NaN if there are none.

    "Near" is as far as a share ε of clean values can stray. Of two middle values, the median is
    the one closer to the threshold.
    """
    ranks, z = Ranks(table), standardised(table, assumptions)
    measured = ranks.totals > 0
    lower, upper = (
        z[ranks.entry((ranks.starts + (ranks.totals - side) // 2)[measured])] for side in (1, 0)
    )
    medians = np.zeros(measured.size)
    medians[measured] = np.where(np.abs(lower) <= np.abs(upper), lower, upper)
    reach = assumptions.epsilon ** (-1 / assumptions.moment) if assumptions.epsilon else FAR
    near = np.abs(z - medians[table.arms]) <= max(reach, _NARROWEST_WINDOW)
    kept = table.counts * (near & within_bounds(table, assumptions))
    sums, sizes = (np.bincount(table.arms, part, measured.size) for part in (kept * z, kept))
    return assumptions.threshold + assumptions.scale * sums / np.where(sizes, sizes, np.nan)
