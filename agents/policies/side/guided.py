"""Gives each arm a prior from the model of features: between single pulls, and for a round."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bmt_gym import View
from bmt_gym.core.ledger import Ledger
from bmt_gym.jit import Bools, Callback, Floats, Records, bind, records, struct
from bmt_gym.jit.state import Stateful

from ..noise import NoiseModel
from ..rounds.learning import effect_distributions
from ..rounds.model import Posterior, normalised
from ..tuning import Features
from . import EffectSize, FeatureModel

_CLOCK = records(
    pulls=np.int64,  # at the last refit
    hits=np.int64,  # likewise
    new_hits=np.int64,
    surprises=np.int64,  # new hits that the forecast did not favour
    searches=np.int64,  # pulls since then, of arms that were not yet hits
)

_TURNS, _STEPS = 3, 4


@struct
class Refits(NamedTuple):
    """Calls `refit(anew)`, which writes an index's `priors`, whenever there is enough news.

    That is when the hits have grown by a quarter, the search by a sixth, or the pulls twofold. A
    hit that the forecast did not favour may open a new region, and so counts four times. A refit
    costs O(K), and they come at least K/128 pulls apart, so on average a pull pays O(1).
    """

    is_hit: Bools  # empty if there is no side information
    clock: Records
    refit: Callback
    favoured: float

    @classmethod
    def of(cls, view: View, refit: Callable[[bool], None]) -> "Refits":
        is_hit = np.zeros(0 if view.side.is_empty else view.n_arms, np.bool_)
        return cls(is_hit, np.zeros(1, _CLOCK), Callback.to(refit), Features.favoured)

    def restart(self) -> bool:
        """Returns whether it refitted."""
        clock = self.clock[0]
        clock.pulls = clock.hits = clock.new_hits = clock.surprises = clock.searches = 0
        for arm in range(self.is_hit.size):
            self.is_hit[arm] = False
        if self.is_hit.size:
            self.refit.call((True,))
        return self.is_hit.size > 0

    def hear(self, ledger: Ledger, index: Any, arm: int) -> bool:
        """Hear of a result that `index` has learned. Returns whether it refitted."""
        if not self.is_hit.size:
            return False
        clock, pulls, n_arms = self.clock[0], ledger.tally[0].pulls, ledger.arms.size
        if not self.is_hit[arm]:
            self.is_hit[arm] = looks_real = index.looks_real(ledger, arm)
            clock.new_hits += looks_real
            clock.surprises += looks_real and index.priors[arm] <= self.favoured
            clock.searches += 1
        searched = clock.searches > max(n_arms / 16, clock.pulls / 6, 16)
        found = clock.new_hits + 3 * clock.surprises > clock.hits / 4
        news = searched or found or pulls > max(2 * clock.pulls, 50)
        if not news or pulls - clock.pulls < n_arms / 128:
            return False
        clock.hits += clock.new_hits
        clock.pulls, clock.new_hits, clock.surprises, clock.searches = pulls, 0, 0, 0
        self.refit.call((False,))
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
        mild = forecast.log_odds.clip(-Features.favoured, Features.favoured)
        firm = Features.firm_weight * (forecast.log_odds - mild)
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
            shapes, logs = effect_distributions(model, shares, even_share, Features.saving)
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
