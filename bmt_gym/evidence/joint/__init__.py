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
to the other, no single θ fits, and the drift is taken for an effect.
"""

from typing import Any, Protocol

from ...assumptions import NoiseAssumptions
from ..sequences import choose_sequence
from .capped import Capped
from .mixing import PRIOR, Prior
from .sums import Linear, Tilted

__all__ = ["PRIOR", "JointTest", "Prior", "joint_test"]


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

    def log_e(self, slot: int, control: int, margin: float, bar: float, enough: float) -> float:
        """A lower bound on log E: a close one, unless log E is below `bar` or above `enough`."""


def joint_test(assumptions: NoiseAssumptions, slots: int, prior: Prior = PRIOR) -> JointTest:
    """The test with the bets that suit the assumptions."""
    kinds: dict[str, Any] = {"bounded": Linear.of, "lil": Tilted.of, "robust": Capped.of}
    return kinds[choose_sequence(assumptions)](assumptions, slots, prior)
