"""Plans the next measurements, by telling a fresh driver all that the table holds."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..driver import Driver
from ..evidence.resumption import Resumption
from ..jit import Floats
from ..measurements import Measurements
from ..method import Method
from .statistics import Ranks, log_e_values

MAX_PLAN = 1_000_000
_MOST_TOLD = 4_000_000


class Planned(NamedTuple):
    """One measurement to make. Against a control, it belongs to a new pair."""

    arm: str
    pair: str | None = None


def plan(
    table: Measurements,
    log_e: Floats,
    assumptions: Assumptions,
    fdr: float,
    policy: Any,
    n: int,
    remaining: int | None,
) -> list[int]:
    """The next `n` arms, most urgent first; none if every arm is a discovery."""
    told = _thinned(table)
    driver = Driver(
        Method(policy=policy).make_policy(),
        len(table.names),
        assumptions,
        fdr,
        budget=None if remaining is None else int(told.counts.sum()) + remaining,
        seed=0,
    )
    if told is not table:  # the policy sees fewer values, but the e-values stay those of the table
        untold = log_e - log_e_values(told, assumptions)
        evidence = Resumption.of(driver.loop.evidence, untold, "product")
        driver.loop = driver.loop._replace(evidence=evidence)
    # Sorted values would mislead running estimates. A fixed seed keeps the plan repeatable.
    entries = np.repeat(np.arange(told.arms.size), told.counts.astype(np.int64))
    np.random.default_rng(0).shuffle(entries)
    driver.tell(told.arms[entries], told.values[entries])
    return [] if driver.view.rejected.all() else driver.ask(n).tolist()


def _thinned(table: Measurements) -> Measurements:
    """The table; or, if its counts are huge, evenly spaced quantiles of its largest arms."""
    ranks, n_arms = Ranks(table), len(table.names)
    if ranks.totals.sum() <= max(_MOST_TOLD, table.arms.size):
        return table
    room = np.maximum(np.bincount(table.arms, minlength=n_arms), _MOST_TOLD // n_arms)
    sizes = np.minimum(ranks.totals, room)
    shares = (sizes / np.maximum(ranks.totals, 1))[table.arms]
    running = np.round((ranks.ends - ranks.starts[table.arms]) * shares)
    counts = np.diff(running + (np.cumsum(sizes) - sizes)[table.arms], prepend=0)
    return Measurements.of(table.names, table.arms, table.values, counts, table.skipped)


def with_controls(arms: list[str], control: str, used: list[str], n: int) -> list[Planned]:
    """As many of `arms` as fit in `n` with their controls, each repeat in a further new pair."""
    repeats: Counter[str] = Counter()
    pairs: list[list[str]] = []
    for planned, arm in enumerate(arms, start=1):
        if planned + max(len(pairs), repeats[arm] + 1) > n:
            break
        if repeats[arm] == len(pairs):
            pairs.append([control])
        pairs[repeats[arm]].append(arm)
        repeats[arm] += 1
    taken = set(used)
    labels = (label for label in map(str, itertools.count(len(used) + 1)) if label not in taken)
    return [Planned(arm, label) for pair, label in zip(pairs, labels, strict=False) for arm in pair]
