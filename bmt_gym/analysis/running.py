"""Turns running totals into each row's own new trials."""

import numpy as np

from ..io.grouping import count_distinct, crossed, dense
from ..jit import Floats, Ints
from .options import Options
from .rows import Rows, first_repeat, natural_ranks

MOST_RESTATED = 0.2  # both the share of the totals that may fall, and how far one may


def increments(rows: Rows, options: Options) -> Floats:
    """In the place of `rows.cells.counts`. An arm's add up to its last row.

    A total that was later restated downwards is lowered in the rows before it too. The order of
    dates is not taken from their spelling: it is whichever of the column's natural order, the
    file's order and its reverse has the totals fall least.
    """
    table, cells, taken = rows.table, rows.cells, np.flatnonzero(rows.measured)
    names, codes = table.labels(options.running, needed=rows.measured)
    times, counts = natural_ranks(names)[codes[taken]], cells.counts[:, taken]
    series = crossed(rows.arms[taken], dense(cells.low[0, taken]))
    for column in options.block:  # a segment has totals of its own, and a period does not
        labels = table.labels(column)[1][taken]
        if count_distinct(crossed(times, labels)) > count_distinct(times):
            series = crossed(series, labels)
    if repeat := first_repeat([series, times]):
        raise table.error(
            taken[repeat[1]],
            f"this arm has two running totals for one {options.running!r}. Remove one or, if they "
            "are of different segments, name the segments' column with --block",
        )
    totals = np.array([counts[-1], counts.sum(axis=0)])
    orders = [np.lexsort((key, series)) for key in (times, taken, -taken)]
    order = min(orders, key=lambda order: _falls(series[order], totals[:, order]).sum())
    falls = _falls(series[order], totals[:, order])
    if falls.max(initial=0) > MOST_RESTATED or (falls > 0).sum() > 1 + MOST_RESTATED * falls.size:
        raise table.error(
            taken[order[falls.argmax() + 1]],
            f"the totals fall here, from one {options.running!r} to the next, by more than a "
            "restatement would. If they are running totals, sort the rows by time and "
            "correct them. If each row has only its own trials, give --block",
        )
    added = np.zeros(cells.counts.shape)
    for own in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        settled = np.minimum.accumulate(counts[:, own[::-1]], axis=1)[:, ::-1]
        added[:, taken[own]] = np.diff(settled, prepend=0)
    return added


def _falls(series: Ints, totals: Floats) -> Floats:
    """For each step, the share by which its successes or its trials fall, unless they are few."""
    shares = -np.diff(totals) / (totals[:, :-1] + 10)
    return shares.max(axis=0).clip(0) * (np.diff(series) == 0)
