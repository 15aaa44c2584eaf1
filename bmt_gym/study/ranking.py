"""Ranks the methods of one comparison, with paired intervals for their gaps to the best."""

import math

import numpy as np
import pandas as pd

from ..jit import Floats
from .metrics import TARGET_TPR, Z_95, mean_and_error, tpr_curve
from .results import Comparison, Results
from .runner import Outcome

_GROUPS = 500
_RESAMPLES = 1000
_GRID_POINTS = 500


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
    table["fdr_exceeded"] = table["peak_fdr"] > results.scenario.fdr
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
        resampled = [_resampled_pulls(outcome) for outcome in outcomes]
        pulls = table["pulls_to_target"].astype(float)
        gaps = [
            (own - pulls[order[0]], *_interval(draws, resampled[order[0]]))
            for own, draws in zip(pulls, resampled, strict=True)
        ]
    else:
        gaps = [_paired(outcome.trials["pulls"] - best.trials["pulls"]) for outcome in outcomes]
    table[["pulls_gap", "pulls_gap_low", "pulls_gap_high"]] = gaps
    effects = best.trials["non_nulls"]
    table[[f"{power}_gap", f"{power}_gap_low", f"{power}_gap_high"]] = [
        _paired((outcome.trials[hits] - best.trials[hits])[effects > 0] / effects[effects > 0])
        for outcome in outcomes
    ]
    return table


def _paired(differences: Floats) -> tuple[float, float, float]:
    mean, error = (math.nan if x is None else x for x in mean_and_error(differences))
    return mean, mean - Z_95 * error, mean + Z_95 * error


def _interval(own: Floats, best: Floats) -> tuple[float, float]:
    """Percentile limits of the difference. A limit is NaN if too many resamples never get there."""
    with np.errstate(invalid="ignore"):
        gaps = own - best
    low = np.quantile(np.where(np.isnan(gaps), -np.inf, gaps), 0.025, method="lower")
    high = np.quantile(np.where(np.isnan(gaps), np.inf, gaps), 0.975, method="higher")
    return tuple(float(x) if np.isfinite(x) else math.nan for x in (low, high))  # type: ignore[return-value]


def _resampled_pulls(outcome: Outcome) -> Floats:
    """Pulls to target in each bootstrap resample of the trials. Every method gets the same ones.

    Trials are resampled in at most `_GROUPS` groups, on a grid that is dense near the target.
    """
    curve, n_groups = tpr_curve(outcome), min(outcome.trials.size, _GROUPS)
    if n_groups < 2:
        return np.full(_RESAMPLES, np.inf)
    near = curve.pulls[np.abs(curve.mean - TARGET_TPR) <= 4 * curve.error + 1e-3]
    grid = np.union1d(_thinned(curve.pulls), _thinned(near))
    gained, counted = np.zeros(n_groups * grid.size), np.zeros(n_groups)
    for first, block in outcome.blocks():
        group, non_nulls = (
            (first + np.arange(block.trials.size)) % n_groups,
            block.trials["non_nulls"],
        )
        true = block.rejections[block.rejections["truth"]]
        places = group[true["trial"]] * grid.size + np.searchsorted(grid, true["pull"])
        gained += np.bincount(places, 1 / non_nulls[true["trial"]], gained.size)
        counted += np.bincount(group, non_nulls > 0, n_groups)
    chances = np.full(n_groups, 1 / n_groups)
    picks = np.random.default_rng(0).multinomial(n_groups, chances, _RESAMPLES).astype(float)
    found = picks @ gained.reshape(n_groups, -1).cumsum(axis=1)
    reached = found >= (TARGET_TPR - 1e-9) * np.maximum(picks @ counted, 1)[:, None]
    return np.where(reached.any(axis=1), grid[reached.argmax(axis=1)], np.inf)


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[::-1][:: points.size // _GRID_POINTS + 1]
