"""Any Stable-Baselines3 model as a policy."""

import copy
import inspect
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from bmt_gym import View, observe, split_observation
from bmt_gym.core.inputs import ARM_INPUTS
from bmt_gym.envs.encoders import count_slots

from .models import Binned, ModelPolicy, Reader, Shortlisted


class SB3Policy(ModelPolicy):
    """A model that was trained on `MultipleTesting-v0` or `Rounds-v0`, as a policy.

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
        self.network, self.normaliser = model.policy, normaliser or model.get_vec_normalize_env()
        if not _has_statistics(self.normaliser) and _was_normalised(model):
            raise ValueError(
                "the model was trained under VecNormalize, whose statistics are not saved with it: "
                "give SB3Policy(model, normaliser=VecNormalize.load(path, envs))"
            )
        self.deterministic = deterministic
        self._takes_masks = "action_masks" in inspect.signature(self.network.predict).parameters

    def reset(self, view: View, rng: np.random.Generator) -> None:
        self._reader = _reader_for(self.network.observation_space, self.network.action_space, view)
        self._rng, self._state = rng, None

    def _act(self, observation: Any, mask: Any) -> Any:
        import torch

        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        masks = {"action_masks": mask} if self._takes_masks else {}
        with torch.random.fork_rng(devices=[]):  # SB3 draws from torch's global generator
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            action, self._state = self.network.predict(
                observation, self._state, deterministic=self.deterministic, **masks
            )
        return action

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # The network is only read, and torch refuses to copy one that has just been trained.
        twin = memo[id(self)] = copy.copy(self)
        own = {name: vars(self)[name] for name in vars(self).keys() & {"_reader", "_rng"}}
        vars(twin).update(copy.deepcopy(own, memo))
        return twin


def _reader_for(observations: Any, actions: Any, view: View) -> Reader:
    if slots := count_slots(observations, actions):
        return (Binned if isinstance(actions, spaces.Box) else Shortlisted)(view, slots)
    if getattr(actions, "n", None) != view.n_arms or observations.shape != observe(view).shape:
        raise ValueError(
            f"the model has actions {actions} and observations of shape {observations.shape}, "
            f"so it was not trained on MultipleTesting-v0 with {view.n_arms} arms or a shortlist, "
            "nor on Rounds-v0"
        )
    return Reader(view)


def _has_statistics(normaliser: Any) -> bool:
    """A new `VecNormalize` has none, and would only clip."""
    return normaliser is not None and (not normaliser.norm_obs or normaliser.obs_rms.count >= 1)


def _was_normalised(model: Any) -> bool:
    """Judged by the last observation that the model saw, in which raw counts are whole numbers."""
    if model._last_obs is None:  # `load` drops it when given an environment
        on_policy = not hasattr(model, "replay_buffer")  # the others always keep an original
        return on_policy and model._last_original_obs is not None
    if count_slots(model.observation_space, model.action_space):
        return bool((model._last_obs[:, len(ARM_INPUTS)] % 1).any())  # a slot's flag
    n_arms, shape = getattr(model.action_space, "n", 0), np.shape(model._last_obs)
    if len(shape) != 2 or not 0 < 4 * n_arms <= shape[1] - 4:
        return False  # not our observation, as `reset` will say
    seen = split_observation(model._last_obs[:, np.r_[: 4 * n_arms, -4:0]])  # less any side
    return bool((np.append(seen.counts, seen.remaining) % 1).any() or (seen.bar <= 0).any())
