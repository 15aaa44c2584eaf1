"""Plans a batch as one round of several: how many samples each arm gets, given those to come.

`NoiseModel` → `Learner` → each arm's `Posterior` over the components of a mixture
             → `Lookahead` or `rejection_probabilities` → what each sample size is worth to each arm
             → `allocate` → the sizes that fill the round
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Rounds
from bmt_gym.evidence.scaling import FAR
from bmt_gym.jit import Callback, Floats, Ints, struct
from bmt_gym.jit.state import Stateful

from .model import Posterior, Walks
from .values import (
    Lookahead,
    Schedule,
    allocate,
    exact_test_power,
    rejection_probabilities,
    whole_samples,
)

_MOST_ARMS = 10**6  # a plan takes about 1.5 kB an arm
_PLANNED = 1e9  # above any score of an index

_SHORTLIST = 25  # arms considered in a last round, for each discovery expected
_CRITICAL_PASSES = 3
_COARSE, _FINE = 9, 32  # sample sizes considered in later rounds, and in this one


@struct
class Planned(NamedTuple):
    """Scores arms as `index` does, except that those which a round still owes samples come first.

    The planner is behind a `Callback`, so a run with no batches neither compiles nor calls it.
    """

    index: Any  # it also has `refresh(ledger)`, and `urgency(ledger, arm)`, which is usually 0
    refits: Any  # keeps the index's priors up to date with any side information
    goals: Ints  # the pulls, told or pending, that the plan gives each arm in all
    planner: Callback
    limits: tuple[float, float, float]  # which say whether a batch is a round
    budget: float

    @classmethod
    def of(cls, view: View, index: Any, infer: Callable[..., Posterior], refits: Any) -> "Planned":
        goals = np.zeros(view.n_arms, np.int64)
        planner = Callback.to(_Planner(view, infer, goals))
        limits = Rounds.smallest_batch, Rounds.large_batch, Rounds.most_rounds
        return cls(index, refits, goals, planner, limits, float(view.budget or math.inf))

    def join(self, other: "Planned") -> None:
        """For Python: plan the other direction's rounds together with these."""
        mine, theirs = (cast(Any, each.planner.address).function for each in (self, other))
        mine.sides, theirs.sides = mine.sides + theirs.sides, ()

    def clear(self, ledger: Ledger) -> None:
        self.index.clear(ledger)
        if self.refits.keep_up(ledger, True):
            self.index.refresh(ledger)
        for arm in range(self.goals.size):
            self.goals[arm] = 0

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        refreshed = self.index.learn(ledger, arm, value)
        refitted = self.refits.keep_up(ledger, False)
        if refitted:
            self.index.refresh(ledger)
        return refreshed or refitted

    def expect(self, ledger: Ledger, size: int, cap: int) -> bool:
        tally, (smallest_batch, large_batch, most_rounds) = ledger.tally[0], self.limits
        left = (tally.last_pull or self.budget) - tally.pulls - tally.lost
        few_rounds = 0 < left <= most_rounds * size
        large = size >= large_batch * (ledger.arms.size - tally.n_rejected)
        is_round = size >= smallest_batch and (few_rounds or large)
        if not is_round or ledger.arms.size > _MOST_ARMS or ledger.costs.size:
            return False
        self.planner.call((size, cap))
        if not 0 < left <= size:  # a later round can use what this shows
            for arm, entry in enumerate(ledger.arms):
                if self.index.urgency(ledger, arm) > 0:
                    self.goals[arm] = max(self.goals[arm], entry.pulls + 1)
        return True

    def score(self, ledger: Ledger, arm: int) -> float:
        entry, score = ledger.arms[arm], self.index.score(ledger, arm)
        if entry.pulls + entry.pending < self.goals[arm]:  # each in turn, so repeats lie apart
            return score + _PLANNED * (1 + 1 / (1 + entry.pending))
        return score


class _Planner(Stateful):
    def __init__(self, view: View, infer: Callable[..., Posterior], goals: Ints) -> None:
        self.sides: tuple[Any, ...] = ((view, infer, goals),)

    def __call__(self, size: int, cap: int) -> None:
        plans = plan_round([side[:2] for side in self.sides], size, cap) if self.sides else []
        for (view, _, goals), plan in zip(self.sides, plans, strict=True):
            goals[:] = view.counts + view.pending + plan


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
    critical_for = functools.partial(_critical_value, view, share)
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
        power = functools.partial(rejection_probabilities, *state)
        if view.ledger.tally["last_pull"][0]:
            power = functools.partial(exact_test_power, posterior, log_e)
        for _ in range(_CRITICAL_PASSES):
            values = power(pending[:, None] + sizes, critical_for(expected))
            allocation = allocate(values, ones, sizes, size)
            expected = allocation.worth(values)
    else:
        coarse = np.append(0, np.geomspace(fewest, max(most, pending.max() + 1), _COARSE))
        values = Lookahead(*state, coarse).values(schedule, critical_for, expected)
        allocation = allocate(_refined(values, coarse, sizes, pending), ones, sizes, size)
    plan[arms] = whole_samples(allocation, sizes, size, cap)
    return plan


def _critical_value(view: View, share: float, own: float) -> float:
    """The log e-value that an arm needs, if `own` discoveries are a `share` of those to come."""
    more, found = own / share, view.ledger.tally["n_rejected"][0]
    total = min(found + more + math.exp(-more / 2), view.n_arms)
    rivals: float = view.n_arms
    if view.rule == "e-holm":
        return math.log((rivals - total + 1) / view.fdr)
    # Under closed e-BH, only the arms left out weigh on the weakest.
    if view.rule == "closed-e-bh" and not view.ledger.tally["last_pull"][0]:
        rivals = min(rivals, rivals - total + 1 + Rounds.closed_slack * total)
    return math.log(rivals / (view.fdr * total))


def _prospects(view: View, posterior: Posterior, pulls: float, share: float) -> tuple[float, float]:
    """The most discoveries that `pulls` could make, and the most samples worth giving one arm."""
    growth, arms = posterior.model.growth, np.flatnonzero(~view.rejected)
    if not (arms.size and growth.any()):
        return 1e-9, 0.0
    order = np.argsort(-growth)[: np.count_nonzero(growth)]
    probabilities, growth = posterior.probabilities[arms][:, order], growth[order]
    numbers = probabilities.sum(axis=0)
    needed = _critical_value(view, share, numbers.sum()) + Rounds.mixing_nats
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
