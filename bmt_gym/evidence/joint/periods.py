"""The joint test by periods, between which the means and the split of traffic may change.

The null is that in every period t the arm's clean mean is at most the control's plus the margin.
For each stake j, let Fⱼₜ(θ) be a period's wealth against "the arm's mean is at most θ + margin, and
the control's is at least θ". With weights fixed in advance, the e-value is

    E = Σⱼ wⱼ · Πₜ inf over θ of Fⱼₜ(θ)

Validity: under the null each period has a θ that makes both statements true. At those θ, the sum is
a mixture of products with one factor for each sample, each of conditional mean at most 1. So E is
below a non-negative supermartingale, however the samples interleave, and even if a unit has rows in
several periods. The bets depend on a period's two sizes, so those must not depend on its values,
and it must be complete when it is counted. No bet depends on the margin, so E falls as that rises.

The stakes are matched to the sizes of a period's two cells. The smaller cell bets a whole stake,
and the larger one that times the ratio of their sizes. So what one side loses as θ moves, the other
gains, and no evidence is spent on finding where θ is. `tilted`, `linear` and `capped` each give one
kind of such bets on a table of cells, and their weights.

With A and C the wealths of the arm's bet and the control's, and a reserve α that is not bet,

    F(θ) = (α + (1 − α)·A(θ + margin)) · (α + (1 − α)·C(θ))

With matched stakes A·C is nearly level about the data's θ, but falls far from it. There one side
has won, and the reserve keeps the other from losing as much. So the infimum stays near the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...assumptions import NoiseAssumptions
from ...io.measurements import Measurements
from ...jit import Floats, Ints, Records, apart, records, struct
from ...jit.intrinsics import clamp
from ..bets import TINY, Bets, Model, corruption_line, moment_power
from ..estimates import robust_means
from ..scaling import FINITE, standardised
from .capped import design_joint
from .lattice import cell_width, gathered
from .mixing import ARM, CONTROL, PRIOR, STAKES, convex_floor

_NEGLIGIBLE = 6.0  # a stake this far behind in log wealth is left out, which can only lower E
_TOLERANCE = 0.02  # on the log e-value, shared between the periods


@struct
class ByPeriods(NamedTuple):
    """Has the `log_e` of a `JointTest`, whose slots are groups. A cell is a group in one period."""

    bets: Any  # has the cells' `sizes`, and bounds log inf F by `log_floor` and `log_ceiling`
    log_weights: Floats  # the last is that of not betting
    ceilings: Floats  # on the log of each stake's term in E
    cells: Ints  # those that are not empty
    periods: Ints
    starts: Ints  # where each group begins in `cells`
    pairs: Ints  # for the two groups in hand, the two cells of each period that has both

    @classmethod
    def of(cls, bets: Any, weights: Floats, groups: Ints, periods: Ints, slots: int) -> "ByPeriods":
        cells = np.flatnonzero(bets.sizes)
        starts = np.searchsorted(groups[cells], np.arange(slots + 1))
        pairs = np.zeros((np.diff(starts).max(initial=0), 2), np.int64)
        ceilings, periods = np.zeros(weights.size - 1), periods[cells].astype(np.int64)
        return cls(bets, np.log(weights), ceilings, cells, periods, starts, pairs)

    @apart
    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        pairs, log_e = self.pairs[: self.pair_up(slot, control)], self.log_weights[-1]
        if len(pairs) == 0:
            return 0.0
        for bet in range(self.ceilings.size):
            self.ceilings[bet] = self.log_weights[bet]
            for pair in pairs:
                self.ceilings[bet] += self.bets.log_ceiling(bet, pair[0], pair[1], margin)
        for _ in range(self.ceilings.size):
            best, tolerance = self.ceilings.argmax(), _TOLERANCE / len(pairs)
            if self.ceilings[best] < log_e - _NEGLIGIBLE:
                break
            term, self.ceilings[best] = self.log_weights[best], -math.inf
            for pair in pairs:
                term += self.bets.log_floor(best, pair[0], pair[1], margin, tolerance)
            log_e = np.logaddexp(log_e, term)
        return log_e

    def pair_up(self, slot: int, control: int) -> int:
        """Fill `pairs`, and say how many there are."""
        found, other, end = 0, self.starts[control], self.starts[control + 1]
        for own in range(self.starts[slot], self.starts[slot + 1]):
            while other < end and self.periods[other] < self.periods[own]:
                other += 1
            if other < end and self.periods[other] == self.periods[own]:
                self.pairs[found, 0], self.pairs[found, 1] = self.cells[own], self.cells[other]
                found += 1
        return found


POINT = records(theta=np.float64, arm=np.float64, control=np.float64, following=np.int64)

_EDGE = 100 * FINITE  # further out, F does not fall
_SLACK = 0.002  # the share of a large log F that is not worth searching for


@struct
class CellBet(NamedTuple):
    """A cell's bet. Its factor is 1 + share·(f − 1), which has mean at most 1 if f has."""

    values: Floats
    counts: Floats
    bet: Any  # f, as `Bets` of numbers
    share: float
    size: float
    width: float  # of the lattice on which the values were gathered, or 0
    origin: float
    moment: float

    @apart
    def log_wealth(self, theta: float) -> float:
        """Against a mean of at most `origin` + θ. It falls as θ rises."""
        bet, total = self.bet, -self.sag(self.width)
        for entry in range(self.values.size):
            z = self.values[entry] - self.origin - theta
            rising = bet.constant + bet.linear * z + bet.curved * moment_power(z, self.moment)
            gain = self.share * (clamp(rising * (z > bet.start), bet.floor, bet.cap) - 1)
            total += self.counts[entry] * math.log1p(max(gain, -1.0))
        return total

    def sag(self, width: float) -> float:
        """The most that the log wealth is below a chord so wide, as in `capped._sags`."""
        gap = 4 * self.share * self.bet.curved * moment_power(width / 4, self.moment)
        return self.size * gap / (1 + self.share * (self.bet.floor - 1))


@struct
class Wealth(NamedTuple):
    """F, with θ counted from about where it is least."""

    arm: CellBet
    control: CellBet
    log_reserve: float
    log_rest: float
    stride: float  # the first step of a search

    @apart
    def least(self, points: Records, floors: Floats, tolerance: float) -> float:
        """A lower bound on log F, however soon the search ends.

        `floors` bounds it from each point to the following one. The lowest stretch is split until
        it is within `tolerance` of a value that was seen.
        """
        least = min(self.visit(points[0], -_EDGE), self.visit(points[1], _EDGE))
        points[0].following, floors[1], lowest = 1, math.inf, 0
        for new in range(2, points.size):
            left, middle, right = points[lowest], points[new], points[points[lowest].following]
            near = clamp(0.0, left.theta, right.theta)
            reach = 2 * abs(near) + self.stride
            theta = clamp((left.theta + right.theta) / 2, near - reach, near + reach)
            least = min(least, self.visit(middle, theta))
            middle.following, left.following = left.following, new
            floors[lowest], floors[new] = self.between(left, middle), self.between(middle, right)
            lowest = int(floors[: new + 1].argmin())
            if floors[lowest] >= least - tolerance - _SLACK * abs(least):
                break
        return floors[lowest]

    def visit(self, point: Any, theta: float) -> float:
        """Fill `point`, and give log F there."""
        point.theta = theta
        point.arm, point.control = self.arm.log_wealth(theta), self.control.log_wealth(-theta)
        return self.with_reserve(point.arm) + self.with_reserve(point.control)

    def with_reserve(self, log_wealth: float) -> float:
        return np.logaddexp(self.log_reserve, self.log_rest + log_wealth)

    @apart
    def between(self, left: Any, right: Any) -> float:
        """The better of two bounds: each side at its poorer end, or at its chord less its sag."""
        floor = self.with_reserve(right.arm) + self.with_reserve(left.control)
        width = right.theta - left.theta
        if right.arm + left.control == -math.inf or width > FINITE:
            return floor
        starts = left.arm - self.arm.sag(width), left.control - self.control.sag(width)
        chords = _Chords(self, starts, (right.arm - left.arm, right.control - left.control))
        return max(floor, convex_floor(chords, 0.0, 1.0, 0.0, 1.0, -math.inf, -math.inf))


@struct
class _Chords(NamedTuple):
    """With lines in the place of log A and log C, log F is convex."""

    wealth: Wealth
    starts: tuple[float, float]
    rises: tuple[float, float]

    def tangent(self, share: float) -> tuple[float, float]:
        height = slope = 0.0
        for side in (ARM, CONTROL):
            kept = self.wealth.with_reserve(self.starts[side] + share * self.rises[side])
            height += kept
            slope -= self.rises[side] * math.expm1(self.wealth.log_reserve - kept)
        return height, slope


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
        row = self.bets[bet]  # Numba cannot return a tuple that holds a record
        plain = Bets(row.start, row.constant, row.linear, row.curved, row.floor, row.cap, row.rate)
        return CellBet(self.values[own], self.counts[own], plain, share, *terms)
