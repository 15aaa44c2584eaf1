"""Closed e-BH (Xu, Solari, Fischer, de Heide, Ramdas and Goeman 2025)."""

from typing import Any, NamedTuple

import numpy as np

from ..checks import as_logs, check_level
from ..io.labels import labelled_like, plain
from ..jit import Bools, Floats, bind, struct
from ..jit.search import count_below
from .ebh import as_weights, ebh

_ROUNDING = 1 + 1e-12  # so that a sum exactly on the line passes


def closed_ebh(e_values: Any, fdr: float = 0.05, *, weights: Any = None, log: bool = False) -> Any:
    """Which hypotheses closed e-BH rejects: all that `ebh` does, and often more. Takes the same.

    A set R is allowed if every set S has a mean e-value of at least |S ∩ R| / (fdr·|R|). This is
    the largest allowed set of the highest e-values; of equal ones, the earlier comes first.

    Validity: take S to be the nulls. The share of false discoveries is then at most `fdr` times
    their mean e-value, whose expectation is at most 1 under any dependence and at any stop.
    The sets at different stops are not nested, and their union has no guarantee.

    With weights, S's mean is the weighted one: multiplying the e-values alone would lose the FDR.
    The highest e-values are then those that are highest when multiplied by their weights.
    """
    return labelled_like(e_values, _largest_allowed(e_values, fdr, weights, log, on_merit=False))


def reportable(e_values: Floats, fdr: float, weights: Floats | None = None) -> Bools:
    """The allowed set that a report names.

    Enough strong arms would carry any other along, even one that was never measured.
    So a report adds to e-BH's set only arms with e-values above 1, and equal ones all or none.
    Any allowed set keeps the guarantee, however it was chosen.
    """
    return _largest_allowed(e_values, fdr, weights, log=False, on_merit=True)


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
    values, fdr = np.exp(np.minimum(weighted, np.log(2 * (logs.size + 1) / fdr))), check_level(fdr)
    if weights is None:
        rising = values[::-1].copy()
        size = bind(_Sets.largest, _Sets(rising, _running(rising), fdr))(wanted)
    else:
        size = _WeightedSets(values, shares[order], fdr).largest(wanted)
    mask = np.zeros(logs.size, np.bool_)
    mask[order[: max(size, assured)]] = True
    return mask


def _running(values: Floats) -> Floats:
    return np.append(0.0, values.cumsum())


@struct
class _Sets(NamedTuple):
    """Of the sets that share so many members with R, the hardest has R's lowest, and the lowest
    outside R for as long as they pull its mean down."""

    values: Floats  # rising
    sums: Floats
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
        mean = shared / (size * self.fdr)
        lower = count_below(self.values[: self.values.size - size], mean, False)
        return mean * (shared + lower) - self.sums[lower]


class _WeightedSets:
    """With t = a / (fdr·|R|), every set S that shares a members with R needs Σ wᵢ(eᵢ − t) ≥ 0.

    The hardest has the a lowest terms in R, and the negative ones outside it. `values` are the
    products wᵢeᵢ, falling.
    """

    def __init__(self, values: Floats, weights: Floats, fdr: float) -> None:
        self.values, self.weights, self.fdr = values * _ROUNDING, weights, fdr
        low = np.flatnonzero(self.values < weights / fdr)  # no other term is ever negative
        self.rising = low[np.argsort(self.values[low] / weights[low])]

    def largest(self, wanted: Bools) -> int:
        """Bisects the sizes left. A set that fails for one is tried on all, and rules out many."""
        sizes, best = np.flatnonzero(wanted) + 1, 0
        while sizes.size:
            size = sizes[sizes.size // 2]
            if (members := self.failing_set(size)) is None:
                sizes, best = sizes[sizes > size], size
            else:
                mean = self.values[members].sum() / self.weights[members].sum()
                passes = mean * _ROUNDING >= members.cumsum()[sizes - 1] / (self.fdr * sizes)
                sizes = sizes[passes & (sizes != size)]
        return best

    def failing_set(self, size: int) -> Bools | None:
        """The sum of R's a lowest terms is concave in t, so it is above its chord between two t."""
        values, weights = self.values, self.weights
        levels = np.arange(1, size + 1) / (size * self.fdr)
        outside = self.rising[self.rising >= size]
        lower = np.searchsorted(values[outside] / weights[outside], levels)
        needed = levels * _running(weights[outside])[lower] - _running(values[outside])[lower]

        def lowest_sums(at: int) -> Floats:
            return np.sort(values[:size] - levels[at] * weights[:size]).cumsum()

        spans = [(0, lowest_sums(0), lowest_sums(-1))]
        while spans:
            first, left, right = spans.pop()
            along = np.linspace(0, 1, left.size)
            slack = (1 - along) * left + along * right - needed[first : first + left.size]
            if slack[worst := int(slack.argmin())] >= 0:
                continue
            if worst in (0, left.size - 1):  # at its ends, the chord is exact
                terms = values - levels[first + worst] * weights
                members = np.append(np.zeros(size, np.bool_), terms[size:] < 0)
                members[np.argpartition(terms[:size], first + worst)[: first + worst + 1]] = True
                return members
            middle = lowest_sums(first + worst)[first : first + left.size]
            spans.append((first, left[: worst + 1], middle[: worst + 1]))
            spans.append((first + worst, middle[worst:], right[worst:]))
        return None
