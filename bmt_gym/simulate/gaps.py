"""A paired interval for the gap between two methods' pulls to target."""

import math

import numpy as np

from ..jit import Floats
from .outcome import Outcome

Gap = tuple[float, float, float]  # an estimate and its 95% limits; NaN where there is none


def target_gap(outcome: Outcome, own: Floats, best_outcome: Outcome, best: Floats) -> Gap:
    """The gap in pulls to target, from each method's own estimate and limits.

    The distances to the limits combine as standard errors do (Zou and Donner 2008). Each estimate
    errs as the TPR at its pull does, so those TPRs give the correlation.
    """
    gap = own[0] - best[0]
    if math.isnan(gap):
        return math.nan, math.nan, math.nan
    if np.isfinite(own).all() and np.array_equal(outcome.rejections, best_outcome.rejections):
        return 0.0, 0.0, 0.0
    tprs = _tprs_at(outcome, own[0]), _tprs_at(best_outcome, best[0])
    correlation = np.asarray(np.corrcoef(tprs))[0, 1] if min(map(np.ptp, tprs)) > 0 else 0.0

    def combined(one: float, other: float) -> float:
        return math.sqrt(abs(one**2 + other**2 - 2 * correlation * one * other))

    return (
        gap,
        gap - combined(own[0] - own[1], best[2] - best[0]),
        gap + combined(own[2] - own[0], best[0] - best[1]),
    )


def _tprs_at(outcome: Outcome, pull: float) -> Floats:
    """The TPR of each trial that has a non-null arm."""
    rejections, non_nulls = outcome.rejections, outcome.trials["non_nulls"]
    found = rejections["trial"][rejections["truth"] & (rejections["pull"] <= pull)]
    return np.bincount(found, minlength=non_nulls.size)[non_nulls > 0] / non_nulls[non_nulls > 0]
