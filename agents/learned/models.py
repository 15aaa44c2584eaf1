"""Plays a model that was trained in an environment: one of Stable-Baselines3's, or its export."""

import copy
import inspect
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from bmt_gym import View, observe, split_observation
from bmt_gym.core.bins import NATS_A_UNIT
from bmt_gym.core.env_policy import EnvPolicy
from bmt_gym.core.inputs import has_histograms, is_rescaled
from bmt_gym.core.policy import PolicyKernel
from bmt_gym.envs.encoders import count_slots
from bmt_gym.jit import bind

from .compiled import CompiledScorer
from .weights import Weights

_TOP_ACTION = 0.8  # the best bin's, which leaves room for noise


def mean_actions(shortfalls: Any) -> Any:
    """In `Rounds-v0`, from each bin's score less the best, as an array or a tensor."""
    return shortfalls / NATS_A_UNIT + _TOP_ACTION


class Exported(EnvPolicy):
    """A `ScorerPolicy`'s weights, without torch."""

    def __init__(self, weights: Weights) -> None:
        slots: Any = {"bins" if weights.noise else "shortlist": weights.slots}
        super().__init__(mean_actions, histograms=weights.reads_histograms, **slots)
        self.weights = weights

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        self._score = bind(CompiledScorer.score_slots, CompiledScorer.of(view, self.weights))
        return super().build(view, rng)

    def _act(self, observation: Any, is_first: bool) -> Any:
        samples, noise = self.weights.choice == "sample", self.weights.noise
        self._score(observation, scores := np.empty(self.weights.slots))
        if noise:
            means = mean_actions(scores - scores.max())
            return self.rng.normal(means, noise) if samples else means
        # With Gumbel noise, the largest is a draw from the softmax.
        return int((scores + self.rng.gumbel(size=scores.size) if samples else scores).argmax())


class SB3Policy(EnvPolicy):
    """A model that was trained on one of our multiple tests' environments, as a policy.

    One that saw a shortlist or bins serves any number of arms. One that saw every arm needs that
    number of arms, and a budget. A maskable model gets its masks, a recurrent one its state, and
    one that was trained under `VecNormalize` the same normalisation.

    Args:
        model: A PPO, A2C, DQN, MaskablePPO or other model.
        deterministic: Take the likeliest action, in place of a draw. DQN always takes its best.
        normaliser: The `VecNormalize` of training, for a model that was loaded without it.
    """

    def __init__(self, model: Any, deterministic: bool = False, normaliser: Any = None) -> None:
        if not hasattr(model, "get_vec_normalize_env"):
            raise ValueError(f"expected a Stable-Baselines3 model, not {model!r}")
        if normaliser is not None and not hasattr(normaliser, "normalize_obs"):
            raise ValueError(f"normaliser must be a VecNormalize, not {normaliser!r}")
        self.normaliser = normaliser or model.get_vec_normalize_env()
        if not _has_statistics(self.normaliser) and _was_normalised(model):
            raise ValueError(
                "the model was trained under VecNormalize, whose statistics are not saved with it: "
                "give SB3Policy(model, normaliser=VecNormalize.load(path, envs))"
            )
        self.deterministic, self._spaces = (
            deterministic,
            (model.observation_space, model.action_space),
        )
        self._takes_masks = "action_masks" in inspect.signature(model.policy.predict).parameters
        kind = "bins" if isinstance(model.action_space, spaces.Box) else "shortlist"
        slots: Any = {kind: count_slots(*self._spaces) or None}
        histograms = bool(slots[kind]) and has_histograms(model.observation_space.shape[0])
        super().__init__(model.policy.predict, histograms=histograms, **slots)

    def build(self, view: View, rng: np.random.Generator) -> PolicyKernel:
        observations, actions = self._spaces
        if not (self.shortlist or self.bins) and (
            getattr(actions, "n", None) != view.n_arms or observations.shape != observe(view).shape
        ):
            raise ValueError(
                f"the model has actions {actions} and observations of shape {observations.shape}, "
                f"so it was not trained on MultipleTesting-v0 with {view.n_arms} arms, "
                "nor on a shortlist or in rounds"
            )
        return super().build(view, rng)

    def _act(self, observation: Any, is_first: bool) -> Any:
        import torch

        if is_first:
            self._state = None
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        masks = {"action_masks": self.reader.masks()} if self._takes_masks else {}
        with torch.random.fork_rng(devices=[]):  # SB3 draws from torch's global generator
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            action, self._state = self._shared.act(
                observation, self._state, deterministic=self.deterministic, **masks
            )
        return action

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self.normaliser)] = self.normaliser  # it is only read, and holds environments
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


def _has_statistics(normaliser: Any) -> bool:
    """A new `VecNormalize` has none, and would only clip."""
    return normaliser is not None and (not normaliser.norm_obs or normaliser.obs_rms.count >= 1)


def _was_normalised(model: Any) -> bool:
    """Judged by the last observation that the model saw, in which raw counts are whole numbers."""
    if model._last_obs is None:  # `load` drops it when given an environment
        on_policy = not hasattr(model, "replay_buffer")  # the others always keep an original
        return on_policy and model._last_original_obs is not None
    if count_slots(model.observation_space, model.action_space):
        return is_rescaled(model._last_obs)
    n_arms, shape = getattr(model.action_space, "n", 0), np.shape(model._last_obs)
    if len(shape) != 2 or not 0 < 4 * n_arms <= shape[1] - 4:
        return False  # not our observation, as `reset` will say
    seen = split_observation(model._last_obs[:, np.r_[: 4 * n_arms, -4:0]])  # less any side
    return bool((np.append(seen.counts, seen.remaining) % 1).any() or (seen.bar <= 0).any())
