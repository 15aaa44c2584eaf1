"""The worst that noise and an adversary can do to a bet, by linear programming on a grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from ..assumptions import Assumptions
from ..jit import Floats

_OUTLIER = 1e9
_STRICT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
# The sub-Gaussian limits are nearly parallel, and the solver gives up on them when it is strict.
_LOOSER = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-8}
_RATES = np.concatenate([np.arange(1, 33) / 8, np.arange(9, 15) / 2])
_FINE_RATES = np.linspace(0.005, 10, 2000)
_SUB_GAUSSIAN_REACH = 7.0  # sigmas; less than 10⁻¹⁰ of such noise lies further out


class WorstCase(NamedTuple):
    """Distributions on `points`, in `scale`s above the threshold: the clean one, and that seen."""

    mean: float  # of the function that was maximised, under `seen`
    points: Floats
    clean: Floats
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
    cases = [maximise(gains / size, points, assumptions, 0.0)]
    if _light_tailed(assumptions):
        cases = [_made_sub_gaussian(cases[0], gains, epsilon)]
    for clean in _simple_nulls(gains, points, assumptions) if assumptions.quantile is None else ():
        cases.append(_corrupted(clean, gains, points, epsilon))
    worst = max(cases, key=lambda case: case.seen @ gains)
    rounding = min(1e-7 * size, 1e-6) + 1e-12
    return worst._replace(mean=float(worst.seen @ gains), rounding=rounding)


def _corrupted(clean: Floats, gains: Floats, points: Floats, epsilon: float) -> WorstCase:
    seen = (1 - epsilon) * clean
    seen[gains.argmax()] += epsilon
    return WorstCase(float(seen @ gains), points, clean, seen)


def _made_sub_gaussian(case: WorstCase, gains: Floats, epsilon: float) -> WorstCase:
    """The programme bounds the tails at `_RATES` only. Mass moved to 0 does so between them."""
    rates = np.concatenate([_FINE_RATES, -_FINE_RATES])
    held = case.clean > 0
    excess = np.expm1(np.outer(rates, case.points[held])) @ case.clean[held]
    share = 1 / max((1 + 1e-4) * (excess / np.expm1(rates**2 / 2)).max(), 1)
    still = _corrupted((case.points == 0).astype(float), gains, case.points, epsilon)
    return case._replace(
        clean=share * case.clean + (1 - share) * still.clean,
        seen=share * case.seen + (1 - share) * still.seen,
    )


def _simple_nulls(gains: Floats, points: Floats, assumptions: Assumptions) -> Iterator[Floats]:
    """The best constant at or below the threshold, and the best centred two-point distribution.

    Those are at most two scales apart, so by Hoeffding's lemma they fit any assumed `sigma`.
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
    """The highest mean of `values` for an arm `effect` above the threshold, as assumed.

    The unknowns are two masses at each point: clean values that are kept, and clean values that
    are replaced. A peeking adversary chooses which share ε to replace; a blind one takes ε of
    every point. Whatever is replaced goes to the point with the highest value.

    Sub-Gaussian noise has E exp(θz) ≤ exp(θ²/2) for every θ. Only some θ can be imposed, so the
    mean found may then be a little too high. For a quantile, `effect` is a share, as in `plan`.
    """
    low, high = clean_range(assumptions)
    allowed = (low <= points) & (points <= high)
    if _light_tailed(assumptions):
        allowed &= np.abs(points - effect) <= _SUB_GAUSSIAN_REACH
    centred, epsilon, size = points[allowed] - effect, assumptions.epsilon, int(allowed.sum())
    spread = np.abs(centred) ** assumptions.moment
    unit = np.tile(1 / (1 + spread), 2)  # far points carry tiny masses; this keeps them accurate
    replaced = np.repeat([0.0, 1.0], size)
    limits = [(replaced, epsilon if assumptions.peeking else 0.0)]
    if assumptions.sigma is not None:
        limits.append((np.tile(spread, 2), 1.0))
    if _light_tailed(assumptions):
        z = np.tile(centred, 2)
        unit = np.exp(-(z**2) / 3)
        limits.append((z**2, 1.0))
        for rate in (*_RATES, *-_RATES):  # less the mass and the mean, which would swamp a small θ
            limits.append(((np.expm1(rate * z) - rate * z) / np.expm1(rate**2 / 2), 1.0))
    equal = [(np.ones(2 * size), 1.0), (np.tile(centred, 2), 0.0)]
    if assumptions.quantile is not None:
        unit, equal = np.ones(2 * size), equal[:1]
        limits.append((np.tile(points[allowed] > 0, 2), 1 - assumptions.quantile + effect))
    outlier = values.max() if limits[0][1] else 0.0
    solution = scipy.optimize.linprog(
        -unit * np.append(values[allowed], np.full(size, outlier)),
        A_ub=[unit * row for row, _ in limits],
        b_ub=[limit for _, limit in limits],
        A_eq=[unit * row for row, _ in equal],
        b_eq=[total for _, total in equal],
        # With its presolve, the solver of SciPy 1.15 fails on some of these.
        options={"presolve": False} | (_LOOSER if _light_tailed(assumptions) else _STRICT),
    )
    if not solution.success:
        raise ValueError(f"no distribution with this mean fits the assumptions: {solution.message}")
    clean, seen = np.zeros((2, points.size))
    kept, taken = np.maximum(solution.x * unit, 0).reshape(2, size)
    clean[allowed] = kept + taken
    seen[allowed] = kept if assumptions.peeking else (1 - epsilon) * kept
    seen[values.argmax()] += np.clip(1 - seen.sum(), 0, epsilon)
    return WorstCase(float(seen @ values), points, clean, seen)


def _light_tailed(assumptions: Assumptions) -> bool:
    return assumptions.sub_gaussian and assumptions.sigma is not None
