"""Runs in which intervals are most likely to miss. scripts/interval_figures.py makes many more."""

import numpy as np
import pandas as pd

from bmt_gym import Assumptions, analyze, e_values

ASSUMED = {
    "sigma": {"sigma": 1},
    "moment 1.5": {"sigma": 1, "moment": 1.5},
    "sub-Gaussian": {"sigma": 1, "sub_gaussian": True},
    "bounds": {"bounds": (0, 1)},
    "sigma and bounds": {"sigma": 0.5, "bounds": (0, 1)},
    "median": {"quantile": 0.5},
}


def two_points(rng, shape, share):
    return ((rng.random(shape) < share) - share) / np.sqrt(share * (1 - share))


def as_table(values, **columns):
    arms = np.repeat(np.arange(len(values)), np.shape(values)[1])
    return pd.DataFrame({"arm": arms, "value": np.ravel(values), **columns})


def truths(report, means):
    return np.asarray(means)[np.array(report.names, int)]


def missed(report, means):
    """The share of the discoveries whose intervals miss."""
    true = truths(report, means)
    covered = (report.lower <= true) & (true <= report.upper)
    return (report.rejected & ~covered).sum() / max(report.rejected.sum(), 1)


def pushed(rng, values, rate, outlier):
    """A peeking attack: of each arm's clean values, those furthest from `outlier` become it.

    The cut is a quantile of all the arms' values, which must have one law, so that each value is
    replaced with chance `rate`.
    """
    distances = np.abs(values - outlier) + 1e-9 * rng.random(values.shape)
    return np.where(distances > np.quantile(distances, 1 - rate), outlier, values)


def everything(e_values, fdr):
    """A rule that reports every arm. Each interval then has the level itself, the loosest."""
    return np.ones(len(e_values), bool)


def all_reported(table, **options):
    return analyze(table, value="value", rule=everything, **options)


def on_the_limit(rng, promise, share, shape):
    """Values that attain a promise, with a `share` of them on the upper point; and their truth."""
    if "quantile" in promise:
        return rng.standard_cauchy(shape), 0.0
    values = (rng.random(shape) < share).astype(float)
    if "bounds" in promise:
        return values, share
    p = promise.get("moment", 2)
    return (values - share) / (share * (1 - share) ** p + (1 - share) * share**p) ** (1 / p), 0.0


def missed_at_the_worst_stop(rng, promise, share, epsilon, outlier, shape, fdr=0.05):
    """Each arm is stopped by one who knows the truth, as soon as its interval would miss."""
    values, truth = on_the_limit(rng, promise, share, shape)
    ends = promise.get("bounds", (-np.inf, np.inf))
    values = pushed(rng, values, epsilon, np.clip(outlier, *ends))
    above = Assumptions(threshold=truth, epsilon=epsilon, **promise)
    below = above.replace(threshold=-truth, bounds=above.bounds and (-ends[1], -ends[0]))
    stops = np.array(
        [np.maximum(e_values(row, above), e_values(-row, below)) >= 2.3 / fdr for row in values]
    )
    table = as_table(values)[(stops.cumsum(axis=1) - stops == 0).ravel()]
    result = all_reported(table, threshold=truth - 0.05, epsilon=epsilon, fdr=fdr, **promise)
    return missed(result, np.full(len(values), truth))
