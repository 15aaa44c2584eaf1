"""The natively vectorised environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..bandits import Scenario
from ..checks import check_arms, check_whole
from ..jit import Bools, Floats, bind
from ..observation import Flat
from .episodes import Dynamics, Episodes
from .render import METADATA, check_render_mode, render
from .reward import Reward


class MultipleTestingVectorEnv(VectorEnv):
    """`num_envs` independent copies of `MultipleTestingEnv`, stepped in one compiled call.

    It takes that class's arguments and any of Gymnasium's three `autoreset_mode`s. One seed serves
    all the copies. `reset(options={"reset_mask": mask})` restarts only some.
    """

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Path | Scenario = "paper",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **changes: Any,
    ) -> None:
        self.num_envs = check_whole("num_envs", num_envs, 1)
        self.render_mode = check_render_mode(render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self._episodes = Episodes(self.num_envs, scenario, evidence, reward, changes)
        self.scenario, self.evidence = self._episodes.scenario, evidence
        self.ledgers = self._episodes.ledgers  # a row for each copy; nothing of the truth
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        self._over, self._n_over = self._everyone.copy(), self.num_envs

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Flat, dict[str, Any]]:
        mask = np.array((options or {}).get("reset_mask", self._everyone))
        if mask.dtype != np.bool_ or mask.shape != self._everyone.shape:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans")
        if not mask.all() and self._episodes.rng is None:
            raise gymnasium.error.ResetNeeded("the first reset must restart every environment")
        super().reset(seed=seed)
        if self._episodes.rng is not self.np_random:
            self._episodes.use_generator(self.np_random)
            self._step_all = bind(Dynamics.step_all, self._episodes.dynamics)
        self._episodes.restart(np.flatnonzero(mask))
        self._over &= ~mask
        self._n_over = int(self._over.sum())
        samples, tprs, fdps = np.zeros((3, self.num_envs))
        return self._episodes.observations.copy(), self._info(samples, tprs, fdps, mask)

    def step(self, actions: Any) -> tuple[Flat, Floats, Bools, Bools, dict[str, Any]]:
        arms = check_arms(actions, self.scenario.n_arms)
        if arms.size != self.num_envs:
            raise ValueError(f"{self.num_envs} environments need as many actions, not {arms.size}")
        if self._n_over:
            if self.autoreset_mode != AutoresetMode.NEXT_STEP or self._episodes.rng is None:
                raise gymnasium.error.ResetNeeded("an episode is not running: call reset() first")
            self._episodes.restart(self._over.nonzero()[0])
        size = self.num_envs
        samples, rewards, tprs, fdps = (
            np.zeros(size),
            np.zeros(size),
            np.zeros(size),
            np.zeros(size),
        )
        terminated, truncated = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        ended = self._step_all(arms, self._over, samples, rewards, tprs, fdps, terminated)
        final = {}
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._over, self._n_over = terminated.copy(), ended
        elif ended:
            final = self._final_info(samples, tprs, fdps, terminated)
            self._episodes.restart(terminated.nonzero()[0])
            samples[terminated] = tprs[terminated] = fdps[terminated] = 0.0
        info = self._info(samples, tprs, fdps, self._everyone)
        info.update(final)
        return self._episodes.observations.copy(), rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """For each environment, the arms not rejected, or all of them if none is left."""
        return self._episodes.action_masks()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        rows = self._episodes.observations
        return tuple(render(self.render_mode, row, self.scenario.fdr) for row in rows)

    def _info(self, samples: Floats, tprs: Floats, fdps: Floats, present: Bools) -> dict[str, Any]:
        return {
            "sample": samples,
            "rejected": self._episodes.rejected.copy(),
            "tpr": tprs,
            "fdp": fdps,
            "_sample": present.copy(),
            "_rejected": present.copy(),
            "_tpr": present.copy(),
            "_fdp": present.copy(),
        }

    def _final_info(
        self, samples: Floats, tprs: Floats, fdps: Floats, terminated: Bools
    ) -> dict[str, Any]:
        observations = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(terminated):
            observations[row] = self._episodes.observations[row].copy()
        return {
            "final_obs": observations,
            "_final_obs": terminated.copy(),
            "final_info": self._info(samples.copy(), tprs.copy(), fdps.copy(), terminated),
            "_final_info": terminated.copy(),
        }
