"""What every environment does with its generator, its metadata and calls that overlap."""

import copy
import warnings
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from ..checks import check_whole
from ..core.observation import Flat
from ..jit.state import Exclusive, exclusive
from ..settings import Settings, unknown

Step = tuple[Flat, float, bool, bool, dict[str, Any]]


def reset_needed() -> Exception:
    return gymnasium.error.ResetNeeded("no episode is running: call reset() first")


def warn_of(objection: str | None) -> None:
    """A simulation may run evidence that the assumptions do not justify, but not in silence."""
    if objection:
        warnings.warn(f"this evidence has no FDR guarantee here: {objection}", stacklevel=3)


class Seeded(Exclusive):
    """Samples are drawn ahead in blocks, which a new `np_random` must replace at once."""

    metadata: Any
    _np_random: np.random.Generator | None = None
    _np_random_seed: int | None = None

    def __init__(
        self, render_mode: str | None, model: type[Settings], changes: Iterable[str]
    ) -> None:
        """`changes` must be fields of `model`, which is the class of its scenario."""
        for name in changes:  # in Python's own words, which TorchRL looks for
            if name.partition(".")[0] not in model.model_fields:
                raise TypeError(
                    f"{type(self).__name__} got an unexpected keyword argument {name!r}: "
                    f"{unknown('field', name, model.model_fields)}"
                )
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        self.render_mode, self.metadata = render_mode, copy.deepcopy(self.metadata)

    @gymnasium.Env.np_random.setter  # type: ignore[attr-defined]
    @exclusive
    def np_random(self, rng: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = rng, -1  # Gymnasium's mark for an unknown seed
        self._follow_generator()

    def _follow_generator(self) -> None:
        """Draw from `np_random` from now on, keeping any running episode."""
        raise NotImplementedError


class OneChoice(Seeded):
    """An environment whose action is a whole number from 0 to `_last_action`."""

    _last_action: int
    _running: bool

    def step(self, action: Any) -> Step:
        """Returns the observation, the reward, whether the episode is over, False, and the info."""
        if type(action) is not int or not 0 <= action <= self._last_action:
            action = check_whole("the action", action, 0, self._last_action)
        if self._busy:
            self._refuse_overlap()
        if not self._running:
            raise reset_needed()
        self._busy, self._running = True, False  # an error in mid-step ends the episode
        try:
            result = self._step(action)
            self._running = not result[2]
            return result
        finally:
            self._busy = False

    def _step(self, action: int) -> Step:
        raise NotImplementedError
