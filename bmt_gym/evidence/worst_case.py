"""The worst that noise and an adversary can do to a bet, by linear programming on a grid."""

from typing import NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats

_OUTLIER = 1e9


class WorstCase(NamedTuple):
    """Laws on `points`, in `scale`s above the threshold: the clean one, and what is seen of it."""

    mean: float  # of the function that was maximised, under `seen`
    points: Floats
    clean: Floats
    seen: Floats


def grid(assumptions: Assumptions, effect: float, size: int) -> Floats:
    """Points that are dense near an arm's mean and reach far out, with an outlier at each end."""
    reach = np.sinh(np.linspace(-8, 8, size // 2 * 2 + 1))
    ends = (np.array(assumptions.bounds or ()) - assumptions.threshold) / assumptions.scale
    return np.unique(np.concatenate([effect + reach, ends, [-_OUTLIER, _OUTLIER]]))


def maximise(values: Floats, points: Floats, assumptions: Assumptions, effect: float) -> WorstCase:
    """The highest mean of `values` for an arm `effect` above the threshold, within the promises.

    The unknowns are two masses at each point: clean values that are kept, and clean values that
    are replaced. A peeking adversary chooses which share ε to replace; a blind one takes ε of
    every point. Whatever is replaced goes to the point with the highest value.
    """
    from scipy.optimize import linprog

    allowed = np.abs(points) < _OUTLIER
    if assumptions.bounds is not None:
        low, high = (np.array(assumptions.bounds) - assumptions.threshold) / assumptions.scale
        allowed &= (low <= points) & (points <= high)
    centred, epsilon, size = points[allowed] - effect, assumptions.epsilon, int(allowed.sum())
    spread = np.abs(centred) ** assumptions.moment
    unit = np.tile(1 / (1 + spread), 2)  # far points carry tiny masses; this keeps them accurate
    replaced = np.repeat([0.0, 1.0], size)
    limits = [(replaced, epsilon if assumptions.peeking else 0.0)]
    if assumptions.sigma is not None:
        limits.append((np.tile(spread, 2), 1.0))
    solution = linprog(
        -unit * np.append(values[allowed], np.full(size, values.max())),
        A_ub=[unit * row for row, _ in limits],
        b_ub=[limit for _, limit in limits],
        A_eq=[unit, unit * np.tile(centred, 2)],
        b_eq=[1.0, 0.0],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not solution.success:
        raise ValueError(f"no distribution with this mean fits the assumptions: {solution.message}")
    clean, seen = np.zeros((2, points.size))
    kept, taken = np.maximum(solution.x * unit, 0).reshape(2, size)
    clean[allowed] = kept + taken
    seen[allowed] = kept if assumptions.peeking else (1 - epsilon) * kept
    seen[values.argmax()] += max(1 - seen.sum(), 0)
    return WorstCase(float(seen @ values), points, clean, seen)
