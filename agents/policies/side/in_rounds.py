"""Gives the planner of rounds a prior for each arm, learned along with the size of the effects."""

import math

import numpy as np

from bmt_gym import View
from bmt_gym.jit.state import Stateful

from ..rounds.model import Beliefs, normalised
from ..rounds.priors import effect_laws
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

    def __call__(self, beliefs: Beliefs, even_share: float) -> Beliefs:
        model, seen = beliefs.model, self.view.counts > 0
        found = model.growth > 0
        if self.view.side.is_empty or found.all() or not found.any():
            return beliefs
        nulls = model.prior * ~found / (model.prior @ ~found)
        ratios = beliefs.chances / model.prior
        ratios /= (ratios @ nulls)[:, None]
        features = FeatureModel(self.view.side, np.random.default_rng(0))
        share = 1 / (1 + math.exp(-Features.usual_log_odds))
        chances = np.full(seen.size, share)
        for _ in range(_TURNS):
            laws, (logs,) = effect_laws(model, np.array([share]), even_share, Features.saving)
            excess = ratios[seen] @ laws.T - 1
            law = normalised(logs + np.log1p(chances[seen, None] * excess).sum(axis=0)) @ laws
            forecast = features.update(np.log(ratios @ law) * seen, _STEPS)
            chances = forecast.chances(np.zeros(1))
            share = chances.mean()
        law = normalised(logs + np.log1p(chances[seen, None] * excess).sum(axis=0)) @ laws
        prior = share * law + (1 - share) * nulls
        tilts = np.exp(forecast.log_odds[:, None] * found)
        return Beliefs.of(model._replace(prior=prior), ratios * tilts)
