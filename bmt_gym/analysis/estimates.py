"""Each arm's robust mean or its quantile, in time that grows with the rows and not the counts."""

import itertools

import numpy as np

from ..assumptions import Assumptions
from ..evidence.estimates import robust_means
from ..evidence.quantiles import sample_quantiles
from ..io.measurements import Measurements
from ..jit import Floats

UNKNOWN = 1e299  # a value this large stands for a reading that is censored on that side
_BLOCK = 2**16


def centres(table: Measurements, assumptions: Assumptions) -> Floats:
    """NaN for an arm with no readings, or with half of them known only to be unfavourable."""
    if assumptions.quantile is not None:
        entries = table.arms, table.values, table.counts
        return sample_quantiles(*entries, len(table.names), assumptions.quantile)
    means = np.full(len(table.names), np.nan)
    # A few arms at a time, since the working arrays are several times the size of the values.
    for first, end in itertools.pairwise([*np.unique(table.arms[::_BLOCK]), means.size]):
        block = slice(table.starts[first], table.starts[end])
        arms, values, counts = table.arms[block] - first, table.values[block], table.counts[block]
        known = counts * (np.abs(values) < UNKNOWN)
        enough = np.bincount(arms, 2 * known - counts, end - first) > 0
        found = robust_means(arms, values, known, end - first, assumptions)
        means[first:end] = np.where(enough, found, np.nan)
    return means
