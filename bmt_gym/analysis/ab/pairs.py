"""Refuses a table of pairs that is analysed as if it had none, where that could forge a lead.

If a variant is in only some of the control's runs, whatever sets those runs apart passes for its
effect. That the runs differ shows in two ways: the control ranks differently in one variant's runs
than in the rest, or it moves with the variants beside it. Each is a sum of scores times the
control's ranks, which is held against its spread over all their orders.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from ...assumptions import ImplausibleAssumptionsError
from ...io.sources import EMPTY
from ...io.tables import Table, encode
from ...jit import Floats, Ints
from ..grouping import combined, distinct, mid_ranks
from .groups import Groups

_FALSE_ALARMS = 1e-3  # for each column that looks like pairs
_MOST = 0.8
_FIRST_ROWS = 200_000  # a larger table is judged by these


def check_pairs(table: Table, position: int, groups: Groups) -> Iterator[str]:
    """Yields a note if the column looks like pairs, but does no plain harm."""
    records, column = groups.records, table.title(position)
    early = np.flatnonzero(records.rows < _FIRST_ROWS)
    entries = early[np.unique(records.rows[early], return_index=True)[1]]
    labels = encode(table.text(position, records.rows[entries]))[1]
    entries, labels = entries[labels != EMPTY], labels[labels != EMPTY]
    arms, values = records.arms[entries], records.values[entries]
    is_control = groups.controls[arms] == arms
    paired = ~is_control & np.isin(labels, labels[is_control])
    n_pairs = np.unique(combined(arms, labels)[paired]).size
    if not n_pairs or n_pairs < _MOST * (~is_control).sum():
        return
    ranks = mid_ranks(arms, values, np.ones(arms.size))
    names, runs = distinct(labels[is_control])
    control = np.bincount(runs, ranks[is_control]) / np.bincount(runs)
    advice = f"--pair {column}" if names.size == runs.size else f"--ranks --block {column}"
    if _runs_differ(control, arms[paired], np.searchsorted(names, labels[paired]), ranks[paired]):
        raise ImplausibleAssumptionsError(
            f"the values change with {column!r}, and some arms were not measured in every one of "
            f"those that the control was, so that would pass for an effect. Give {advice}, to "
            "compare each row with the control beside it. (Only if that column is itself an "
            f"outcome, give --ignore {column} instead.)"
        )
    if names.size > 1:
        yield f"This was an A/B/n test, with no pairs. If {column!r} matches rows, give {advice}."


def _runs_differ(control: Floats, arms: Ints, runs: Ints, ranks: Floats) -> bool:
    """`control` has its rank in each run. The others have an entry for each of a variant's rows."""
    size, control = control.size, control - control.mean()
    firsts = np.unique(combined(arms, runs), return_index=True)[1]
    counts, sums = np.bincount(arms[firsts]), np.bincount(arms[firsts], control[runs[firsts]])
    partial = (counts > 0) & (counts < size)
    if not (partial.any() and control.any()):
        return False
    variance, counts = control @ control / (size - 1), counts[partial]
    apart = np.abs(sums[partial]) / np.sqrt(variance * counts * (1 - counts / size))
    beside = np.bincount(runs, ranks, size)
    together = beside @ control > -ndtri(_FALSE_ALARMS / 2) * math.sqrt(
        variance * size * beside.var() + 1e-12
    )
    return bool(together or apart.max() > -ndtri(_FALSE_ALARMS / 4 / counts.size))
