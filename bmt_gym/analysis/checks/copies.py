"""Notices readings that were pasted twice, whatever else was changed in the copy.

Put a table's distinct values in order, and call them its levels. For independent rows, an arm has
two neighbouring levels about twice as often as it has one level twice, however coarse the numbers
are. Each level counts once, so that a floor or a saturation proves nothing.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...io.grouping import by_group, count_distinct, crossed, dense, multiset_hashes, one_of_each
from ...jit import Floats, Ints
from ..sample import Sample
from .audit import FALSE_ALARMS, Audit, Choice, Finding

_FAULT = "Readings are copies of others"
_MOST_ENTRIES = 50_000  # a larger table is judged by its highest values
_NATS_A_MATCH = 1.5  # in nats, at least, when one more of a block's levels is matched
_FEWEST_PASTED, _PASTED_ROWS = 5, 30


def check_copies(audit: Audit) -> Iterator[Finding]:
    options, sample = audit.options, audit.sample
    if options.allow_ties or options.count or options.running:
        audit.looked_for(_FAULT, blind="equal values are expected")
        return
    audit.looked_for(_FAULT)
    if options.successes:
        rows = _equal_totals(audit)
    else:
        some = sample.low[:: sample.low.size // 1000 + 1]
        least = np.quantile(some, max(1 - _MOST_ENTRIES / sample.low.size, 0), method="lower")
        kept = np.flatnonzero(sample.low >= least)
        sample = sample.select(kept[:: kept.size // (4 * _MOST_ENTRIES) + 1])
        levels = crossed(sample.roster.experiments[sample.arms], dense(sample.low))
        once = one_of_each(crossed(sample.units, levels))  # a unit's own copies do no harm
        sample, levels = sample.select(once), levels[once]
        rows = _equal_blocks(sample, levels) or _equal_readings(sample, levels)
        rows = rows or _equal_ending(audit.sample)
        if options.counts_whole_blocks:
            rows = rows or _equal_controls(sample, levels)
    if rows:
        first, second = map(audit.rows.table.place, sorted(rows))
        yield Finding(
            f"Far more readings are repeated exactly than chance explains, as in {first} and "
            f"{second}. These look like copies, which would count as further evidence.",
            [Choice({"allow_ties": True}, "only if they are separate measurements")],
            "Otherwise remove the copies. Each pair or block needs controls of its own.",
        )


def _two_rows(sample: Sample, keys: Ints, suspects: np.ndarray) -> list[int]:
    """Those of two entries with the key of the first suspect, if there is one."""
    return sample.rows[keys == keys[suspects.argmax()]][:2].tolist() * bool(suspects.any())


def _equal_readings(sample: Sample, levels: Ints) -> list[int]:
    """Whether many levels are in an arm equally often, as if a stretch of rows were repeated."""
    keys = sample.arms * (levels.max() + 2) + levels
    cells, places, times = np.unique(keys, return_inverse=True, return_counts=True)
    own, values = by_group(places, levels), by_group(places, np.clip(sample.low, -1e30, 1e30))
    gaps = np.diff(values)[np.diff(by_group(places, sample.arms)) == 0].astype(np.float32)
    if gaps.size > 4 and np.unique(gaps, return_counts=True)[1].max() > 1 + gaps.size / 5:
        return []  # each arm has a few values of its own, evenly spaced
    neighbours = count_distinct(own[:-1][np.diff(cells) == 1])
    ties = np.bincount(by_group(crossed(times, own), times), minlength=3)[2:]
    is_plain = ties.max() > 1.5 * neighbours + 4 * math.sqrt(neighbours + 1) + 6
    return _two_rows(sample, keys, is_plain & (times[places] == 2 + ties.argmax()))


def _equal_ending(sample: Sample) -> list[int]:
    """Whether the last rows came before, in the same order. That shows even in coarse data."""
    size, length = sample.arms.size, _PASTED_ROWS
    if sample.labels is not None or size < 2 * length or count_distinct(sample.low[-length:]) < 5:
        return []
    ends = np.flatnonzero(sample.low[length - 1 : size - length] == sample.low[-1]) + length - 1
    for back in range(length):
        ends = ends[
            (sample.low[ends - back] == sample.low[-1 - back])
            & (sample.arms[ends - back] == sample.arms[-1 - back])
        ]
    return [sample.rows[ends[0]], sample.rows[-1]] if ends.size else []


def _equal_blocks(sample: Sample, levels: Ints) -> list[int]:
    """Whether two blocks have the same entries, at too many levels for that to be chance."""
    entries, blocks = crossed(sample.arms, levels), sample.blocks
    kinds = dense(multiset_hashes(blocks, entries, blocks.max() + 1))
    nats = _NATS_A_MATCH * np.bincount(by_group(crossed(blocks, levels), blocks))
    is_copy = (np.bincount(kinds)[kinds] > 1) & (nats > math.log(kinds.size**2 / FALSE_ALARMS))
    return _two_rows(sample, crossed(kinds[blocks], entries), is_copy[blocks])


def _equal_controls(sample: Sample, levels: Ints) -> list[int]:
    """Whether most of the controls repeat a level that no arm has, with none of them next to it."""
    controls = np.pad(np.bincount(levels, sample.is_control), 1)
    below, at, above = (controls[levels + step] for step in range(3))
    is_copy = sample.exact & (below + above == 0) & (at > 1) & (at == np.bincount(levels)[levels])
    repeats, size = is_copy.sum() - count_distinct(levels[is_copy]), controls.sum()
    is_plain = repeats >= max(_FEWEST_PASTED, 0.4 * size) and levels.max() > size / 2
    return _two_rows(sample, levels, is_plain & is_copy)


def _equal_totals(audit: Audit) -> list[int]:
    """Two rows of n trials have equal successes with probability about 1 / √(4π·variance)."""
    sample = audit.sample.select(one_of_each(dense(audit.sample.rows)))
    failures, successes = audit.rows.cells.counts[:, sample.rows]
    sizes = crossed(sample.arms, dense(failures + successes))
    keys = crossed(sizes, dense(successes))
    variances: Floats = failures * successes / (failures + successes)
    expected = (np.bincount(sizes)[sizes] - 1) @ (1 + 4 * np.pi * variances) ** -0.5 / 2
    seen = keys.size - count_distinct(keys)
    nats = seen * math.log(seen / expected) - seen + expected if seen > 3 * expected else 0
    is_plain = nats > -math.log(FALSE_ALARMS)  # by Chernoff's bound for a Poisson count
    return _two_rows(sample, keys, is_plain & (np.bincount(keys)[keys] > 1))
