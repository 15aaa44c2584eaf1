"""The joint test of an arm against a control, with no pairs.

The null is that the arm's clean mean is at most the control's plus a margin. Let Aⱼ(θ) be the
wealth of bet j against "the arm's mean is at most θ + margin", and Cₖ(θ) that of bet k against "the
control's mean is at least θ". With weights fixed in advance, the e-value is

    E = inf over θ of Σ wⱼₖ·Aⱼ(θ)·Cₖ(θ)

Validity: under the null some θ makes both statements true. Each sample then multiplies every term
by one factor of conditional mean at most 1, whichever arm it is from and however that was chosen.
So the sum at that θ is a non-negative supermartingale, and E is below it: an e-process. It does not
depend on the order of the samples. What is computed is a lower bound on E over every θ, not a
minimum over some of them: see `convex_floor` and `Capped`.

Each arm's clean mean must stay the same throughout. If both drift while the traffic shifts from one
to the other, no single θ fits, and the drift is taken for an effect. `periods` allows for that.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...assumptions import NoiseAssumptions
from ...jit import Floats, kernel, struct
from ..base import optional
from .capped import Capped
from .mixing import PRIOR, Prior
from .sums import Linear, Tilted

__all__ = ["PRIOR", "JointTest", "Prior", "add_unit", "joint_test", "justified", "mixed"]

_LOG_TWO = math.log(2)


class JointTest(Protocol):
    """The test as a `struct`, with a slot for each arm. Any slot can be another's control."""

    def with_room(self, samples: int) -> "JointTest":
        """Itself, or one that shares its state, with room for so many samples in all."""

    def clear(self) -> None:
        """Forget every sample."""

    def add(self, slot: int, value: float, weight: float) -> None:
        """Take a sample, which may be infinite but not NaN.

        It counts `weight` times. The rows of a unit have weights that add up to 1: their geometric
        mean factor is below their arithmetic one, whose mean is at most 1 however they depend.
        """

    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        """A lower bound on log E: a close one, unless log E is below `cutoff` or above `enough`."""


def _add_rows(test: JointTest, slot: int, values: Floats, weight: float) -> None:
    for value in values:
        test.add(slot, value, weight / values.size)


@optional("add_unit", _add_rows)
def add_unit(test: Any, slot: int, values: Floats, weight: float) -> None:
    """Take all of an arm's values in one unit, which together count `weight` times."""
    test.add_unit(slot, values, weight)


@struct
class Mixed(NamedTuple):
    """The mean of two tests' e-values, which is one too. The first is the quicker to compute."""

    first: Any
    second: Any

    def with_room(self, samples: int) -> "Mixed":
        second = self.second.with_room(samples)  # only `Capped` keeps samples, and it comes last
        return self if second is self.second else Mixed(self.first, second)

    def clear(self) -> None:
        self.first.clear()
        self.second.clear()

    def add(self, slot: int, value: float, weight: float) -> None:
        self.first.add(slot, value, weight)
        self.second.add(slot, value, weight)

    def add_unit(self, slot: int, values: Floats, weight: float) -> None:
        add_unit(self.first, slot, values, weight)
        add_unit(self.second, slot, values, weight)

    def log_e(self, slot: int, control: int, margin: float, cutoff: float, enough: float) -> float:
        cutoff, enough = cutoff + _LOG_TWO, enough + _LOG_TWO  # for the sum
        first = self.first.log_e(slot, control, margin, -math.inf, enough)
        if first >= enough:
            return first - _LOG_TWO
        second = self.second.log_e(
            slot, control, margin, _less(cutoff, first), _less(enough, first)
        )
        return np.logaddexp(first, second) - _LOG_TWO


@kernel
def _less(log_total: float, log_part: float) -> float:
    """The log of what the part lacks of the total."""
    if log_part >= log_total:
        return -math.inf
    return log_total + math.log(-math.expm1(log_part - log_total))


def justified(assumptions: NoiseAssumptions) -> dict[Any, NoiseAssumptions]:
    """Each kind of bets that the assumptions justify, with those that it rests on."""
    kinds: dict[Any, NoiseAssumptions] = {Linear: assumptions} if assumptions.bounds else {}
    if assumptions.sigma is not None:
        unbounded = assumptions.replace(bounds=None) if kinds else assumptions
        if assumptions.sub_gaussian and assumptions.epsilon == 0:
            kinds[Tilted] = unbounded
        kinds[Capped] = unbounded
    return kinds


def mixed(tests: list[Any]) -> Any:
    """Each has half the weight that is left, so a further assumption at most halves an e-value."""
    return Mixed(tests[0], mixed(tests[1:])) if tests[1:] else tests[0]


def joint_test(assumptions: NoiseAssumptions, slots: int, prior: Prior = PRIOR) -> JointTest:
    """The test with every kind of bets that the assumptions justify."""
    return mixed([kind.of(own, slots, prior) for kind, own in justified(assumptions).items()])
