"""What every environment does with its generator, its metadata and calls that overlap."""

import copy
from typing import Any

import gymnasium
import numpy as np

from ..jit.state import Exclusive, exclusive
from ..settings import unknown


class Seeded(Exclusive):
    """Samples are drawn ahead in blocks, which a new `np_random` must replace at once."""

    metadata: Any
    _np_random: np.random.Generator | None = None
    _np_random_seed: int | None = None

    def __init__(self, render_mode: str | None) -> None:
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
