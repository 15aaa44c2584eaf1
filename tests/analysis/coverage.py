"""Runs in which intervals are most likely to miss. scripts/interval_figures.py makes many more."""

import numpy as np
import pandas as pd

from bmt_gym import analyze

NOISES = {  # each has mean 0 and variance 1, and the two-point ones attain the promise
    "normal": lambda rng, shape: rng.normal(size=shape),
    "two-point": lambda rng, shape: two_points(rng, shape, 0.5),
    "rare high": lambda rng, shape: two_points(rng, shape, 0.1),
    "rare low": lambda rng, shape: two_points(rng, shape, 0.9),
}
PROMISES = {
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
