"""Picks out the few features, among many, in which the effects found so far lie close together."""

import itertools
import math

import numpy as np
import scipy

from bmt_gym.jit import Floats, Ints

_BINS, _MOST_ARMS, _MOST_PICKED = 16, 512, 4
_RANGES = np.array(  # halves, quarters and eighths of the bins, overlapping
    [
        (low <= np.arange(_BINS)) & (np.arange(_BINS) < low + width)
        for width in (8, 4, 2)
        for low in range(0, _BINS - width + 1, width // 2)
    ],
    float,
)
_PAIRS = [a + b for a, b in itertools.combinations(_RANGES[3:10], 2) if a @ b == 0]  # of quarters
_RANGES = np.vstack([_RANGES, _PAIRS])


def telling_columns(columns: Floats, hits: Ints, rng: np.random.Generator) -> Ints:
    """Those with one or two ranges that hold more of the `hits` than random arms would.

    Chernoff's bound judges that, for any column, with Bonferroni's correction for all the tries.
    """
    sample = columns[rng.permutation(len(columns))[:_MOST_ARMS]]
    hits = rng.permutation(hits)[:_MOST_ARMS]
    edges = np.sort(sample, axis=0)[np.arange(1, _BINS) * len(sample) // _BINS]
    usual = _shares(sample, edges).clip(1 / _MOST_ARMS, 1 - 1e-9)
    seen = np.maximum(_shares(columns[hits], edges), usual).clip(max=1)
    surprise = scipy.special.rel_entr(seen, usual) + scipy.special.rel_entr(1 - seen, 1 - usual)
    strength = hits.size * surprise.max(axis=0)
    best = np.argsort(-strength)[:_MOST_PICKED]
    return np.sort(best[strength[best] > math.log(usual.size) + 1])


def _shares(rows: Floats, edges: Floats) -> Floats:
    """By range and column."""
    above = (rows > edges[:, None]).mean(axis=1)
    return _RANGES @ -np.diff(above, axis=0, prepend=1, append=0)
