"""Merges the e-values of several parties, or of an earlier study (Vovk and Wang 2021)."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_logs, check_values
from ..io.labels import in_order, labelled_like, labels_of, plain
from ..jit import Floats, bind, kernel, struct
from ..settings import unknown
from .base import EvidenceKernel, reset

Merge = Literal["mean", "product"]


def merge_e_values(
    e_values: Any,
    merge: Merge = "mean",
    weights: Any = None,
    *,
    log: bool = False,
) -> Any:
    """One e-value for each arm, from a row of e-values for each party.

    Series, dicts and a DataFrame's rows are matched by label, and the result has the first row's.

    Validity: a weighted mean of e-values has mean at most 1 under any dependence, by linearity.
    A product does if each factor has mean at most 1 given those before it, so only if every party
    has fresh samples of its own. Over shared samples it counts the same luck again, and is invalid.

    Args:
        e_values: A party that never studied an arm gives 1. One that left an arm out of its
            report because of the result gives 0.
        merge: "mean" or "product".
        weights: For the mean, fixed before any data: one for each party, or a row for each party,
            with 0 for the arms that it does not hold. They are scaled to sum to 1 for each arm.
        log: Whether the arguments and the result are log e-values.
    """
    parties, rows = _rows(e_values)
    if not rows or (first := plain("e-values", rows[0])).ndim != 1 or not first.size:
        raise ValueError("e-values need a row for each party, with an entry for each arm")
    arms = labels_of(rows[0]) or range(first.size)
    table = np.array([in_order("e-values", row, arms) for row in rows])
    if weights is not None:
        weights = _matched_weights(weights, parties or _names(rows), arms)
    logs = as_logs(table.ravel(), log).reshape(table.shape)
    shares = normalised_weights(merge, weights, *table.shape)
    merged = np.empty(table.shape[1])
    bind(_merge_all, logs.T.copy(), shares, merge == "product")(merged)
    with np.errstate(over="ignore"):
        return labelled_like(rows[0], merged if log else np.exp(merged))


def _rows(table: Any) -> tuple[list[Hashable] | None, list[Any]]:
    """The parties' labels, if they have any, and their rows."""
    if hasattr(table, "iterrows"):
        return list(table.index), [row.rename(None) for _, row in table.iterrows()]
    rows = table.values() if isinstance(table, Mapping) else table
    return labels_of(table), list(rows) if np.iterable(rows) else []


def _names(rows: list[Any]) -> Sequence[Hashable]:
    """Series with names of their own are known by them, and other rows by position."""
    names = [getattr(row, "name", None) for row in rows]
    return names if len(set(names) - {None}) == len(rows) else range(len(rows))


def _matched_weights(weights: Any, parties: Sequence[Hashable], arms: Sequence[Hashable]) -> Floats:
    labels, rows = _rows(plain("weights", weights) if np.ma.isMaskedArray(weights) else weights)
    if labels is not None and (labels != list(range(len(rows))) or set(labels) == set(parties)):
        places = in_order("weights", dict(zip(labels, range(len(rows)), strict=True)), parties)
        rows = [rows[int(place)] for place in places]
    if rows and np.iterable(rows[0]):
        return np.array([in_order("weights", row, arms) for row in rows])
    return plain("weights", rows)


def calibrate(p_values: Any, kappa: float = 0.5) -> Any:
    """The e-values κ·p^(κ − 1), for a κ in (0, 1) that was chosen without seeing the p-values.

    Validity: the function falls with p and integrates to 1 over (0, 1], so its mean is at most 1
    for any p-value. 1/p would not do: its integral is infinite. The p-values must themselves be
    valid under the contamination at hand, as a t-test's are not. Labels are kept.
    """
    p = check_values("p-values", plain("p-values", p_values))
    if not 0 < kappa < 1:
        raise ValueError(f"kappa must lie strictly between 0 and 1, not {kappa}")
    for wrong in p[(p <= 0) | (p > 1)][:1]:
        raise ValueError(
            f"a p-value is above 0 and at most 1, unlike {wrong}; for 'p < 0.001', give 0.001"
        )
    return labelled_like(p_values, kappa * p ** (kappa - 1))


def normalised_weights(
    merge: Merge, weights: ArrayLike | None, n_parties: int, n_arms: int
) -> Floats:
    """A row for each arm, which sums to 1 over the parties."""
    if merge not in get_args(Merge):
        raise unknown("merge", merge, get_args(Merge))
    if merge == "product" and weights is not None:
        raise ValueError("weights are for the mean; a product takes none")
    given = np.ones(n_parties) if weights is None else np.asarray(weights, dtype=np.float64)
    if given.shape not in ((n_parties,), (n_parties, n_arms)):
        raise ValueError(f"{n_parties} parties need a weight each, not shape {given.shape}")
    totals = given.sum(axis=0)
    if not ((given >= 0).all() and np.isfinite(totals).all() and (totals > 0).all()):
        raise ValueError("weights must be finite and at least 0, with one above 0 for every arm")
    return np.broadcast_to((given / totals).T, (n_arms, n_parties)).copy()


@kernel
def merged_log(logs: Floats, weights: Floats, product: bool) -> float:
    """The log of the product or the weighted mean, over the parties whose weight is above 0."""
    top, total = -math.inf, 0.0
    for party in range(logs.size):
        if weights[party] > 0:
            top, total = max(top, logs[party]), total + logs[party]
    if product:
        return -math.inf if math.isnan(total) else total  # 0 × ∞ is no evidence
    if math.isinf(top):
        return top
    mean = 0.0
    for party in range(logs.size):
        if weights[party] > 0:
            mean += weights[party] * math.exp(logs[party] - top)
    return top + math.log(mean)


def _merge_all(logs: Floats, weights: Floats, product: bool, merged: Floats) -> None:
    for arm in range(merged.size):
        merged[arm] = merged_log(logs[arm], weights[arm], product)


@struct
class Resumption(NamedTuple):
    """Each arm's earlier e-value, merged with the evidence of its new samples.

    Validity: the new samples are fresh, so their evidence is an e-process that starts at 1 given
    all that came before, the earlier study included. At any stopping time, its weighted mean with
    the earlier e-value and its product with it therefore both have mean at most 1.
    """

    fresh: EvidenceKernel
    logs: Floats  # for each arm, the earlier log e-value and the new samples'
    weights: Floats
    product: bool

    @classmethod
    def of(
        cls, fresh: EvidenceKernel, earlier: Floats, merge: Merge, weights: ArrayLike | None = None
    ) -> "Resumption":
        assert not hasattr(fresh, "renew")  # its e-values would be used when out of date
        logs = np.column_stack([earlier, np.zeros(earlier.size)])
        return cls(fresh, logs, normalised_weights(merge, weights, 2, 1)[0], merge == "product")

    def reset(self, ledger: Any) -> None:
        """The earlier e-values may be enough to reject some arms at once."""
        reset(self.fresh, ledger)
        for arm in range(ledger.arms.size):
            ledger.revise(arm, self.merged(arm))
        ledger.settle()

    def update(self, slot: int, seen: int, log_e: float, value: float) -> float:
        self.logs[slot, 1] = self.fresh.update(slot, seen, self.logs[slot, 1], value)
        return self.merged(slot)

    def update_unit(self, slot: int, seen: int, log_e: float, values: Floats) -> float:
        fresh: Any = self.fresh
        self.logs[slot, 1] = fresh.update_unit(slot, seen, self.logs[slot, 1], values)
        return self.merged(slot)

    def merged(self, slot: int) -> float:
        return merged_log(self.logs[slot], self.weights, self.product)
