"""The terms on which a stream runs its experiments, and how each one ends."""

import math
from typing import Any, NamedTuple

from ..assumptions import as_noise_assumptions
from ..checks import MAX_STREAM_ARMS, check_whole
from ..evidence.sequences import make_sequence
from ..fdr import online_rule
from .experiment import Experiment


class Decision(NamedTuple):
    """How an experiment ended.

    Attributes:
        arm: The arm that the bounds settled on, or else the one with the highest estimate.
        p_value: The always-valid p-value at the end.
        rejected: Whether `arm` is a discovery: not the control, and `p_value` at most `level`.
        pulls: The number of results.
        level: The level that the online rule gave it.
    """

    arm: int
    p_value: float
    rejected: bool
    pulls: int
    level: float


def check_arm_count(n_arms: int) -> int:
    return check_whole("n_arms, which includes the control,", n_arms, 2, MAX_STREAM_ARMS)


class Terms:
    """How every experiment of a stream is run, checked once. See `StreamDriver` for the fields."""

    def __init__(
        self, assumptions: Any, fdr: float, evidence: str, rule: Any, margin: float
    ) -> None:
        self.assumptions = as_noise_assumptions(assumptions)
        self.sequence = make_sequence(evidence, self.assumptions)
        self.fdr, self.rule = online_rule(rule, fdr).fdr, rule
        if not 0 <= margin < math.inf:
            raise ValueError(f"margin must be finite and at least 0, not {margin}")
        self.margin = float(margin)

    def allocate(self, n_arms: int) -> Experiment:
        n_arms = check_arm_count(n_arms)
        return Experiment.allocate(n_arms, self.sequence.build(n_arms), self.margin)

    def reserve(self, experiment: Experiment, samples: int) -> Experiment:
        """`experiment`, or one that shares its results, with room for so many samples in all."""
        sequence = self.sequence.reserve(experiment.sequence, samples)
        if sequence is experiment.sequence:
            return experiment
        return experiment._replace(sequence=sequence)
