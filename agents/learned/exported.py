"""A `ScorerPolicy`'s weights, played as its model was, without torch."""

from typing import Any

import numpy as np

from bmt_gym import View
from bmt_gym.core.bins import NATS_A_UNIT
from bmt_gym.jit import bind

from .compiled import CompiledScorer
from .readers import Binned, ModelPolicy, Shortlisted
from .weights import Weights

_TOP_ACTION = 0.8  # the best bin's, which leaves room for noise


def mean_actions(shortfalls: Any) -> Any:
    """In `Rounds-v0`, from each bin's score less the best, as an array or a tensor."""
    return shortfalls / NATS_A_UNIT + _TOP_ACTION


class Exported(ModelPolicy):
    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def reset(self, view: View, rng: np.random.Generator) -> None:
        weights, self._rng = self.weights, rng
        self._reader = (Binned if weights.noise else Shortlisted)(view, weights.slots)
        self._score = bind(CompiledScorer.score_slots, CompiledScorer.of(view, weights))

    def _act(self, observation: Any, mask: Any) -> Any:
        _, choice, slots, noise = self.weights
        self._score(observation, scores := np.empty(slots))
        if noise:
            means = mean_actions(scores - scores.max())
            return self._rng.normal(means, noise) if choice == "sample" else means
        # With Gumbel noise, the largest is a draw from the softmax.
        return (scores + self._rng.gumbel(size=slots) if choice == "sample" else scores).argmax()
