"""The chance that so many more samples get an arm rejected."""

import math

import numpy as np

from bmt_gym.jit import Floats, bind

from ..tuning import Rounds
from .model import Beliefs
from .walks import Walks


def chances_of_rejection(
    beliefs: Beliefs, walks: Walks, counts: Floats, log_e: Floats, more: Floats, bar: float
) -> Floats:
    """By arm and by column of `more`, which has the numbers of further samples."""
    model, kinds = beliefs.model, beliefs.model.growth > 0
    totals = counts[:, None] + more
    heights = walks.z_at(counts, log_e) * np.sqrt(counts)
    bars = np.interp(np.log1p(totals), walks.places, walks.z_of_bar(bar))
    gaps = bars * np.sqrt(totals) - heights[:, None]
    chances = np.zeros_like(gaps)
    errors = totals * Rounds.last_critical_error**2
    state = np.ascontiguousarray(beliefs.chances[:, kinds]), gaps, more, errors
    bind(_add_up, *state, chances)(model.drifts[kinds], 1 + model.jitter[kinds])
    return chances


def _add_up(
    kinds: Floats,
    gaps: Floats,
    more: Floats,
    doubts: Floats,
    chances: Floats,
    drifts: Floats,
    variances: Floats,
) -> None:
    for arm in range(len(gaps)):
        for kind in range(drifts.size):
            share = kinds[arm, kind]
            for size in range(gaps.shape[1] if share > 1e-6 else 0):
                n = more[arm, size]
                x = (n * drifts[kind] - gaps[arm, size]) / math.sqrt(
                    n * variances[kind] + doubts[arm, size] + 1e-9
                )
                # Near the normal distribution function, with a longer tail and no exponential.
                x *= 0.8 + 0.17 * x * x
                chances[arm, size] += share * (0.5 + 0.5 * x / math.sqrt(1 + x * x))
