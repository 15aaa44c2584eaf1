"""What every environment does with its generator, its metadata and calls that overlap."""

import copy
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from ..jit.state import Exclusive, exclusive
from .render import check_render_mode


class Seeded(Exclusive):
    """Samples are drawn ahead in blocks, which a new `np_random` must replace at once."""

    metadata: Any
    _np_random: np.random.Generator | None = None
    _np_random_seed: int | None = None

    def __init__(self, render_mode: str | None) -> None:
        self.render_mode = check_render_mode(render_mode)
        self.metadata = copy.deepcopy(self.metadata)

    @property
    def np_random(self) -> np.random.Generator:
        if self._np_random is None:
            self._np_random, self._np_random_seed = seeding.np_random()
        return self._np_random

    @np_random.setter
    @exclusive
    def np_random(self, rng: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = rng, -1  # Gymnasium's mark for an unknown seed
        self._follow_generator()

    def _follow_generator(self) -> None:
        """Draw from `np_random` from now on, keeping any running episode."""
        raise NotImplementedError
