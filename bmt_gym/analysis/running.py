"""Turns running totals into each row's own new trials."""

import numpy as np

from ..jit import Bools, Floats, Ints
from .grouping import count_distinct, crossed, dense
from .options import Options
from .rows import Rows, first_repeat, natural_ranks

_MOST_RESTATED = 0.2  # of the steps from one row to the next


def increments(rows: Rows, options: Options) -> Floats:
    """In the place of `rows.cells.counts`. An arm's add up to its last row.

    A total that was later restated downwards is lowered in the rows before it too. The order of
    dates is not taken from their spelling: it is whichever of the column's natural order, the
    file's order and its reverse has the totals fall least often.
    """
    table, cells, taken = rows.table, rows.cells, np.flatnonzero(rows.measured)
    names, codes = table.labels(options.running, needed=rows.measured)
    times, counts = natural_ranks(names)[codes[taken]], cells.counts[:, taken]
    series = crossed(rows.arms[taken], dense(cells.low[0, taken]))
    for column in options.block:  # a stratum has totals of its own, and a period does not
        labels = table.labels(column)[1][taken]
        if count_distinct(crossed(times, labels)) > count_distinct(times):
            series = crossed(series, labels)
    if repeat := first_repeat([series, times], np.ones(taken.size, np.bool_)):
        raise table.error(
            taken[repeat[1]],
            f"this arm has two running totals for one {options.running!r}. Remove one or, if they "
            "are of different segments, name the segments' column with --block",
        )
    totals = np.array([counts[-1], counts.sum(axis=0)])
    orders = [np.lexsort((key, series)) for key in (times, taken, -taken)]
    order = min(orders, key=lambda order: _falls(series[order], totals[:, order]).sum())
    falls = _falls(series[order], totals[:, order])
    if falls.sum() > max(_MOST_RESTATED * falls.size, falls.size > 4):
        raise ValueError(
            f"the totals often fall from one {options.running!r} to the next. If they are running "
            "totals, sort the rows by time. If each row has only its own trials, give --block"
        )
    added = np.zeros(cells.counts.shape)
    for own in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        settled = np.minimum.accumulate(counts[:, own[::-1]], axis=1)[:, ::-1]
        added[:, taken[own]] = np.diff(settled, prepend=0)
    return added


def _falls(series: Ints, totals: Floats) -> Bools:
    """For each step within a series, whether its successes or its trials fall."""
    return np.diff(totals).min(axis=0)[np.diff(series) == 0] < 0
