"""One period's bets, whose stakes are matched to the sizes of its two cells.

The smaller cell bets a whole stake, and the larger one that times the ratio of their sizes. So what
one side loses as θ moves, the other gains, and no evidence is spent on finding where θ is. Each
function here gives one kind of bets on a table of cells, and their weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...assumptions import NoiseAssumptions
from ...io.measurements import Measurements
from ...jit import Floats, Ints, Records, apart, records, struct
from ...jit.intrinsics import clamp
from ..bets import Bets, Model
from ..estimates import robust_means
from ..scaling import FINITE, standardised
from ..sequences.bounded import TINY, corruption_line
from .capped import design_joint
from .lattice import cell_width, gathered
from .mixing import PRIOR, STAKES
from .reserve import POINT, CellBet, Wealth

# Closer near 1, since narrow values gain in proportion to the stake until it becomes ruinous.
_LINEAR_STAKES = np.append(0.95 * 2 ** -np.append(np.arange(-2, 0.5, 0.5), np.arange(0.5, 12)), 0)
_CROWDED = 8  # sigmas: a cell with more distinct values than the lattice has in these is gathered
_MOST_POINTS = 100
_BET = records(**dict.fromkeys(Bets._fields, np.float64))


def tilted(table: Measurements, assumptions: NoiseAssumptions) -> tuple["Tilts", Floats]:
    sizes, z = table.totals(), standardised(table.values, 0.0, assumptions.scale, FINITE)
    means = np.bincount(table.arms, table.counts * z, sizes.size) / np.maximum(sizes, TINY)
    return Tilts(sizes, means, assumptions.scale), PRIOR.weights(STAKES)


def linear(table: Measurements, assumptions: NoiseAssumptions) -> tuple["Matched", Floats]:
    """Factors 1 + λ(x − m), with x and m as in `Linear`, and a cell's values reduced to two.

    Validity: their mean is at most 1, and the two values give a lower bound, as in `Bounded`. At an
    m for which x = 0 would make a factor negative the wealth is 0, since some weight is kept at 0.
    """
    assert assumptions.bounds is not None
    (low, high), (lift, slope) = assumptions.bounds, corruption_line(assumptions)
    sizes, n_cells = np.tile(table.totals(), 2), len(table.names)
    sides = _both_sides(table, np.clip((table.values - low) / (high - low), 0, 1), 1.0)
    totals, squares = (
        np.bincount(sides.arms, sides.counts * sides.values**power, sizes.size) for power in (1, 2)
    )
    heights = np.divide(squares, totals, out=np.ones(sizes.size), where=squares > TINY)
    hits, cells = totals / heights * (squares > TINY), np.tile(np.arange(sizes.size), 2)
    counts = np.append(hits, np.maximum(sizes - hits, TINY * (sizes > 0)))
    values = (np.append(heights, 0 * heights) - lift) / slope - (cells >= n_cells)
    sides = Measurements.of(sides.names, cells, values, counts)
    sizes, means = sizes[:n_cells], (totals / (sizes + TINY))[:n_cells]
    bets = [(-np.inf, 1, slope * stake, 0, -np.inf, np.inf, 0) for stake in _LINEAR_STAKES[:-1]]
    matched = Matched.of(sides, bets, sizes=sizes, means=means, widths=0 * sizes, scale=high - low)
    return matched, PRIOR.weights(_LINEAR_STAKES)


def capped(table: Measurements, assumptions: NoiseAssumptions) -> tuple["Matched", Floats]:
    """The bets of `Capped`. Without corruption, a small stake does best with a far knee."""
    scale, moment, width = assumptions.scale, assumptions.moment, cell_width(assumptions.moment)
    bets, weights = design_joint(Model(moment, assumptions.epsilon, assumptions.peeking), PRIOR)
    sizes, crowded = table.totals(), np.diff(table.starts) > _CROWDED / width
    table = gathered(table, crowded, scale * width)
    means = robust_means(table.arms, table.values, table.counts, sizes.size, assumptions.at(0.0))
    matched = Matched.of(
        _both_sides(table, standardised(table.values, 0.0, scale, FINITE), 0.0),
        list(zip(*bets, strict=True))[:-1],
        sizes=sizes,
        means=np.nan_to_num(means) / scale,
        widths=width * crowded,
        scale=scale,
        moment=moment,
        ladder=0 if assumptions.epsilon else weights.size - 1,
    )
    return matched, weights


def _both_sides(table: Measurements, values: Floats, mirror: float) -> Measurements:
    """Every cell as an arm, and then every cell as a control, with `mirror` less its values."""
    cells, counts = np.append(table.arms, table.arms + len(table.names)), np.tile(table.counts, 2)
    return Measurements(table.names * 2, cells, np.append(values, mirror - values), counts)


@struct
class Tilts(NamedTuple):
    """The bets of `Tilted`. With sizes n and m, and s the stake times the smaller, θ cancels:

    log F = s·excess − s²·(1/n + 1/m) / 2
    """

    sizes: Floats
    means: Floats
    scale: float

    def log_ceiling(self, bet: int, own: int, other: int, margin: float) -> float:
        sizes, means = self.sizes, self.means
        rounding = 1e-12 * (abs(means[own]) + abs(means[other]))
        excess = clamp(means[own] - means[other] - rounding - margin / self.scale, -FINITE, FINITE)
        staked = STAKES[bet] * min(sizes[own], sizes[other])
        return staked * (excess - staked * (1 / sizes[own] + 1 / sizes[other]) / 2)

    def log_floor(self, bet: int, own: int, other: int, margin: float, tolerance: float) -> float:
        return self.log_ceiling(bet, own, other, margin)


@struct
class Matched(NamedTuple):
    """Linear or capped bets, from which θ cancels to first order only. `Wealth` does the rest."""

    starts: Ints  # this and the next two are of `_both_sides`, in units of `scale`
    values: Floats
    counts: Floats
    bets: Records
    points: Records  # this and the next are room for a search
    floors: Floats
    sizes: Floats
    means: Floats  # they say only where a search starts
    widths: Floats  # of the lattice on which each cell was gathered, or 0
    scale: float
    moment: float = 2.0
    ladder: int = 0  # so many of the bets differ only in their knees, which rise

    @classmethod
    def of(cls, sides: Measurements, bets: list[Any], **fields: Any) -> "Matched":
        room = np.zeros(_MOST_POINTS, POINT), np.zeros(_MOST_POINTS)
        return cls(sides.starts, sides.values, sides.counts, np.array(bets, _BET), *room, **fields)

    def log_ceiling(self, bet: int, own: int, other: int, margin: float) -> float:
        return self.wealth(bet, own, other, margin).visit(self.points[0], 0.0)

    def log_floor(self, bet: int, own: int, other: int, margin: float, tolerance: float) -> float:
        return self.wealth(bet, own, other, margin).least(self.points, self.floors, tolerance)

    @apart
    def wealth(self, bet: int, own: int, other: int, margin: float) -> Wealth:
        """A reserve must exceed 1/n to hold θ, and costs its share of the growth: hence 1/√n."""
        n, m, gap = self.sizes[own], self.sizes[other], clamp(margin / self.scale, -FINITE, FINITE)
        excess, fewer = self.means[own] - gap - self.means[other], min(n, m)
        start, reserve = self.means[other] + excess * n / (n + m), min(1 / math.sqrt(fewer), 0.5)
        return Wealth(
            self.side(bet, own, own, start + gap, fewer / n),
            self.side(bet, other, self.sizes.size + other, -start, fewer / m),
            math.log(reserve),
            math.log1p(-reserve),
            abs(excess) / 2 + 2 / (fewer * self.bets[bet].linear),
        )

    def side(self, bet: int, cell: int, place: int, origin: float, ratio: float) -> CellBet:
        """With `ratio` times the bet's slope, and a knee up to 1 / `ratio` times as far."""
        slope, knee = ratio * self.bets[bet].linear, -self.bets[bet].start / ratio
        while bet + 1 < self.ladder and -self.bets[bet + 1].start <= knee:
            bet += 1
        own = slice(self.starts[place], self.starts[place + 1])
        share = min(slope / self.bets[bet].linear, 1.0)
        terms = self.sizes[cell], self.widths[cell], origin, self.moment
        return CellBet(self.values[own], self.counts[own], self.bets[bet], share, *terms)
