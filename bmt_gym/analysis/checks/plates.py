"""Finds plates that fail or shift as a whole, which the assumptions allow.

The guarantee allows any dependence between arms, but a check that pools the arms mistakes it for a
fault. So before a file is refused, the checks ask whether its blocks explain what they saw.

The test of scatter takes the rows to be independent, so one failed plate looks to it like a hundred
unlucky wells. When it objects, it is run again without the few worst blocks that ε explains, and
with the other blocks' shifts taken out if σ explains those. This decides only whether to refuse
the file: every row still counts as evidence.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ...assumptions import Assumptions
from ...evidence.scaling import FINITE, standardised
from ...io.grouping import combined, count_distinct, distinct, medians
from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..sample import Sample

_SMALLEST = 3  # arms in a block, on average
_UNLIKELY = 1e-3
_OUTLIER_GAP = 6.0  # sigmas


class Blocks(NamedTuple):
    column: int | None  # None if they are known only from the rows' order
    codes: Ints  # each entry's block, from 0
    size: int


def find_blocks(table: Table, sample: Sample, columns: Sequence[int]) -> Iterator[Blocks]:
    """Each way to divide the entries so that no arm has two units in a block."""
    named = ((at, encode(table.text(at, sample.rows))[1] + 1) for at in columns)
    unnamed = ((None, divide(sample.arms)) for divide in (_stretches, occurrences))
    for column, labels in itertools.chain(named, unnamed):
        keys, codes = distinct(combined(sample.columns, labels))  # a column may be a plate
        places = count_distinct(combined(codes, sample.arms))
        few_repeats = places >= 0.95 * count_distinct(combined(codes, sample.units))
        if few_repeats and 2 <= keys.size <= places / _SMALLEST:
            yield Blocks(column, codes, keys.size)


def _stretches(arms: Ints) -> Ints:
    """Plates as they were appended: a new one starts wherever an arm comes up again."""
    order = np.argsort(arms, kind="stable")
    again = np.full(arms.size, arms.size)
    again[order[:-1]] = np.where(np.diff(arms[order]) == 0, order[1:], arms.size)
    ends = np.minimum.accumulate(again[::-1])[::-1].tolist()
    starts, start = np.zeros(arms.size, np.int64), 0
    while start < arms.size:
        starts[start], start = 1, ends[start]
    return np.cumsum(starts)


def occurrences(arms: Ints) -> Ints:
    """Plates after a sort by arm: every arm's first row, every arm's second, and so on."""
    order, sizes = np.argsort(arms, kind="stable"), np.bincount(arms)
    places = np.empty(arms.size, np.int64)
    places[order] = np.arange(arms.size) - (np.cumsum(sizes) - sizes)[arms[order]]
    return places


def without_plate_effects(
    table: Table, sample: Sample, assumptions: Assumptions, columns: Sequence[int]
) -> Iterator[Sample]:
    """The sample as it might have been with no such effects, for each guess at the plates."""
    sample = sample.select(sample.exact)
    z = standardised(sample.low, assumptions.threshold, assumptions.scale, FINITE)
    low, high = assumptions.bounds or (-np.inf, np.inf)
    outside = (sample.low < low) | (sample.low > high)
    for blocks in find_blocks(table, sample, columns):
        shifts, residuals = _shifts(z, sample.arms, blocks)
        spreads = _medians(blocks.codes, np.abs(residuals))
        share_outside = np.bincount(blocks.codes, outside) / np.bincount(blocks.codes)
        badness = np.abs(shifts) / np.maximum(spreads, 1)
        if blocks.size == 2:  # the two have the same residuals, but may differ across arms
            spreads = _medians(blocks.codes, np.abs(z - _medians(blocks.codes, z)[blocks.codes]))
        usual = np.quantile(spreads, 0.5, method="lower")
        badness = np.maximum(badness, spreads / max(3 * usual, 1))
        badness = np.where(share_outside > 0.5, np.inf, badness * (assumptions.sigma is not None))
        worst = np.argsort(-badness)[: _most_failures(blocks.size, assumptions.epsilon)]
        sound = ~np.isin(np.arange(blocks.size), worst[badness[worst] > 1])
        shifts -= shifts[sound].mean()
        if shifts[sound] @ shifts[sound] > scipy.special.chdtri(max(sound.sum() - 1, 1), _UNLIKELY):
            shifts[:] = 0
        moved = sample.low - assumptions.scale * shifts[blocks.codes]
        moved = np.where(outside, sample.low, np.clip(moved, low, high))
        yield sample.with_values(moved).select(sound[blocks.codes])
    yield from _without_extremes(sample, z, assumptions.epsilon)


def _most_failures(n_blocks: int, epsilon: float) -> int:
    """How many blocks may fail at the rate ε, short of a majority."""
    return int((scipy.special.bdtrc(np.arange(n_blocks // 2), n_blocks, epsilon) > _UNLIKELY).sum())


def _shifts(z: Floats, arms: Ints, blocks: Blocks) -> tuple[Floats, Floats]:
    """Each block's shift, and what is left of each value, by median polish."""
    informative = np.bincount(arms)[arms] > 1
    shifts = np.zeros(blocks.size)
    for _ in range(6):
        centred = z - _medians(arms, z - shifts[blocks.codes])[arms]
        shifts = _medians(blocks.codes, np.where(informative, centred, np.nan))
        shifts -= np.sort(shifts)[np.argsort(np.abs(np.sort(shifts) - np.median(shifts)))[0]]
    residuals = z - shifts[blocks.codes]
    return shifts, np.where(informative, residuals - _medians(arms, residuals)[arms], np.nan)


def _without_extremes(sample: Sample, z: Floats, epsilon: float) -> Iterator[Sample]:
    """Where nothing names the plates: if nearly every arm has one outlier, and all are alike."""
    sizes = np.bincount(sample.arms)
    if sample.counts.max() > 1 or (sizes > 1).sum() < 8:
        return
    for sign in (1, -1) if _most_failures(int(np.median(sizes[sizes > 1])), epsilon) else ():
        order = np.lexsort((sign * z, sample.arms))
        last = (np.cumsum(sizes) - 1)[sizes > 1]
        gaps = np.abs(z[order[last]] - z[order[last - 1]])
        spread = np.ptp(np.quantile(z[order[last]], [0.25, 0.75]))
        if np.quantile(gaps, 0.25) > max(_OUTLIER_GAP, 4 * spread):
            yield sample.select(~np.isin(np.arange(z.size), order[last]))


def _medians(groups: Ints, values: Floats) -> Floats:
    return np.nan_to_num(medians(groups, values, groups.max() + 1))
