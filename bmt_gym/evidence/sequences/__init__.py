"""Confidence sequences: bounds on an arm's clean mean that hold at all times at once."""

from ...assumptions import NoiseAssumptions
from ...settings import unknown
from .base import LOWER, UPPER, ConfidenceSequence, SequenceKernel
from .bounded import Bounded
from .lil import Lil
from .robust import Robust

__all__ = ["LOWER", "SEQUENCES", "UPPER", "ConfidenceSequence", "SequenceKernel", "make_sequence"]

SEQUENCES: dict[str, type[ConfidenceSequence]] = {"lil": Lil, "bounded": Bounded, "robust": Robust}

_LOOSE_RANGE = 20  # in sigmas: bounds further apart say less than sigma does


def choose_sequence(assumptions: NoiseAssumptions) -> str:
    """What "auto" stands for: of the kinds that the assumptions justify, the one that suits."""
    sigma, epsilon = assumptions.sigma, assumptions.epsilon
    light_tails = assumptions.sub_gaussian and epsilon == 0
    if assumptions.bounds is not None:
        width = assumptions.bounds[1] - assumptions.bounds[0]
        if sigma is None:
            return "bounded"
        # Corruption can move a mean by ε·width within bounds, and by about this within sigma.
        reach = 2 * sigma * epsilon ** (1 - 1 / assumptions.moment)
        if width <= _LOOSE_RANGE * sigma and epsilon * width <= reach:
            return "bounded"
    return "lil" if light_tails else "robust"


def check_sequence(name: object) -> None:
    if not isinstance(name, str) or (name != "auto" and name not in SEQUENCES):
        raise unknown("confidence sequence", name, ["auto", *SEQUENCES])


def make_sequence(name: str, assumptions: NoiseAssumptions) -> ConfidenceSequence:
    """A confidence sequence from "auto" or a name in `SEQUENCES`."""
    check_sequence(name)
    return SEQUENCES[choose_sequence(assumptions) if name == "auto" else name](assumptions)
