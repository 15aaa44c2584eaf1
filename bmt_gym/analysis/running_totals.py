"""Refuses totals in which each of an arm's rows includes the one before, as a dashboard's do.

Put an arm's rows in order of their trials. If they are running totals, each adds a few trials to
the last, whose rate so far predicts them. That forecast's likelihood is divided by the highest that
separate rows with one rate could have. For such rows the ratio is at most an e-value, and the
product over the arms is one too.
"""

import math

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from ..assumptions import ImplausibleAssumptionsError
from ..jit import Floats
from .records import Records

_FALSE_ALARMS = 1e-3
_FIRST_ROWS = 200_000  # a larger table is judged by these


def check_running_totals(records: Records) -> None:
    """`records` are the successes and failures of each row."""
    early = records.rows < _FIRST_ROWS
    _, firsts, rows = np.unique(records.rows[early], return_index=True, return_inverse=True)
    counts, is_high = records.counts[early], records.values[early] == records.values.max(initial=-1)
    totals = [records.arms[early][firsts], *(np.bincount(rows, counts * x) for x in (1, is_high))]
    arms, trials, hits = np.unique(np.array(totals, np.float64), axis=1)
    later = np.flatnonzero(np.diff(arms) == 0) + 1
    outcomes = np.array([hits, trials - hits])
    own, before = outcomes[:, later], outcomes[:, later - 1]
    if not later.size or (own < before).any():
        return
    running = _log_orders(own - before) + betaln(*own + 0.5) - betaln(*before + 0.5)
    sums = np.array([np.bincount(arms[later].astype(int), part) for part in own])
    separate = _log_orders(own).sum() + xlogy(sums, sums / np.maximum(sums.sum(axis=0), 1)).sum()
    if running.sum() - separate > -math.log(_FALSE_ALARMS):
        raise ImplausibleAssumptionsError(
            f"the rows of an arm, such as {records.names[int(arms[later[0]])]!r}, are running "
            "totals: each includes the one before, and adding them up would forge evidence. Keep "
            "only each arm's latest row, or give each row just its own new trials"
        )


def _log_orders(outcomes: Floats) -> Floats:
    """The number of orders in which each row's successes and failures could have come."""
    return gammaln(outcomes.sum(axis=0) + 1) - gammaln(outcomes + 1).sum(axis=0)
