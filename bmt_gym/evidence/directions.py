"""Evidence for "below" and for "both", made of evidence for "above".

An arm is below the threshold when its negated values are above the negated threshold, so any kind
of evidence serves, built from the mirrored assumptions of `Assumptions.facing`.

With both directions there are 2K hypotheses, "arm i is not above" and "arm i is not below". Each
has its own e-process, and all of an arm's samples count for both. An arm is claimed only on the
side with the larger e-value, so it is found once, and a claim on the wrong side rejects a true
hypothesis: it is a false discovery like any other.

Validity: an arm's two e-processes stop together when it is found, so at any stop they are e-values
for their hypotheses. They still are once the smaller is lowered to 0, however that is chosen. A
rule that allows any dependence then holds its level on the 2K (see `Rule.apply`). e-BH rejects k of
them when k are at least 2K/(δk), and so is e-BH at level δ/2 on the K larger ones, which is what a
ledger runs. The larger is no e-value by itself; half of it is, being at most the mean of the two.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..assumptions import Assumptions
from ..jit import Floats, Ints, Records, kernel, struct
from .base import Evidence, EvidenceKernel, open_unit, reset

ABOVE, BELOW, _PEAK = range(3)


@struct
class BySide(NamedTuple):
    """Each slot's log e-value on either side. It marks the stronger side in a ledger's arms."""

    logs: Floats  # by slot: `ABOVE`, `BELOW`, and the most that either has been
    arms: Records  # the ledger's, with or without a trial axis
    keep_best: bool  # the rule goes by the largest e-value so far, so the claim is on its side

    @classmethod
    def of(cls, ledger: Any) -> "BySide":
        return cls(np.zeros((ledger.arms.size, 3)), ledger.arms, ledger.keep_best)

    def clear(self, slot: int) -> None:
        self.logs[slot, ABOVE] = self.logs[slot, BELOW] = self.logs[slot, _PEAK] = 0.0

    def note(self, slot: int, above: float, below: float) -> float:
        """Returns the larger. A rejected arm keeps its side."""
        logs, larger = self.logs[slot], max(above, below)
        if self.arms.flat[slot].rejected:
            return larger
        if larger > logs[_PEAK] or not self.keep_best:
            self.arms.flat[slot].below = below > above
        logs[ABOVE], logs[BELOW], logs[_PEAK] = above, below, max(larger, logs[_PEAK])
        return larger

    def lag(self, slot: int, side: int) -> float:
        """How far one side's log e-value is behind the larger."""
        own, other = self.logs[slot, side], self.logs[slot, 1 - side]
        return other - own if own < other else 0.0


def build_directed(
    evidence: Evidence, assumptions: Assumptions, fdr: float, by_side: BySide
) -> EvidenceKernel:
    """`evidence` for the direction of the assumptions, with a slot for each of `by_side`."""
    sides = [
        evidence.build(assumptions.facing(side.sign), side.share * fdr, len(by_side.logs))
        for side in assumptions.hypotheses()
    ]
    return directed(sides, assumptions, by_side)


def directed(sides: Sequence[Any], assumptions: Assumptions, by_side: BySide) -> EvidenceKernel:
    """One kernel, from a kernel that looks above for each side that is tested."""
    if assumptions.direction == "both":
        return Larger(sides[0], Mirrored(sides[1]), by_side, assumptions.threshold)
    return sides[0] if assumptions.direction == "above" else Mirrored(sides[0])


@struct
class Mirrored(NamedTuple):
    """Evidence on the negated values."""

    evidence: Any

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        return self.evidence.update(slot, seen, log_e, -value)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        _negate(values)
        log_e = self.evidence.update_unit(slot, seen, log_e, values)
        _negate(values)
        return log_e

    def reset(self, ledger: Any) -> None:
        reset(self.evidence, ledger)

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        _negate(controls)
        open_unit(self.evidence, arms, controls)
        _negate(controls)


@kernel
def _negate(values: Floats) -> None:
    """In place, since kernels allocate nothing."""
    for place in range(values.size):
        values[place] = -values[place]


@struct
class Larger(NamedTuple):
    """The larger of the e-values for above and for below.

    No value is the worst for both, so NaN stands for a reading that failed: each side counts its
    own worst, and a policy is shown the threshold.
    """

    above: Any
    below: Any
    by_side: BySide
    threshold: float

    def show(self, value: float) -> float:
        return value if value == value else self.threshold

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        if seen == 0:
            self.by_side.clear(slot)
        logs = self.by_side.logs[slot]
        low, high = (value, value) if value == value else (-math.inf, math.inf)
        above = self.above.update(slot, seen, logs[ABOVE], low)
        return self.by_side.note(slot, above, self.below.update(slot, seen, logs[BELOW], high))

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        if seen == 0:
            self.by_side.clear(slot)
        logs = self.by_side.logs[slot]
        above = self.above.update_unit(slot, seen, logs[ABOVE], values)
        return self.by_side.note(
            slot, above, self.below.update_unit(slot, seen, logs[BELOW], values)
        )

    def reset(self, ledger: Any) -> None:
        for arm in ledger.arms:
            arm.below = False
        reset(self.above, ledger)
        reset(self.below, ledger)

    def open_unit(self, arms: Ints, controls: Floats) -> None:
        open_unit(self.above, arms, controls)
        open_unit(self.below, arms, controls)
