"""The natively vectorised environment."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..checks import check_arms, check_whole
from ..core.observation import Flat
from ..jit import Bools, Floats, Ints, bind
from ..jit.state import exclusive
from ..scenarios import Scenario
from .episodes import Dynamics, Episodes
from .render import new_metadata, render
from .reward import Reward
from .seeded import Seeded


class MultipleTestingVectorEnv(Seeded, VectorEnv):
    """`num_envs` independent copies of `MultipleTestingEnv`, stepped in one compiled call.

    It takes that class's arguments, any of Gymnasium's three `autoreset_mode`s, and
    `max_episode_steps`, after which an episode is truncated.
    `reset(options={"reset_mask": mask})` restarts only some copies.

    One seed serves all the copies. With a list of seeds, each copy is exactly the single
    environment with its seed, and they are stepped one by one until the next single seed.
    """

    metadata = new_metadata(autoreset_mode=AutoresetMode.NEXT_STEP)

    def __init__(
        self,
        num_envs: int = 1,
        scenario: str | Path | Scenario = "paper",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **changes: Any,
    ) -> None:
        self.num_envs = check_whole("num_envs", num_envs, 1)
        super().__init__(render_mode)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.max_episode_steps = max_episode_steps
        if max_episode_steps is not None:
            check_whole("max_episode_steps", max_episode_steps, 1)
        self._episodes = Episodes(self.num_envs, scenario, evidence, reward, changes)
        self.scenario, self.evidence = self._episodes.scenario, evidence
        self.ledgers = self._episodes.ledgers  # a row for each copy; nothing of the truth
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        self._over, self._n_over = self._everyone.copy(), self.num_envs
        self._started = False
        self._by_row: list[tuple[Episodes, Any]] = []  # with their steps, if each has its own seed

    @exclusive
    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Flat, dict[str, Any]]:
        size = self._everyone.size
        mask = np.array((options or {}).get("reset_mask", self._everyone))
        if mask.dtype != np.bool_ or mask.shape != self._everyone.shape:
            raise ValueError(f"reset_mask must be {size} booleans")
        if not (self._started or mask.all()):
            raise gymnasium.error.ResetNeeded("this reset must restart every environment")
        one_seed: Any = None if np.ndim(seed) else seed  # type: ignore[arg-type]
        super().reset(seed=one_seed)
        if self._episodes.rng is not self.np_random:
            self._follow_generator()
        if seed is not one_seed:
            self._seed_rows(np.array(seed, object).tolist(), mask)
        self._started = False
        self._restart(np.flatnonzero(mask))
        self._over &= ~mask
        self._n_over, self._started = int(self._over.sum()), True
        samples, tprs, fdps = np.zeros((3, size))
        return self._episodes.observations.copy(), self._info(samples, tprs, fdps, mask)

    def step(self, actions: Any) -> tuple[Flat, Floats, Bools, Bools, dict[str, Any]]:
        size, n_arms = self._episodes.rejected.shape
        arms = check_arms(actions, n_arms).copy()  # a callback could change the caller's array
        if arms.size != size:
            raise ValueError(f"{size} environments need as many actions, not {arms.size}")
        if self._busy:
            self._refuse_overlap()
        if not self._started or (self._n_over and self.autoreset_mode != AutoresetMode.NEXT_STEP):
            raise gymnasium.error.ResetNeeded("an episode is not running: call reset() first")
        self._busy, self._started = True, False  # an error in mid-step ends every episode
        try:
            result = self._step(arms, size)
            self._started = True
            return result
        finally:
            self._busy = False

    def _step(self, arms: Ints, size: int) -> tuple[Flat, Floats, Bools, Bools, dict[str, Any]]:
        if self._n_over:
            self._restart(self._over.nonzero()[0])
        samples, rewards = np.zeros(size), np.zeros(size)
        tprs, fdps = np.zeros(size), np.zeros(size)
        terminated, truncated = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        if self._by_row:
            for row in np.flatnonzero(~self._over):
                result = self._by_row[row][1](arms[row])
                samples[row], rewards[row], tprs[row], fdps[row], terminated[row] = result
            ended = int(terminated.sum())
        else:
            ended = self._step_all(arms, self._over, samples, rewards, tprs, fdps, terminated)
        over, final = terminated.copy(), {}
        if self.max_episode_steps is not None:
            truncated = self._episodes.ledgers.tally["pulls"][:, 0] >= self.max_episode_steps
            over |= truncated
            ended = int(over.sum())
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._over, self._n_over = over, ended
        elif ended:
            final = self._final_info(samples, tprs, fdps, over)
            self._restart(over.nonzero()[0])
            samples[over] = tprs[over] = fdps[over] = 0.0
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

    def _follow_generator(self) -> None:
        episodes = self._episodes.fork(self.np_random)
        step_all = bind(Dynamics.step_all, episodes.dynamics)
        self._episodes, self._step_all, self._by_row = episodes, step_all, []

    def _seed_rows(self, seeds: list[int | None], mask: Bools) -> None:
        """A copy with no seed, or outside the mask, keeps its own generator if it has one."""
        if len(seeds) != mask.size:
            raise ValueError(f"{mask.size} environments need as many seeds, not {len(seeds)}")
        by_row = []
        for row, seed in enumerate(seeds):
            seeded = seed is not None and mask[row]
            if self._by_row and not seeded:
                by_row.append(self._by_row[row])
                continue
            rng = seeding.np_random(seed)[0] if seeded else self.np_random.spawn(1)[0]
            episodes = self._episodes.fork(rng)
            by_row.append((episodes, bind(Dynamics.step, episodes.dynamics, row)))
        self._by_row = by_row

    def _restart(self, rows: Ints) -> None:
        if not self._by_row:
            return self._episodes.restart(rows)
        for row in rows:
            self._by_row[row][0].restart(np.array([row]))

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
        self, samples: Floats, tprs: Floats, fdps: Floats, over: Bools
    ) -> dict[str, Any]:
        observations = np.full(over.size, None, object)
        for row in np.flatnonzero(over):
            observations[row] = self._episodes.observations[row].copy()
        return {
            "final_obs": observations,
            "_final_obs": over.copy(),
            "final_info": self._info(samples.copy(), tprs.copy(), fdps.copy(), over),
            "_final_info": over.copy(),
        }
