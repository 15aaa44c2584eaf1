"""The joint test on a whole table, in time that does not grow with the counts."""

from typing import Any

import numpy as np

from ...assumptions import NoiseAssumptions
from ...io.measurements import Measurements
from ...jit import Floats, Ints, bind
from ..inversion import invert
from ..scaling import FINITE
from . import PRIOR, JointTest, Prior, joint_test
from .capped import Capped

_MANY = 1000  # an arm with more distinct values has them gathered on the lattice


def loaded(table: Measurements, assumptions: NoiseAssumptions, prior: Prior = PRIOR) -> JointTest:
    """The test, with each of the table's arms in the slot of its number."""
    test: Any = joint_test(assumptions, len(table.names), prior)
    if not isinstance(test, Capped):
        bind(_add_all, test)(table.arms, table.values, table.counts)
        return test
    crowded = np.diff(table.starts) > _MANY
    table = _gathered(table, crowded, test.scale * test.cell) if crowded.any() else table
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
    promises: NoiseAssumptions,
    counts: Floats,
    pairs: Ints,
    estimates: Floats,
    bars: Floats,
) -> Floats:
    """For each column of `pairs`, a lower bound on its first slot's mean less its second's.

    It is a margin at which the log e-value reaches the bar, or else the least that the difference
    could be. E falls as the margin rises, so if the truth were lower, E would reach the bar there.
    `counts` has each slot's.
    """
    least = promises.bounds[0] - promises.bounds[1] if promises.bounds else -np.inf
    errors = promises.scale * np.sqrt((1 / np.maximum(counts[pairs], 1)).sum(axis=0))

    def log_e(places: Ints, margins: Floats) -> Floats:
        return log_e_values(test, pairs[0, places], pairs[1, places], margins)

    bars = np.where((counts[pairs] > 0).all(axis=0), bars, np.inf)
    return np.maximum(invert(log_e, np.nan_to_num(estimates), errors, bars), least)


def _gathered(table: Measurements, crowded: Any, cell: float) -> Measurements:
    """Each value of a crowded arm is split between the lattice's two nearest points.

    That puts a chord in the place of its log factor, and so costs the bet's sag at every θ.
    """
    parts = [(table.arms[kept := ~crowded[table.arms]], table.values[kept], table.counts[kept])]
    for arm in np.flatnonzero(crowded):
        own = slice(table.starts[arm], table.starts[arm + 1])
        places = np.clip(table.values[own], -FINITE * cell, FINITE * cell) / cell
        points, counts = np.floor(places), table.counts[own]
        firsts = np.flatnonzero(np.diff(points, prepend=-np.inf))
        upper = np.add.reduceat(counts * (places - points), firsts)
        lower = np.maximum(np.add.reduceat(counts, firsts) - upper, 0)
        values = np.append(points[firsts], points[firsts] + 1) * cell
        parts.append((np.full(values.size, arm), values, np.append(lower, upper)))
    return Measurements.of(table.names, *map(np.concatenate, zip(*parts, strict=True)))


def _add_all(test: JointTest, arms: Ints, values: Floats, counts: Floats) -> None:
    for entry in range(arms.size):
        test.add(arms[entry], values[entry], counts[entry])


def _evaluate(test: JointTest, arms: Ints, controls: Ints, log_e: Floats) -> None:
    """`log_e` comes with the margins in it."""
    for entry in range(arms.size):
        log_e[entry] = test.log_e(arms[entry], controls[entry], log_e[entry], -np.inf, np.inf)
