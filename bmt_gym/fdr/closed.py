"""Closed e-BH (Xu, Solari, Fischer, de Heide, Ramdas and Goeman 2025)."""

from typing import Any, NamedTuple

import numpy as np

from ..checks import as_logs, check_level
from ..io.labels import labelled_like, plain
from ..jit import Bools, Floats, bind, struct
from .ebh import ebh
from .rules import Rule
from .weights import as_weights

_ROUNDING = 1 + 1e-12  # so that a sum exactly on the line passes


def closed_ebh(e_values: Any, fdr: float = 0.05, *, weights: Any = None, log: bool = False) -> Any:
    """Which hypotheses closed e-BH rejects: all that `ebh` does, and often more. Takes the same.

    A set R is allowed if every set S has a mean e-value of at least |S ∩ R| / (fdr·|R|). This is
    the largest allowed set of the highest e-values; of equal ones, the earlier comes first.

    Validity: take S to be the nulls. The share of false discoveries is then at most `fdr` times
    their mean e-value, whose expectation is at most 1 under any dependence and at any stop.
    The sets at different stops are not nested, and their union has no guarantee.

    With weights, S's mean is the weighted one: multiplying the e-values alone would lose the FDR.
    The search takes S's total weight to be the most that a set of its size can have.
    """
    return labelled_like(e_values, _largest_allowed(e_values, fdr, weights, log, on_merit=False))


def _on_merit(e_values: Floats, fdr: float, weights: Floats | None = None) -> Bools:
    """Enough strong arms would carry any other along, even one never measured.

    So a report adds to e-BH's set only arms with e-values above 1, and equal ones all or none.
    Any allowed set keeps the guarantee, however it was chosen.
    """
    return _largest_allowed(e_values, fdr, weights, log=False, on_merit=True)


RULE = Rule(_on_merit, summary="closed e-BH, for a stop: all that e-BH finds, and often more")


def _largest_allowed(e_values: Any, fdr: float, weights: Any, log: bool, on_merit: bool) -> Bools:
    logs, shares = as_logs(plain("e-values", e_values), log), as_weights(weights, e_values)
    weighted = logs + np.log(shares)
    order = np.argsort(-weighted, kind="stable")
    weighted = weighted[order]
    assured = int(ebh(weighted, fdr, log=True).sum())
    wanted = np.arange(logs.size) >= assured  # for each arm, the set that ends with it
    if on_merit:
        wanted &= np.logical_and.accumulate(~wanted | (logs[order] > 0))
        wanted[:-1] &= weighted[:-1] > weighted[1:]
    # One value of K / fdr is enough for any set, so nothing larger matters.
    values = np.exp(np.minimum(weighted[::-1], np.log(2 * (logs.size + 1) / fdr)))
    shares = -np.sort(-shares)
    sets = _Sets(values, _running(values), shares, _running(shares), check_level(fdr))
    mask = np.zeros(logs.size, np.bool_)
    mask[order[: max(bind(_Sets.largest, sets)(wanted), assured)]] = True
    return mask


def _running(values: Floats) -> Floats:
    return np.append(0.0, values.cumsum())


@struct
class _Sets(NamedTuple):
    """Of the sets that share so many members with R, the hardest has R's lowest, and the lowest
    outside R for as long as they pull its mean down."""

    values: Floats  # rising
    sums: Floats
    weights: Floats  # falling
    weight_sums: Floats
    fdr: float

    def largest(self, wanted: Bools) -> int:
        """Being allowed is not monotone in the size, but near sizes tend to fail alike."""
        witness = 1
        for size in range(self.values.size, 0, -1):
            if wanted[size - 1]:
                failure = self.first_failure(size, witness, size)
                witness = failure if failure else self.first_failure(size, 1, min(witness, size))
                if not witness:
                    return size
        return 0

    def first_failure(self, size: int, shared: int, last: int) -> int:
        """The first number of shared members, in this range, for which a set fails; or 0."""
        outside, stride = self.values.size - size, 1
        while shared <= last:
            held = (self.sums[outside + shared] - self.sums[outside]) * _ROUNDING
            if held < self.needed(size, shared):
                return shared
            further = min(shared + stride, last)  # both sides rise, so a surplus covers a stretch
            if held >= self.needed(size, further):
                shared, stride = further + 1, 2 * stride
            else:
                shared, stride = shared + 1, max(stride // 2, 1)
        return 0

    def needed(self, size: int, shared: int) -> float:
        """What the shared members must add up to."""
        mean, low, high = shared / (size * self.fdr), 0, self.values.size - size
        while low < high:
            middle = (low + high) // 2
            if self.values[middle] < mean * self.weights[shared + middle]:
                low = middle + 1
            else:
                high = middle
        return mean * self.weight_sums[shared + low] - self.sums[low]
