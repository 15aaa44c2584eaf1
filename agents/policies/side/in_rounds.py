"""Gives the planner of rounds a prior for each arm, learned along with the size of the effects."""

import math

import numpy as np

from bmt_gym import View
from bmt_gym.jit.state import Stateful

from ..rounds.model import Posterior, normalised
from ..rounds.priors import effect_distributions
from ..tuning import Features
from .model import FeatureModel

_TURNS, _STEPS = 3, 4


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
