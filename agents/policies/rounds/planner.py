"""Chooses how many samples each arm gets in a round."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from bmt_gym import View
from bmt_gym.evidence.scaling import FAR
from bmt_gym.jit import Floats, Ints

from ..tuning import Rounds
from .knapsack import allocate, whole_samples
from .last_round import rejection_probabilities
from .lookahead import Lookahead
from .model import Posterior
from .schedule import Schedule
from .walks import Walks

_SHORTLIST = 25  # arms considered in a last round, for each discovery expected
_CRITICAL_PASSES = 3
_COARSE, _FINE = 9, 32  # sample sizes considered in later rounds, and in this one


def plan_round(
    sides: Sequence[tuple[View, Callable[[float], Posterior]]], size: int, cap: int
) -> list[Ints]:
    """Each arm's samples, at most `cap`, for each direction's view and source of posteriors.

    They add up to `size`, or less if no more would help. Two directions share this round and the
    later ones in proportion to the discoveries that each expects.
    """
    view = sides[0][0]
    if size >= view.n_arms and not (view.pulls or view.log_e_values.any()):
        # With nothing known, an even round is safe, and teaches most about the effects.
        return [np.minimum((size + np.arange(view.n_arms)) // view.n_arms, cap)] * len(sides)
    schedule = Schedule.of(view, size)
    capacity = schedule.capacities.sum()
    fits = [(view, infer(view.pulls + capacity)) for view, infer in sides]
    shares = np.array([_prospects(*fit, capacity / 2, 1.0)[0] if sides[1:] else 1 for fit in fits])
    return [
        _plan_share(*fit, schedule, size, cap, share)
        for fit, share in zip(fits, shares / shares.sum(), strict=True)
    ]


def _plan_share(
    view: View, posterior: Posterior, schedule: Schedule, size: int, cap: int, share: float
) -> Ints:
    size, schedule = round(share * size), schedule._replace(capacities=share * schedule.capacities)
    (model, probabilities), arms = posterior, np.flatnonzero(~view.rejected)
    plan, is_last = np.zeros(view.n_arms, np.int64), schedule.capacities.size == 1
    if not (size and arms.size and model.growth.any()):
        return plan
    critical_for = functools.partial(_critical_value, view, view.n_arms - arms.size, share)
    expected, most = _prospects(view, posterior, schedule.capacities.sum(), share)
    if is_last and arms.size > (shortlist := round(_SHORTLIST * (expected + 100))):
        merit = (probabilities @ np.sqrt(model.growth))[arms]
        arms = arms[np.argpartition(-merit, shortlist)[:shortlist]]
    log_e, pending = view.log_e_values[arms].clip(-FAR, FAR), view.pending[arms].astype(np.int64)
    posterior, counts = Posterior(model, probabilities[arms]), view.counts[arms].astype(float)
    if not view.side.is_empty:  # an arm's own odds show only in its z, which needs a sample
        counts = counts.clip(1)
    most = max(min(max(most, 4 * size / arms.size), schedule.capacities.max() * cap / size), 2)
    fewest, top = max(min(size / arms.size / 3, most / 30), 1), min(most, cap)
    sizes = np.append(0, np.unique(np.geomspace(min(fewest, top), top, _FINE).round()))
    walks = Walks.of(model, counts.min(), counts.max() + pending.max() + 2 * most)
    state, ones = (posterior, walks, counts, log_e), np.ones(arms.size)
    if is_last:
        for _ in range(_CRITICAL_PASSES):
            to_come = pending[:, None] + sizes
            values = rejection_probabilities(*state, to_come, critical_for(expected))
            allocation = allocate(values, ones, sizes, size)
            expected = allocation.worth(values)
    else:
        coarse = np.append(0, np.geomspace(fewest, max(most, pending.max() + 1), _COARSE))
        values = Lookahead(*state, coarse).values(schedule, critical_for, expected)
        allocation = allocate(_refined(values, coarse, sizes, pending), ones, sizes, size)
    plan[arms] = whole_samples(allocation, sizes, size, cap)
    return plan


def _critical_value(view: View, found: int, share: float, own: float) -> float:
    """The log e-value that an arm needs, if `own` discoveries are a `share` of those to come."""
    more = own / share
    total = min(found + more + math.exp(-more / 2), view.n_arms)
    rivals: float = view.n_arms
    if view.rule == "e-holm":
        return math.log((rivals - total + 1) / view.fdr)
    if view.rule == "closed-e-bh":  # only the arms left out weigh on the weakest
        rivals = min(rivals, rivals - total + 1 + Rounds.closed_slack * total)
    return math.log(rivals / (view.fdr * total))


def _prospects(view: View, posterior: Posterior, pulls: float, share: float) -> tuple[float, float]:
    """The most discoveries that `pulls` could make, and the most samples worth giving one arm."""
    growth, arms = posterior.model.growth, np.flatnonzero(~view.rejected)
    if not (arms.size and growth.any()):
        return 1e-9, 0.0
    order = np.argsort(-growth)[: np.count_nonzero(growth)]
    probabilities, growth = posterior.probabilities[arms][:, order], growth[order]
    numbers, found = probabilities.sum(axis=0), view.n_arms - arms.size
    needed = _critical_value(view, found, share, numbers.sum()) + Rounds.mixing_nats
    missing = (needed - view.log_e_values[arms]).clip(1, 2 * needed)
    costs = np.cumsum(missing @ probabilities / growth)
    expected = np.interp(pulls, np.append(0, costs), np.append(0, np.cumsum(numbers)))
    weakest = min(int(np.searchsorted(costs, pulls / 2)), growth.size - 1)
    return float(expected) + 1e-6, 2 * needed / growth[weakest]


def _refined(values: Floats, coarse: Floats, sizes: Floats, pending: Ints) -> Floats:
    """Values at `pending` + `sizes`, by cubic interpolation between the `coarse` sizes."""
    refined = np.zeros((len(values), sizes.size))
    for held in np.unique(pending):
        wanted = held + sizes
        place = np.interp(np.log(wanted.clip(1e-9)), np.log(coarse[1:]), np.arange(_COARSE))
        gap = np.abs(place - np.arange(-1, _COARSE + 1)[:, None])
        inner, outer = (1.5 * gap - 2.5) * gap**2 + 1, -0.5 * (gap - 1) * (gap - 2) ** 2
        weights = np.where(gap < 1, inner, outer * (gap < 2))
        weights[1:3] += [[2], [-1]] * weights[0]  # past either end, values carry straight on
        weights[-3:-1] += [[-1], [2]] * weights[-1]
        begun = np.minimum(wanted / coarse[1], 1)
        refined[pending == held] = values[pending == held] @ np.vstack(
            [1 - begun, begun * weights[1:-1]]
        )
    return refined
