"""Each arm's e-value, estimate and bounds, in time that grows with the rows and not the counts."""

import itertools

import numpy as np

from ..assumptions import Assumptions
from ..evidence import auto
from ..evidence.bounds import lower_bounds
from ..evidence.estimates import robust_means
from ..evidence.quantiles import sample_quantiles
from ..fdr.intervals import LowerBounds
from ..fdr.verdict import Sides
from ..io.measurements import Measurements
from ..jit import Floats, Ints
from .question import Question
from .records import Records

_BLOCK = 2**16
_UNKNOWN = 1e299  # a value this large stands for a reading that is censored on that side


def log_e_values(records: Records, question: Question) -> Sides:
    """What `auto` evidence reaches on these records, in whatever order it is told their units."""
    return {
        sign: auto.log_e_values(
            question.assumptions(sign), len(records.names), *records.entries(sign * question.sign)
        )
        for sign in question.margins
    }


def bounds_from(records: Records, question: Question, estimates: Floats) -> LowerBounds:
    """The bounds that `intervals` asks for, on the user's own means or quantiles."""

    def lower(sign: int, arms: Ints, bars: Floats) -> Floats:
        mirrored, entries = sign not in question.margins, records.entries(sign * question.sign)
        facing = question.assumptions(-sign if mirrored else sign)
        bounds = lower_bounds(facing, entries, arms, sign * estimates[arms], bars, mirrored)
        return np.where(bounds > -_UNKNOWN, bounds, -np.inf)

    return lower


def evidence_of(table: Measurements, assumptions: Assumptions) -> Floats:
    """On the stronger of the sides that are tested."""
    sides = [
        auto.log_e_values(
            assumptions.facing(sign),
            len(table.names),
            table.arms,
            sign * table.values,
            table.counts,
        )
        for sign in assumptions.signs
    ]
    return np.max(sides, axis=0)


def estimates(records: Records, assumptions: Assumptions) -> Floats:
    """NaN for an arm with no readings, or with half of them known only to be unfavourable."""
    table = records.by_arm
    if assumptions.quantile is not None and records.units is not None:  # each unit counts once
        table = Measurements.of(records.names, records.arms, records.values, records.weights())
    return _centres(table, assumptions)


def unit_values(records: Records, assumptions: Assumptions) -> Measurements:
    """The measurements, with each unit as one."""
    if records.units is None:
        return records.by_arm
    values = np.nan_to_num(_centres(records.by_unit, assumptions), nan=-np.inf)
    return Measurements.of(records.names, records.groups[0], values, np.ones(values.size))


def _centres(table: Measurements, assumptions: Assumptions) -> Floats:
    if assumptions.quantile is None:
        return _means(table, assumptions)
    entries = table.arms, table.values, table.counts
    return sample_quantiles(*entries, len(table.names), assumptions.quantile)


def _means(table: Measurements, assumptions: Assumptions) -> Floats:
    """A few arms at a time, since the working arrays are several times the size of the values."""
    means = np.full(len(table.names), np.nan)
    cuts = [*np.unique(table.arms[::_BLOCK]), means.size]
    for first, end in itertools.pairwise(cuts):
        block = slice(table.starts[first], table.starts[end])
        arms, values, counts = table.arms[block] - first, table.values[block], table.counts[block]
        known = counts * (np.abs(values) < _UNKNOWN)
        enough = np.bincount(arms, 2 * known - counts, end - first) > 0
        found = robust_means(arms, values, known, end - first, assumptions)
        means[first:end] = np.where(enough, found, np.nan)
    return means
