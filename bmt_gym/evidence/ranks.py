"""Evidence from ranks against controls, which needs no threshold, σ or ε.

A block is a plate, a day or a question, whose members are chosen before any of its values is seen.
The null: given the earlier blocks, an arm's n values in a block are exchangeable with the m
controls', or can be made so by raising them. A value's rank R is the number of controls above it.
A bet is a positive, non-increasing f on 0..m, and its factor for the block is

    f(R₁)···f(Rₙ) / N,    N = hₙ(f₀, ..., fₘ) / C(m + n, n),

where hₙ is the complete homogeneous symmetric polynomial.

Validity: under exchangeability each of the C(m + n, n) multisets of ranks is equally likely, so N
is the product's exact mean, and lowering a value can only lower the product. Breaking ties at
random keeps both facts, and so does the factor's mean over all ways to break them, which is what is
used. Each bet's product over blocks is thus a supermartingale, and so is their weighted mean.

Any stakes that never rise as the rank worsens are valid, so the choice of bets affects power alone.
A bet's stakes are the rank's likelihood ratio under one picture of a hit: a share `idle` of its
values are like the controls, and the rest are normal, `shift` of the controls' standard deviations
higher and `spread` times as wide. They stop at `cap`, since evidence beyond rejection is wasted.
"""

import math
from typing import NamedTuple

import numpy as np

from ..checks import check_memory
from ..io.grouping import crossed, sorting_order
from ..jit import Floats, Ints, Records, bind, kernel, records, struct
from ..jit.search import count_below

BET = records(
    shift=np.float64, spread=np.float64, idle=np.float64, cap=np.float64, weight=np.float64
)
# Chosen on simulated screens alone, by `python -m scripts.tune_rank_bets`.
BETS = np.array(
    [
        (0.02, 1.0, 0.02, math.inf, 0.01),
        (0.06, 1.0, 0.02, math.inf, 0.01),
        (0.18, 1.0, 0.02, math.inf, 0.01),
        (0.45, 1.0, 0.02, math.inf, 0.01),
        (1.0, 1.0, 0.2, 2.5, 0.023),
        (1.4, 1.0, 0.08, 8.0, 0.045),
        (1.8, 1.0, 0.45, math.inf, 0.014),
        (2.3, 1.0, 0.01, 2.5, 0.099),
        (2.3, 1.0, 0.01, math.inf, 0.015),
        (2.3, 1.0, 0.2, 60.0, 0.668),
        (4.0, 1.0, 0.08, 4.0, 0.011),
        (4.0, 1.0, 0.45, math.inf, 0.085),
    ],
    BET,
)
MOST_BANDS = 160  # enough for 10¹⁰ controls


@kernel
def cut_bands(n_controls: int, edges: Ints) -> int:
    """Divide the ranks 0 to `n_controls` into bands of equal stakes, narrowest at the top.

    Band j runs from `edges[j]` up to `edges[j + 1]`. Returns the number of bands.
    """
    ranks, bands = n_controls + 1, 0
    edges[0] = 0
    while edges[bands] < ranks:
        width = max(1, min(edges[bands] // 4, ranks // 24))
        edges[bands + 1] = min(edges[bands] + width, ranks)
        bands += 1
    return bands


@kernel
def fill_ratios(bets: Records, edges: Ints, ratios: Floats) -> None:
    """Set `ratios[band, bet]`. The control at each edge is taken to be normal about its mean."""
    ranks, bands = edges[-1], edges.size - 1
    for band in range(bands - 1):  # first, P(an active value is in or above the band)
        share = edges[band + 1] / ranks
        z = _upper_quantile(share)
        variance = share * (1 - share) / ((ranks + 1) * _density(z) ** 2)
        centre = z * math.sqrt(1 + variance)
        for at, bet in enumerate(bets):
            ratios[band, at] = _tail((centre - bet.shift) / math.sqrt(bet.spread**2 + variance))
    for at, bet in enumerate(bets):
        ratios[bands - 1, at], above, ceiling = 1.0, 0.0, bet.cap
        for band in range(bands):
            mass, above = max(ratios[band, at] - above, 0.0), ratios[band, at]
            ratio = mass * ranks / (edges[band + 1] - edges[band])
            ratios[band, at] = ceiling = min(bet.idle + (1 - bet.idle) * ratio, ceiling)


@kernel
def stake(ratio: float, n_values: int, n_controls: int) -> float:
    """The stake on one of an arm's several values in a block.

    They share the controls' luck, so the number in one rank is about geometric, and this is the
    ratio of its terms. The plain likelihood ratio would stake all on every value's coming first.
    """
    return ratio / (1 + ratio * (n_values - 1) / (n_controls + 1))


@kernel
def _density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


@kernel
def _tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


@kernel
def _upper_quantile(share: float) -> float:
    z = 4.91 * ((1 - share) ** 0.14 - share**0.14)  # Tukey's approximation, then Newton's steps
    for _ in range(3):
        z += math.log(_tail(z) / share) * _tail(z) / _density(z)
    return z


_TABLES = 8  # of stakes, since the arms of one block may have different numbers of values
_SIZES = records(
    controls=np.int64,
    bands=np.int64,
    values=(np.int64, _TABLES),  # the number that each table of stakes is for
    table=np.int64,  # the one in use
)


@struct
class Ranks(NamedTuple):
    """Evidence that compares values with the controls of the block that is open.

    Call `open_unit`, and then `update_unit` at most once for each arm: a second call would use
    the controls' luck twice.
    """

    bets: Records
    state: Floats  # the log of each bet's weighted wealth, for each slot
    controls: Floats  # ascending
    sizes: Records  # what the tables below were made for
    edges: Ints
    cuts: Floats  # the controls between the bands, ascending
    ratios: Floats  # by band of ranks and bet
    stakes: Floats  # by table, band and bet; scaled so that N is 1
    log_stakes: Floats
    sums: Floats

    @classmethod
    def allocate(cls, slots: int, most_controls: int, bets: Records = BETS) -> "Ranks":
        check_memory(f"{slots:,} arms", 8 * slots * bets.size)
        return cls(
            bets.copy(),
            np.zeros((slots, bets.size)),
            np.zeros(most_controls),
            np.zeros(1, _SIZES),
            np.zeros(MOST_BANDS + 1, np.int64),
            np.zeros(MOST_BANDS),
            np.zeros((MOST_BANDS, bets.size)),
            np.zeros((_TABLES, MOST_BANDS, bets.size)),
            np.zeros((_TABLES, MOST_BANDS, bets.size)),
            np.zeros(MOST_BANDS),
        )

    def with_room(self, n_controls: int) -> "Ranks":
        """For Python: itself, or one that shares its state and has room for so many controls."""
        is_enough = n_controls <= self.controls.size
        return self if is_enough else self._replace(controls=np.zeros(n_controls))

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        """Start a block with these controls, in any order. With none, every factor is 1."""
        sizes = self.sizes[0]
        for at, value in enumerate(controls):
            self.controls[at] = value
        _sort(self.controls[: controls.size])
        if controls.size != sizes.controls or sizes.bands == 0:
            sizes.controls = controls.size
            for table in range(_TABLES):
                sizes.values[table] = 0
            sizes.bands = cut_bands(controls.size, self.edges)
            fill_ratios(self.bets, self.edges[: sizes.bands + 1], self.ratios)
        for band in range(1, sizes.bands):
            self.cuts[sizes.bands - 1 - band] = self.controls[controls.size - self.edges[band]]

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        """The log e-value after all of an arm's values in the block, which it sorts in place."""
        self.prepare(slot, seen, values.size)
        _sort(values)
        first = 0
        for end in range(1, values.size + 1):
            if end == values.size or values[end] != values[first]:
                self.settle_ties(slot, values[first], end - first)
                first = end
        return self.total(slot)

    def prepare(self, slot: int, seen: int, n_values: int) -> None:
        """Open the slot if it is new, and set the stakes for an arm with so many values."""
        sizes = self.sizes[0]
        if seen == 0:
            for bet in range(self.bets.size):
                self.state[slot, bet] = math.log(self.bets[bet].weight)
        sizes.table = table = n_values % _TABLES
        if n_values == sizes.values[table] or n_values == 0:
            return
        sizes.values[table], stakes = n_values, self.stakes[table]
        for bet in range(self.bets.size):
            for band in range(sizes.bands):
                stakes[band, bet] = stake(self.ratios[band, bet], n_values, sizes.controls)
            log_norm = self.log_mean_product(bet, 0, sizes.controls + 1, n_values)
            for band in range(sizes.bands):
                stakes[band, bet] *= math.exp(-log_norm / n_values)
                self.log_stakes[table, band, bet] = math.log(stakes[band, bet])

    def place(self, value: float) -> tuple[int, int]:
        """How many controls are below a value, and how many are not above it."""
        controls = self.controls[: self.sizes[0].controls]
        below = count_below(controls, value, False)
        is_tied = below < controls.size and controls[below] == value
        return below, count_below(controls, value, True) if is_tied else below

    def settle_ties(self, slot: int, value: float, times: int) -> None:
        """Settle every bet on `times` equal values, which may also equal some controls."""
        sizes = self.sizes[0]
        passed = count_below(self.cuts[: sizes.bands - 1], value, False)
        band = sizes.bands - 1 - passed
        if band == 0 or self.cuts[passed] != value:  # however ties are broken, it is in that band
            for bet in range(self.bets.size):
                self.state[slot, bet] += times * self.log_stakes[sizes.table, band, bet]
        else:
            below, not_above = self.place(value)
            best, worst = sizes.controls - not_above, sizes.controls - below
            for bet in range(self.bets.size):
                self.state[slot, bet] += self.log_mean_product(bet, best, worst + 1, times)

    def log_mean_product(self, bet: int, first: int, end: int, n: int) -> float:
        """The log of the mean product of stakes, over multisets of n ranks in `first`..`end` − 1.

        With cⱼ ranks at the stake fⱼ, the generating function of h is ∏ (1 − fⱼx)^(−cⱼ). Its
        derivative gives (k + 1)·hₖ₊₁ = Σ cⱼfⱼgⱼ, where gⱼ = hₖ + fⱼhₖ₋₁ + fⱼ²hₖ₋₂ + ···.
        `sums` holds gⱼ / hₖ, so nothing overflows, and the time does not grow with the controls.
        """
        low, high, log_mean = self.band_of(first), self.band_of(end - 1) + 1, 0.0
        stakes = self.stakes[self.sizes[0].table]
        for band in range(low, high):
            self.sums[band] = 1.0
        for k in range(n):
            total = 0.0
            for band in range(low, high):
                ranks = min(self.edges[band + 1], end) - max(self.edges[band], first)
                total += ranks * stakes[band, bet] * self.sums[band]
            log_mean += math.log(total / (end - first + k))
            for band in range(low, high):
                self.sums[band] = 1 + stakes[band, bet] * self.sums[band] * ((k + 1) / total)
        return log_mean

    def band_of(self, rank: int) -> int:
        return count_below(self.edges[: self.sizes[0].bands], rank, True) - 1

    def total(self, slot: int) -> float:
        top, total = -math.inf, 0.0
        for log_wealth in self.state[slot]:
            top = max(top, log_wealth)
        for log_wealth in self.state[slot]:
            total += math.exp(log_wealth - top)
        return top + math.log(total)


class RankEvidence:
    """Each arm's log e-value, and its number of values, as whole blocks are added."""

    def __init__(self, n_arms: int, bets: Records = BETS) -> None:
        self.kernel = Ranks.allocate(n_arms, 0, bets)
        self.log_e, self.counts = np.zeros(n_arms), np.zeros(n_arms, np.int64)

    def add(self, blocks: Ints, arms: Ints, values: Floats) -> None:
        """Count new blocks, from entries in any order. A control's arm is the number of arms.

        The caller has checked that the arms are in range, and that no value is NaN.
        """
        n_arms = self.log_e.size
        order = sorting_order(keys := crossed(blocks, arms), values)
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        ends = np.append(starts, keys.size)[1:]
        blocks, arms = blocks[order[starts]], arms[order[starts]]
        is_control = arms == n_arms
        # Controls lead their block, and then arms of one size follow each other, to share stakes.
        runs = np.lexsort((np.where(is_control, 0, ends - starts), blocks))
        runs = runs[np.isin(blocks[runs], blocks[is_control])]
        self.kernel = self.kernel.with_room((ends - starts)[is_control].max(initial=0))
        add = bind(_add_runs, self.kernel, self.log_e, self.counts)
        add(arms[runs], starts[runs], ends[runs], values[order])


def _add_runs(
    ranks: Ranks, log_e: Floats, counts: Ints, arms: Ints, starts: Ints, ends: Ints, values: Floats
) -> None:
    for run, arm in enumerate(arms):
        members = values[starts[run] : ends[run]]
        if arm == log_e.size:
            ranks.open_unit(arms[:0], members)
        else:
            log_e[arm] = ranks.update_unit(arm, counts[arm], log_e[arm], members)
            counts[arm] += members.size


@kernel
def _sort(values: Floats) -> None:
    """Shell's sort, since NumPy's allocates."""
    gap = values.size
    while gap > 1:
        gap = max(gap * 5 // 11, 1)
        for end in range(gap, values.size):
            value, at = values[end], end
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
