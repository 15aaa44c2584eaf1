"""Merges the e-values that several parties hold for the same hypotheses (Vovk and Wang 2021)."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..checks import as_logs, check_values
from ..jit import Floats, bind, kernel
from ..settings import unknown

Merge = Literal["mean", "product"]


def merge_e_values(
    e_values: ArrayLike,
    merge: Merge = "mean",
    weights: ArrayLike | None = None,
    *,
    log: bool = False,
) -> Floats:
    """One e-value for each arm, from a row of e-values for each party.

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
    table = np.asarray(e_values, dtype=np.float64)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"e-values need a row for each party, unlike shape {table.shape}")
    logs = as_logs(table.ravel(), log).reshape(table.shape)
    shares = normalised_weights(merge, weights, *table.shape)
    merged = np.empty(table.shape[1])
    bind(_merge_all, logs.T.copy(), shares, merge == "product")(merged)
    with np.errstate(over="ignore"):
        return merged if log else np.exp(merged)


def calibrate(p_values: ArrayLike, kappa: float = 0.5) -> Floats:
    """The e-values κ·p^(κ − 1), for a κ in (0, 1) that was chosen without seeing the p-values.

    Validity: the function falls with p and integrates to 1 over (0, 1], so its mean is at most 1
    for any p-value. 1/p would not do: its integral is infinite. The p-values must themselves be
    valid under the contamination at hand, as a t-test's are not.
    """
    p = check_values("p-values", p_values)
    if not 0 < kappa < 1:
        raise ValueError(f"kappa must lie strictly between 0 and 1, not {kappa}")
    for wrong in p[(p <= 0) | (p > 1)][:1]:
        raise ValueError(
            f"a p-value is above 0 and at most 1, unlike {wrong}; for 'p < 0.001', give 0.001"
        )
    return kappa * p ** (kappa - 1)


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
