"""Adds side information to beliefs whose prior is known, as those of `informed` are."""

from collections.abc import Callable

import numpy as np

from bmt_gym import View
from bmt_gym.jit import Floats
from bmt_gym.jit.state import Stateful

from ..rounds.model import Beliefs
from .model import FeatureModel

_STEPS = 12  # for a model fitted from scratch


class WithSide(Stateful):
    """Beliefs in which each arm's odds of being of a kind that can be found follow the forecast."""

    def __init__(self, view: View, believe: Callable[[float], Beliefs]) -> None:
        self.view, self.believe = view, believe

    def __call__(self, horizon: float) -> Beliefs:
        beliefs = self.believe(horizon)
        if self.view.side.is_empty:
            return beliefs
        model = FeatureModel(self.view.side, np.random.default_rng(0))
        log_odds = model.update(_log_ratios(beliefs, self.view), _STEPS).log_odds
        chances = beliefs.chances * np.exp(log_odds[:, None] * (beliefs.model.growth > 0))
        return beliefs._replace(chances=chances / chances.sum(axis=1, keepdims=True))


class KnownRefit(Stateful):
    """Writes each arm's forecast into `priors`, for `Refits`."""

    def __init__(self, view: View, priors: Floats, believe: Callable[[float], Beliefs]) -> None:
        self.view, self.priors, self.believe = view, priors, believe

    def __call__(self, anew: bool) -> None:
        view = self.view
        if anew:
            self.model = FeatureModel(view.side, np.random.default_rng(0))
        self.priors[:] = self.model.update(_log_ratios(self.believe(view.pulls), view)).log_odds


def _log_ratios(beliefs: Beliefs, view: View) -> Floats:
    """By Bayes' rule: each arm's posterior odds, over the prior odds."""
    found = beliefs.model.growth > 0
    sides = np.column_stack([found, ~found])
    logs = np.log(beliefs.chances @ sides + 1e-300) - np.log(beliefs.model.prior @ sides + 1e-300)
    return (logs[:, 0] - logs[:, 1]) * (view.counts > 0)
