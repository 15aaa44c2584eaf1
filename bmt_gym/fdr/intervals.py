"""Intervals that allow for selection: the e-BY procedure of Xu, Wang and Ramdas.

Suppose that arm i has an e-value Eᵢ(θ) for each θ that its parameter might be. Once any set S of
the K arms is chosen, its interval is every θ with Eᵢ(θ) < K / (δ·wᵢ·|S|), its critical value. The
weights w average 1, and like the e-values they depend on neither δ nor S.

Validity: an interval that misses has δ·wᵢ·|S|·Eᵢ(θᵢ) / K ≥ 1 at the true θᵢ. So the share of S that
miss is at most δ·Σ wᵢ·Eᵢ(θᵢ) / K, whose mean is at most δ. That holds for any rule, for any
dependence between arms and, since these are e-processes, at any stop.

Eᵢ(θ) is the mean of the e-processes against "at most θ" and "at least θ", with one exception, fixed
in advance. In a one-sided test, a null θ has the test's own side alone. Then an arm whose e-value
reaches its critical value, as each of e-BH's discoveries does, has no null θ in its interval. (With
two sides, e-BH's critical value is already twice as high.) Other rules name arms on less, and to
cut the null from their intervals would spend the level twice.

An arm that freezes stops its e-processes for the null θ of the side on which it was found. That is
a stopping time, so they stay e-values. Those for every other θ go on to use all of its samples.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..jit import Bools, Floats, Ints
from .ebh import log_critical_value

# Given a sign, some arms and their log critical values: lower bounds on their parameters times it.
LowerBounds = Callable[[int, Ints, Floats], Floats]

_ROUNDING = 1e-9


class Claims(NamedTuple):
    """What a test says of each arm, by the same bets that its bounds invert.

    Attributes:
        margins: For each sign that is tested, what the parameter times that sign must exceed.
        signs, log_e: Each arm's leading side, and its log e-value there, which with two sides is
            halved.
        frozen: The arms whose e-values leave out their later samples.
    """

    margins: Mapping[int, float]
    signs: Ints
    log_e: Floats
    frozen: Bools | None = None


def signed_threshold(direction: str, threshold: float | None, margin: float | None) -> float:
    """The threshold for an arm's difference from a control, given itself, a margin or neither.

    A discovery beats the control by the margin, in the direction tested. If the margin is negative,
    it may lose by that much.
    """
    if margin is None:
        if direction == "below" and threshold and threshold > 0:
            raise ValueError(
                f"below a control, a threshold of {threshold:g} has two readings, so leave it at "
                f"0. Give --margin {threshold:g} for arms that are lower than the control by that "
                f"much, or --margin {-threshold:g} for arms that are at most that much higher (in "
                "Python, margin=)"
            )
        return threshold or 0.0
    if threshold:
        raise ValueError(f"give a margin or a threshold, not both: the threshold is {threshold:g}")
    if not math.isfinite(margin):
        raise ValueError(f"the margin must be finite, not {margin}")
    if direction == "both" and margin < 0:
        raise ValueError("with both directions, the margin is a distance: at least 0")
    return 0.0 - margin if direction == "below" else float(margin)


def thresholds_of(margins: Mapping[int, float]) -> tuple[float, ...]:
    """In the user's own units, the lower first."""
    return tuple(sorted({sign * margin + 0.0 for sign, margin in margins.items()}))


def log_critical_values(selected: Bools, fdr: float, weights: Floats | None = None) -> Floats:
    """Each arm's log critical value. One that is not selected is treated as if it were alone."""
    sizes = np.where(selected, selected.sum(), 1) * (1.0 if weights is None else weights)
    return log_critical_value(selected.size, fdr) - np.log(sizes)


def intervals(
    lower_bounds: LowerBounds, chosen: Bools, critical: Floats, claims: Claims | None = None
) -> Floats:
    """Two rows, of lower and upper ends, with NaN for the arms that are not chosen.

    With no `claims` every θ has the mean of both sides, so an interval is blind to the threshold.
    """
    arms, found = np.flatnonzero(chosen), np.full((2, chosen.size), np.nan)
    if not arms.size:
        return found
    signs, halved = np.ones(arms.size, np.int64), critical[arms] + math.log(2)
    near_critical = halved
    if claims is not None:
        signs, clears = claims.signs[arms], claims.log_e[arms] >= critical[arms] - _ROUNDING
        near_critical = np.where(clears, halved, critical[arms] + math.log(len(claims.margins)))
        if claims.frozen is not None:
            near_critical[claims.frozen[arms] & ~clears] = np.inf
    above, below = (
        lower_bounds(sign, arms, np.where(signs == sign, near_critical, halved)) for sign in (1, -1)
    )
    # The ends as seen from each arm's own side, on which the near one faces the null.
    near, far = np.where(signs > 0, [above, -below], [below, -above])
    if claims is not None:
        margins = np.where(signs > 0, claims.margins.get(1, 0.0), claims.margins.get(-1, 0.0))
        if len(claims.margins) == 1:
            far = np.where(clears, far, np.maximum(far, margins))
        # If later samples have taken a frozen arm back, no θ is left and any interval will do.
        near = np.where(clears & (far >= margins), np.maximum(near, margins), near)
    found[:, arms] = np.sort(signs * np.array([near, far]), axis=0) + 0.0  # with no negative zero
    return found
