"""The natively vectorised environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..checks import check_arms, check_whole
from ..core.observation import Flat
from ..jit import Bools, Floats, Ints
from ..jit.state import exclusive
from ..scenarios.loading import Source
from .episodes import Dealer, Dynamics, Episodes
from .render import new_metadata
from .reward import Reward

_NOTHING = np.zeros(0, np.float32)


class _Live(np.ndarray):
    """The read-only observations of `copy=False`.

    Gymnasium's wrappers stack their results with `out=` the array that they were given, which
    would spoil the entries that a step leaves alone. They get a new array instead.
    """

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        out = kwargs.get("out")
        if func is np.stack and isinstance(out, _Live) and not out.flags.writeable:
            return np.asarray(np.stack(*args, **kwargs | {"out": None}))
        return super().__array_function__(func, types, args, kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # what is computed from them is plain


class MultipleTestingVectorEnv(Episodes, VectorEnv):
    """`num_envs` independent copies of `MultipleTestingEnv`, stepped in one compiled call.

    It takes that class's arguments, any of Gymnasium's three `autoreset_mode`s, and
    `max_episode_steps`, after which an episode is truncated. With `copy=False`, the observations
    are one read-only array, which the next `step` or `reset` rewrites.
    `reset(options={"reset_mask": mask})` restarts only some copies.

    One seed serves all the copies. With a list of seeds, each copy is exactly the single
    environment with its seed, and they are stepped one by one until the next single seed.
    """

    metadata = new_metadata(autoreset_mode=AutoresetMode.NEXT_STEP)

    def __init__(
        self,
        num_envs: int = 1,
        scenario: Source = "paper",
        evidence: Any = "auto",
        reward: Reward | Mapping[str, float] | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        shortlist: int | None = None,
        copy: bool = True,
        histograms: bool = False,
        **changes: Any,
    ) -> None:
        self.num_envs = check_whole("num_envs", num_envs, 1)
        terms = reward, render_mode, changes, shortlist, histograms
        super().__init__(self.num_envs, scenario, evidence, *terms)
        self._warn_of_batches()
        self.autoreset_mode = self.metadata["autoreset_mode"] = AutoresetMode(autoreset_mode)
        self.max_episode_steps, self.copy = max_episode_steps, copy
        if max_episode_steps is not None:
            check_whole("max_episode_steps", max_episode_steps, 1)
        spaces = self._encoder.spaces(self.scenario.n_arms)
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        self._over, self._n_over = self._everyone.copy(), self.num_envs
        self._by_row: list[Dealer] = []  # if each copy has its own seed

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
        if not (self._running or mask.all()):
            raise gymnasium.error.ResetNeeded("this reset must restart every environment")
        one_seed: Any = None if np.ndim(seed) else seed  # type: ignore[arg-type]
        self._seed(one_seed)
        if seed is not one_seed:
            self._seed_rows(np.array(seed, object).tolist(), mask)
        self._running = False
        self._restart(np.flatnonzero(mask))
        self._over &= ~mask
        self._n_over, self._running = int(self._over.sum()), True
        samples, tprs, fdps = np.zeros((3, size))
        return self._shown(), self._info(samples, tprs, fdps, mask)

    @exclusive
    def step(self, actions: Any) -> tuple[Flat, Floats, Bools, Bools, dict[str, Any]]:
        size, choices = self._listed.shape
        arms = check_arms(actions, choices).copy()  # a callback could change the caller's array
        if arms.size != size:
            raise ValueError(f"{size} environments need as many actions, not {arms.size}")
        if not self._running or (self._n_over and self.autoreset_mode != AutoresetMode.NEXT_STEP):
            raise gymnasium.error.ResetNeeded("an episode is not running: call reset() first")
        self._running = False  # an error in mid-step ends every episode
        if self._n_over:
            self._restart(self._over.nonzero()[0])
        samples, rewards = np.zeros(size), np.zeros(size)
        tprs, fdps = np.zeros(size), np.zeros(size)
        terminated, truncated = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
        seen = np.empty_like(self._observations) if self.copy and not self._by_row else _NOTHING
        if self._by_row:
            for row in np.flatnonzero(~self._over):
                result = self._by_row[row].step(arms[row])
                samples[row], rewards[row], tprs[row], fdps[row], terminated[row] = result
            ended = int(terminated.sum())
        else:
            results = samples, rewards, tprs, fdps, terminated, seen.ravel()
            ended = self._dealer.step(arms, self._over, *results)
        over, final = terminated.copy(), {}
        if self.max_episode_steps is not None:
            truncated = self._dynamics.ledgers.tally["pulls"][:, 0] >= self.max_episode_steps
            over |= truncated
            ended = int(over.sum())
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._over, self._n_over = over, ended
        elif ended:
            final = self._final_info(samples, tprs, fdps, over)
            self._restart(rows := over.nonzero()[0])
            samples[rows] = tprs[rows] = fdps[rows] = 0.0
            if seen.size:
                seen[rows] = self._observations[rows]
        info = self._info(samples, tprs, fdps, self._everyone)
        info.update(final)
        self._running = True
        return seen if seen.size else self._shown(), rewards, terminated, truncated, info

    def action_masks(self) -> Bools:
        """For each environment, the actions that pull an unrejected arm, or all if none is left."""
        return self._encoder.masks()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return tuple(map(self._render, range(self._everyone.size)))

    def _shown(self) -> Flat:
        if self.copy:
            return self._observations.copy()
        view = self._observations.view(_Live)
        view.flags.writeable = False  # a step writes only what has changed
        return view

    def _follow_generator(self) -> None:
        self._dealer, self._by_row = Dealer(self, self.np_random, Dynamics.step_all), []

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
            by_row.append(Dealer(self, rng, Dynamics.step, row))
        self._by_row = by_row

    def _restart(self, rows: Ints) -> None:
        if not self._by_row:
            return self._dealer.restart(rows)
        for row in rows:
            self._by_row[row].restart(np.array([row]))

    def _info(self, samples: Floats, tprs: Floats, fdps: Floats, present: Bools) -> dict[str, Any]:
        return {
            "sample": samples,
            self._listing: self._listed.copy(),
            "tpr": tprs,
            "fdp": fdps,
            "_sample": present.copy(),
            "_" + self._listing: present.copy(),
            "_tpr": present.copy(),
            "_fdp": present.copy(),
        }

    def _final_info(
        self, samples: Floats, tprs: Floats, fdps: Floats, over: Bools
    ) -> dict[str, Any]:
        observations = np.full(over.size, None, object)
        for row in np.flatnonzero(over):
            observations[row] = self._observations[row].copy()
        return {
            "final_obs": observations,
            "_final_obs": over.copy(),
            "final_info": self._info(samples.copy(), tprs.copy(), fdps.copy(), over),
            "_final_info": over.copy(),
        }
