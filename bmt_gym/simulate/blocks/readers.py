"""How each kind of evidence reads a block, and what its policy is then shown.

A reader has `open_block(controls)`; `update_unit`, for all of one arm's values in that block; and
`show(value)`.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ...assumptions import Assumptions
from ...evidence import Evidence
from ...evidence.by_ranks import ByRanks
from ...evidence.ranks import Ranks
from ...evidence.scaling import FINITE
from ...evidence.t_test import TTest
from ...jit import Floats, Ints, struct
from ...scenarios import Scenario

# All that a policy knows of normal scores, whatever the noise, the blocks and blind corruption.
_SCORES = Assumptions(threshold=0, sigma=1, epsilon=0, sub_gaussian=True)


def reader_of(evidence: Evidence, scenario: Scenario, slots: int) -> tuple[Any, Assumptions]:
    """The reader, and the assumptions that describe what it shows."""
    promised, n_controls = scenario.assumptions, scenario.n_controls
    if isinstance(evidence, ByRanks) and n_controls:
        return _Ranked(Ranks.allocate(slots, n_controls), _normal_scores(n_controls)), _SCORES
    kernel = evidence.build(promised, scenario.fdr, slots)
    if isinstance(evidence, TTest):
        return _Centred(kernel, np.zeros(1), promised.threshold), promised
    if evidence.takes_units():
        return _Units(kernel), promised
    return _Units(_FirstRows(kernel, np.zeros(slots, np.int64))), promised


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

    def open_block(self, controls: Floats) -> None:
        self.ranks.open_block(controls)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        return self.ranks.update_unit(slot, seen, log_e, values)

    def show(self, value: float) -> float:
        below, not_above = self.ranks.place(value)
        return self.scores[below + not_above]


@struct
class _Units(NamedTuple):
    """Evidence against the threshold, which has no use for controls."""

    evidence: Any

    def open_block(self, controls: Floats) -> None:
        pass

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        return self.evidence.update_unit(slot, seen, log_e, values)

    def show(self, value: float) -> float:
        return value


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

    def open_block(self, controls: Floats) -> None:
        self.drift[0] = 0.0
        for value in controls:
            self.drift[0] += min(max(value - self.threshold, -FINITE), FINITE) / controls.size

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        for row, value in enumerate(values):
            log_e = self.evidence.update(slot, seen + row, log_e, self.show(value))
        return log_e

    def show(self, value: float) -> float:
        return value - self.drift[0]
