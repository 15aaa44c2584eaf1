"""`adaptive`'s model of features and groups, as the source of a network's priors."""

import numpy as np

from bmt_gym.core.side import Side
from bmt_gym.jit import Floats

from ..policies.side import EffectSize, FeatureModel


class Forecaster:
    """One trial's. It has a fixed seed, so that its priors are a function of the samples alone."""

    def __init__(self, side: Side) -> None:
        self.model, self.effect = FeatureModel(side, np.random.default_rng(0)), EffectSize()

    def fit(self, totals: Floats, counts: Floats, steps: int) -> tuple[Floats, Floats]:
        """Each arm's log odds and their uncertainty, from sums of `counts` samples, in sigmas."""
        log_ratios = self.effect.log_ratios(totals, counts)
        forecast = self.model.update(log_ratios, steps)
        self.effect.learn(totals, counts, forecast.chances(log_ratios))
        return forecast.log_odds, forecast.doubt
