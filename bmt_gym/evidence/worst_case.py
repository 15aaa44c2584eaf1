"""The worst that noise and an adversary can do to a bet, by linear programming on a grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ..assumptions import Assumptions
from ..jit import Floats

_OUTLIER = 1e9


class WorstCase(NamedTuple):
    """The law that is `seen`, on `points` in `scale`s above the threshold."""

    mean: float  # of the function that was maximised, under `seen`
    points: Floats
    seen: Floats
    rounding: float = 0.0  # how far the solver and floating point may have moved `mean`


def grid(assumptions: Assumptions, effect: float, size: int) -> Floats:
    """Points that are dense near an arm's mean and reach far out, with an outlier at each end."""
    reach = np.sinh(np.linspace(-8, 8, size // 2 * 2 + 1))
    ends = (np.array(assumptions.bounds or ()) - assumptions.threshold) / assumptions.scale
    return np.unique(np.concatenate([effect + reach, ends, [-_OUTLIER, _OUTLIER]]))


def clean_range(assumptions: Assumptions) -> tuple[float, float]:
    """Where clean points may lie: within any bounds, and short of the outliers."""
    ends = np.array(assumptions.bounds or (-np.inf, np.inf)) - assumptions.threshold
    low, high = np.clip(ends / assumptions.scale, 1 - _OUTLIER, _OUTLIER - 1)
    return float(low), float(high)


def worst_null(gains: Floats, points: Floats, assumptions: Assumptions) -> WorstCase:
    """The null with the highest mean of `gains`, however small they all are."""
    size, epsilon = float(np.abs(gains).max()) or 1.0, assumptions.epsilon
    cases = []
    for clean in _simple_nulls(gains, points, assumptions):
        seen = (1 - epsilon) * clean
        seen[gains.argmax()] += epsilon
        cases.append(WorstCase(float(seen @ gains), points, seen))
    if not assumptions.sub_gaussian:
        cases.append(maximise(gains / size, points, assumptions, 0.0))
    worst = max(cases, key=lambda case: case.seen @ gains)
    rounding = min(1e-7 * size, 1e-6) + 1e-12
    return worst._replace(mean=float(worst.seen @ gains), rounding=rounding)


def _simple_nulls(gains: Floats, points: Floats, assumptions: Assumptions) -> Iterator[Floats]:
    """The best constant at or below the threshold, and the best centred law on two points.

    Those are at most two scales apart, so by Hoeffding's lemma they are sub-Gaussian, which is a
    promise that the linear programme cannot use.
    """
    low, high = clean_range(assumptions)
    below = np.flatnonzero((low <= points) & (points <= 0))
    yield np.bincount([below[gains[below].argmax()]], minlength=points.size).astype(float)
    above = np.flatnonzero((points > 0) & (points <= high))
    left, right = (side.ravel() for side in np.meshgrid(below, above))
    near = points[right] - points[left] <= 2
    if near.any():
        left, right = left[near], right[near]
        share = points[left] / (points[left] - points[right])
        best = ((1 - share) * gains[left] + share * gains[right]).argmax()
        clean = np.zeros(points.size)
        clean[[left[best], right[best]]] = 1 - share[best], share[best]
        yield clean


def maximise(values: Floats, points: Floats, assumptions: Assumptions, effect: float) -> WorstCase:
    """The highest mean of `values` for an arm `effect` above the threshold, within the promises.

    The unknowns are two masses at each point: clean values that are kept, and clean values that
    are replaced. A peeking adversary chooses which share ε to replace; a blind one takes ε of
    every point. Whatever is replaced goes to the point with the highest value.
    """
    low, high = clean_range(assumptions)
    allowed = (low <= points) & (points <= high)
    centred, epsilon, size = points[allowed] - effect, assumptions.epsilon, int(allowed.sum())
    spread = np.abs(centred) ** assumptions.moment
    unit = np.tile(1 / (1 + spread), 2)  # far points carry tiny masses; this keeps them accurate
    replaced = np.repeat([0.0, 1.0], size)
    limits = [(replaced, epsilon if assumptions.peeking else 0.0)]
    if assumptions.sigma is not None:
        limits.append((np.tile(spread, 2), 1.0))
    solution = scipy.optimize.linprog(
        -unit * np.append(values[allowed], np.full(size, values.max())),
        A_ub=[unit * row for row, _ in limits],
        b_ub=[limit for _, limit in limits],
        A_eq=[unit, unit * np.tile(centred, 2)],
        b_eq=[1.0, 0.0],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not solution.success:
        raise ValueError(f"no distribution with this mean fits the assumptions: {solution.message}")
    seen, kept = np.zeros(points.size), np.maximum(solution.x * unit, 0)[:size]
    seen[allowed] = kept if assumptions.peeking else (1 - epsilon) * kept
    seen[values.argmax()] += max(1 - seen.sum(), 0)
    return WorstCase(float(seen @ values), points, seen)
