"""The joint test on a whole table, in time that does not grow with the counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...assumptions import NoiseAssumptions
from ...io.measurements import Measurements
from ...jit import Floats, Ints, bind
from ..inversion import invert
from ..scaling import FINITE
from . import PRIOR, JointTest, Prior, justified, mixed
from .capped import Capped
from .lattice import gathered
from .periods import ByPeriods, capped, linear, tilted
from .sums import Linear, Tilted

_MANY = 1000  # an arm with more distinct values has them gathered on the lattice
_MATCHED: dict[type, Any] = {Linear: linear, Tilted: tilted, Capped: capped}


def loaded(
    table: Measurements,
    assumptions: NoiseAssumptions,
    prior: Prior = PRIOR,
    unit_means: Measurements | None = None,
) -> JointTest:
    """The test, with each of the table's arms in the slot of its number.

    `unit_means` may have an entry for each unit in each arm: the weighted mean of its values, once
    clipped to the bounds, with their total weight. Only the linear bets read it, in place of
    `table`. Their factor at that mean is the mean of their factors, which beats a geometric mean.
    """
    parts = _parts(table, assumptions, unit_means)
    return mixed([_filled(kind.of(own, len(rows.names), prior), rows) for kind, rows, own in parts])


@np.errstate(over="ignore")  # values are clamped after they are scaled
def loaded_by_periods(
    table: Measurements,
    groups: Ints,
    periods: Ints,
    n_groups: int,
    assumptions: NoiseAssumptions,
    unit_means: Measurements | None = None,
) -> JointTest:
    """The test of `periods`, with a slot for each group. It takes no further samples.

    The arms of `table`, and of any `unit_means`, are cells: one group in one period. They are
    sorted by group and then by period, and may be empty.
    """
    kinds = (_MATCHED[kind](*terms) for kind, *terms in _parts(table, assumptions, unit_means))
    return mixed(
        [ByPeriods.of(bets, weights, groups, periods, n_groups) for bets, weights in kinds]
    )


def _parts(
    table: Measurements, assumptions: NoiseAssumptions, unit_means: Measurements | None
) -> Iterator[tuple[Any, Measurements, NoiseAssumptions]]:
    for kind, own in justified(assumptions).items():
        yield kind, unit_means if unit_means and kind is Linear else table, own


def _filled(test: Any, table: Measurements) -> JointTest:
    if not isinstance(test, Capped):
        bind(_add_all, test)(table.arms, table.values, table.counts)
        return test
    crowded = np.diff(table.starts) > _MANY
    table = gathered(table, crowded, test.scale * test.cell)
    test = test.with_room(table.arms.size)
    bind(_add_all, test)(table.arms, table.values, table.counts)
    test.slots["gathered"][crowded] = test.slots["chords"][crowded]
    totals, measured = table.totals(), np.diff(table.starts) > 0
    middles = np.searchsorted(np.cumsum(table.counts), (np.cumsum(totals) - totals / 2)[measured])
    medians = table.values[np.minimum(middles, table.arms.size - 1)]
    test.slots["location"][measured] = np.clip(medians, -FINITE, FINITE) / test.scale
    return test


def log_e_values(test: JointTest, arms: Any, controls: Any, margins: Any) -> Floats:
    """Of each of `arms` against its control, with its margin. The three broadcast."""
    arms, controls, margins = np.broadcast_arrays(arms, controls, margins)
    log_e = np.array(margins, np.float64)
    bind(_evaluate, test)(np.array(arms, np.int64), np.array(controls, np.int64), log_e)
    return log_e


def lower_bounds(
    test: JointTest,
    assumptions: NoiseAssumptions,
    counts: Floats,
    pairs: Ints,
    estimates: Floats,
    critical: Floats,
) -> Floats:
    """For each column of `pairs`, a lower bound on its first slot's mean less its second's.

    It is a margin at which the log e-value reaches its `critical` value, or else the least that the
    difference could be. E falls as the margin rises, so if the truth were lower, E would reach that
    value there. `counts` has each slot's.
    """
    least = assumptions.bounds[0] - assumptions.bounds[1] if assumptions.bounds else -np.inf
    errors = assumptions.scale * np.sqrt((1 / np.maximum(counts[pairs], 1)).sum(axis=0))

    def log_e(places: Ints, margins: Floats) -> Floats:
        return log_e_values(test, pairs[0, places], pairs[1, places], margins)

    critical = np.where((counts[pairs] > 0).all(axis=0), critical, np.inf)
    return np.maximum(invert(log_e, np.nan_to_num(estimates), errors, critical), least)


def _add_all(test: JointTest, arms: Ints, values: Floats, counts: Floats) -> None:
    for entry in range(arms.size):
        test.add(arms[entry], values[entry], counts[entry])


def _evaluate(test: JointTest, arms: Ints, controls: Ints, log_e: Floats) -> None:
    """`log_e` comes with the margins in it."""
    for entry in range(arms.size):
        log_e[entry] = test.log_e(arms[entry], controls[entry], log_e[entry], -np.inf, np.inf)
