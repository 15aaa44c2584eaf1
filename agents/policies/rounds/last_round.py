"""The probability that so many more samples get an arm rejected."""

import math

import numpy as np

from bmt_gym.jit import Floats, bind

from ..tuning import Rounds
from .model import Posterior
from .walks import Walks


def rejection_probabilities(
    posterior: Posterior, walks: Walks, counts: Floats, log_e: Floats, more: Floats, critical: float
) -> Floats:
    """By arm and by column of `more`, which has the numbers of further samples."""
    model, components = posterior.model, posterior.model.growth > 0
    totals = counts[:, None] + more
    heights = walks.z_at(counts, log_e) * np.sqrt(counts)
    targets = np.interp(np.log1p(totals), walks.places, walks.z_to_reach(critical))
    gaps = targets * np.sqrt(totals) - heights[:, None]
    probabilities = np.zeros_like(gaps)
    errors = totals * Rounds.last_critical_error**2
    state = np.ascontiguousarray(posterior.probabilities[:, components]), gaps, more, errors
    bind(_add_up, *state, probabilities)(model.drifts[components], 1 + model.jitter[components])
    return probabilities


def _add_up(
    components: Floats,
    gaps: Floats,
    more: Floats,
    errors: Floats,
    probabilities: Floats,
    drifts: Floats,
    variances: Floats,
) -> None:
    for arm in range(len(gaps)):
        for component in range(drifts.size):
            share = components[arm, component]
            for size in range(gaps.shape[1] if share > 1e-6 else 0):
                n = more[arm, size]
                variance = n * variances[component] + errors[arm, size] + 1e-9
                x = (n * drifts[component] - gaps[arm, size]) / math.sqrt(variance)
                # Near the normal distribution function, with a longer tail and no exponential.
                x *= 0.8 + 0.17 * x * x
                probabilities[arm, size] += share * (0.5 + 0.5 * x / math.sqrt(1 + x * x))
