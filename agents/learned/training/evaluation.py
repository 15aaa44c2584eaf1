"""Measures an allocator while it trains, through the same runner as every other policy."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bmt_gym import Comparison, Method, compare
from bmt_gym.io.files import write_csv, write_png
from bmt_gym.jit import Floats
from bmt_gym.plotting.curves import add_legend, line_styles, panels, use_log_scale
from bmt_gym.simulate.intervals import total_interval

from ..policy import Learned
from ..settings import Training
from ..weights import Weights
from .evolution import final_rule

_FINAL_FACTOR = 5
# Far from the seeds that people type, so that nobody reports on trials that chose the weights.
_CURVE_SEED, _FINAL_SEED = 2**64, 2**65


class CurvePoint(NamedTuple):
    round: int
    pulls: int  # made in training so far
    mean_wait: float
    pulls_to_target: int | None
    tpr: float

    @classmethod
    def of(cls, round: Any, pulls: Any, wait: Any, target: Any, tpr: Any) -> "CurvePoint":
        """From numbers of any type, with NaN or None for a target that is never reached."""
        target = int(target) if target and target > 0 else None
        return cls(int(round), int(pulls), float(wait), target, float(tpr))

    def describe(self, rounds: int) -> str:
        return (
            f"Round {self.round} of {rounds}: mean wait {self.mean_wait:,.0f}; "
            f"pulls to target {self.pulls_to_target or 'never'}; TPR {self.tpr:.3f}"
        )


class Gain(NamedTuple):
    """How far `learned` is ahead of `adaptive`, trial by trial, with a 95% interval.

    Attributes:
        mean, low, high: The gain, and the ends of its interval.
        in_pulls: Whether it is in pulls of the mean wait, as where trials stop once all is found.
            Otherwise it is in TPR.
        fdr_exceeded: Whether `learned` lost the FDR in those trials.
    """

    mean: float
    low: float
    high: float
    in_pulls: bool
    fdr_exceeded: bool

    @classmethod
    def of(cls, final: Comparison) -> "Gain":
        in_pulls, most = final.scenario.stops_early, final.scenario.budget
        if in_pulls:
            gains = _waits(final, "adaptive") - _waits(final, "learned")
        else:
            ours, theirs = (final.outcomes[name].trials for name in ("learned", "adaptive"))
            gains, most = (ours["true"] - theirs["true"]) / ours["non_nulls"].clip(1), 1
            gains = gains[ours["non_nulls"] > 0]
        interval = total_interval(gains, -most, most)
        return cls(float(gains.mean()), *interval, in_pulls, final.fdr_exceeded["learned"])

    def __str__(self) -> str:
        if self.fdr_exceeded:
            return "It did not keep the FDR, so no gain counts. Check the scenario's assumptions."
        verdict = "beats" if self.low > 0 else "loses to" if self.high < 0 else "is level with"
        measure, form = ("pulls saved", "+,.1f") if self.in_pulls else ("gain in TPR", "+.3f")
        return (
            f"It {verdict} adaptive: {measure} {self.mean:{form}}, "
            f"with a 95% interval from {self.low:{form}} to {self.high:{form}}."
        )


class Evaluation:
    """The curve's trials are apart from training's, and the final comparison's from both."""

    def __init__(self, settings: Training) -> None:
        self.settings, self.scenario = settings, settings.evaluate_on
        for task in (*settings.scenarios, self.scenario):
            sides = task.replay and task.replay.non_null_by_side(task.assumptions)
            if not (np.any([*sides.values()]) if sides else task.non_null_count.support()[1]):
                raise ValueError("a scenario has no non-null arm to find")

    def point(self, weights: Weights, round: int, pulls: int) -> CurvePoint:
        comparison = self._compare({"learned": Learned(weights)}, 1, _CURVE_SEED)
        summary, wait = comparison.summaries[0], mean_wait(comparison, "learned")
        return CurvePoint.of(round, pulls, wait, summary.pulls_to_target, summary.tpr or 0.0)

    def final(self, weights: Weights) -> Comparison:
        policies = {"uniform": "uniform", "adaptive": "adaptive", "learned": Learned(weights)}
        return self._compare(policies, _FINAL_FACTOR, _FINAL_SEED)

    def _compare(self, policies: dict[str, Any], factor: int, seeds: int) -> Comparison:
        rule = final_rule(self.scenario)
        methods = [Method(policy=each, rule=rule, label=name) for name, each in policies.items()]
        seed, checks = seeds + self.settings.seed, seeds == _FINAL_SEED  # once is enough
        scenario = self.scenario if checks else self.scenario.replace(check_bandit=False)
        return compare(scenario, methods, trials=factor * (self.settings.trials or 1), seed=seed)


def mean_wait(comparison: Comparison, method: str) -> float:
    """The mean pulls until a non-null arm is found, counting the budget for one that never is.

    It is the area above the TPR curve, so it exists even where the target is out of reach.
    """
    return float(_waits(comparison, method).mean())


def _waits(comparison: Comparison, method: str) -> Floats:
    """For each trial that has a non-null arm."""
    outcome, budget = comparison.outcomes[method], comparison.scenario.budget
    found, effects = outcome.rejections[outcome.rejections["truth"]], outcome.trials["non_nulls"]
    saved = np.bincount(found["trial"], budget - found["pull"], effects.size)
    return budget - saved[effects > 0] / effects[effects > 0]


def save_curve(files: list[Path], curve: list[CurvePoint], final: Comparison) -> None:
    """Write the learning curve to two files: as a table, and as a figure."""
    table = pd.DataFrame(curve, dtype=object)  # pulls stay whole numbers beside a None
    write_csv(table, files[0])
    figure, (axes,) = panels((7, 4))
    waits = final.scenario.stops_early
    heights = table["mean_wait" if waits else "tpr"]
    axes.plot(table["round"], heights, marker="o", label="learned", **next(iter(line_styles())))
    for summary, dash in zip(final.summaries, (":", "--"), strict=False):  # the baselines
        level = mean_wait(final, summary.method) if waits else summary.tpr or 0.0
        axes.axhline(level, color="grey", ls=dash, label=summary.method)
    if waits:
        use_log_scale(axes, "y")
    axes.set(xlabel=f"rounds ({curve[-1].pulls:,} pulls in all)", xlim=(0, None))
    axes.set_ylabel("mean pulls to find an effect" if waits else "final TPR")
    add_legend(figure, axes)
    write_png(figure, files[1])
