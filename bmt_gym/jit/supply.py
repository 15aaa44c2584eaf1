"""Random numbers for compiled code, drawn in blocks by NumPy or SciPy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from . import Callback, Floats, Ints, struct
from .state import Stateful

Sampler = Callable[[np.random.Generator, int], Floats]

_FIRST_BLOCK = 256
_LARGEST_BLOCK = 8192


@struct
class Supply(NamedTuple):
    """Endless draws from each of several samplers, which `take` knows by position."""

    blocks: Floats
    left: Ints
    refill: Callback

    @classmethod
    def of(cls, samplers: Sequence[Sampler], rng: np.random.Generator) -> "Supply":
        blocks = np.zeros((len(samplers), _LARGEST_BLOCK))
        left = np.zeros(len(samplers), np.int64)
        return cls(blocks, left, Callback.to(_Refill(samplers, rng, blocks)))

    def take(self, sampler: int) -> float:
        if self.left[sampler] == 0:
            self.left[sampler] = int(self.refill.call((sampler,)))
        self.left[sampler] -= 1
        return self.blocks[sampler, self.left[sampler]]


class _Refill(Stateful):
    """Blocks start small and double, so that a short episode pays for few unused draws."""

    def __init__(self, samplers: Sequence[Sampler], rng: np.random.Generator, blocks: Floats):
        self.samplers, self.rng, self.blocks = samplers, rng, blocks
        self.sizes = [_FIRST_BLOCK] * len(samplers)

    def __call__(self, sampler: int) -> int:
        size = self.sizes[sampler]
        self.blocks[sampler, :size] = self.samplers[sampler](self.rng, size)
        self.sizes[sampler] = min(2 * size, _LARGEST_BLOCK)
        return size
