"""Plans the next measurements, by telling a fresh driver all that the table holds."""

from typing import NamedTuple

import numpy as np

from ...assumptions import Assumptions
from ...core.covariates import Covariates
from ...core.directions import ledgers_of
from ...core.driver import Driver
from ...core.ledger import Ledger
from ...core.loop import Loop
from ...core.method import Method
from ...evidence.directions import directed
from ...io.measurements import Measurements
from ...jit import Bools, Floats, Ints, bind, struct
from ..options import Options

_MOST_TOLD = 4_000_000
_CACHED_ARMS, _VISITS = 256, 8


def most_urgent(
    table: Measurements,
    log_e: list[Floats],
    found: Bools,
    assumptions: Assumptions,
    options: Options,
    side: Covariates,
) -> list[int]:
    """The next arms, in order. There are fewer than were asked for if too few arms are open.

    `log_e` has the table's weighted log e-values for each side, "above" first.
    """
    told, n_arms, remaining = _thinned(table), len(table.names), options.remaining
    driver = Driver(
        Method(policy=options.policy).make_policy(),
        n_arms,
        assumptions,
        options.fdr,
        rule=options.rule,
        features=side,
        budget=None if remaining is None else int(told.counts.sum()) + remaining,
        seed=0,
        allow_invalid=True,  # the table has passed its own checks
    )
    evidence = directed([_Known(side) for side in log_e], assumptions, driver._by_side)
    driver._use(driver.loop._replace(evidence=evidence))
    entries = _shuffled(told)
    driver.tell(told.arms[entries], told.values[entries])
    if options.final:
        driver.view.ledger.tally["last_pull"] = driver.view.budget
    # Policies pass over rejected arms, so an arm that has had its share is shown as one.
    masks = [ledger.arms["rejected"] for ledger in ledgers_of(driver.loop)]
    closed, pending = found | driver.view.rejected, driver.view.pending
    for mask in masks:
        mask |= closed
    chosen, size = [], min(options.next, options.repeats * int((~closed).sum()))
    bind(Loop.expect, driver.loop)(size, min(options.repeats, size))
    for _ in range(size):
        if not closed[arm := driver.ask()]:
            chosen.append(arm)
            for mask in closed, *masks:
                mask[arm] = pending[arm] >= options.repeats
    return chosen


@struct
class _Known(NamedTuple):
    """Evidence that stays at the table's own e-values, even if the policy is told fewer rows."""

    log_e: Floats

    def reset(self, ledger: Ledger) -> None:
        for arm in range(self.log_e.size):
            ledger.revise(arm, self.log_e[arm])

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return self.log_e[slot]


def _shuffled(table: Measurements) -> Ints:
    """Each entry, as often as its count. Sorted values would mislead running estimates.

    A few arms are told at a time, so that their state stays in the processor's cache.
    """
    rng = np.random.default_rng(0)  # a fixed seed keeps the plan repeatable
    entries = np.repeat(np.arange(table.arms.size), table.counts.astype(np.int64))
    groups = np.split(entries, entries.searchsorted(table.starts[_CACHED_ARMS:-1:_CACHED_ARMS]))
    parts = [part for group in groups for part in np.array_split(rng.permutation(group), _VISITS)]
    return np.concatenate([parts[at] for at in rng.permutation(len(parts))])


def _thinned(table: Measurements) -> Measurements:
    """The table; or, if its counts are huge, evenly spaced quantiles of its largest arms."""
    totals, n_arms = table.totals(), len(table.names)
    if totals.sum() <= max(_MOST_TOLD, table.arms.size):
        return table
    sizes = np.minimum(totals, np.maximum(np.diff(table.starts), _MOST_TOLD // n_arms))
    within = np.cumsum(table.counts) - (np.cumsum(totals) - totals)[table.arms]
    running = np.round(within * (sizes / np.maximum(totals, 1))[table.arms])
    counts = np.diff(running + (np.cumsum(sizes) - sizes)[table.arms], prepend=0)
    return Measurements.of(table.names, table.arms, table.values, counts)
