"""From trials and rejections to TPR, FDR, pulls to target and the gaps between methods."""

import bisect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..jit import Floats, Ints, Records
from .intervals import mean_and_error, rate_limits
from .outcome import Outcome

TARGET_TPR = 0.95

Gap = tuple[float, float, float]  # an estimate and its 95% limits; NaN where there is none


class Curve(NamedTuple):
    """A mean over trials, with its standard error, from each of `pulls` until the next."""

    pulls: Ints
    mean: Floats
    error: Floats

    def at(self, pulls: Ints) -> "Curve":
        places = np.searchsorted(self.pulls, pulls, side="right") - 1
        return Curve(pulls, self.mean[places], self.error[places])


class Summary(NamedTuple):
    """One method's figures. None stands for never, or for what these trials cannot tell.

    Attributes:
        method: Its label.
        pulls_to_target: The first pull at which the mean TPR reaches 0.95.
        pulls_to_target_low, pulls_to_target_high: The ends of its 95% interval.
        tpr, fdr: The true positive and false discovery rates when the trials stopped.
        tpr_error, fdr_error: Their standard errors.
        trials, total_pulls, seconds: What the simulation took.
    """

    method: str
    pulls_to_target: int | None
    pulls_to_target_low: int | None
    pulls_to_target_high: int | None
    tpr: float | None
    tpr_error: float | None
    fdr: float
    fdr_error: float | None
    trials: int
    total_pulls: int
    seconds: float


def tpr_curve(outcome: Outcome) -> Curve:
    """The TPR, over the trials that have a non-null arm."""
    return _mean_curve(outcome, _tpr_steps, int(np.count_nonzero(outcome.trials["non_nulls"])))


def fdr_curve(outcome: Outcome) -> Curve:
    return _mean_curve(outcome, _fdp_steps, outcome.trials.size)


def summarise(label: str, outcome: Outcome) -> Summary:
    """Pulls to target is the first pull at which the mean TPR reaches 0.95.

    Its 95% interval runs from where the TPR's upper confidence limit reaches the target to where
    the lower limit does. Under 72 trials the lower limit never does: one trial in twenty might
    find nothing, and not have been seen.
    """
    trials, curve = outcome.trials, tpr_curve(outcome)
    n = int(np.count_nonzero(trials["non_nulls"]))

    def first_pull(tpr_at: Callable[[int], float]) -> int | None:
        steps = range(curve.pulls.size)
        step = bisect.bisect_left(steps, True, key=lambda i: bool(tpr_at(i) >= TARGET_TPR - 1e-9))
        return max(int(curve.pulls[step]), 1) if step in steps else None

    point = first_pull(lambda i: curve.mean[i])
    low = first_pull(lambda i: rate_limits(curve.mean[i], curve.error[i], n)[1])
    high = first_pull(lambda i: rate_limits(curve.mean[i], curve.error[i], n)[0])
    return Summary(label, point, low, high, **final_figures(outcome, "tpr", "true"))


def final_figures(outcome: Outcome, power: str, hits: str) -> dict[str, Any]:
    """What every summary has. The rate called `power` is `hits` as a share of the non-nulls."""
    trials = outcome.trials
    with_effects = trials[trials["non_nulls"] > 0]
    rate, rate_error = mean_and_error(with_effects[hits] / with_effects["non_nulls"])
    fdr, fdr_error = mean_and_error(final_fdp(trials))
    return {
        power: rate,
        f"{power}_error": rate_error,
        "fdr": fdr,
        "fdr_error": fdr_error,
        "trials": trials.size,
        "total_pulls": int(trials["pulls"].sum()),
        "seconds": outcome.seconds,
    }


def final_fdp(trials: Records) -> Floats:
    return trials["false"] / np.maximum(trials["true"] + trials["false"], 1)


def target_gap(outcome: Outcome, own: Floats, best_outcome: Outcome, best: Floats) -> Gap:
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


def _running_counts(outcome: Outcome) -> tuple[Ints, Ints]:
    """At each rejection, its trial's true rejections so far, and all its rejections so far."""
    true, total = outcome.trials["true"], outcome.trials["true"] + outcome.trials["false"]
    trial = outcome.rejections["trial"]
    return (
        np.cumsum(outcome.rejections["truth"]) - (np.cumsum(true) - true)[trial],
        np.arange(1, trial.size + 1) - (np.cumsum(total) - total)[trial],
    )


def _tpr_steps(outcome: Outcome) -> tuple[Floats, Floats]:
    """The trial's TPR before each rejection, and after it."""
    true, _ = _running_counts(outcome)
    non_nulls = np.maximum(outcome.trials["non_nulls"], 1)[outcome.rejections["trial"]]
    return (true - outcome.rejections["truth"]) / non_nulls, true / non_nulls


def _fdp_steps(outcome: Outcome) -> tuple[Floats, Floats]:
    true, total = _running_counts(outcome)
    false = total - true
    return (false - ~outcome.rejections["truth"]) / np.maximum(total - 1, 1), false / total


def _mean_curve(
    outcome: Outcome, steps: Callable[[Outcome], tuple[Floats, Floats]], n_trials: int
) -> Curve:
    """The mean of `n_trials` step functions that start at 0 and step at rejections."""
    times, changes = np.zeros(1, np.int64), np.zeros((2, 1))
    for _, block in outcome.blocks():
        before, after = steps(block)
        changes = np.hstack([changes, [after - before, after**2 - before**2]])
        times, slots = np.unique(np.append(times, block.rejections["pull"]), return_inverse=True)
        changes = np.array([np.bincount(slots, change) for change in changes])
    mean, square = changes.cumsum(axis=1) / (n_trials or math.nan)
    variance = np.maximum(square - mean**2, 0) / (n_trials - 1 if n_trials > 1 else math.nan)
    return Curve(times, np.clip(mean, 0, 1), np.sqrt(variance))
