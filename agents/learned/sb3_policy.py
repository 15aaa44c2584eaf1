"""Any Stable-Baselines3 model as a policy."""

import copy
import inspect
from typing import Any, Self

import numpy as np

from bmt_gym import Policy, View, observe, split_observation


class SB3Policy(Policy):
    """A model that was trained on `MultipleTesting-v0`, for `EBHAgent` and `compare`.

    It needs a budget and the number of arms that it was trained on, since the observation holds
    both. A maskable model gets its masks, a recurrent one its state, and one that was trained
    under `VecNormalize` the same normalisation.

    Args:
        model: A PPO, A2C, DQN, MaskablePPO or other model with discrete actions.
        deterministic: Take the likeliest arm, in place of a draw. DQN always takes its best.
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
        actions, shape = self.network.action_space, self.network.observation_space.shape
        if getattr(actions, "n", None) != view.n_arms or shape != observe(view).shape:
            raise ValueError(
                f"the model has actions {actions} and observations of shape {shape}, "
                f"so it was not trained on MultipleTesting-v0 with {view.n_arms} arms"
            )
        self._rng, self._state = rng, None

    def choose(self, view: View) -> int:
        import torch

        observation = observe(view)
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        masks = {"action_masks": ~view.rejected | view.rejected.all()} if self._takes_masks else {}
        with torch.random.fork_rng(devices=[]):  # SB3 draws from torch's global generator
            torch.default_generator.manual_seed(int(self._rng.integers(2**63)))
            arm, self._state = self.network.predict(
                observation, self._state, deterministic=self.deterministic, **masks
            )
        return int(arm)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # The network is only read, and torch refuses to copy one that has just been trained.
        return copy.copy(self)


def _has_statistics(normaliser: Any) -> bool:
    """A new `VecNormalize` has none, and would only clip."""
    return normaliser is not None and (not normaliser.norm_obs or normaliser.obs_rms.count >= 1)


def _was_normalised(model: Any) -> bool:
    """Judged by the last observation that the model saw, in which raw counts are whole numbers."""
    if model._last_obs is None:  # `load` drops it when given an environment
        on_policy = not hasattr(model, "replay_buffer")  # the others always keep an original
        return on_policy and model._last_original_obs is not None
    n_arms, shape = getattr(model.action_space, "n", 0), np.shape(model._last_obs)
    if len(shape) != 2 or not 0 < 4 * n_arms <= shape[1] - 4:
        return False  # not our observation, as `reset` will say
    seen = split_observation(model._last_obs[:, np.r_[: 4 * n_arms, -4:0]])  # less any side
    return bool((np.append(seen.counts, seen.remaining) % 1).any() or (seen.bar <= 0).any())
