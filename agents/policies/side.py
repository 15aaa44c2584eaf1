"""Gives each arm a prior from the model of features: between single pulls, and for a round."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.features import EffectSize, FeatureModel
from bmt_gym.core.ledger import Ledger
from bmt_gym.core.tuning import Features, Guidance
from bmt_gym.jit import Callback, Floats, Records, bind, records, struct
from bmt_gym.jit.state import Stateful

from .noise import NoiseModel
from .rounds.learning import effect_distributions
from .rounds.model import Posterior, normalised

_CLOCK = records(pulls=np.int64, found=np.int64)  # at the last refit
_TURNS, _STEPS = 3, 4


@struct
class Refits(NamedTuple):
    """Calls `refit(anew)`, which writes an index's priors, whenever there is enough news.

    That is when the pulls or the discoveries have grown by `growth`. A refit costs O(K), and they
    come at least K/128 pulls apart, so on average a pull pays O(1).
    """

    clock: Records
    refit: Callback
    growth: float
    has_side: bool

    @classmethod
    def of(cls, view: View, refit: Callable[[bool], None]) -> "Refits":
        clock = np.zeros(1, _CLOCK)
        return cls(clock, Callback.to(refit), Guidance.refit_growth, not view.side.is_empty)

    def keep_up(self, ledger: Ledger, anew: bool) -> bool:
        """Returns whether it refitted."""
        clock, tally, n_arms = self.clock[0], ledger.tally[0], ledger.arms.size
        pulls, found = tally.pulls - clock.pulls, tally.n_rejected - clock.found
        searched = pulls > max(self.growth * clock.pulls, n_arms / 16, 16)
        news = searched or found > self.growth * clock.found
        if not (self.has_side and (anew or (news and pulls >= n_arms / 128))):
            return False
        clock.pulls, clock.found = tally.pulls, tally.n_rejected
        self.refit.call((anew,))
        return True


class Refit(Stateful):
    """Fits the model to the sums of `adaptive`'s index, and writes its priors."""

    def __init__(self, view: View, index: Any) -> None:
        self.view, self.index = view, index

    def __call__(self, anew: bool) -> None:
        if anew:
            self.model = FeatureModel(self.view.side, np.random.default_rng(0))
            self.size, self.sums = EffectSize(), np.zeros((2, self.view.n_arms))
            self._read = bind(_read, self.index.noise, self.sums)
        self._read()
        totals, counts = self.sums
        log_ratios = self.size.log_ratios(totals, counts)
        forecast = self.model.update(log_ratios)
        self.size.learn(totals, counts, forecast.chances(log_ratios))
        mild = forecast.log_odds.clip(-Guidance.favoured, Guidance.favoured)
        firm = Guidance.firm_weight * (forecast.log_odds - mild)
        self.index.priors[:] = mild + firm
        self.index.guess[0] = self.size.usual


def _read(noise: NoiseModel, rows: Floats) -> None:
    noise.refresh()
    for arm in range(noise.arms.size):
        rows[0, arm], rows[1, arm] = noise.standardised(arm)


class JointFit(Stateful):
    """Fits in turn where the effects lie and how large they are.

    A sample or two from each arm cannot tell whether a few of them hold effects. The forecast
    gathers those arms together, and so shows their number and their size much sooner.
    """

    def __init__(self, view: View) -> None:
        self.view = view

    def __call__(self, posterior: Posterior, even_share: float) -> Posterior:
        model, seen = posterior.model, self.view.counts > 0
        found = model.growth > 0
        if self.view.side.is_empty or found.all() or not found.any():
            return posterior
        nulls = model.prior * ~found / (model.prior @ ~found)
        ratios = posterior.probabilities / model.prior
        ratios /= (ratios @ nulls)[:, None]
        features = FeatureModel(self.view.side, np.random.default_rng(0))
        share = 1 / (1 + math.exp(-Features.usual_log_odds))
        probabilities = np.full(seen.size, share)
        for turn in range(_TURNS + 1):
            shares = np.full(1, share)
            shapes, logs = effect_distributions(model, shares, even_share, Guidance.saving)
            excess = ratios[seen] @ shapes.T - 1
            logs = logs[0] + np.log1p(probabilities[seen, None] * excess).sum(axis=0)
            effects = normalised(logs) @ shapes
            if turn < _TURNS:
                forecast = features.update(np.log(ratios @ effects) * seen, _STEPS)
                probabilities = forecast.chances(np.zeros(1))
                share = probabilities.mean()
        prior = share * effects + (1 - share) * nulls
        tilts = np.exp(forecast.log_odds[:, None] * found)
        return Posterior.of(model._replace(prior=prior), ratios * tilts)
