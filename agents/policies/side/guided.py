"""The index by which `adaptive` chooses single pulls when the arms have features or groups."""

import math
from typing import NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Callback, Floats, struct
from bmt_gym.jit.state import Stateful

from ..largest_effect import LargestEffect, largest_effect
from ..likeliest import Likeliest
from .effect_size import EffectSize
from .model import HIT, FeatureModel
from .refits import Refits
from .tuning import Tuning

_MOST_HOPE = 8.0  # nats, past which more make no arm more urgent


@struct
class Guided(NamedTuple):
    """`LargestEffect`, given each arm's prior log odds b and the usual size θ of an effect.

    That index looks at every arm for large effects before it follows any modest one, and so would
    learn from the features too late. Here, arms that survive its test for θ go first, in the order
    of their posterior log odds, θS − nθ²/2 + b. It runs those tests anyway, so if b is 0 this
    changes little but their order. The other arms keep their order by largest effect, with b as
    made-up samples, so that no forecast shuts an arm out for ever.
    """

    plain: LargestEffect
    refits: Refits
    sums: Floats  # the model's input: a row of totals, and one of counts
    priors: Floats  # its output: each arm's b
    effect: Floats  # and θ
    refit: Callback
    tuning: Tuning

    @classmethod
    def of(cls, view: View, tuning: Tuning) -> "Guided":
        shared = np.zeros((2, view.n_arms)), np.zeros(view.n_arms), np.ones(1)
        refit = Callback.to(_Refit(view, tuning, *shared))
        return cls(LargestEffect.of(view), Refits.of(view.n_arms), *shared, refit, tuning)

    def clear(self, ledger: Ledger) -> None:
        self.plain.clear(ledger)
        self.refits.clear()
        self.update(ledger, True)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        refreshed, effect = self.plain.learn(ledger, arm, value), self.effect[0]
        total, count = self.plain.sums.standardised(arm, ledger.arms[arm].pulls)
        if not self.refits.is_due(ledger, arm, effect * (total - count * effect / 2) > HIT):
            return refreshed
        self.plain.sums.refresh(ledger)
        self.update(ledger, False)
        return True

    def update(self, ledger: Ledger, anew: bool) -> None:
        sums = self.plain.sums
        for arm, entry in enumerate(ledger.arms):
            total, self.sums[1, arm] = sums.standardised(arm, entry.pulls)
            self.sums[0, arm] = total - sums.forgiven(arm) / sums.pool[0].noise
        self.refit.call((anew,))

    def lead(self, ledger: Ledger, arm: int) -> float:
        return self.plain.lead(ledger, arm)

    def score(self, ledger: Ledger, arm: int) -> float:
        first = self.lead(ledger, arm)
        if first > 0:
            return first
        total, count, bonus = self.plain.standing(ledger, arm)
        tuning, effect, patience = self.tuning, self.effect[0], self.plain.clock[0].patience
        total += max(self.priors[arm], 0.0) / effect
        count -= 2 * min(self.priors[arm], 0.0) / effect**2
        patience *= tuning.patience
        hope = effect * (total - count * effect / 2) + patience
        if hope > 0:
            return tuning.greed * min(hope, _MOST_HOPE + patience) + bonus
        return (
            tuning.breadth * math.log(largest_effect(total, count, patience) / effect + 1e-300)
            + bonus
        )


@struct
class GuidedLikeliest(NamedTuple):
    """For a tight budget: `Likeliest`, with the prior log odds that `Guided` keeps."""

    likeliest: Likeliest
    guided: Guided

    def clear(self, ledger: Ledger) -> None:
        self.likeliest.clear(ledger)
        self.guided.clear(ledger)

    def learn(self, ledger: Ledger, arm: int, value: float) -> bool:
        return self.likeliest.learn(ledger, arm, value) | self.guided.learn(ledger, arm, value)

    def lead(self, ledger: Ledger, arm: int) -> float:
        return self.likeliest.lead(ledger, arm)

    def score(self, ledger: Ledger, arm: int) -> float:
        return self.likeliest.score(ledger, arm) + self.guided.priors[arm]


class _Refit(Stateful):
    def __init__(
        self, view: View, tuning: Tuning, sums: Floats, priors: Floats, effect: Floats
    ) -> None:
        self.view, self.tuning = view, tuning
        self.sums, self.priors, self.effect = sums, priors, effect

    def __call__(self, anew: bool) -> None:
        tuning, (totals, counts) = self.tuning, self.sums
        if anew:
            self.model = FeatureModel(self.view.side, np.random.default_rng(0), tuning)
            self.size = EffectSize(tuning)
        log_ratios = self.size.log_ratios(totals, counts)
        forecast = self.model.update(log_ratios)
        self.size.learn(totals, counts, forecast.chances(log_ratios))
        mild = forecast.log_odds.clip(-tuning.hunch, tuning.hunch)
        firm = tuning.trust * (forecast.log_odds - mild)
        self.priors[:] = mild + firm + tuning.optimism * forecast.doubt
        self.effect[0] = tuning.caution * self.size.usual
