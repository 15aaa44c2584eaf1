"""Notices values that each include the ones before, such as a rate or a revenue to date.

If x₁ … xₙ are running means, the yₜ = t·xₜ − (t − 1)·xₜ₋₁ are the independent values. For normal
values of unknown mean and scale, the likelihood ratio of that against independent x is
    n! · (Σ(x − x̄)² / Σ(y − ȳ)²)^((n − 1) / 2).
A permutation test of that ratio refuses at most 0.1% of tables whose periods are exchangeable. All
the arms are shuffled alike, since they may share a period's error. A running total shows more
simply: it only ever grows, from a small start.
"""

from collections.abc import Iterator

import numpy as np

from ...io.grouping import by_group, crossed, dense, means, mid_ranks
from ...jit import Floats, Ints
from .audit import Audit, Choice, Finding
from .plates import occurrences

_FAULT = "Each of an arm's values includes the ones before"
_FEWEST_ROWS, _MOST_ROWS = 5, 10_000
_SHUFFLES, _LEAST_GROWTH = 2000, 3
_FEWEST_TURNS = 0.15  # a running mean turns at half of its steps, and sorted rows hardly ever
_MOST_STEP = 1.3  # in standard deviations; between independent values, a step is √2 of them


def check_cumulative(audit: Audit) -> Iterator[Finding]:
    options, sample = audit.options, audit.sample
    if options.columns.has_counts or options.unit or options.independent:
        return
    early = np.flatnonzero(sample.rows < sample.rows.min() + _MOST_ROWS)
    sample = sample.select(early[sample.exact[early] & (np.abs(sample.low[early]) < 1e99)])
    if not sample.rows.size:
        audit.looked_for(_FAULT, blind="no early row has an exact value")
        return
    starts = by_group(sample.blocks[::-1], sample.rows[::-1])[sample.blocks]  # of each one's block
    series = crossed(sample.arms, sample.columns)
    order = np.lexsort((sample.rows, starts, series))
    is_series = np.bincount(series) >= _FEWEST_ROWS
    if options.block:  # an arm with several rows in a block has no one value for it
        cells = crossed(series, sample.blocks)
        is_series &= np.bincount(series, np.bincount(cells)[cells] > 1) == 0
    order = order[is_series[series[order]]]
    audit.looked_for(
        _FAULT, blind=f"no arm has a series of {_FEWEST_ROWS} values" * (not order.size)
    )
    if not order.size:
        return
    series, values = dense(series[order]), sample.low[order]
    is_step = np.diff(series) == 0
    owners, signs = series[1:][is_step], np.sign(np.diff(values)[is_step])
    if (np.abs(np.bincount(owners, signs)) == np.bincount(owners, signs != 0)).all():
        # With no blocks these rows are merely sorted, and a total's growth would swamp any lead.
        low, high = np.sort([by_group(series[::way], values[::way]) for way in (1, -1)], axis=0)
        is_cumulative = np.diff(starts[order])[is_step].all() and signs @ signs > signs.size / 2
        is_cumulative &= ((low >= 0) & (high >= _LEAST_GROWTH * low)).all()
    else:
        turns = np.count_nonzero(np.diff(signs[signs != 0])) / signs.size
        periods = dense(sample.blocks[order]) if options.block else None
        if periods is not None:  # any drift that the arms share is allowed for
            values = values - means(periods, values)[periods]
        is_cumulative = turns > _FEWEST_TURNS and any(  # the newest row may be the first
            _are_running_means(series, values, periods, way) for way in (1, -1)
        )
    if is_cumulative:
        yield Finding(
            "Each arm's values look cumulative, like a total or a rate to date. An early lead "
            "would then be counted again in every later row.",
            [Choice({"independent": True}, "only if each row is a new measurement")],
            "Otherwise give each period's own value, or the counts behind it with --running.",
        )


def _are_running_means(series: Ints, x: Floats, periods: Ints | None, way: int) -> bool:
    """Whether that fits better than a straight line, and better than in any shuffle of the rows."""
    series, x = np.abs(series[::way] - series[::way][0]), x[::way]
    t = 1 + occurrences(series)
    periods = t if periods is None else periods[::way]
    x, time = (each - means(series, each)[series] for each in (x, t.astype(float)))
    halves, varies = (np.bincount(series) - 1) / 2, means(series, x * x) > 0

    def misfits(residuals: Floats) -> Floats:
        """Each series' negative log likelihood."""
        return (halves * np.log(np.bincount(series, residuals**2).clip(1e-300)))[varies]

    def as_running_means(x: Floats) -> Floats:
        y = t * x - (t - 1) * np.roll(x, 1)
        return misfits(y - means(series, y)[series]) - np.bincount(series, np.log(t))[varies]

    slopes, seen = means(series, x * time) / means(series, time**2), as_running_means(x)
    gains = np.sort(misfits(x - slopes[series] * time) - seen)
    if gains[: max(gains.size - 1, 1)].sum() <= 0:  # the best may be owed to a first outlier
        return False
    # A burst of outliers fits too, but it leaves the ranks of the later values uncorrelated.
    ranks, is_late = mid_ranks(series, x), time >= 0
    late = (ranks - means(series[is_late], ranks[is_late])[series]) * is_late
    if misfits((ranks - np.roll(ranks, 1)) * (time >= 1)).sum() >= misfits(_MOST_STEP * late).sum():
        return False
    rng = np.random.default_rng(0)
    shuffles = (x[np.argsort(series + rng.random(x.size + 1)[periods])] for _ in range(_SHUFFLES))
    return all(seen.sum() < as_running_means(each).sum() - 1e-9 for each in shuffles)
