"""Ranks the methods of one comparison, with paired intervals for their gaps to the best."""

import math

import numpy as np
import pandas as pd

from ..jit import Floats
from ..simulate.intervals import bounded_interval, rate_limits
from ..simulate.metrics import Gap
from ..simulate.results import Results


def standings(results: Results) -> pd.DataFrame:
    """The summary, with `rank`, `peak_fdr`, `fdr_exceeded`, and the gaps to the method ranked 1.

    Methods share their trials, so the gaps are paired, and their 95% intervals are narrower than
    the methods' own would suggest. Methods that exceed the FDR level rank last.
    """
    table = results.summary.drop(columns="seconds")
    rates = [name for name in table if name.startswith((results.power, "fdr")) or "error" in name]
    table = table.astype(dict.fromkeys(rates, float))
    peak = results.curves.groupby("method")["fdr"].max()
    table["peak_fdr"] = np.maximum(table["fdr"], table["method"].map(peak))
    table["fdr_exceeded"] = table["method"].map(results.fdr_exceeded)
    power, hits, outcomes = results.power, results.hits, list(results.outcomes.values())
    order = np.lexsort([*results.ranking_keys(table), table["fdr_exceeded"]])
    table["rank"] = np.argsort(order) + 1
    best = outcomes[order[0]]
    table[["pulls_gap", "pulls_gap_low", "pulls_gap_high"]] = results.pull_gaps(table, order[0])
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
