"""Ranks the methods of one comparison, with paired intervals for their gaps to the best."""

import math

import numpy as np
import pandas as pd

from ..jit import Floats
from ..simulate.intervals import bounded_interval, rate_limits, total_interval
from ..simulate.results import Comparison, Results
from ..simulate.runner import Outcome, most_pulls

Gap = tuple[float, float, float]  # an estimate and its 95% limits; NaN where there is none


def standings(results: Results) -> pd.DataFrame:
    """The summary, with `rank`, `peak_fdr`, `fdr_exceeded`, and the gaps to the method ranked 1.

    Methods share their trials, so the gaps are paired, and their 95% intervals are narrower than
    the methods' own would suggest. Methods that exceed the FDR level rank last. The rest rank by
    pulls to target and then TPR; in a stream, by BDR (to a hundredth) and then pulls.
    """
    table = results.summary.drop(columns="seconds")
    rates = [name for name in table if name.startswith(("tpr", "bdr", "fdr")) or "error" in name]
    table = table.astype(dict.fromkeys(rates, float))
    peak = results.curves.groupby("method")["fdr"].max()
    table["peak_fdr"] = np.maximum(table["fdr"], table["method"].map(peak))
    table["fdr_exceeded"] = table["method"].map(results.fdr_exceeded)
    single = isinstance(results, Comparison)
    power, hits = ("tpr", "true") if single else ("bdr", "best")
    if single:
        keys = [-table["tpr"], table["pulls_to_target"].astype(float)]
    else:
        keys = [table["pulls"], -table["bdr"].round(2)]
    order = np.lexsort([*keys, table["fdr_exceeded"]])
    table["rank"] = np.argsort(order) + 1
    outcomes = list(results.outcomes.values())
    best = outcomes[order[0]]
    if single:
        pulls = table.filter(like="pulls_to_target").astype(float).to_numpy()
        gaps = [
            _target_gap(outcome, own, best, pulls[order[0]])
            for outcome, own in zip(outcomes, pulls, strict=True)
        ]
    else:
        most = most_pulls(results.scenario)
        table[["pulls_low", "pulls_high"]] = [
            total_interval(outcome.trials["pulls"], 0, most) for outcome in outcomes
        ]
        extra = [outcome.trials["pulls"] - best.trials["pulls"] for outcome in outcomes]
        gaps = [(each.mean(), *total_interval(each, -most, most)) for each in extra]
    table[["pulls_gap", "pulls_gap_low", "pulls_gap_high"]] = gaps
    effects = best.trials["non_nulls"]
    gains = [(run.trials[hits] - best.trials[hits])[effects > 0] for run in outcomes]
    table[[f"{power}_gap", f"{power}_gap_low", f"{power}_gap_high"]] = [
        _rate_gap(gain / effects[effects > 0]) for gain in gains
    ]
    for gap in ("pulls_gap", f"{power}_gap"):  # the best method is no distance from itself
        table.loc[order[0], [f"{gap}_low", f"{gap}_high"]] = table.loc[order[0], gap]
    for rate, n in ((power, int(np.count_nonzero(effects))), ("fdr", effects.size)):
        limits = rate_limits(table[rate], table[f"{rate}_error"], n)
        table[f"{rate}_low"], table[f"{rate}_high"] = limits
    return table


def _rate_gap(differences: Floats) -> Gap:
    mean = float(differences.mean()) if differences.size else math.nan
    return mean, *bounded_interval(differences, -1, 1)


def _target_gap(outcome: Outcome, own: Floats, best_outcome: Outcome, best: Floats) -> Gap:
    """The gap in pulls to target, from each method's own estimate and limits.

    The distances to the limits combine as standard errors do (Zou and Donner 2008). Each estimate
    errs as the TPR at its pull does, so those TPRs give the correlation.
    """
    gap = own[0] - best[0]
    if math.isnan(gap):
        return math.nan, math.nan, math.nan
    if np.isfinite(own).all() and np.array_equal(outcome.rejections, best_outcome.rejections):
        return 0.0, 0.0, 0.0
    tprs = _tprs_at(outcome, own[0]), _tprs_at(best_outcome, best[0])
    correlation = np.asarray(np.corrcoef(tprs))[0, 1] if min(map(np.ptp, tprs)) > 0 else 0.0

    def combined(one: float, other: float) -> float:
        return math.sqrt(abs(one**2 + other**2 - 2 * correlation * one * other))

    return (
        gap,
        gap - combined(own[0] - own[1], best[2] - best[0]),
        gap + combined(own[2] - own[0], best[0] - best[1]),
    )


def _tprs_at(outcome: Outcome, pull: float) -> Floats:
    """The TPR of each trial that has a non-null arm."""
    rejections, non_nulls = outcome.rejections, outcome.trials["non_nulls"]
    found = rejections["trial"][rejections["truth"] & (rejections["pull"] <= pull)]
    return np.bincount(found, minlength=non_nulls.size)[non_nulls > 0] / non_nulls[non_nulls > 0]
