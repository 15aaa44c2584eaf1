"""Chooses how many samples each arm gets in a round."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from bmt_gym import View
from bmt_gym.evidence.scaling import FAR
from bmt_gym.jit import Floats, Ints

from ..tuning import Rounds
from .last_round import chances_of_rejection
from .lookahead import Lookahead
from .market import sell, whole_samples
from .model import Beliefs
from .schedule import Schedule
from .walks import Walks

_SHORTLIST = 25  # arms considered in a last round, for each discovery hoped for
_BAR_PASSES = 3
_COARSE, _FINE = 9, 32  # sample sizes considered in later rounds, and in this one


def plan_round(
    sides: Sequence[tuple[View, Callable[[float], Beliefs]]], size: int, cap: int
) -> list[Ints]:
    """Each arm's samples, at most `cap`, for each direction's view and way to form beliefs.

    They add up to `size`, or less if no more would help. Two directions share this round and the
    later ones in proportion to the discoveries that each hopes for.
    """
    view = sides[0][0]
    if size >= view.n_arms and not (view.pulls or view.log_e_values.any()):
        # With nothing known, an even round is safe, and teaches most about the effects.
        return [np.minimum((size + np.arange(view.n_arms)) // view.n_arms, cap)] * len(sides)
    schedule = Schedule.of(view, size)
    supply = schedule.supplies.sum()
    informed = [(view, believe(view.pulls + supply)) for view, believe in sides]
    hopes = [_hope(*side, supply / 2) for side in informed] if len(sides) > 1 else [1.0]
    return [
        _plan_share(*side, schedule, size, cap, hope / sum(hopes))
        for side, hope in zip(informed, hopes, strict=True)
    ]


def _hope(view: View, beliefs: Beliefs, supply: float) -> float:
    (model, chances), arms = beliefs, np.flatnonzero(~view.rejected)
    if not (arms.size and model.growth.any()):
        return 1e-9
    bar_for = functools.partial(_bar, view, view.n_arms - arms.size, 1.0)
    return _prospects(Beliefs(model, chances[arms]), view.log_e_values[arms], supply, bar_for)[0]


def _plan_share(
    view: View, beliefs: Beliefs, schedule: Schedule, size: int, cap: int, share: float
) -> Ints:
    size, schedule = round(share * size), schedule._replace(supplies=share * schedule.supplies)
    supply, is_last = schedule.supplies.sum(), schedule.supplies.size == 1
    (model, chances), arms = beliefs, np.flatnonzero(~view.rejected)
    plan = np.zeros(view.n_arms, np.int64)
    if not (size and arms.size and model.growth.any()):
        return plan
    bar_for = functools.partial(_bar, view, view.n_arms - arms.size, share)
    hope, most = _prospects(Beliefs(model, chances[arms]), view.log_e_values[arms], supply, bar_for)
    if is_last and arms.size > (shortlist := round(_SHORTLIST * (hope + 100))):
        promise = (chances @ np.sqrt(model.growth))[arms]
        arms = arms[np.argpartition(-promise, shortlist)[:shortlist]]
    beliefs, log_e = Beliefs(model, chances[arms]), view.log_e_values[arms].clip(-FAR, FAR)
    counts, pending = view.counts[arms].astype(float), view.pending[arms].astype(np.int64)
    if not view.side.is_empty:  # an arm's own odds show only in its z, which needs a sample
        counts = counts.clip(1)
    most = max(min(max(most, 4 * size / arms.size), schedule.supplies.max() * cap / size), 2)
    fewest, top = max(min(size / arms.size / 3, most / 30), 1), min(most, cap)
    sizes = np.append(0, np.unique(np.geomspace(min(fewest, top), top, _FINE).round()))
    walks = Walks.of(model, counts.min(), counts.max() + pending.max() + 2 * most)
    if is_last:
        for _ in range(_BAR_PASSES):
            to_come = pending[:, None] + sizes
            values = chances_of_rejection(beliefs, walks, counts, log_e, to_come, bar_for(hope))
            sale = sell(values, np.ones(arms.size), sizes, size)
            hope = sale.worth(values)
    else:
        coarse = np.append(0, np.geomspace(fewest, max(most, pending.max() + 1), _COARSE))
        values = Lookahead(beliefs, walks, counts, log_e, coarse).values(schedule, bar_for, hope)
        sale = sell(_refined(values, coarse, sizes, pending), np.ones(arms.size), sizes, size)
    plan[arms] = whole_samples(sale, sizes, size, cap)
    return plan


def _bar(view: View, found: int, share: float, own: float) -> float:
    """The log e-value that an arm needs, if this side's `own` are a `share` of those to come."""
    more = own / share
    total = min(found + more + math.exp(-more / 2), view.n_arms)
    rivals: float = view.n_arms
    if view.rule == "e-holm":
        return math.log((rivals - total + 1) / view.fdr)
    if view.rule == "closed-e-bh":  # only the arms left out weigh on the weakest
        rivals = min(rivals, rivals - total + 1 + Rounds.closed_slack * total)
    return math.log(rivals / (view.fdr * total))


def _prospects(
    beliefs: Beliefs, log_e: Floats, supply: float, bar_for: Callable[[float], float]
) -> tuple[float, float]:
    """The most discoveries that `supply` could buy, and the most samples worth giving one arm."""
    growth = beliefs.model.growth
    order = np.argsort(-growth)[: np.count_nonzero(growth)]
    chances, growth = beliefs.chances[:, order], growth[order]
    numbers = chances.sum(axis=0)
    bar = bar_for(numbers.sum()) + Rounds.mixing_nats
    costs = np.cumsum((bar - log_e).clip(1, 2 * bar) @ chances / growth)
    hope = np.interp(supply, np.append(0, costs), np.append(0, np.cumsum(numbers)))
    weakest = min(int(np.searchsorted(costs, supply / 2)), growth.size - 1)
    return float(hope) + 1e-6, 2 * bar / growth[weakest]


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
