"""How each kind of evidence reads a block, and what its policy is then shown."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, Ints, struct
from .base import Evidence, EvidenceKernel
from .baselines import TTest
from .ranks import Ranks
from .scaling import FINITE

# All that a policy knows of normal scores, whatever the noise, the blocks and blind corruption.
SCORES = Assumptions(threshold=0, sigma=1, epsilon=0, sub_gaussian=True)


class ByRanks(Evidence):
    """Ranks against each block's controls, for scenarios that have them. It needs no σ or ε."""

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> EvidenceKernel:
        """Whatever counts samples one by one calls this, and so has no controls to give."""
        raise ValueError(
            "ranks needs controls, and there are none here. To simulate them, give compare a "
            "scenario with blocks = { size = 96, controls = 8 }; for your own measurements, use "
            "RankAgent or analyze --ranks"
        )


class InBlocks(Evidence):
    """Any `evidence`, in a form that takes each block as one unit, with so many `controls`."""

    evidence: Evidence
    controls: int

    @property
    def is_by_ranks(self) -> bool:
        return isinstance(self.evidence, ByRanks) and self.controls > 0

    def build(self, assumptions: Assumptions, fdr: float, slots: int) -> Any:
        if self.is_by_ranks:
            return _Ranked(Ranks.allocate(slots, self.controls), _normal_scores(self.controls))
        if self.evidence.sees_all_arms():
            raise ValueError(
                "an e-process that sees all the arms cannot run in blocks, since a bet learned "
                "from one arm of a block could exploit the error that it shares with the next. "
                "Use one object for each arm, with update(value), or set blocks=None"
            )
        kernel = self.evidence.build(assumptions, fdr, slots)
        if isinstance(self.evidence, TTest):
            return _Centred(kernel, np.zeros(1), assumptions.threshold)
        if self.evidence.takes_units():
            return kernel
        return _FirstRows(kernel, np.zeros(slots, np.int64))


def _normal_scores(n_controls: int) -> Floats:
    """By twice the number of controls below a value, plus the ties. A null's have variance 1."""
    shares = np.arange(1, 2 * n_controls + 2) / (2 * n_controls + 2)
    scores = np.array([NormalDist().inv_cdf(share) for share in shares])
    return scores / scores[::2].std()


@struct
class _Ranked(NamedTuple):
    """Shows the normal score of a value's rank, which no shift, scale or failure can distort."""

    ranks: Ranks
    scores: Floats

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        self.ranks.open_unit(arms, controls)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        return self.ranks.update_unit(slot, seen, log_e, values)

    def show(self, value: float) -> float:
        below, not_above = self.ranks.place(value)
        return self.scores[below + not_above]


@struct
class _FirstRows(NamedTuple):
    """Evidence that cannot pool a unit stays valid by taking only its first value."""

    evidence: Any
    taken: Ints

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        earlier = self.taken[slot] if seen else 0
        self.taken[slot] = earlier + 1
        return self.evidence.update(slot, earlier, log_e, values[0])


@struct
class _Centred(NamedTuple):
    """As a screener would: every well counts, less the mean of its block's controls."""

    evidence: Any
    drift: Floats  # of the open block's controls from the threshold
    threshold: float

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        self.drift[0] = 0.0
        for value in controls:
            self.drift[0] += min(max(value - self.threshold, -FINITE), FINITE) / controls.size

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        for row, value in enumerate(values):
            log_e = self.evidence.update(slot, seen + row, log_e, self.show(value))
        return log_e

    def show(self, value: float) -> float:
        return value - self.drift[0]
