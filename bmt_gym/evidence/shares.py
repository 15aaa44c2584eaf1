"""How `auto` divides its weight when both `sigma` and `bounds` are assumed.

An even split would cost log 2 of evidence wherever one assumption says all that matters, so a
further true one would slow every discovery by 8%. Power depends on this; validity does not.
"""

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats
from .bets import Bets

TYPICAL_CRITICAL = 8.0  # the log wealth that a winning bet must gain
_LEAST_SHARE = 0.25  # so a further assumption leaves at least this share of the e-value
_EFFECTS = np.geomspace(0.1, 3, 12)
_SPREADS = np.array([1.0, 0.7])


def form_shares(forms: list[tuple[Bets, Floats]], assumptions: Assumptions) -> Floats:
    """A share for each form of bet, by the EM algorithm on distributions that fit both."""
    if len(forms) == 1:
        return np.ones(1)
    points, masses = _two_point_cases(assumptions)
    growths = [
        np.einsum("cp,cpb->cb", masses, np.log(bets.factors(points, assumptions.moment)))
        for bets, _ in forms
    ]
    fastest = np.hstack(growths).max(axis=1, keepdims=True)
    served = fastest[:, 0] > 1e-9
    wealth = np.column_stack(
        [
            np.exp(TYPICAL_CRITICAL * growth[served] / fastest[served]) @ weights
            for growth, (_, weights) in zip(growths, forms, strict=True)
        ]
    )
    shares = np.full(len(forms), 1 / len(forms))
    for _ in range(50 if served.any() else 0):
        credit = shares * wealth
        shares = (credit / credit.sum(axis=1, keepdims=True)).mean(axis=0)
    return np.clip(shares, _LEAST_SHARE, 1 - _LEAST_SHARE)


def _two_point_cases(assumptions: Assumptions) -> tuple[Floats, Floats]:
    """For each effect and spread, the two points within the bounds that are nearest to even."""
    assert assumptions.bounds is not None
    low, high = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
    effects = _EFFECTS * min(0.95 * high / _EFFECTS[-1], 1)
    effect, spread = (axis.ravel() for axis in np.meshgrid(effects, _SPREADS))
    below = np.minimum(np.maximum(spread, spread**2 / (high - effect)), effect - low)
    above = np.minimum(spread**2 / below, high - effect)
    masses = np.column_stack([above, below]) / (above + below)[:, None]
    return np.column_stack([effect - below, effect + above]), masses
