"""What an experiment needs from any kind of confidence sequence."""

from typing import Any, Protocol

from ...assumptions import NoiseAssumptions

LOWER, UPPER = 0, 1


class SequenceKernel(Protocol):
    """A confidence sequence as a `struct`, with state for each arm.

    A level δ is given as its critical value, log(1/δ). For either `side`, the probability that
    `minus_log_p(arm, side, true mean)` ever reaches log(1/δ) is at most δ. That is one event for
    all levels, which is what lets a p-value be read off by varying δ.

    `estimate`, `bound` and `minus_log_p` describe the samples up to the arm's last refresh.
    """

    def clear(self) -> None:
        """Release what all the arms share."""

    def add(self, arm: int, seen: int, value: float) -> None:
        """Take a sample, which may be infinite but not NaN. An arm restarts when `seen` is 0."""

    def refresh(self, arm: int, count: int) -> bool:
        """Catch up with the arm's `count` samples, unless too few are new. Returns whether."""

    def estimate(self, arm: int) -> float:
        """The arm's mean, as far as one can tell. It lies between any two bounds."""

    def bound(self, arm: int, side: int, critical: float) -> float:
        """The `LOWER` or `UPPER` bound: every mean beyond it is rejected at that value."""

    def minus_log_p(self, arm: int, side: int, mean: float) -> float:
        """The evidence that the arm's mean is above `mean` (`LOWER`), or below it (`UPPER`)."""


class ConfidenceSequence:
    """A kind of confidence sequence, under some assumptions."""

    def __init__(self, assumptions: NoiseAssumptions) -> None:
        # Evidence expects a threshold. Every one is tried here, so this one is only an origin.
        self.assumptions = assumptions.at(assumptions.bounds[0] if assumptions.bounds else 0.0)

    def objection(self) -> str | None:
        """Why the assumptions do not make it valid, if so. Only simulations may then run it."""
        return None

    def build(self, n_arms: int) -> SequenceKernel:
        raise NotImplementedError

    def reserve(self, kernel: Any, samples: int) -> SequenceKernel:
        """`kernel`, or a copy of it, with room for so many samples in all, if it keeps them."""
        return kernel
