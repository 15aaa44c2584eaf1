"""The vector environment, as Stable-Baselines3 expects one."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from ..extras import needs_extra
from ..jit.state import Stateful
from .vector import MultipleTestingVectorEnv

with needs_extra("rl"):
    from stable_baselines3.common.vec_env.base_vec_env import (
        VecEnv,
        VecEnvIndices,
        VecEnvStepReturn,
    )

_METHODS = ("action_masks", "render")
_SHARED = (
    *("observation_space", "action_space", "metadata", "render_mode", "spec"),
    *("np_random", "np_random_seed", "scenario", "evidence", "max_episode_steps"),
)


class MultipleTestingVecEnv(Stateful, VecEnv):
    """`num_envs` copies of `MultipleTestingEnv`, stepped in one compiled call, with action masks.

    It takes that class's arguments. A copy's info is empty until its episode ends, and then holds
    `tpr`, `fdp` and `terminal_observation`. One seed serves all the copies.

    Attributes:
        envs: The Gymnasium vector environment underneath.
        batch_info: Its info from the latest step, as arrays over the copies.
    """

    def __init__(self, num_envs: int = 1, scenario: Any = "paper", **options: Any) -> None:
        self.envs = envs = MultipleTestingVectorEnv(
            num_envs, scenario, autoreset_mode=AutoresetMode.SAME_STEP, copy=True, **options
        )
        self.batch_info: dict[str, Any] = {}
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        observations, self.batch_info = self.envs.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, cut, self.batch_info = self.envs.step(self._actions)
        over = ended | cut
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(over):
            final = self.batch_info["final_info"]
            infos[row] = {
                "tpr": float(final["tpr"][row]),
                "fdp": float(final["fdp"][row]),
                "terminal_observation": self.batch_info["final_obs"][row],
                "TimeLimit.truncated": not ended[row],
            }
        return observations, rewards.astype(np.float32), over, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.envs.render() if self.render_mode == "rgb_array" else [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [self._attribute(attr_name, row) for row in self._get_indices(indices)]

    def _attribute(self, name: str, row: int) -> Any:
        if name in _METHODS:
            return lambda: self.env_method(name, indices=row)[0]
        if name == "below":
            return self.envs.below[[row]]
        if name == "sides":
            return self.envs.sides.take([row])
        if name not in _SHARED:
            raise AttributeError(f"a copy has no {name} of its own")
        return getattr(self if name.endswith("_space") else self.envs, name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise ValueError(f"cannot set {attr_name}: the copies are fixed when they are made")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        if method_name == "get_wrapper_attr":
            return self.get_attr(args[0], indices)
        if method_name not in _METHODS:
            raise ValueError(f"the copies offer action_masks and render, not {method_name}")
        rows = getattr(self.envs, method_name)(*args, **options)
        return [None if rows is None else rows[row] for row in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
