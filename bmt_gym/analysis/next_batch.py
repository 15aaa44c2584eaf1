"""Plans the next measurements, by telling a fresh driver all that the table holds."""

from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..core.directions import ledgers_of
from ..core.driver import Driver
from ..core.loop import Loop
from ..core.method import Method
from ..core.side import Side
from ..evidence.resumption import Resumption
from ..io.measurements import Measurements
from ..jit import Bools, Floats, bind
from .records import Records
from .statistics import evidence_of, unit_values

MAX_PLAN = 1_000_000
_MOST_TOLD = 4_000_000


class Request(NamedTuple):
    """The plan that is wanted: so many rows, at most `repeats` of them for one arm."""

    policy: Any
    rule: Any
    size: int
    repeats: int
    remaining: int | None
    layout: int | None
    control_wells: int | None
    features: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


def plan(
    records: Records,
    log_e: Floats,
    found: Bools,
    assumptions: Assumptions,
    fdr: float,
    request: Request,
    side: Side | None = None,
) -> list[int]:
    """The next arms, most urgent first. There are fewer than requested if too few arms are open."""
    told = _thinned(unit_values(records, assumptions))
    remaining = request.remaining
    driver = Driver(
        Method(policy=request.policy).make_policy(),
        len(told.names),
        assumptions,
        fdr,
        rule=request.rule,
        features=side,
        budget=None if remaining is None else int(told.counts.sum()) + remaining,
        seed=0,
        allow_invalid=True,  # the table has passed its own checks
    )
    # The policy may be told fewer values, but it sees the table's own, weighted e-values.
    evidence = Resumption.of(
        driver.loop.evidence, log_e - evidence_of(told, assumptions), "product"
    )
    driver.loop = driver.loop._replace(evidence=evidence)
    # Sorted values would mislead running estimates. A fixed seed keeps the plan repeatable.
    entries = np.repeat(np.arange(told.arms.size), told.counts.astype(np.int64))
    np.random.default_rng(0).shuffle(entries)
    driver.tell(told.arms[entries], told.values[entries])
    # Policies pass over rejected arms, so an arm that has had its share is shown as one.
    masks = [ledger.arms["rejected"] for ledger in ledgers_of(driver.loop)]
    closed, pending = found | driver.view.rejected, driver.view.pending
    for mask in masks:
        mask |= closed
    chosen, size = [], min(request.size, request.repeats * int((~closed).sum()))
    bind(Loop.expect, driver.loop)(size, min(request.repeats, size))
    for _ in range(size):
        if not closed[arm := driver.ask()]:
            chosen.append(arm)
            for mask in closed, *masks:
                mask[arm] = pending[arm] >= request.repeats
    return chosen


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
